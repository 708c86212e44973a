//! What the `ropeline` binary needs beyond the public interface. Any release may change it.
//!
//! The rest of the library imports nothing from here.

use crate::algorithm::{Meter, State};
pub use crate::clock::{MAX_TIME, millis_rounded_up, seconds_rounded_up};
pub use crate::decision::fields::{FieldValue, visit_fields};
pub use crate::decision::report::{Lockout, Report};
pub use crate::error::FailureCause;
pub use crate::limit::MAX_CONCURRENT;
pub use crate::limiter::handle::fullness::{Fullness, fullest_limits};
pub use crate::limiter::handle::{Handle, LastRefusal, Sighting};
pub use crate::limiter::issued::Tickets;
pub use crate::limiter::observer::Stopwatch;
pub use crate::limiter::run::block_on;
pub use crate::lookup::FileStamp;
pub use crate::lookup::status::{Calls, LookupStatus, TableStatus, TokenResult, TokenStatus};
pub use crate::policy::OWN_LIMIT_RULE;
pub use crate::policy::attribute::Effort;
pub use crate::policy::claim::Purpose;
pub use crate::policy::formula::{LLM_COUNTS, LLM_MAX_OUTPUT};
pub use crate::policy::function::Function;
use crate::policy::lookups::Table;
pub use crate::policy::lookups::require_secrets;
pub use crate::policy::normal_form::{NormalForm, Pattern};
pub use crate::policy::normalise::{parse_address, parse_range};
pub use crate::policy::source::{AttributeName, Source, canonical_name, is_reserved, is_secret};
pub use crate::policy::trace::RuleTrace;
pub use crate::policy::view::finding::Finding;
pub use crate::policy::vocabulary::Vocabulary;
pub use crate::policy::yaml::fields::{nearest, suggest};
pub use crate::policy::yaml::schema::policy_schema;
pub use crate::policy::yaml::{limit_from_yaml, model_from_yaml, tests_file};
pub use crate::policy::{compile, model};
use crate::quota::{Quota, RuleId, Terms};
pub use crate::rate::MAX_AMOUNT;
pub use crate::state_dir::{StateDir, StateError, StateFile, StateLog};
use crate::store::Claim;
pub use crate::store::call::{Action, ClaimSet, Claims};
pub use crate::store::memory::saved::{CounterFile, Restored};
#[cfg(feature = "redis")]
pub use crate::store::redis::roster::Roster;
pub use crate::text::{masked, printable, quoted};
#[cfg(feature = "redis")]
pub use crate::tls::tls_client;
use crate::{Algorithm, Attributes, Cost, Limit, LimitError, Limiter, Policy, Rate};

pub mod exceptions {
    pub use crate::exception::file::ExceptionFile;
    pub use crate::exception::{Condition, Effect, Exception, StoredRate, Target, Value};
    pub use crate::limiter::exceptions::{Draft, Exceptions, LimitChange, Whom};
}

pub mod http {
    pub use crate::http::*;
}

/// A table that has been read from a file.
#[derive(Debug)]
pub struct FileTable<'a> {
    pub name: &'a str,
    pub path: std::path::PathBuf,
    /// The file as it was when it was read.
    pub stamp: FileStamp,
    pub rows: usize,
}

/// The tables of a policy that have a `file`.
pub fn file_tables(policy: &Policy) -> impl Iterator<Item = FileTable<'_>> {
    policy.model.tables.iter().filter_map(|table| {
        let name = table.name.as_str();
        let (model::TableSource::File(file), Table::File(read)) = (&table.source, policy.lookups.get(name)?)
        else {
            return None;
        };
        let path = policy.model.folder.join(file.as_str());
        Some(FileTable { name, path, stamp: read.stamp, rows: read.row_count() })
    })
}

/// What is wrong with the files of the tables that have kept their old rows in a reload.
pub fn table_faults(policy: &Policy) -> &[crate::PolicyError] {
    &policy.lookups.faults
}

/// What each rule makes of a request, in the order of the policy. It waits for the lookups that they need.
pub fn trace(limiter: &Limiter, request: &(impl Attributes + ?Sized)) -> Vec<RuleTrace> {
    block_on(limiter.await_keys_and_limits(None, request));
    block_on(limiter.claim(request, &Cost::default(), &mut Claims::new()));
    crate::policy::trace::trace(limiter.policy(), &limiter.view(request))
}

