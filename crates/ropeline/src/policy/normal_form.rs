//! A condition in normal form: its alternatives sorted by kind, and spelt as a request's values will be.

use std::collections::BTreeSet;
use std::sync::Arc;

use ipnet::IpNet;

use super::model::{Alternative, ConditionModel};
use super::route::Route;
use crate::attributes::normalise::{self, parse_address, parse_range};
use crate::attributes::source::Source;

/// Holds when any of its alternatives does.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct NormalForm {
    /// Values that must be equal.
    pub values: BTreeSet<Box<[u8]>>,
    /// Values with `*`, and routes.
    pub patterns: Vec<Pattern>,
    /// Ranges of `ip`. An address is the range of itself.
    pub ranges: BTreeSet<IpNet>,
    /// As they were typed.
    pub regexes: Vec<Arc<str>>,
    /// Each holds when the form in it does not.
    pub negations: Vec<NormalForm>,
}

impl NormalForm {
    /// The normal form of a condition of a valid model.
    pub fn of(condition: &ConditionModel) -> Self {
        Self::any_of(condition.attribute.source, &condition.any_of)
    }

    fn any_of(source: Source, alternatives: &[Alternative]) -> Self {
        let mut form = Self::default();
        for alternative in alternatives {
            match alternative {
                Alternative::Text(text) if is_range(source, text.as_str()) => {
                    form.ranges.extend(parse_range(text.as_str()));
                }
                Alternative::Text(text) => form.add_text(source, text.as_str()),
                Alternative::Regex(pattern) => form.regexes.push(Arc::clone(&pattern.value)),
                Alternative::Route(text) => {
                    form.patterns.extend(Route::parse(text.as_str()).map(Box::new).map(Pattern::Route))
                }
                Alternative::Not(negated) => form.negations.push(Self::any_of(source, negated)),
            }
        }
        form
    }

    fn add_text(&mut self, source: Source, text: &str) {
        // A lone `*` means "present", and as a path it would become `/*`.
        let normal =
            normalise::value(if text == "*" { Source::Caller } else { source }, text.as_bytes().into());
        // The path `/api/*` covers `/api` too.
        if source == Source::Path
            && let Some(parent) = normal.strip_suffix(b"/*")
            && !parent.is_empty()
            && !parent.contains(&b'*')
        {
            self.values.insert(parent.into());
        }
        if normal.contains(&b'*') {
            self.patterns
                .push(Pattern::Wildcard(normal.split(|&byte| byte == b'*').map(Box::from).collect()));
        } else {
            self.values.insert((*normal).into());
        }
    }
}

/// Whether a condition's text is meant as an address or a range.
pub(super) fn is_range(source: Source, text: &str) -> bool {
    source == Source::Ip && (text.contains('/') || parse_address(text.as_bytes()).is_some())
}

/// A value with `*`, or a route.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// The literal pieces around each `*`. There are at least two.
    Wildcard(Vec<Box<[u8]>>),
    /// A path with placeholders.
    Route(Box<Route>),
}

impl Pattern {
    /// Whether a value in normal form fits.
    pub fn matches(&self, value: &[u8]) -> bool {
        let pieces = match self {
            Self::Wildcard(pieces) => pieces,
            Self::Route(route) => return route.matches(value),
        };
        let [first, middle @ .., last] = &pieces[..] else { return false };
        let between = value.strip_prefix(&**first).and_then(|rest| rest.strip_suffix(&**last));
        let after = |rest: &[u8], piece: &[u8]| memchr::memmem::find(rest, piece).map(|at| at + piece.len());
        between
            .and_then(|rest| middle.iter().try_fold(rest, |rest, piece| rest.get(after(rest, piece)?..)))
            .is_some()
    }

    /// What stands before the first `*` or placeholder.
    pub fn prefix(&self) -> &[u8] {
        match self {
            Self::Wildcard(pieces) => pieces.first().map_or(&[], |first| first),
            Self::Route(route) => route.prefix(),
        }
    }

    /// Whether every value that starts with [`Pattern::prefix`] fits.
    pub fn is_only_a_prefix(&self) -> bool {
        matches!(self, Self::Wildcard(pieces) if matches!(&pieces[..], [_, rest] if rest.is_empty()))
    }

    /// The pattern as it is written.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Wildcard(pieces) => pieces.join(&b'*'),
            Self::Route(route) => route.to_bytes(),
        }
    }
}
