use super::{JSON, KEY, POLICY, call, client, client_under, exhausted, is_allowed};
use crate::support::{Server, full, get, request, send};

const FOREIGN: (&str, &str) = ("origin", "http://pages.example");
const CROSS_SITE: (&str, &str) = ("sec-fetch-site", "cross-site");
const REBOUND: (&str, &str) = ("host", "pages.example");

#[tokio::test]
async fn data_needs_the_token_and_health_checks_do_not() {
    let server = Server::with_policy(POLICY, &["--admin-token", "s3cret", "--api-token", "other"]);
    for path in ["/v1/inspect", "/v1/reset", "/v1/status", "/metrics"] {
        get(server.admin(), path, &[("ropeline-token", "other")]).await.assert_error(401, "unauthorized");
    }
    for path in ["/healthz", "/readyz"] {
        assert_eq!(get(server.admin(), path, &[REBOUND]).await.status, 200);
    }
    for token in [("ropeline-token", "s3cret"), ("authorization", "Bearer s3cret")] {
        assert_eq!(call(&server, "/v1/inspect", &[token, REBOUND], client()).await.status, 200);
    }
}

#[tokio::test]
async fn with_no_token_another_origin_can_neither_read_nor_reset() {
    let server = exhausted(&["--admin-host", "Ropeline.internal"]).await;
    let foreign: [&[_]; 7] = [
        &[FOREIGN],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[CROSS_SITE],
        &[("sec-fetch-site", "same-site")],
        &[REBOUND, FOREIGN],
        &[("host", "localhost.pages.example")],
    ];
    for headers in foreign {
        call(&server, "/v1/reset", headers, client_under("api")).await.assert_error(403, "forbidden");
        get(server.admin(), "/metrics", headers).await.assert_error(403, "forbidden");
    }
    let form = [("content-type", "text/plain")];
    let answer =
        send(server.admin(), request("POST", "/v1/reset", &form, full(client_under("api").to_string())));
    answer.await.assert_error(415, "unsupported_media_type");
    assert!(!is_allowed(&server).await);

    for host in ["localhost:9", "[::1]:9", "192.0.2.7", "ropeline.internal:8082"] {
        let own = [("host", host), ("origin", &format!("http://{host}")), ("sec-fetch-site", "same-origin")];
        let answer = call(&server, "/v1/inspect", &own, client()).await;
        assert_eq!((answer.status, answer.header("x-frame-options")), (200, Some("DENY")), "{host}");
    }
}

#[tokio::test]
async fn a_page_cannot_spend_quota_on_the_api_but_a_proxy_may_speak_for_one() {
    let server = Server::with_policy(POLICY, &[]);
    for path in ["/v1/check", "/v1/adjust"] {
        let rebound = request("POST", path, &[JSON, REBOUND, FOREIGN], full(client().to_string()));
        send(server.api(), rebound).await.assert_error(403, "forbidden");
    }
    let key = ("x-api-key", KEY);
    get(server.api(), "/v1/auth", &[key, CROSS_SITE]).await.assert_error(403, "forbidden");
    let proxied = [key, CROSS_SITE, REBOUND, FOREIGN, ("x-forwarded-for", "192.0.2.7")];
    let answer = get(server.api(), "/v1/auth", &proxied).await;
    assert_eq!((answer.status, answer.header("x-ratelimit-remaining")), (200, Some("1")));
}
