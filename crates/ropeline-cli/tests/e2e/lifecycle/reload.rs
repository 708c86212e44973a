//! A changed policy file applies by itself, and a bad one changes nothing.

use std::{cell::Cell, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use prost::Message;
use tempfile::TempDir;

use crate::{
    envoy::caller::{GRPC, SHOULD_RATE_LIMIT, Verdict, call, framed, of},
    support::{Client, Server, Upstream, connect, eventually, full, get, request, without_settings},
};

fn policy(count: u32) -> String {
    format!("rules: [{{ name: all, key: [], limits: [{{ rate: {count}/d, algorithm: sliding_log }}] }}]")
}

fn start(count: u32, args: &[&str]) -> (Server, PathBuf, TempDir) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("policy.yaml");
    fs::write(&file, policy(count)).unwrap();
    (Server::start(&[&["--policy", file.to_str().unwrap()], args].concat()), file, folder)
}

/// Charges nothing, and returns the limit and what remains of it.
async fn figures(client: &mut Client) -> [u64; 2] {
    let call = full(r#"{"attributes": {}, "cost": 0}"#);
    let answer =
        client.send(request("POST", "/v1/check", &[("content-type", "application/json")], call)).await;
    ["limit", "remaining"].map(|name| answer.json()[name].as_u64().unwrap())
}

#[tokio::test]
async fn every_kind_of_change_reaches_open_connections_and_keeps_usage() {
    let (server, file, folder) = start(10, &["--grpc", "127.0.0.1:0"]);
    let mut clients = [Client::http1(server.api()).await, Client::http2(server.api()).await];
    let mut grpc = Client::http2(server.address_of("gRPC service")).await;
    clients[0].get("/v1/auth").await;
    let mut becomes = async |count: u64| {
        for client in &mut clients {
            eventually(async || figures(client).await == [count, count - 1]).await;
        }
        eventually(async || {
            let call = full(framed(&call([of("a=b").costing(0)])));
            let answer = grpc.send(request("POST", SHOULD_RATE_LIMIT, &[GRPC], call)).await;
            Verdict::decode(&answer.body[5..]).unwrap().figures()[0].1 == count as u32 - 1
        })
        .await;
    };
    let at = |name: &str| folder.path().join(name);

    fs::write(&file, policy(20)).unwrap();
    becomes(20).await;

    fs::write(at("new"), policy(30)).unwrap();
    fs::rename(at("new"), &file).unwrap();
    becomes(30).await;

    // Kubernetes links the file into `..data`, and swaps that link.
    for (version, count) in [("first", 40), ("second", 50)] {
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("policy.yaml"), policy(count)).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        if version == "first" {
            fs::remove_file(&file).unwrap();
            symlink("..data/policy.yaml", &file).unwrap();
        }
        becomes(count.into()).await;
    }
}

#[tokio::test]
async fn a_bad_file_leaves_the_old_policy_until_it_is_mended() {
    let (server, file, _folder) = start(10, &[]);
    let mut client = Client::http1(server.api()).await;
    let cases: [(Option<&[u8]>, _); 5] = [
        (Some(b""), "the policy is empty"),
        (Some(&policy(20).into_bytes()[..40]), "policy.yaml: line"),
        (Some(b"rules: [{ name: a, key: ip, limits: [5/fortnight] }]"), "fortnight"),
        (Some(b"\xff\xfe"), "UTF-8"),
        (None, "No such file"),
    ];
    for (content, cause) in cases {
        content.map_or_else(|| fs::remove_file(&file), |content| fs::write(&file, content)).unwrap();
        server.logs(cause, 1).await;
        assert_eq!(figures(&mut client).await, [10, 10]);
    }
    fs::write(&file, "\u{feff}rules:\r\n  - { name: b, key: header.x-api-key, limits: [7/d] }\r\n").unwrap();
    server.logs("reloaded the policy", 1).await;
    let log = server.log();
    assert!(log.contains("rule `all` is no longer") && log.contains("WARN rule `b`"), "{log}");
}

#[tokio::test]
async fn sighup_reloads_and_no_request_is_dropped_or_counted_twice() {
    let upstream = Upstream::ok().await;
    let (server, _file, _folder) = start(1_000_000, &["--upstream", &upstream.url]);
    let (mut client, is_done, mut sent) = (Client::http1(server.gateway()).await, Cell::new(false), 0);
    let traffic = async {
        while !is_done.get() {
            assert_eq!(client.get("/").await.status, 200);
            sent += 1;
        }
    };
    let reloads = async {
        for times in 1..=20 {
            server.signal("HUP");
            server.logs("reloaded the policy", times).await;
        }
        is_done.set(true);
    };
    tokio::join!(traffic, reloads);
    assert_eq!(figures(&mut Client::http1(server.api()).await).await[1], 1_000_000 - sent);
}

#[tokio::test]
async fn sighup_does_not_end_a_server_that_has_no_file() {
    let server = Server::start(&["--limit", "5/d"]);
    server.signal("HUP");
    server.logs("nothing to reload", 1).await;
    assert_eq!(get(server.api(), "/readyz", &[]).await.status, 200);
}

#[tokio::test]
async fn a_change_during_a_shortage_of_file_descriptors_applies_after_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, policy(10)).unwrap();
    let mut command = without_settings(Command::new("sh"));
    let script = r#"ulimit -n 32 && exec "$0" serve --policy "$1" --api 127.0.0.1:0 --threads 1"#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_ropeline")]).arg(file.path());
    command.env("ROPELINE_ADMIN", "off").env("ROPELINE_HEADER_TIMEOUT", "1h");
    let mut server = Server::spawn(command);

    let (mut client, mut crowd) = (Client::http1(server.api()).await, Vec::new());
    for _ in 0..40 {
        crowd.push(connect(server.api()).await);
    }
    server.logs("the old policy stays in force", 1).await;
    fs::write(&file, policy(20)).unwrap();
    assert_eq!(figures(&mut client).await, [10, 10]);

    drop(crowd);
    eventually(async || figures(&mut client).await == [20, 20]).await;
    server.signal("TERM");
    server.stops().await;
}
