use http::{Method, Uri};
use pollster::block_on;

use super::{Lines, header_map, limiter};
use crate::http::{BadRequest, HttpPermit, HttpRequest, Rejection, RequestHead};
use crate::{Attributes, Cost, Decision, Limiter, Policy};

const STRANGER: &str = "203.0.113.9";
const PROXY: &str = "10.0.0.1";
const XFF: &str = "x-forwarded-for";

fn policy() -> Policy {
    Policy::from_yaml("{trusted_proxies: [10.0.0.0/8], rules: [{name: all, key: ip, limits: [1/s]}]}")
        .unwrap()
}

/// An attribute as text, with `-` for a missing one.
fn shown(request: &HttpRequest<'_>, name: &str) -> String {
    request.attribute(name).map_or("-".into(), |value| value.escape_ascii().to_string())
}

fn attribute(name: &str, peer: &str, uri: &str, lines: Lines<'_>) -> String {
    let (uri, headers) = (uri.parse().unwrap(), header_map(lines));
    shown(
        &HttpRequest::new(&RequestHead::new(&Method::GET, &uri, &headers), peer.parse().ok(), &policy()),
        name,
    )
}

fn forwarded(suffix: &str, lines: Lines<'_>) -> [String; 5] {
    let (uri, headers) = (Uri::from_static("/v1/auth?k=own"), header_map(lines));
    let peer = STRANGER.parse().unwrap();
    let request =
        HttpRequest::forward_auth(&RequestHead::new(&Method::GET, &uri, &headers), suffix, peer, &policy());
    ["ip", "method", "host", "path", "query.k"].map(|name| shown(&request, name))
}

fn send(limiter: &Limiter, uri: &str, lines: Lines<'_>) -> Result<Decision, BadRequest> {
    let (uri, headers) = (uri.parse().unwrap(), header_map(lines));
    let request = HttpRequest::new(
        &RequestHead::new(&Method::GET, &uri, &headers),
        STRANGER.parse().ok(),
        limiter.policy(),
    );
    match block_on(HttpPermit::admit(
        limiter,
        &request,
        &Cost::default(),
        crate::http::Follow::ToTheDecision,
        async |_| Ok(()),
    )) {
        Ok(permit) => Ok(permit.decision().clone()),
        Err(Rejection::Refused(decision)) => Ok(decision),
        Err(Rejection::Ambiguous(bad_request)) => Err(bad_request),
    }
}

#[test]
fn only_a_trusted_peer_can_name_the_client() {
    let lines = [(XFF, "198.51.100.7")];
    assert_eq!(attribute("ip", STRANGER, "/", &lines), STRANGER);
    assert_eq!(attribute("ip", PROXY, "/", &lines), "198.51.100.7");
    assert_eq!(attribute("ip", "::ffff:10.0.0.1", "/", &lines), "198.51.100.7");
    assert_eq!(attribute("ip", "no peer", "/", &lines), "-");
}

