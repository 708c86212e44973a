//! Metrics, alert rules and the log.

mod counts;
mod log;
mod promtool;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Server, full, get, request, send};

async fn check(server: &Server, attributes: Value) -> u16 {
    post_check(server, json!({ "attributes": attributes })).await
}

async fn post_check(server: &Server, call: Value) -> u16 {
    let post = request("POST", "/v1/check", &[("content-type", "application/json")], full(call.to_string()));
    send(server.api(), post).await.status
}

/// Each series, without `ropeline_` and as it is written, with its value.
struct Metrics(BTreeMap<String, f64>);

impl Metrics {
    async fn of(server: &Server) -> Self {
        let page = get(server.admin(), "/metrics", &[]).await;
        let series = page.text().lines().filter_map(|line| line.strip_prefix("ropeline_")?.rsplit_once(' '));
        Self(series.map(|(name, value)| (name.into(), value.parse().unwrap())).collect())
    }

    #[track_caller]
    fn get(&self, series: &str) -> u64 {
        *self.0.get(series).unwrap_or_else(|| panic!("no {series} in {:#?}", self.0)) as u64
    }

    /// Allowed, limited, too costly and unavailable.
    fn decisions(&self, rule: &str) -> [u64; 4] {
        OUTCOMES.map(|outcome| self.get(&format!(r#"decisions_total{{rule="{rule}",outcome="{outcome}"}}"#)))
    }

    fn requests(&self) -> [u64; 4] {
        OUTCOMES.map(|outcome| self.get(&format!(r#"requests_total{{outcome="{outcome}"}}"#)))
    }
}

const OUTCOMES: [&str; 4] = ["allowed", "limited", "too_costly", "unavailable"];
