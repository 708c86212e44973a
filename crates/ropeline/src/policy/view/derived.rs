//! The values of attributes that are made from others: functions, defined names, placeholders, claims and columns.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::Range;

use super::View;
use super::memo::{Memo, Reads, Value};
use crate::attributes::Attributes;
use crate::attributes::function::{self, Function};
use crate::attributes::source::{AttributeName, Source};
use crate::lookup::{Found, Pending, RowSource};
use crate::policy::attribute::{Attribute, Derived, How};
use crate::policy::key::network;

type Bytes<'a> = Cow<'a, [u8]>;

impl<A: Attributes + ?Sized> View<'_, A> {
    /// The value as it counts in a key. If it comes from an IPv6 address, that is cut to its network first.
    pub(crate) fn key_text<'v>(&'v self, attribute: &'v Attribute, ipv6_prefix: u8) -> Option<Bytes<'v>> {
        match (&attribute.derived, self.address(attribute)) {
            (Some(derived), _) if derived.may_be_ip => self.derive(attribute, derived, Some(ipv6_prefix)),
            (_, Some(address @ IpAddr::V6(_))) => {
                Some(format!("{}/{ipv6_prefix}", network(address, ipv6_prefix)).into_bytes().into())
            }
            _ => self.text(attribute),
        }
    }

    /// What reading has met with since the last call, and what to wait for if an answer is on its way.
    #[inline]
    pub(crate) fn take_reads(&self) -> Option<(Reads, Option<Pending>)> {
        self.memo.get().map(|memo| (memo.reads.take(), memo.pending.take()))
    }

    /// Gives `vet` each name that the request itself is asked for, to find this attribute's value.
    pub(crate) fn vet_origins<E>(
        &self,
        attribute: &Attribute,
        vet: &impl Fn(AttributeName<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if attribute.inputs().is_empty() {
            return vet(attribute.parsed_name());
        }
        if self.supplied(attribute).is_some() {
            return Ok(());
        }
        let mut inputs = attribute.inputs().iter().peekable();
        while let Some(input) = inputs.next() {
            self.vet_origins(input, vet)?;
            if inputs.peek().is_some() && self.text(input).is_some() {
                break;
            }
        }
        Ok(())
    }

    /// With an `ipv6_prefix`, the value is for a key.
    pub(super) fn derive<'v>(
        &'v self,
        attribute: &'v Attribute,
        derived: &'v Derived,
        ipv6_prefix: Option<u8>,
    ) -> Option<Bytes<'v>> {
        if let How::Body = derived.how {
            self.memo().note(Reads { body: true, ..Reads::default() });
        }
        if let Some(supplied) = self.supplied(attribute) {
            return Some(supplied);
        }
        let read =
            |input| ipv6_prefix.map_or_else(|| self.text(input), |prefix| self.key_text(input, prefix));
        let input = || read(derived.inputs.first()?);
        let value = match &derived.how {
            How::Body => return None,
            How::FirstOf => {
                // A later alternative must not stand in for one that is only unknown for now.
                let tried = derived.inputs.iter().map(|input| self.memo().watch(|| read(input)));
                return tried.into_iter().find(|(value, reads)| value.is_some() || reads.unanswered)?.0;
            }
            // A bare key is the credentials themselves.
            How::Function(Function::Bearer) if self.request.bare_key().is_some() => input()?,
            How::Function(Function::Bearer) => {
                let whole = input()?;
                let credentials = function::bearer_start(&whole)?..whole.len();
                part_of(whole, credentials)
            }
            How::Function(function) => {
                let apply = if *function == Function::Lower { function::lower } else { function::sha256 };
                if ipv6_prefix.is_some() {
                    apply(&input()?).into_vec().into()
                } else {
                    let work_out = || input().map_or(Value::Missing, |input| Value::Text(apply(&input)));
                    let Value::Text(text) = self.memo().value(derived.id, work_out) else { return None };
                    text[..].into()
                }
            }
            How::Param(routes) => {
                let (path, name) = (input()?, attribute.parsed_name().field());
                let captured = routes.iter().find_map(|route| route.capture(&path, name))?;
                part_of(path, captured)
            }
            How::Cell { table, column } => table.cell(&input()?, *column)?.into(),
            How::Column { rows, column, fails_closed } => {
                let work_out =
                    || input().map_or(Value::Missing, |key| self.look_up(&**rows, &key, *fails_closed));
                let Value::Row(row) = self.memo().value(derived.id, work_out) else { return None };
                row.get(column)?.into()
            }
        };
        Some(value).filter(|value| !value.is_empty())
    }

    /// The value that a trusted caller gives under the attribute's own name, or as a bare key.
    pub(super) fn supplied(&self, attribute: &Attribute) -> Option<Bytes<'_>> {
        match attribute.source {
            Source::Function | Source::Param if self.request.gives_reserved_names() => {
                attribute.given(self.request)
            }
            Source::Function => None,
            Source::Param if self.request.bare_key().is_none() => None,
            _ if self.withholds(attribute) => None,
            _ => self.typed_key().map(Cow::Borrowed).or_else(|| attribute.given(self.request)),
        }
    }

    fn look_up(&self, rows: &dyn RowSource, key: &[u8], fails_closed: bool) -> Value {
        let pending = match rows.find(key, self.now()) {
            Found::Row(row) => return Value::Row(row),
            Found::Nothing => return Value::Missing,
            Found::Pending(pending) => Some(pending),
            Found::Failed => None,
        };
        self.memo().note(Reads { body: false, unanswered: true, fails_closed, pending: pending.is_some() });
        if pending.is_some() {
            self.memo().pending.set(pending);
        }
        Value::Missing
    }

    fn memo(&self) -> &Memo {
        self.memo.get_or_init(Box::default)
    }
}

fn part_of(whole: Bytes<'_>, range: Range<usize>) -> Bytes<'_> {
    match whole {
        Cow::Borrowed(bytes) => bytes[range].into(),
        Cow::Owned(bytes) => bytes[range].to_vec().into(),
    }
}
