//! `route`: a path with placeholders, such as `/orgs/{name}/export`.

use std::ops::Range;

use crate::attributes::normalise;
use crate::attributes::source::Source;

/// It matches paths in normal form, and captures from them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Route {
    segments: Vec<Segment>,
    /// The literal segments before the first placeholder.
    prefix: Box<[u8]>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Segment {
    Literal(Box<[u8]>),
    /// `{name}`
    One(Box<str>),
    /// `{*name}`, which may be empty.
    Rest(Box<str>),
}

impl Route {
    /// The error says what to write instead.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        if !text.starts_with('/') {
            return Err("a route starts with `/`; write it like `/orgs/{name}/export`");
        }
        let mut route = Self { segments: Vec::new(), prefix: Box::default() };
        for typed in text.split('/').filter(|typed| !typed.is_empty()) {
            let segment = Segment::parse(typed)?;
            if matches!(route.segments.last(), Some(Segment::Rest(_))) {
                return Err("`{*name}` takes the rest of the path, so it must come last");
            }
            if segment.name().is_some_and(|name| route.captures(name)) {
                return Err("two placeholders have the same name; give each its own");
            }
            route.segments.push(segment);
        }
        route.prefix = join(route.segments.iter().take_while(|segment| segment.name().is_none())).into();
        Ok(route)
    }

    /// Whether it has a placeholder of this name.
    pub(super) fn captures(&self, name: &str) -> bool {
        self.segments.iter().any(|segment| segment.name() == Some(name))
    }

    pub(super) fn matches(&self, path: &[u8]) -> bool {
        self.walk(path, |_, _| ())
    }

    /// Where in a path that matches the placeholder of this name stands.
    pub(super) fn capture(&self, path: &[u8], wanted: &str) -> Option<Range<usize>> {
        let mut found = None;
        let matches =
            self.walk(path, |name, range| found = found.take().or((name == wanted).then_some(range)));
        found.filter(|range| matches && !range.is_empty())
    }

    /// Whether a path matches. `capture` is given each placeholder on the way.
    fn walk(&self, path: &[u8], mut capture: impl FnMut(&str, Range<usize>)) -> bool {
        // In normal form, each segment follows one slash, and only the root ends in one.
        let mut start = 1;
        for segment in &self.segments {
            let rest = path.get(start..).unwrap_or_default();
            let length = memchr::memchr(b'/', rest).unwrap_or(rest.len());
            match segment {
                Segment::Literal(text) if **text == rest[..length] => {}
                Segment::One(name) if length > 0 => capture(name, start..start + length),
                Segment::Rest(name) => {
                    capture(name, path.len() - rest.len()..path.len());
                    return true;
                }
                _ => return false,
            }
            start += length + 1;
        }
        start >= path.len()
    }

    /// What every path that matches starts with.
    pub(super) fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        join(self.segments.iter())
    }
}

impl Segment {
    fn parse(typed: &str) -> Result<Self, &'static str> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        match typed.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) if is_name(name) => Ok(Self::One(name.into())),
            Some(name) if let Some(name) = name.strip_prefix('*').filter(|name| is_name(name)) => {
                Ok(Self::Rest(name.into()))
            }
            _ if typed.contains(['{', '}', '*']) || typed.starts_with([':', '<']) => {
                Err("a placeholder is a whole segment; write `{name}` for one, or `{*name}` for the rest")
            }
            _ if typed.contains(['?', ';']) => {
                Err("a route has only a path; match a query with `query.NAME`")
            }
            _ => match &*normalise::value(Source::Path, typed.as_bytes().into()) {
                [b'/', literal @ ..] if !literal.is_empty() && !literal.contains(&b'/') => {
                    Ok(Self::Literal(literal.into()))
                }
                _ => Err("write the route as it is once `.`, `..` and `%2F` are resolved"),
            },
        }
    }

    fn name(&self) -> Option<&str> {
        match self {
            Self::Literal(_) => None,
            Self::One(name) | Self::Rest(name) => Some(name),
        }
    }
}

fn join<'a>(segments: impl Iterator<Item = &'a Segment>) -> Vec<u8> {
    let written = segments.map(|segment| match segment {
        Segment::Literal(text) => text.to_vec(),
        Segment::One(name) => format!("{{{name}}}").into(),
        Segment::Rest(name) => format!("{{*{name}}}").into(),
    });
    [b"/".to_vec(), written.collect::<Vec<_>>().join(&b'/')].concat()
}
