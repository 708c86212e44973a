//! Keeps other sites' pages away from a listener that has no token: a browser lets any page call loopback.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderName};

static SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Whether a browser says that a page of another origin made this request. A page cannot unsay it.
pub fn is_cross_origin(headers: &HeaderMap) -> bool {
    headers.get(&SEC_FETCH_SITE).is_some_and(|site| site != "same-origin" && site != "none")
}

/// Whether a page made this `POST`. A browser names the origin of each one, even after DNS rebinding.
pub fn is_posted_by_a_page(headers: &HeaderMap) -> bool {
    headers.contains_key(ORIGIN)
}

/// Whether `Origin` is there, and is not the address that was called.
pub fn names_another_origin(head: &Parts) -> bool {
    head.headers.get(ORIGIN).is_some_and(|origin| {
        let named = origin.to_str().ok().and_then(|origin| origin.split_once("://")?.1.parse().ok());
        named.is_none_or(|named: Authority| Some(named) != called(head))
    })
}

/// Whether the name that was called is one that no other site can point here.
pub fn is_own_host(head: &Parts, own_names: &[String]) -> bool {
    called(head).is_some_and(|called| {
        let host = called.host().trim_end_matches('.');
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || own_names.iter().any(|name| host.eq_ignore_ascii_case(name))
    })
}

fn called(head: &Parts) -> Option<Authority> {
    head.uri.authority().cloned().or_else(|| head.headers.get(HOST)?.as_bytes().try_into().ok())
}
