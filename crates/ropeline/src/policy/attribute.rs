//! An attribute as a policy names it, and what follows from where its value comes from.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::route::Route;
use crate::attributes::Attributes;
use crate::attributes::bare_key::BareKey;
use crate::attributes::function::Function;
use crate::attributes::source::{AttributeName, Source, canonical_name};
use crate::lookup::{CsvTable, RowSource};
use crate::text::{masked, printable};

const MAX_NESTED_FUNCTIONS: usize = 8;

/// An attribute that a policy names. Only `compile` can tell a table's column or a defined name from a name of
/// the caller's own, so until then both have the source [`Source::Caller`].
#[derive(Debug, Clone)]
pub struct Attribute {
    /// The whole name, with a header's in lower case.
    pub name: String,
    /// Where its value comes from.
    pub source: Source,
    /// Set by `compile` if its rule is keyed on it, so that a bare key supplies it.
    pub(super) in_key: bool,
    /// Set by `compile`, unless the value is simply asked of the request.
    pub(super) derived: Option<Arc<Derived>>,
}

/// How an attribute's value is worked out.
#[derive(Debug)]
pub(super) struct Derived {
    pub(super) how: How,
    /// The attributes that it is made from.
    pub(super) inputs: Vec<Attribute>,
    /// Attributes that share work on a request have the same id, as the columns of one table do.
    pub(super) id: u32,
    /// Whether the value can be the text of `ip`, or a function of it.
    pub(super) may_be_ip: bool,
}

#[derive(Debug)]
pub(super) enum How {
    /// It is asked of the request, which must then vouch that its body can be read in only one way.
    Body,
    Function(Function),
    /// The first of the inputs that is present.
    FirstOf,
    /// A placeholder of the first of these routes that the path matches.
    Param(Vec<Route>),
    Cell {
        table: Arc<CsvTable>,
        column: usize,
    },
    Column {
        rows: Arc<dyn RowSource>,
        column: Box<str>,
        fails_closed: bool,
    },
}

/// What it takes to read an attribute, from the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Nothing but the request's head.
    Head,
    /// A call to a service, unless its answer is cached.
    Fetch,
    /// The request's body.
    Body,
}

impl Attribute {
    /// Reads a name as it was typed. [`Attribute::check`] says whether it is valid.
    pub fn new(typed: &str) -> Self {
        let name = canonical_name(typed).into_owned();
        Self { source: AttributeName::parse(&name).source, name, in_key: false, derived: None }
    }

    /// Says what to write instead, if a policy may not use this name.
    pub fn check(&self) -> Result<(), &'static str> {
        let mut name = self.name.as_str();
        for _ in 0..MAX_NESTED_FUNCTIONS {
            name = Function::parse(name).map_or(name, |(_, argument)| argument);
        }
        let is_header = AttributeName::parse(name).source == Source::Header;
        if AttributeName::parse(&name.to_ascii_lowercase()).field().is_empty() {
            Err("an attribute needs a name, such as `ip`, `user` or `header.x-api-key`")
        } else if name.contains(['(', ')']) {
            Err(
                "the functions are `lower(A)`, `bearer(A)` and `sha256(A)`, of one attribute and at most 8 deep; \
                 for alternatives, define a name under `attributes`",
            )
        } else if name.contains(|c: char| c.is_control() || ",|".contains(c)) || name.contains(" + ") {
            Err("not one attribute's name; write several parts of a key as a list, like `[ip, path]`")
        } else if is_header && name.contains(|c: char| !c.is_ascii_graphic()) {
            Err("a header's name has no spaces, and only ASCII; write it like `header.x-api-key`")
        } else {
            Ok(())
        }
    }

    /// The name as [`Attributes`] are asked for it.
    #[inline]
    pub fn parsed_name(&self) -> AttributeName<'_> {
        AttributeName { text: &self.name, source: self.source }
    }

    /// The value that a request lends, as it came. A missing value is `None`, and so is a typed key, whose
    /// text the caller must write.
    #[inline]
    pub(super) fn given<'a>(&self, request: &'a (impl Attributes + ?Sized)) -> Option<Cow<'a, [u8]>> {
        let value = match request.bare_key() {
            Some(BareKey::Text(key)) => Some(key.as_bytes().into()),
            Some(BareKey::Typed(_)) => None,
            None => request.parsed_attribute(self.parsed_name()),
        };
        value.filter(|value| !value.is_empty())
    }

    /// A value of this attribute as people may see it.
    pub fn show(&self, value: &[u8]) -> String {
        let value = String::from_utf8_lossy(value);
        if self.is_secret() { masked(&value) } else { printable(&value) }
    }

    /// The attributes that it is made from: a function's argument, a defined name's alternatives, a table's `by`
    /// or the token's `from`.
    pub fn inputs(&self) -> &[Attribute] {
        self.derived.as_ref().map_or(&[], |derived| &derived.inputs)
    }

    /// This attribute, and all that it is made from at any depth.
    pub fn with_inputs(&self) -> impl Iterator<Item = &Attribute> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || unvisited.pop().inspect(|next| unvisited.extend(next.inputs())))
    }

    /// Its name without the functions around it.
    pub fn innermost_name(&self) -> &str {
        let mut name = self.name.as_str();
        while let Some((_, argument)) = Function::parse(name) {
            name = argument;
        }
        name
    }

    /// The function that it applies to its input, if it is one.
    pub fn function(&self) -> Option<Function> {
        Function::parse(&self.name).map(|(function, _)| function)
    }

    /// The attributes whose value it can take on, through functions and defined names, in the order in which
    /// they are tried.
    pub fn origins(&self) -> Vec<&Attribute> {
        match self.source {
            Source::Function | Source::Defined => self.inputs().iter().flat_map(Self::origins).collect(),
            _ => vec![self],
        }
    }

    /// Whether a client can leave it out. All that do share a counter, where it ends a part of a key.
    pub fn is_client_controlled(&self) -> bool {
        self.origins().last().is_some_and(|last| last.source.is_client_controlled())
    }

    /// The field of the body that is tried last for its value, or that alone finds its row or holds its token.
    pub fn last_in_body(&self) -> Option<&Attribute> {
        let last = self.origins().pop()?;
        match (last.source, last.inputs()) {
            (Source::Body, _) => Some(last),
            (Source::Table | Source::Jwt, [by]) if by.origins().len() == 1 => by.last_in_body(),
            _ => None,
        }
    }

    /// An origin whose value a client can write freely, if there is one.
    pub fn freely_written_origin(&self) -> Option<&Attribute> {
        self.origins().into_iter().find(|origin| origin.source.is_freely_written())
    }

    /// Whether its values are masked wherever they are shown.
    pub fn is_secret(&self) -> bool {
        self.source == Source::Defined && self.parsed_name().is_secret()
            || match self.source {
                Source::Function | Source::Defined => self.inputs().iter().any(Self::is_secret),
                _ => self.parsed_name().is_secret(),
            }
    }

    /// The most that it can take to read.
    pub fn effort(&self) -> Effort {
        let own = match self.derived.as_ref().map(|derived| &derived.how) {
            Some(How::Body) => Effort::Body,
            Some(How::Column { rows, .. }) if rows.may_wait() => Effort::Fetch,
            _ => Effort::Head,
        };
        self.inputs().iter().map(Self::effort).fold(own, Effort::max)
    }

    fn identity(&self) -> (&str, bool, Option<u32>) {
        (&self.name, self.in_key, self.derived.as_ref().map(|derived| derived.id))
    }
}

/// Equal attributes have the same value in every request.
impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Attribute {}

impl Hash for Attribute {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}