/// What became of each derived attribute, after those that it is made from. It waits for their lookups.
pub fn findings<'a>(
    limiter: &'a Limiter,
    request: &(impl Attributes + ?Sized),
) -> Vec<(&'a model::Attribute, Finding)> {
    let finding = |attribute: &'a model::Attribute| {
        block_on(limiter.await_lookups(request, |view| drop(view.text(attribute))));
        (attribute, limiter.view(request).finding(attribute))
    };
    crate::policy::trace::derived_attributes(limiter.policy()).into_iter().map(finding).collect()
}

/// What a call may name, if the policy has `caller_attributes`.
#[inline]
pub fn vocabulary(policy: &Policy) -> Option<&Vocabulary> {
    policy.vocabulary.as_deref()
}

/// Makes an adjustment, and names the rules that it touched.
pub async fn adjust<'a>(
    limiter: &'a Limiter,
    request: &impl Attributes,
    amount: &crate::Adjustment,
) -> Result<(crate::Adjusted, Vec<&'a str>), crate::Error> {
    let mut claims = Claims::new();
    limiter.claim(request, amount, &mut claims).await;
    let adjusted = limiter.adjust_claims(&claims, amount).await?;
    let touched = crate::limiter::adjust::rules_touched(&claims);
    Ok((adjusted, touched.map(|rule| limiter.policy().rule_name(rule)).collect()))
}

