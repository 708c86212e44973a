//! The policy under test, and what it allows.

use std::time::Duration;

pub const NODES: usize = 3;
pub const PER_SECOND: u64 = 20;
const QUEUE: u64 = 2;
const DRIFT: u64 = 2;
pub const LONGEST_DELAY: Duration = Duration::from_millis(1000 * QUEUE / PER_SECOND);
pub const SLOTS: usize = 2;
pub const LEASE: Duration = Duration::from_secs(1);
/// Longer than the gateway may take to free a slot, so that one which is left to lapse shows as a leak.
pub const STREAM_LEASE: Duration = Duration::from_secs(2);
pub const LOCKOUT: Duration = Duration::from_secs(1);
/// The name of the rule that refunds a 2xx. Its limit is never reached.
pub const REFUNDS: &str = "refunds";
pub const REFUNDS_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnStoreError {
    Allow,
    Deny,
    Local,
}

/// A rule with one counter, for the requests whose path is its name.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub name: &'static str,
    algorithm: &'static str,
    pub on_store_error: OnStoreError,
    is_synced: bool,
}

const fn exact(algorithm: &'static str, on_store_error: OnStoreError) -> Rule {
    Rule { name: algorithm, algorithm, on_store_error, is_synced: false }
}

pub static RULES: [Rule; 6] = [
    exact("sliding_log", OnStoreError::Deny),
    exact("token_bucket", OnStoreError::Local),
    exact("leaky_bucket", OnStoreError::Local),
    exact("fixed_window", OnStoreError::Allow),
    exact("sliding_counter", OnStoreError::Deny),
    Rule { name: "synced", is_synced: true, ..exact("fixed_window", OnStoreError::Local) },
];

impl Rule {
    /// The most that the fleet may admit from one moment to another.
    pub fn most_admitted(&self, from: Duration, to: Duration) -> u64 {
        let (span, windows) = (to - from, to.as_secs() - from.as_secs() + 1);
        let drained = (span * PER_SECOND as u32).as_secs();
        match self.algorithm {
            "token_bucket" => PER_SECOND + drained,
            "leaky_bucket" => QUEUE + drained,
            "sliding_log" => PER_SECOND * (span.as_secs() + 1),
            _ if self.is_synced => (PER_SECOND + NODES as u64 * DRIFT) * windows,
            _ => PER_SECOND * windows,
        }
    }

    fn yaml(&self) -> String {
        let Self { name, algorithm, on_store_error, .. } = self;
        let queue = if *algorithm == "leaky_bucket" { format!(", queue: {QUEUE}") } else { String::new() };
        let sync = if self.is_synced { format!(", sync: {{ drift: {DRIFT} }}") } else { String::new() };
        format!(
            "- {{ name: {name}, match: {{ path: /{name} }}, key: [], on_store_error: {}{sync}, \
             limits: [{{ rate: {PER_SECOND}/s, algorithm: {algorithm}{queue} }}] }}\n",
            format!("{on_store_error:?}").to_lowercase()
        )
    }
}

/// The rules that follow a request to its end. All fail closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Followed {
    Slots,
    Lockouts,
    /// Slots that are held through the gateway. The other two rules are met through tickets.
    Streams,
}

impl Followed {
    pub const ALL: [Self; 3] = [Self::Slots, Self::Lockouts, Self::Streams];

    pub fn path(self) -> String {
        format!("/{self:?}").to_lowercase()
    }

    fn yaml(self) -> String {
        let limits = match self {
            Self::Slots => format!("[{{ concurrent: {SLOTS}, lease: {LEASE:?} }}]"),
            Self::Streams => format!("[{{ concurrent: {SLOTS}, lease: {STREAM_LEASE:?} }}]"),
            Self::Lockouts => {
                format!("[5/s], refund: {{ status: 2xx }}, lockout: {{ after: failure, for: {LOCKOUT:?} }}")
            }
        };
        let path = self.path();
        format!(
            "- {{ name: {}, match: {{ path: {path} }}, key: [], on_store_error: deny, limits: {limits} }}\n",
            &path[1..]
        )
    }
}

/// Editions differ in a rule that the steady clients do not meet. It is synced, so that a flood of keys
/// takes memory on the nodes.
pub fn policy(edition: u32) -> String {
    let rules: String = RULES.iter().map(Rule::yaml).chain(Followed::ALL.map(Followed::yaml)).collect();
    format!(
        "rules:\n{rules}\
         - {{ name: {REFUNDS}, match: {{ path: /{REFUNDS} }}, key: query.payer, on_store_error: deny, \
         limits: [{{ rate: 1000000000/{REFUNDS_WINDOW:?}, algorithm: fixed_window }}], refund: {{ status: 2xx }} }}\n\
         - {{ name: edition-{edition}, match: {{ path: /other }}, key: query.key, \
         limits: [1000/min], sync: true }}\n"
    )
}
