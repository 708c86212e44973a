//! What a compiled policy knows of itself.

use crate::attributes::source::AttributeName;
use crate::policy::model;
use crate::policy::vocabulary::Vocabulary;
use crate::{Error, Limit, Policy};

/// Fails with the names of the policy's rules, if this is none of them.
pub fn check_rule_name(policy: &Policy, name: &str) -> Result<(), Error> {
    policy.find_rule(name).map(drop)
}

/// What a call may name, if the policy has `caller_attributes`.
#[inline]
pub fn vocabulary(policy: &Policy) -> Option<&Vocabulary> {
    policy.vocabulary.as_deref()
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

/// Every attribute that the rule at a position reads.
pub fn rule_attributes(policy: &Policy, rule: usize) -> impl Iterator<Item = AttributeName<'_>> {
    policy.rules.get(rule).into_iter().flat_map(|rule| rule.attributes()).map(|one| one.parsed_name())
}

/// The limits of each enforced rule, those of its overrides included.
pub fn enforced_limits(policy: &Policy) -> impl Iterator<Item = (&str, impl Iterator<Item = Limit>)> {
    let enforced = policy.rules.iter().filter(|rule| !rule.terms.shadow);
    enforced.map(|rule| (rule.name.as_str(), rule.quota_lists().flatten().map(|quota| quota.limit)))
}