/// Inspects one rule or all, with what is remembered of the client's refusals.
pub async fn inspect(
    limiter: &Limiter,
    (rule, client): (Option<&str>, &impl Attributes),
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Inspection, crate::Error> {
    limiter.inspect(rule, client, last_refusal).await
}

/// The same for a handle's key, which comes first, and the same client's keys under other rules.
pub async fn inspect_handle(
    limiter: &Limiter,
    handle: &Handle,
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Inspection, crate::Error> {
    limiter.inspect_handle(handle, last_refusal).await
}

/// Resets a client, also under the limits that its last refused request met.
pub async fn reset(
    limiter: &Limiter,
    (rule, client): (&str, &impl Attributes),
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Reset, crate::Error> {
    limiter.reset(rule, client, last_refusal).await
}

/// The same for a handle's key.
pub async fn reset_handle(
    limiter: &Limiter,
    handle: &Handle,
    last_refusal: LastRefusal<'_>,
) -> Result<crate::Reset, crate::Error> {
    limiter.reset_handle(handle, last_refusal).await
}

/// Equal for nodes that have the same policy. One that comes from no file is known by its description.
pub fn policy_digest(policy: &Policy, describe: impl FnOnce() -> String) -> u64 {
    policy.model.digest.unwrap_or_else(|| crate::digest::stable(describe().as_bytes()) as u64)
}

/// What a policy was compiled from.
pub fn model_of(policy: &Policy) -> &model::PolicyModel {
    &policy.model
}

/// Each attribute that a policy reads, once, with all that they are made from.
pub fn attributes_of(policy: &Policy) -> &[model::Attribute] {
    &policy.attributes
}

/// Reads a policy to describe or to replay, which needs none of its secrets.
pub fn policy_without_secrets(file: &std::path::Path) -> Result<Policy, crate::PolicyError> {
    Policy::from_file_with(file, Ok)
}

/// The same error, in a file.
pub fn error_in_file(error: crate::PolicyError, file: &std::path::Path) -> crate::PolicyError {
    error.in_file(file)
}

/// An error's file, and its text without the file and the line.
pub fn error_parts(error: &crate::PolicyError) -> (Option<&str>, &str) {
    (error.file.as_deref(), &error.message)
}

/// An error for each variable that should hold a secret and does not.
pub fn missing_secrets(policy: &Policy) -> impl Iterator<Item = &crate::PolicyError> {
    policy.lookups.missing_secrets()
}

/// Begins to fetch the keys of `jwt`, which the first token would otherwise wait for.
pub fn start_lookups(limiter: &Limiter) {
    limiter.policy().lookups.row_sources().for_each(|(_, rows)| rows.start());
}

/// Makes the tables behind URLs have no rows, in this policy and its clones. They are not called, and no decision
/// is degraded on their account.
pub fn never_call_tables(policy: &Policy) {
    policy.lookups.row_sources().for_each(|(_, rows)| rows.never_call_table());
}

/// How the verifier of tokens and each table behind a URL are doing, by their names.
pub fn lookup_statuses(limiter: &Limiter) -> Vec<(String, LookupStatus)> {
    let now = limiter.view("").now();
    limiter.policy().lookups.row_sources().map(|(name, rows)| (name.into(), rows.status(now))).collect()
}

/// The position of the override whose limits a request gets, under the rule at a position.
pub fn override_for(limiter: &Limiter, rule: usize, request: &impl Attributes) -> Option<usize> {
    limiter.policy().rules.get(rule)?.override_for(&limiter.view(request))
}

/// The fields of a body that a policy reads, without `body.`.
#[inline]
pub fn body_fields(policy: &Policy) -> &[String] {
    &policy.body_fields
}

/// Whether any cost or reservation has an `llm.` name.
#[inline]
pub fn names_llm(policy: &Policy) -> bool {
    policy.names_llm
}

/// The most bytes of a body that are read for them.
pub fn max_body(policy: &Policy) -> usize {
    policy.max_body
}

/// Whether an address is among `trusted_proxies`.
#[inline]
pub fn trusts(policy: &Policy, address: std::net::IpAddr) -> bool {
    policy.trusts(address)
}

/// The length of the network that counts as one IPv6 client.
#[inline]
pub fn ipv6_prefix(policy: &Policy) -> u8 {
    policy.ipv6_prefix
}

/// A limit as the command line states it.
pub fn limit_from_parts(
    rate: Rate,
    algorithm: Option<Algorithm>,
    burst: Option<u64>,
    queue: Option<u64>,
) -> Result<Limit, LimitError> {
    Limit::from_parts(rate, algorithm, burst, queue)
}

/// A rate's period as a policy writes it, such as `1min`.
pub fn period_text(rate: Rate) -> String {
    rate.period.to_string()
}

/// A rate with another count.
pub fn with_count(rate: Rate, count: u64) -> Result<Rate, LimitError> {
    Rate::over(count, rate.period)
}

/// The zone in which the windows of a limit in force begin, and the first day of its month. It is `None` if a time
/// zone cannot move the limit.
pub fn calendar_of(limit: &Limit) -> Option<(&'static str, u8)> {
    limit.takes_zone().then(|| (limit.rate.period.zone().name(), limit.rate.period.first_day()))
}

/// Why a store failed.
pub fn cause_of(error: &crate::store::StoreError) -> FailureCause {
    error.cause()
}

/// Whether Redis is in reach, and no call to it has failed in the last few seconds.
#[cfg(feature = "redis")]
pub fn is_healthy(store: &crate::RedisStore) -> bool {
    store.is_healthy()
}

/// Why Redis is not [healthy](is_healthy), and whether that is because it gives no answer at all.
#[cfg(feature = "redis")]
pub fn redis_fault(store: &crate::RedisStore) -> Option<(crate::store::StoreError, bool)> {
    store.fault()
}

/// Unix milliseconds, by the clock that decisions use.
pub fn now_ms() -> u64 {
    crate::clock::Clock::steady().now() / crate::rate::MILLISECOND
}

/// The same in microseconds.
pub fn now_micros() -> u64 {
    crate::clock::Clock::steady().now()
}

/// Fills an empty list with a claim for each limit that a request meets, once its lookups have been answered.
#[inline]
pub async fn claim(
    limiter: &Limiter,
    request: &(impl Attributes + ?Sized),
    cost: &Cost,
    claims: &mut Claims,
) {
    limiter.claim(request, cost, claims).await;
}

/// The same, for one amount in every unit. A negative amount is a refund.
#[inline]
pub async fn claim_amount(limiter: &Limiter, request: &impl Attributes, amount: i64, claims: &mut Claims) {
    limiter.claim(request, &amount, claims).await;
}

/// Whether any of a request's claims, as they are now, is on the key with this digest.
pub fn has_key(limiter: &Limiter, request: &impl Attributes, digest: u128) -> bool {
    let mut claims = Claims::new();
    limiter.claim_now(request, &0, &mut claims);
    claims.iter().any(|claim| claim.key == digest)
}

/// A claim with the rule, key and amount of one of a request's, under a different limit. That takes on the rule's
/// time zone and first day.
pub fn with_limit(limiter: &Limiter, request: &impl Attributes, claim: &Claim, limit: Limit) -> Claim {
    match limiter.policy().rules.get(claim.rule_position()).filter(|_| !claim.is_unanswered()) {
        Some(rule) => Claim { quota: rule.on_calendar(limit, &limiter.view(request)), ..*claim },
        None => *claim,
    }
}

/// A claim that belongs to no rule, and is reported under [`OWN_LIMIT_RULE`].
pub fn own_claim(limiter: &Limiter, key: &[u8], limit: Limit, amount: i64) -> Claim {
    let terms = Terms { id: RuleId::new(usize::MAX, OWN_LIMIT_RULE), ..Terms::default() };
    Claim::new(Quota::new(terms, limit), limiter.digester.digest(key), amount)
}

/// Renews the slots that a limiter holds, for a caller whose clock jumps faster than they would be renewed.
pub fn renew_leases(limiter: &Limiter) {
    block_on(limiter.renew_all_leases());
}

/// A request whose response is already known. It finishes when this is dropped.
#[expect(missing_debug_implementations, reason = "there is nothing in it that people should see")]
pub struct Running(Box<crate::limiter::permit::OpenRequest>);

impl Running {
    /// Finishes the request. `on_lockout` is given each lockout that this may have started.
    pub fn finish(self, on_lockout: impl FnMut(Lockout)) {
        self.0.finish_here(on_lockout);
    }
}

/// Admits a request in a memory store. `each` is given the verdict of every rule that applied, and `on_lockout`
/// each lockout that a refusal may have started.
#[inline]
pub fn admit_with_response(
    limiter: &Limiter,
    (request, response): (&impl Attributes, &impl Attributes),
    cost: &Cost,
    each: impl FnMut(crate::Verdict<'_>),
    on_lockout: impl FnMut(Lockout),
) -> (crate::Decision, Option<Running>) {
    let (mut claims, mut booking) =
        (Claims::new(), limiter.policy().needs_finishing.then(|| limiter.booking(false)));
    block_on(limiter.claim_booked(request, cost, &mut claims, booking.as_mut()));
    limiter.hold_slots_here(&mut claims);
    let report = block_on(limiter.run(Action::Check, &claims));
    let decision = report.decision();
    report.verdicts(&decision).for_each(each);
    report.lockouts().for_each(on_lockout);
    let mut open =
        booking.filter(|_| decision.is_allowed()).and_then(|booking| limiter.open(&report, booking));
    open.iter_mut().for_each(|open| open.note_response(response, &Cost::default()));
    (decision, open.map(Running))
}

/// Runs an action on claims, with `on_store_error` applied.
#[inline]
pub fn run<'a>(
    limiter: &'a Limiter,
    action: Action,
    claims: &'a [Claim],
) -> impl Future<Output = Report<'a>> {
    limiter.run(action, claims)
}

/// Every attribute that the rule at a position reads.
pub fn rule_attributes(policy: &Policy, rule: usize) -> impl Iterator<Item = AttributeName<'_>> {
    policy.rules.get(rule).into_iter().flat_map(|rule| rule.attributes()).map(|one| one.parsed_name())
}

/// The limits of each enforced rule, those of its overrides included.
pub fn enforced_limits(policy: &Policy) -> impl Iterator<Item = (&str, impl Iterator<Item = Limit>)> {
    let enforced = policy.rules.iter().filter(|rule| !rule.terms.shadow);
    enforced.map(|rule| (rule.name.as_str(), rule.quota_lists().flatten().map(|quota| quota.limit)))
}

/// A request's key under the rule at a position, as people may see it.
pub fn show_key(limiter: &Limiter, rule: usize, request: &impl Attributes) -> Option<String> {
    limiter.policy().show_key_at(rule, &limiter.view(request))
}

/// The same, with more attributes masked than their names call for.
pub fn show_key_masking(
    limiter: &Limiter,
    rule: usize,
    request: &impl Attributes,
    is_also_secret: impl Fn(&model::Attribute) -> bool,
) -> Option<String> {
    let policy = limiter.policy();
    Some(policy.rules.get(rule)?.key.show_masking(&limiter.view(request), policy.ipv6_prefix, is_also_secret))
}

/// A counter that refuses nothing, to measure demand.
#[derive(Debug)]
pub struct Gauge(Limit, State);

impl Gauge {
    pub fn new(limit: Limit) -> Self {
        Self(limit, State::unused(limit.algorithm))
    }

    pub fn charge(&mut self, now: u64, cost: u64) {
        self.1.charge(&self.0, now, cost);
    }

    /// The units in use, rounded up.
    pub fn used(&self, now: u64) -> u64 {
        self.1.used(&self.0, now).rounded_up()
    }
}
