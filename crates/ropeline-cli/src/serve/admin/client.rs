//! A client as an operator names it.

use std::borrow::Cow;

use ropeline::Policy;
use ropeline::unstable::{ShownAttributes, canonical_name, ipv6_prefix, parse_range};

use crate::serve::endpoint::attributes::AttributeList;

/// Unlike a caller of the API, an operator may give any name that a key is shown with, such as `param.report` or
/// `sha256(header.x-api-key)`, since that may be all that is known.
/// The error is a sentence for people.
pub fn client(given: &AttributeList<'_, true>, policy: &Policy) -> Result<ShownAttributes, String> {
    let spelt_as_in_a_key = |(name, value): &(Cow<'_, str>, Cow<'_, str>)| {
        let name = canonical_name(name);
        Ok(match name.strip_prefix("lower(").and_then(|rest| rest.strip_suffix(')')) {
            // The policy then lowers it, as it would a request's.
            Some(argument) => (argument.to_owned(), value.to_string()),
            None if name.starts_with("sha256(") => (name.into(), value.to_ascii_lowercase()),
            None if name.starts_with("param.") => (name.into(), value.to_ascii_lowercase()),
            None if name == "ip" => (name.into(), address(value, ipv6_prefix(policy))?),
            None => (name.into(), value.to_string()),
        })
    };
    given.0.iter().map(spelt_as_in_a_key).collect::<Result<_, _>>().map(ShownAttributes)
}

/// An IPv6 client is shown as its network, for which any address in it stands.
fn address(text: &str, ipv6_prefix: u8) -> Result<String, String> {
    let Some(range) = parse_range(text).ok().filter(|_| text.contains('/')) else { return Ok(text.into()) };
    let one_client = if range.addr().is_ipv6() { ipv6_prefix } else { range.max_prefix_len() };
    if range.prefix_len() < one_client {
        return Err(format!("`ip` is the range {range}, which holds many clients: give one address."));
    }
    Ok(range.addr().to_string())
}
