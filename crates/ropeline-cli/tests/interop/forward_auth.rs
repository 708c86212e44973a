//! The forward-auth examples, through the real programs.

use tokio::process::Command;

use crate::behind_proxy::{Program, Site};
use crate::support::patiently;

mod traefik {
    crate::forward_auth_tests!(Traefik);
}

mod caddy {
    crate::forward_auth_tests!(Caddy);
}

mod envoy {
    crate::forward_auth_tests!(Envoy);
}

/// Prints each request's final status, and the statuses that it was retried after.
const URLLIB3_CLIENT: &str = "
import sys, urllib3
pool = urllib3.PoolManager(retries=urllib3.Retry(total=5))
for _ in range(2):
    answer = pool.request('GET', sys.argv[1])
    print(answer.status, [attempt.status for attempt in answer.retries.history])
";

#[tokio::test]
async fn urllib3_gets_through_each_proxy_with_one_retry() {
    for program in [Program::Nginx, Program::Traefik, Program::Caddy, Program::Envoy] {
        let site = Site::start(program).await;
        let mut python = Command::new("python3");
        let output =
            patiently(python.args(["-c", URLLIB3_CLIENT, &site.url("/paced")]).output()).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "200 []\n200 [429]\n", "{output:?}");
    }
}
