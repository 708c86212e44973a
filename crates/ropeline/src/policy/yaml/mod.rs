//! Reading a policy file into the model. Only the form of the file is checked here; `compile` checks the rest.

mod ending;
pub(crate) mod fields;
mod form;
mod forms;
mod lookups;
mod node;
mod refusal;
mod rules;
#[cfg(feature = "unstable")]
pub(crate) mod schema;
#[cfg(feature = "unstable")]
#[allow(
    missing_docs,
    reason = "the fields are those of a file of tests, which docs/guides/testing.md describes"
)]
pub mod tests_file;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use self::fields::{Fields, Parsed, choice, list, number, stated_text};
use self::node::Node;
use super::compile::{IPV6_PREFIXES, validate};
use super::lookups::require_secrets;
use super::model::{PolicyModel, WarningCode};
use super::{HeaderStyle, Policy, compile};
use crate::error::PolicyError;

const MAX_POLICY_BYTES: usize = 8 << 20;
/// Bounds the parser's memory: it buffers everything between brackets, at about 400 bytes for each item.
const MAX_COMMAS: usize = 500_000;

const HEADER_STYLES: [(&str, HeaderStyle); 3] = [
    ("x-ratelimit", HeaderStyle::XRateLimit),
    ("x-ratelimit-seconds", HeaderStyle::XRateLimitSeconds),
    ("ietf-10", HeaderStyle::Ietf10),
];

impl Policy {
    /// Reads a policy from YAML.
    ///
    /// ```
    /// use ropeline::{Limiter, Policy};
    ///
    /// let policy = Policy::from_yaml("
    /// rules:
    ///   - name: api
    ///     key: user
    ///     limits: [10/s, 1000/h]
    ///     overrides:
    ///       - { match: { plan: pro }, limits: [100/s] }
    /// ")?;
    /// let limiter = Limiter::builder(policy).build();
    /// assert_eq!(limiter.check(&[("user", "ada")]).limit(), Some(10));
    /// assert_eq!(limiter.check(&[("user", "bo"), ("plan", "pro")]).limit(), Some(100));
    /// # Ok::<(), ropeline::PolicyError>(())
    /// ```
    ///
    /// The name of a table's or a key's file starts from the working directory.
    pub fn from_yaml(source: &str) -> Result<Self, PolicyError> {
        compile(model_from_yaml(source, Path::new(""))?).and_then(require_secrets)
    }

    /// Reads a policy from a YAML file in UTF-8. An error names the file. The name of a table's or a key's
    /// file starts from this file's folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        Self::from_file_with(path.as_ref(), require_secrets)
    }

    /// The same, with a last step of the caller's choice.
    pub(crate) fn from_file_with(path: &Path, last: fn(Self) -> Parsed<Self>) -> Parsed<Self> {
        let folder = path.parent().unwrap_or(path);
        read(path, MAX_POLICY_BYTES, too_large)
            .and_then(|source| last(compile(model_from_yaml(&source, folder)?)?))
            .map_err(|error| error.in_file(path))
    }
}

/// Reads a model that is yet to be compiled. `folder` is where a relative file name starts.
pub fn model_from_yaml(source: &str, folder: &Path) -> Result<PolicyModel, PolicyError> {
    if source.len() > MAX_POLICY_BYTES {
        return Err(too_large());
    }
    let root = document(source)?;
    let root = root.ok_or_else(|| PolicyError::new("the policy is empty; it needs a `rules:` list"))?;
    let mut model =
        PolicyModel { folder: folder.into(), digest: Some(root.digest()), ..PolicyModel::default() };
    let form = read_model(root, &mut model);
    // What was read before a fault of form is validated all the same, so that the earliest fault is reported.
    match form {
        Ok(()) => Ok(model),
        Err(fault) => Err(validate(&model).err().unwrap_or(fault)),
    }
}

/// Reads one limit as a policy's `limits` list would hold it.
pub fn limit_from_yaml(source: &str) -> Result<crate::Limit, PolicyError> {
    let root = document(source)?.ok_or_else(|| PolicyError::new("write a limit, such as `100/min`"))?;
    Ok(rules::limit(&root)?.value)
}

/// The tree of a file's text; `None` if it holds only comments.
fn document(source: &str) -> Parsed<Option<Node>> {
    if memchr::memchr_iter(b',', source.as_bytes()).nth(MAX_COMMAS).is_some() {
        return Err(PolicyError::new(format!("a file has at most {MAX_COMMAS} commas; use fewer values")));
    }
    node::parse(source.trim_start_matches('\u{feff}'))
}

fn read(path: &Path, most_bytes: usize, too_large: fn() -> PolicyError) -> Parsed<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(most_bytes as u64 + 1).read_to_end(&mut bytes))
        .map_err(PolicyError::wrap)?;
    if bytes.len() > most_bytes {
        return Err(too_large());
    }
    String::from_utf8(bytes).map_err(|error| PolicyError::new(format!("{error}; save the file as UTF-8")))
}

fn too_large() -> PolicyError {
    PolicyError::new("a policy is at most 8 MiB; match on a plan or a prefix instead of long lists")
}

/// Takes the tree, so that it is freed before the policy is compiled.
fn read_model(root: Node, model: &mut PolicyModel) -> Parsed<()> {
    let fields = Fields::of(&root, &forms::POLICY)?;
    let texts = |name| fields.read(name, |node| list(node, stated_text)).map(Option::unwrap_or_default);
    let header_style = |node: &Node| Ok(node.holds(choice(node, &HEADER_STYLES)?));
    // The rules name what these bring in, so they are read first.
    model.jwt = fields.read("jwt", lookups::jwt)?;
    model.tables = fields.read("tables", lookups::tables)?.unwrap_or_default();
    model.attributes = fields.read("attributes", lookups::definitions)?.unwrap_or_default();
    for rule in fields.require("rules", "[{ name: api, key: ip, limits: [100/min] }]")?.items() {
        rules::read_rule(rule, &mut model.rules)?;
    }
    model.caller_attributes = fields.read("caller_attributes", lookups::caller_attributes)?;
    model.trusted_proxies = texts("trusted_proxies")?;
    model.cors_origins = texts("cors_origins")?;
    model.ipv6_prefix = fields.read("ipv6_prefix", |node| number(node, &IPV6_PREFIXES))?;
    model.headers = fields.read("headers", |node| list(node, header_style))?;
    model.refusal = fields.read("refusal", refusal::refusal)?;
    model.max_body = fields.read("max_body", fields::size)?;
    model.ignore_warnings =
        fields.read("ignore_warnings", |node| list(node, warning_code))?.unwrap_or_default();
    Ok(())
}

fn warning_code(node: &Node) -> Parsed<WarningCode> {
    let typed = fields::text(node)?;
    choice(node, WarningCode::ALL).map_err(|_| {
        node.error(format!(
            "not the code of a warning; {}",
            fields::suggest(typed, &form::words(WarningCode::ALL))
        ))
    })
}
