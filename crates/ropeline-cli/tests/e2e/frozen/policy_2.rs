//! `secret_env` needs a variable, which a test can only set for another process.

use testbed::tokens::{bearer, secret};

use crate::support::{Server, get, ropeline};

#[tokio::test]
async fn a_policy_with_secret_env_verifies_tokens_as_it_did() {
    let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/frozen/policy-2-secret.yaml");
    let mut command = ropeline();
    command.args(["serve", "--policy", policy, "--api", "127.0.0.1:0"]).env("SHOP_JWT_SECRET", secret());
    let server = Server::spawn(command);
    for (token, remaining) in [("HS256", Some("99")), ("RS256", None)] {
        let answer = get(server.api(), "/v1/auth", &[("authorization", &bearer(token))]).await;
        assert_eq!((answer.status, answer.header("x-ratelimit-remaining")), (200, remaining), "{token}");
    }
}
