//! `/v1/exceptions`. The doc comments of its bodies are the OpenAPI document's descriptions.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Response, StatusCode};
use ropeline::store::StoreError;
use ropeline::unstable::exceptions::{Draft, Effect, Exception, Exceptions, LimitChange, Target, Whom};
use ropeline::unstable::http::json_response;
use ropeline::unstable::{Handle, ShownAttributes};
use ropeline::{Limiter, Policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::client::client;
use crate::serve::endpoint::attributes::{AttributeList, Verbatim};
use crate::serve::endpoint::{body::parse, problem::Problem};

pub const UNCONFIRMED: Problem = Problem::StoreUnavailable(
    "The change was not confirmed, and may have been made. The server's log has the cause. \
     List the exceptions before you repeat it.",
);

/// Gives some clients other limits under one rule, or blocks them, for a time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddException {
    /// The clients: each attribute's exact value, or a list of them. `ip` also takes ranges.
    #[schemars(with = "Option<BTreeMap<String, OneOrMore>>")]
    r#match: Option<BTreeMap<String, Box<RawValue>>>,
    /// In place of `match` and `rule`: the `handle` of one key under one rule, from an inspection.
    handle: Option<String>,
    /// The rule to amend.
    rule: Option<String>,
    /// Rates such as `500000/month`. Each gives its count to the limits of the same period, or else is added.
    limits: Option<Vec<String>>,
    /// True in place of `rule` and `limits` refuses every request of these clients.
    block: Option<bool>,
    /// How long it lasts, such as `5d`; at most 366 days.
    r#for: Option<String>,
    /// In place of `for`: when it ends, in RFC 3339.
    until: Option<String>,
    /// For the log and the list.
    reason: Option<String>,
    /// Gives the same answer, with no `id`, and adds nothing.
    dry_run: Option<bool>,
}

/// An exception that has been added.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AddedException {
    /// Null in a dry run.
    pub id: Option<String>,
    pub exception: ListedException,
    /// The limits that a request with only the attributes of `match` had, or that the handle's key had.
    pub before: Vec<String>,
    /// Those that it has now. A block leaves none.
    pub after: Vec<String>,
}

/// The exceptions in force.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ExceptionList {
    /// From the newest.
    pub exceptions: Vec<ListedException>,
    /// How many there are, whatever the call's `limit`.
    pub total: usize,
    /// Whether Redis did not answer, so that these are the ones that this node last heard of.
    pub degraded: bool,
}

/// One exception, with secrets masked.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListedException {
    pub id: String,
    /// It is empty if `key` is set.
    pub r#match: BTreeMap<String, OneOrMore>,
    /// The one key that it is for, if it was added by a `handle`.
    pub key: Option<String>,
    /// Null in a block.
    pub rule: Option<String>,
    pub limits: Vec<String>,
    pub block: bool,
    /// In RFC 3339, as `created` is.
    pub until: String,
    pub created: String,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

pub async fn add(limiter: &Limiter, json: &[u8]) -> Result<Response<Bytes>, Problem> {
    let call: AddException = parse(json)?;
    let handle = call.handle.as_deref().map(|text| Handle::parse(limiter, text)).transpose();
    let handle = handle.map_err(|why| Problem::Invalid(why.into()))?;
    let (is_dry_run, draft) = (call.dry_run == Some(true), call.into_draft(handle.as_ref())?);
    let client = first_client(&draft.whom, limiter.policy()).map_err(Problem::Invalid)?;
    on_own_thread(limiter, move |exceptions| {
        let exception = exceptions.check(&draft).map_err(Problem::Invalid)?;
        let LimitChange { before, after } = match &handle {
            Some(handle) => exceptions.key_change(&exception, handle),
            None => exceptions.limit_change(&exception, &client),
        };
        let listed = ListedException::of(&exception);
        if !is_dry_run {
            exceptions.insert(exception).map_err(unconfirmed)?;
            listed.log("exception added");
        }
        Ok(AddedException { id: (!is_dry_run).then(|| listed.id.clone()), exception: listed, before, after })
    })
    .await
}

pub async fn list(limiter: &Limiter, query: Option<&str>) -> Result<Response<Bytes>, Problem> {
    let limit = match query.filter(|query| !query.is_empty()) {
        None => usize::MAX,
        Some(query) => (query.strip_prefix("limit=").and_then(|count| count.parse().ok()))
            .ok_or_else(|| Problem::Invalid("The only query is `limit=N`.".into()))?,
    };
    on_own_thread(limiter, move |exceptions| {
        let (degraded, (newest, total)) = (exceptions.refresh().is_err(), exceptions.newest(limit));
        let listed = newest.iter().map(|exception| ListedException::of(exception));
        Ok(ExceptionList { exceptions: listed.collect(), total, degraded })
    })
    .await
}

pub async fn remove(limiter: &Limiter, id: &str) -> Result<Response<Bytes>, Problem> {
    let id = id.to_owned();
    on_own_thread(limiter, move |exceptions| {
        let removed = exceptions.remove(&id).map_err(unconfirmed)?.ok_or(Problem::NoSuchException)?;
        let listed = ListedException::of(&removed);
        listed.log("exception removed");
        Ok(listed)
    })
    .await
}

