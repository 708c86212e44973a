//! How a request describes itself, and what the names and values of its attributes mean.

pub(crate) mod bare_key;
pub(crate) mod function;
pub(crate) mod normalise;
pub(crate) mod source;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use self::bare_key::BareKey;
use self::source::AttributeName;

/// A request: a map from names, such as `user` or `header.x-api-key`, to text.
///
/// Lists of pairs and maps are attributes. So is a bare key, which stands for the key of every rule: a string,
/// an integer or an IP address. The last two count as their text does, so `&7` and `"7"` are one caller.
///
/// Implement the trait to read from your own request type on demand.
///
/// ```
/// use std::borrow::Cow;
/// use ropeline::Attributes;
///
/// struct Job { team: String }
///
/// impl Attributes for Job {
///     fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
///         (name == "team").then(|| self.team.as_bytes().into())
///     }
/// }
/// ```
pub trait Attributes {
    /// The value as it came: the limiter normalises it, and reads an empty one as missing. Names that
    /// start with `header.` are asked for in lower case.
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>>;

    /// The `ip` attribute, if it is at hand already parsed.
    fn ip(&self) -> Option<IpAddr> {
        None
    }

    /// [`Attributes::attribute`] for a name that is already parsed, which is how rules ask.
    #[doc(hidden)]
    #[inline]
    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        self.attribute(name.as_str())
    }

    /// Whether this field of a body is missing only if the client left it out. It is not where no body is seen.
    #[doc(hidden)]
    fn can_supply_body(&self, _field: AttributeName<'_>) -> bool {
        true
    }

    /// Whether the value of a function or a placeholder may be given, as only an operator's look-up does.
    #[doc(hidden)]
    #[inline]
    fn gives_reserved_names(&self) -> bool {
        false
    }

    /// What stands for every rule's key, if the request is nothing but that.
    #[doc(hidden)]
    fn bare_key(&self) -> Option<BareKey<'_>> {
        None
    }
}

/// Implements the trait for a type by passing everything on to `$inner`.
macro_rules! delegate {
    ($([$($generics:tt)*] $outer:ty => $inner:ty;)*) => {$(
        impl<$($generics)*> Attributes for $outer {
            #[inline]
            fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
                <$inner as Attributes>::attribute(self, name)
            }
            #[inline]
            fn ip(&self) -> Option<IpAddr> {
                <$inner as Attributes>::ip(self)
            }
            #[inline]
            fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
                <$inner as Attributes>::parsed_attribute(self, name)
            }
            fn can_supply_body(&self, field: AttributeName<'_>) -> bool {
                <$inner as Attributes>::can_supply_body(self, field)
            }
            #[inline]
            fn gives_reserved_names(&self) -> bool {
                <$inner as Attributes>::gives_reserved_names(self)
            }
            #[inline]
            fn bare_key(&self) -> Option<BareKey<'_>> {
                <$inner as Attributes>::bare_key(self)
            }
        }
    )*};
}

delegate! {
    [] String => str;
    [] Box<str> => str;
    [] Arc<str> => str;
    [] Cow<'_, str> => str;
    [A: Attributes + ?Sized] &A => A;
    [K: AsRef<str>, V: AsRef<str>] Vec<(K, V)> => [(K, V)];
    [K: AsRef<str>, V: AsRef<str>, const N: usize] [(K, V); N] => [(K, V)];
}

impl<K: AsRef<str>, V: AsRef<str>> Attributes for [(K, V)] {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.parsed_attribute(AttributeName::parse(name))
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        find(self.iter().map(|(name, value)| (name, value)), name)
    }
}

impl<K: AsRef<str>, V: AsRef<str>, S> Attributes for HashMap<K, V, S> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.parsed_attribute(AttributeName::parse(name))
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        find(self.iter(), name)
    }
}

impl<K: AsRef<str>, V: AsRef<str>> Attributes for BTreeMap<K, V> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.parsed_attribute(AttributeName::parse(name))
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        find(self.iter(), name)
    }
}

fn find<'a, K: AsRef<str> + 'a, V: AsRef<str> + 'a>(
    pairs: impl Iterator<Item = (&'a K, &'a V)>,
    wanted: AttributeName<'_>,
) -> Option<Cow<'a, [u8]>> {
    pairs
        .map(|(name, value)| (name.as_ref(), value.as_ref()))
        .find(|&(name, value)| !value.is_empty() && wanted.matches(name.as_bytes()))
        .map(|(_, value)| value.as_bytes().into())
}
