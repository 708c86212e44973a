//! The page and the alert rules, as Prometheus's own tool judges them.

use std::{
    fs,
    io::{Seek, Write},
    process::{Command, Stdio},
};

use serde_json::json;

use super::{Metrics, check};
use crate::support::{Server, get};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[track_caller]
fn promtool(args: &[&str], input: impl Into<Stdio>) {
    let mut command = Command::new("promtool");
    let output = command.args(args).current_dir(format!("{ROOT}/deploy/prometheus")).stdin(input).output();
    let output = output.expect("promtool is needed; scripts/test fetches it");
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

#[tokio::test]
async fn the_page_is_clean_and_a_rules_name_stays_text() {
    let server = Server::with_policy(r#"rules: [{ name: 'a"} 1 \n é\', key: user, limits: [1/d] }]"#, &[]);
    check(&server, json!({ "user": "ada" })).await;
    assert_eq!(Metrics::of(&server).await.decisions(r#"a\"} 1 \\n é\\"#), [1, 0, 0, 0]);

    let page = get(server.admin(), "/metrics", &[]).await;
    assert_eq!(page.header("content-type"), Some("text/plain; version=0.0.4; charset=utf-8"));
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&page.body).and_then(|()| file.rewind()).unwrap();
    promtool(&["check", "metrics"], file);
}

#[test]
fn the_alerts_are_valid_and_fire_when_they_should() {
    promtool(&["check", "rules", "--lint-fatal", "alerts.yaml"], Stdio::null());
    promtool(&["test", "rules", "alerts.test.yaml"], Stdio::null());
}

#[tokio::test]
async fn the_alerts_and_the_manual_name_the_metrics_that_exist() {
    let server = Server::start(&["--limit", "1/s"]);
    let page = get(server.admin(), "/metrics", &[]).await;
    let names: Vec<_> =
        page.text().lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let read = |file| fs::read_to_string(format!("{ROOT}/{file}")).unwrap();
    let (manual, alerts) = (read("docs/reference/monitoring.md"), read("deploy/prometheus/alerts.yaml"));
    for name in &names {
        assert!(manual.contains(&format!("| `{name}` |")), "the manual lacks {name}");
    }
    let words = [&manual, &alerts].map(|text| text.split(|c: char| !c.is_ascii_lowercase() && c != '_'));
    for word in words.into_iter().flatten().filter(|word| word.starts_with("ropeline_")) {
        assert!(names.contains(&word.trim_end_matches("_bucket")), "there is no metric {word}");
    }
}
