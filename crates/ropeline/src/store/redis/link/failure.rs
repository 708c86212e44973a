//! The ways a command fails, and what each proves about whether it ran.

use std::time::Duration;

use redis::Value;

/// Codes with which a server refuses every write, so a script that writes last has changed nothing.
const NO_WRITES: [&str; 4] = ["READONLY", "OOM", "MISCONF", "NOREPLICAS"];
/// Codes with which a server refuses to start any script.
const NO_CALLS: [&str; 6] = ["LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "NOAUTH", "WRONGPASS"];

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Failure {
    /// The command may have run.
    #[error("no answer within {0:?}")]
    Late(Duration),
    /// The command may have run.
    #[error("{0}")]
    Broken(String),
    #[error(transparent)]
    Refused(Refusal),
}

/// An error that a server sent as its reply.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{code} {}", detail.escape_debug().to_string().replace("\\'", "'"))]
pub(super) struct Refusal {
    code: String,
    detail: String,
}

/// What a refusal means. Only after `Other` may the script have written something.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Meaning<'a> {
    NoScript,
    /// The slot belongs to another node.
    Moved(&'a str, u16),
    /// The slot is on its way to another node, and the keys are not here.
    Ask(&'a str, u16),
    /// The slot is between nodes.
    TryAgain,
    /// The server is no longer the primary.
    Demoted,
    /// The server is of no use until something changes.
    Unfit,
    Other,
}

impl Refusal {
    pub fn new(code: &str, detail: &str) -> Self {
        // Redis 6 wraps what a script's command was told in an error of its own.
        let wrapped = |inner: &&'static str| Some((*inner, detail.split_once(&format!("-{inner} "))?.1));
        let (code, detail) = NO_WRITES.iter().find_map(wrapped).unwrap_or((code, detail));
        let without_script = detail.split_once(" script: ").filter(|_| NO_WRITES.contains(&code));
        Self { code: code.into(), detail: without_script.map_or(detail, |(text, _)| text).into() }
    }

    pub fn of_login() -> Self {
        Self::new("WRONGPASS", "the server does not accept this user name and password")
    }

    /// Whether the server says this to any new connection before it hangs up: it is in protected mode, or
    /// has too many clients.
    pub fn is_at_the_door(&self) -> bool {
        self.code == "DENIED" || self.detail.starts_with("max number of clients")
    }

    /// Turns a reply that is an error into one.
    pub fn sift(reply: Value) -> Result<Value, Failure> {
        match reply {
            Value::ServerError(error) => {
                Err(Failure::Refused(Self::new(error.code(), error.details().unwrap_or_default())))
            }
            reply => Ok(reply),
        }
    }

    pub fn meaning(&self) -> Meaning<'_> {
        // `SLOT HOST:PORT`
        let target = || {
            let (host, port) = self.detail.split_once(' ')?.1.rsplit_once(':')?;
            Some((host, port.parse().ok()?))
        };
        match self.code.as_str() {
            "NOSCRIPT" => Meaning::NoScript,
            "MOVED" => target().map_or(Meaning::Other, |(host, port)| Meaning::Moved(host, port)),
            "ASK" => target().map_or(Meaning::Other, |(host, port)| Meaning::Ask(host, port)),
            "TRYAGAIN" => Meaning::TryAgain,
            "CLUSTERDOWN" if self.detail.contains("slot not served") => Meaning::TryAgain,
            "READONLY" => Meaning::Demoted,
            code if NO_WRITES.contains(&code) || NO_CALLS.contains(&code) => Meaning::Unfit,
            _ if self.is_at_the_door() => Meaning::Unfit,
            _ => Meaning::Other,
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<redis::RedisError> for Failure {
    fn from(error: redis::RedisError) -> Self {
        Self::Broken(error.to_string())
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, impl Into<Failure>>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.map_err(|_| Failure::Late(limit))?.map_err(Into::into)
}