/// The work waits for Redis or the disk, and a list can be long, so it must not run among the requests.
async fn on_own_thread<T: Serialize>(
    limiter: &Limiter,
    work: impl FnOnce(Exceptions<'_>) -> Result<T, Problem> + Send + 'static,
) -> Result<Response<Bytes>, Problem> {
    let limiter = limiter.clone();
    let answer =
        move || Ok(json_response(StatusCode::OK, &work(Exceptions::of(&limiter).ok_or(UNCONFIRMED)?)?));
    spawn_blocking(answer).await.unwrap_or(Err(UNCONFIRMED))
}

fn unconfirmed(error: StoreError) -> Problem {
    tracing::error!("a change to the exceptions was not confirmed: {error}");
    UNCONFIRMED
}

/// A request with the first value of each attribute, or the first address of a range.
fn first_client(whom: &Whom, policy: &Policy) -> Result<ShownAttributes, String> {
    let Whom::Match(given) = whom else { return client(&AttributeList(Vec::new()), policy) };
    let first_values = given.iter().filter_map(|(name, values)| {
        let value = values.first()?.as_str();
        Some((name.as_str().into(), if name == "ip" { value.split('/').next()? } else { value }.into()))
    });
    client(&AttributeList(first_values.collect()), policy)
}

impl AddException {
    fn into_draft(self, handle: Option<&Handle>) -> Result<Draft, Problem> {
        if handle.is_some() && (self.r#match.is_some() || self.rule.is_some()) {
            return Err(Problem::Invalid(
                "`handle` names a rule and a key, so leave out `match` and `rule`.".into(),
            ));
        }
        let rule = self.rule.or_else(|| handle.filter(|_| self.limits.is_some()).map(|it| it.rule().into()));
        let amends = match (self.block == Some(true), rule, self.limits) {
            (true, None, None) => None,
            (false, Some(rule), Some(limits)) => Some((rule, limits)),
            _ => {
                return Err(Problem::Invalid(
                    r#"Give either `rule` and `limits`, or `"block": true`."#.into(),
                ));
            }
        };
        let given = self.r#match.into_iter().flatten().map(|(name, json)| Ok((name, values(&json)?)));
        let whom = match handle {
            Some(key) => Whom::Key { rule: key.rule().into(), digest: key.digest(), shown: key.key().into() },
            None => Whom::Match(given.collect::<Result<_, Problem>>()?),
        };
        Ok(Draft { whom, amends, length: self.r#for, until: self.until, reason: self.reason })
    }
}

fn values(json: &RawValue) -> Result<Vec<String>, Problem> {
    let values = match json.get().starts_with('[') {
        true => serde_json::from_str(json.get()),
        false => serde_json::from_str(json.get()).map(|one| vec![one]),
    };
    let invalid =
        |_| Problem::Invalid("`match` takes exact values, or lists of them, and no other condition.".into());
    Ok(values.map_err(invalid)?.into_iter().map(|Verbatim(text)| text.into_owned()).collect())
}

impl ListedException {
    pub fn of(exception: &Exception) -> Self {
        let (conditions, key) = match &exception.target {
            Target::Match(conditions) => (&conditions[..], None),
            Target::Key { shown, .. } => (&[][..], Some(shown.clone())),
        };
        let shown = conditions.iter().map(|condition| {
            let values = match &condition.any_of[..] {
                [one] => OneOrMore::One(one.shown.clone()),
                more => OneOrMore::More(more.iter().map(|value| value.shown.clone()).collect()),
            };
            (condition.attribute.clone(), values)
        });
        let (rule, limits) = match &exception.effect {
            Effect::Block => (None, Vec::new()),
            Effect::Amend { rule, rates } => {
                (Some(rule.clone()), rates.iter().map(|&rate| rate.into()).collect())
            }
        };
        let time = |micros: u64| {
            jiff::Timestamp::from_second((micros / 1_000_000) as i64)
                .unwrap_or(jiff::Timestamp::MAX)
                .to_string()
        };
        Self {
            id: exception.id.clone(),
            r#match: shown.collect(),
            key,
            block: rule.is_none(),
            rule,
            limits,
            until: time(exception.until),
            created: time(exception.created),
            reason: exception.reason.clone(),
        }
    }

    /// Whom it is for, such as `org=acme, method=GET|HEAD`.
    pub fn clients(&self) -> String {
        let conditions = self.r#match.iter().map(|(name, values)| match values {
            OneOrMore::One(value) => format!("{name}={value}"),
            OneOrMore::More(values) => format!("{name}={}", values.join("|")),
        });
        self.key.iter().cloned().chain(conditions).collect::<Vec<_>>().join(", ")
    }

    fn log(&self, message: &str) {
        let Self { id, rule, block, until, reason, .. } = self;
        let (clients, limits) = (self.clients(), Some(self.limits.join(", ")).filter(|_| !block));
        tracing::info!(id, clients, block, rule, limits, until, reason, "{message}");
    }
}