#[test]
fn the_client_is_the_rightmost_untrusted_entry() {
    let cases: &[(&[&str], &str)] = &[
        (&[], PROXY),
        (&["", " , "], PROXY),
        (&["1.1.1.1, 2.2.2.2, 10.0.0.2"], "2.2.2.2"),
        (&["1.1.1.1", "2.2.2.2,10.0.0.3", "10.0.0.2"], "2.2.2.2"),
        (&["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        (&["2.2.2.2, ,", ""], "2.2.2.2"),
        (&["2.2.2.2:4711, 10.0.0.2:80"], "2.2.2.2"),
        (&["[2001:db8::1]:443, [::ffff:10.0.0.2]"], "2001:db8::1"),
        (&["jünk, 2.2.2.2"], "2.2.2.2"),
        (&["1.1.1.1, unknown, 10.0.0.2"], "unknown"),
    ];
    for (values, client) in cases {
        let lines: Vec<_> = values.iter().map(|&value| (XFF, value)).collect();
        assert_eq!(attribute("ip", PROXY, "/", &lines), *client, "{values:?}");
    }
}

#[test]
fn attributes_come_from_every_part_of_the_request() {
    let cases: &[(&str, &str, Lines<'_>, &str)] = &[
        ("method", "/", &[], "GET"),
        ("path", "/A/b%20c?x=1#top", &[], "/A/b%20c"),
        ("path", "example.com:443", &[], "/"),
        ("host", "/", &[("host", "a.example:80")], "a.example:80"),
        ("host", "http://user@b.example/", &[("host", "a.example")], "b.example"),
        ("host", "/", &[("x-forwarded-host", "a.example")], "-"),
        ("header.host", "https://b.example:8443/", &[], "b.example:8443"),
        ("header.x-key", "/", &[("x-key", ""), ("x-key", " k1 ")], "k1"),
        ("header.not a name", "/", &[], "-"),
        ("query.k", "/?kk=1&k=&k&%6b=a+b%2B=c", &[], "a b+=c"),
        ("query.k", "/?k=%FF%zz", &[], r"\xff%zz"),
        ("query.k", "/?K=1", &[], "-"),
        ("cookie.id", "/", &[("cookie", "xid=1; id="), ("cookie", "a=2;id=x=y ; id=z")], "x=y"),
        ("cookie.id", "/", &[("cookie", "id")], "-"),
        ("user", "/?user=1", &[("user", "1")], "-"),
    ];
    for (name, uri, lines, value) in cases {
        assert_eq!(attribute(name, STRANGER, uri, lines), *value, "{name} of {uri} {lines:?}");
    }
}

#[test]
fn forward_auth_prefers_the_forwarded_request_to_the_call() {
    let host = ("host", "limiter");
    assert_eq!(forwarded("/own", &[host]), [STRANGER, "GET", "limiter", "/own", "own"]);
    assert_eq!(forwarded("", &[("x-forwarded-uri", "")]), [STRANGER, "GET", "-", "/", "own"]);
    let lines = [
        host,
        (XFF, "1.1.1.1, 2.2.2.2, 10.0.0.2"),
        ("x-forwarded-method", "POST"),
        ("x-forwarded-host", "invented.example, shop.example"),
        ("x-forwarded-uri", "/login"),
    ];
    assert_eq!(forwarded("/own", &lines), ["2.2.2.2", "POST", "shop.example", "/login", "-"]);
}

#[test]
fn a_forwarded_uri_is_read_as_the_proxy_reads_it() {
    for (uri, path, query) in [
        ("/login?k=1#k=2", "/login", "1"),
        ("/login#?k=1", "/login", "-"),
        ("https://shop.example/login?k=1", "/login", "1"),
        ("https://shop.example?k=1", "/", "1"),
        ("//shop.example/login", "//shop.example/login", "-"),
        ("/to/https://shop.example/<a b>", "/to/https://shop.example/<a b>", "-"),
    ] {
        assert_eq!(forwarded("", &[("x-forwarded-uri", uri)])[3..], [path, query], "{uri}");
    }
}

#[test]
fn parent_segments_are_refused_in_every_spelling_and_charge_nothing() {
    let (limiter, _) = limiter("rules: [{name: all, key: ip, limits: [100/h]}]");
    for path in [
        "/..",
        "/a/../b",
        "/a/%2e%2E/b",
        "/a/.%2e?x",
        "/a%2f..%2Fb",
        "/a/..;x/b",
        "/a/..%3Bx/b",
        "/a;x%2f../b",
        "/a%5c..%5cb",
        r"/a\..\b",
    ] {
        assert_eq!(send(&limiter, path, &[]).unwrap_err(), BadRequest::ParentSegment, "{path}");
    }
    let harmless = ["/a..b", "/...", "/..a/b..", "/./a", "/a?next=/../b", "/%252e%252e/", "/a;.."];
    for (path, remaining) in harmless.into_iter().zip((0..100).rev()) {
        assert_eq!(send(&limiter, path, &[]).unwrap().remaining(), Some(remaining), "{path}");
    }
}

#[test]
fn no_spelling_of_a_host_escapes_its_rule() {
    let (by_host, _) = limiter("rules: [{name: api, match: {host: api.example}, key: ip, limits: [100/h]}]");
    let (by_address, _) = limiter("rules: [{name: all, key: ip, limits: [100/h]}]");
    for host in [
        "a@api.example",
        "api.example:1@b",
        "api.example/",
        "api.example#",
        "api.example,b",
        "api%2eexample",
        "[api.example]",
        "[api.example]:80",
        "[api.example",
        "api.example]",
    ] {
        assert_eq!(send(&by_host, "/", &[("host", host)]).unwrap_err(), BadRequest::MalformedHost, "{host}");
        assert!(send(&by_address, "/", &[("host", host)]).is_ok(), "{host}");
    }
    for (host, remaining) in ["api.example:x", "API.example.:1:2"].into_iter().zip([99, 98]) {
        assert_eq!(send(&by_host, "/", &[("host", host)]).unwrap().remaining(), Some(remaining), "{host}");
    }
    assert_eq!(send(&by_host, "/", &[("host", "[fe80::1%25eth0]:80")]).unwrap().remaining(), None);
    assert_eq!(forwarded("", &[("x-forwarded-host", "a, api.example:1,b ,")])[2], "api.example:1,b");
}

#[test]
fn differing_repeats_are_refused_only_in_a_key_that_is_used() {
    let (limiter, _) = limiter(
        "rules:
          - {name: all, key: ip, limits: [100/h]}
          - {name: trial, key: query.tag, limits: [1/h], shadow: true}
          - {name: api, match: {path: /api}, key: header.X-Key | query.key, limits: [1000/h]}",
    );
    let refused: &[(&str, Lines<'_>, &str)] = &[
        ("/api", &[("x-key", "a"), ("x-key", "b")], "header.x-key"),
        ("/api", &[("x-key", ""), ("x-key", "b")], "header.x-key"),
        ("/api?key=a&k%65y=b", &[], "query.key"),
        ("/api?key&key=b", &[], "query.key"),
        ("/api?key=%FE&key=%FF", &[], "query.key"),
        ("/", &[("host", "a.example"), ("host", "b.example")], "header.host"),
    ];
    for &(uri, lines, name) in refused {
        assert_eq!(send(&limiter, uri, lines).unwrap_err(), BadRequest::DifferingRepeats(name.into()));
    }
    let admitted: &[(&str, Lines<'_>)] = &[
        ("/api", &[("x-key", "a"), ("x-key", "a"), ("accept", "a"), ("accept", "b")]),
        ("/api?key=a&key=%61&tag=1&tag=2", &[]),
        ("/api?key=a&key=b", &[("x-key", "a")]),
        ("/other", &[("x-key", "a"), ("x-key", "b")]),
        ("/", &[("x-forwarded-uri", "/a"), ("x-forwarded-uri", "/b")]),
    ];
    for ((uri, lines), remaining) in admitted.iter().zip((0..100).rev()) {
        assert_eq!(send(&limiter, uri, lines).unwrap().remaining(), Some(remaining), "{uri} {lines:?}");
    }
}

#[test]
fn a_repeated_credential_is_refused_although_only_a_condition_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("keys.csv");
    std::fs::write(&file, "key,org\nreal,acme\n").unwrap();
    // With a few more rules, the index would pass over those whose condition fails.
    for others in [0, 8] {
        let others: String = (0..others)
            .map(|n| format!("  - {{name: r{n}, match: {{path: /{n}}}, key: ip, limits: [9/h]}}\n"))
            .collect();
        let (limiter, _) = limiter(&format!(
            "tables: {{apikey: {{by: query.key, file: '{}'}}}}
rules:
  - {{name: plan, match: {{apikey.org: acme, path: /api/*}}, key: apikey.org, limits: [9/h]}}
  - {{name: token, match: {{bearer(header.authorization): real, path: /me}}, key: ip, limits: [9/h]}}
  - {{name: trial, match: {{apikey.org: acme}}, key: ip, limits: [9/h], shadow: true}}
{others}",
            file.display()
        ));
        let tokens = [("authorization", "Basic x"), ("authorization", "Bearer real")];
        for (uri, name) in [("/api/a?key=x&key=real", "query.key"), ("/me", "header.authorization")] {
            assert_eq!(send(&limiter, uri, &tokens).unwrap_err(), BadRequest::DifferingRepeats(name.into()));
        }
        assert_eq!(send(&limiter, "/api/a?key=real&key=real", &tokens).unwrap().rule(), Some("plan"));
        assert!(send(&limiter, "/other?key=x&key=real", &tokens).unwrap().is_allowed());
    }
}

#[test]
fn a_key_from_a_table_by_a_body_field_is_skipped_where_no_body_is_seen() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("users.csv");
    std::fs::write(&file, "email,id\nada,1\n").unwrap();
    for (by, rule) in [("lower(body.email)", None), ("either", Some("login"))] {
        let (limiter, _) = limiter(&format!(
            "tables: {{users: {{by: '{by}', file: '{}'}}}}
attributes: {{either: header.x-email | body.email}}
rules: [{{name: login, key: users.id, limits: [1/h]}}]",
            file.display()
        ));
        assert_eq!(send(&limiter, "/", &[("x-email", "unknown")]).unwrap().rule(), rule, "{by}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let (uri, headers) = (Uri::from_static("/a?key=secret"), header_map(&[("x-key", "secret")]));
    let request = HttpRequest::new(&RequestHead::new(&Method::GET, &uri, &headers), None, &policy());
    assert_eq!(format!("{request:?}"), r#"HttpRequest { client: None, method: "GET", path: "/a", .. }"#);
}

#[test]
fn max_body_is_a_size_in_any_usual_spelling() {
    let max_body =
        |line: &str| crate::Policy::from_yaml(&format!("rules: []\n{line}")).map(|read| read.max_body);
    assert_eq!(max_body("").unwrap(), 8 << 20);
    for (typed, bytes) in [("64KiB", 65_536), ("1.5 mib", 3 << 19), ("2MB", 2_000_000), ("1_000", 1_000)] {
        assert_eq!(max_body(&format!("max_body: {typed}")).unwrap(), bytes);
    }
    for typed in ["0", "-1", "2GiB", "large", "1e99GB"] {
        assert_eq!(max_body(&format!("max_body: {typed}")).unwrap_err().line, Some(2), "{typed}");
    }
}
