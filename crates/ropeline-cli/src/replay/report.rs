//! A finished replay as plain data: what `--json` prints, and what the terminal and the HTML page show.
//!
//! Every list is bounded by the policy or by a constant, never by the log.

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub requests: u64,
    pub allowed: u64,
    pub denied: u64,
    /// Allowed, after a wait in a leaky bucket.
    pub delayed: u64,
    /// Lines that could not be read.
    pub skipped: u64,
    /// Requests too far out of order to be put back in it.
    pub late: u64,
    /// The first and the last request, in Unix milliseconds.
    pub start_ms: u64,
    pub end_ms: u64,
    pub files: Vec<String>,
    pub first_skipped: Vec<SkippedLine>,
    /// Whole sentences, such as that the log lacks an attribute which the policy reads.
    pub warnings: Vec<String>,
    pub rules: Vec<RuleReport>,
    pub timeline: Timeline,
    /// With `--html`: one for each limit that met a request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Peaks>,
    /// With `--compare` or `--html`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    /// With `--suggest`: one for each limit that met a request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
}

#[derive(Debug, Default, Serialize)]
pub struct SkippedLine {
    pub file: String,
    pub line: u64,
    pub reason: String,
}

#[derive(Debug, Default, Serialize)]
pub struct RuleReport {
    pub name: String,
    /// For a shadow rule, `denied` counts what it would have refused.
    pub shadow: bool,
    /// As in the policy, such as `header.x-api-key | ip`. Empty when everyone shares one counter.
    pub key: String,
    /// Each limit in words, those of overrides too.
    pub limits: Vec<String>,
    /// The requests that met one of the rule's limits.
    pub requests: u64,
    /// Those for which this rule had room. Another rule may have refused them.
    pub allowed: u64,
    pub denied: u64,
    pub delayed: u64,
    /// Distinct keys.
    pub clients: u64,
    /// Clients that were refused at least once.
    pub clients_affected: u64,
    /// At most ten, the most refused first.
    pub top_clients: Vec<Client>,
}

#[derive(Debug, Default, Serialize)]
pub struct Client {
    /// Masked where it may be a secret, and free of control characters. It is still a log's text.
    pub key: String,
    pub requests: u64,
    pub denied: u64,
}

/// Requests in equal steps of time, at most 240 of them.
#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    /// Where the first step begins: a multiple of `step_ms`.
    pub start_ms: u64,
    pub step_ms: u64,
    pub allowed: Vec<u64>,
    /// As long as `allowed`.
    pub denied: Vec<u64>,
}

/// Which limit of the policy a figure is about.
#[derive(Debug, Default, Clone, Serialize)]
pub struct LimitName {
    pub rule: String,
    /// The override that holds the limit, counted from 1, or none for the rule's own.
    #[serde(rename = "override")]
    pub in_override: Option<usize>,
    /// As policy text, such as `100/min` or `{ rate: 10/s, burst: 20 }`.
    pub limit: String,
}

/// How clients' peak demand is spread. A client's peak is the least capacity that refuses it nothing.
#[derive(Debug, Default, Serialize)]
pub struct Peaks {
    #[serde(flatten)]
    pub of: LimitName,
    /// What is counted, such as `requests` or `tokens`.
    pub unit: String,
    /// Where to mark the limit. No bin straddles it: a bin is over the limit when `from > capacity`.
    pub capacity: u64,
    /// At most 48, rising, adjoining, and wider as they rise. Together they reach past `capacity`.
    pub bins: Vec<Bin>,
}

#[derive(Debug, Default, Serialize)]
pub struct Bin {
    /// Both ends are included.
    pub from: u64,
    pub to: u64,
    pub clients: u64,
}

/// The same traffic with every limit under each algorithm in turn.
#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    /// The limits that `worst_burst` is about, in the same order.
    pub limits: Vec<LimitName>,
    pub algorithms: Vec<AlgorithmReport>,
    /// Requests that the sliding counter allowed and the exact log refused.
    pub counter_allowed_log_denied: u64,
    /// Requests that the sliding counter refused and the exact log allowed.
    pub counter_denied_log_allowed: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct AlgorithmReport {
    /// As in a policy, such as `token_bucket`.
    pub algorithm: String,
    pub denied: u64,
    /// Summed over the rules.
    pub clients_affected: u64,
    /// For each of [`Comparison::limits`], the most units that one client had admitted within any one period.
    pub worst_burst: Vec<u64>,
    pub delayed: u64,
    /// Over the delayed requests.
    pub mean_delay_ms: u64,
    pub max_delay_ms: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Suggestion {
    #[serde(flatten)]
    pub of: LimitName,
    /// The field whose number is suggested: `rate`, `burst` or `queue`.
    pub field: &'static str,
    pub clients: u64,
    /// For 99%, 99.9% and 100% of the clients.
    pub levels: Vec<Level>,
}

#[derive(Debug, Default, Serialize)]
pub struct Level {
    /// `99%`, `99.9%` or `100%`.
    pub untouched: &'static str,
    pub number: u64,
    /// The limit with that number, as policy text to paste.
    pub limit: String,
    /// The clients that it would still refuse.
    pub clients_affected: u64,
}
