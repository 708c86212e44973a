//! `/v1/inspect` and `/v1/reset`.

use std::sync::Arc;

use bytes::Bytes;
use http::{Response, StatusCode};
use ropeline::unstable::ShownAttributes;
use ropeline::unstable::{self, Handle, LastRefusal, block_on, http::json_response};
use ropeline::{Error, Inspection, Limiter, Reset};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::client::client;
use crate::serve::endpoint::{attributes::AttributeList, body::parse, problem::Problem};
use crate::serve::observe::Observer;

const NOTHING_USED: &str = "This key had used nothing, so check that it is the right one.";

pub const UNCONFIRMED: Problem = Problem::StoreUnavailable(
    "Redis did not confirm the reset, which may have reached only this node. Repeat it when Redis is back.",
);

/// Names a client.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CountersCall<'a> {
    /// A reset needs it. Without it, an inspection shows every rule whose key the attributes supply.
    rule: Option<String>,
    #[serde(borrow)]
    attributes: Option<AttributeList<'a, true>>,
    /// In place of `rule` and `attributes`: the `handle` of one key under one rule, from an inspection.
    handle: Option<String>,
}

/// Whose counters a call is about.
enum Whose {
    Client { rule: Option<String>, client: ShownAttributes },
    Handle(Handle),
}

pub async fn inspect(
    limiter: &Limiter,
    observer: &Arc<Observer>,
    json: &[u8],
) -> Result<Response<Bytes>, Problem> {
    let (whose, limiter, observer) = (Whose::parse(limiter, json)?, limiter.clone(), Arc::clone(observer));
    // The page repeats its look-up, and one under thousands of rules would hold up this thread's requests.
    let answer = spawn_blocking(move || {
        let inspection = block_on(whose.inspect(&limiter, &|digest| observer.last_refusal(digest)))?;
        Ok(json_response(StatusCode::OK, &inspection))
    });
    answer.await.map_err(|_| Problem::Stopping)?
}

pub async fn reset(limiter: &Limiter, observer: &Observer, json: &[u8]) -> Result<Response<Bytes>, Problem> {
    let (whose, last_refusal) = (Whose::parse(limiter, json)?, |digest| observer.last_refusal(digest));
    let before = whose.inspect(limiter, &last_refusal).await?;
    let mut reset = whose.reset(limiter, &last_refusal).await?;
    // A mistyped key has counters too, and clearing those must not pass for having helped the client.
    if !before.degraded && before.rules.first().is_some_and(|usage| !usage.is_in_use()) {
        reset.note =
            Some(reset.note.iter().fold(NOTHING_USED.into(), |first, rest| format!("{first} {rest}")));
    }
    tracing::info!(rule = &*reset.rule, key = &*reset.key, "counters reset");
    Ok(json_response(StatusCode::OK, &reset))
}

impl Whose {
    fn parse(limiter: &Limiter, json: &[u8]) -> Result<Self, Problem> {
        let whose = match parse(json)? {
            CountersCall { rule, attributes: Some(attributes), handle: None } => {
                client(&attributes, limiter.policy()).map(|client| Self::Client { rule, client })
            }
            CountersCall { rule: None, attributes: None, handle: Some(handle) } => {
                Handle::parse(limiter, &handle).map(Self::Handle).map_err(Into::into)
            }
            CountersCall { handle: None, .. } => {
                Err("`attributes` is missing: give them, or a `handle`.".into())
            }
            _ => Err("`handle` names a rule and a key, so leave out `rule` and `attributes`.".into()),
        };
        whose.map_err(Problem::Invalid)
    }

    async fn inspect(&self, limiter: &Limiter, last_refusal: LastRefusal<'_>) -> Result<Inspection, Problem> {
        let inspection = match self {
            Self::Client { rule, client } => {
                unstable::inspect(limiter, (rule.as_deref(), client), last_refusal).await
            }
            Self::Handle(handle) => unstable::inspect_handle(limiter, handle, last_refusal).await,
        };
        inspection.map_err(problem)
    }

    async fn reset(&self, limiter: &Limiter, last_refusal: LastRefusal<'_>) -> Result<Reset, Problem> {
        let reset = match self {
            Self::Client { rule: Some(rule), client } => {
                unstable::reset(limiter, (rule, client), last_refusal).await
            }
            Self::Client { rule: None, .. } => {
                return Err(Problem::Invalid("`rule` is missing: name the rule to reset.".into()));
            }
            Self::Handle(handle) => unstable::reset_handle(limiter, handle, last_refusal).await,
        };
        reset.map_err(problem)
    }
}

fn problem(error: Error) -> Problem {
    match error {
        Error::Store(_) => UNCONFIRMED,
        other => Problem::Invalid(other.to_string()),
    }
}
