//! Protects a listener that has no token from cross-site requests and DNS rebinding. A browser lets any page
//! send requests to loopback.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use ropeline::unstable::http::Headers;

const SEC_FETCH_SITE: &str = "sec-fetch-site";

/// Whether `Sec-Fetch-Site` marks this request as cross-origin. A page cannot change or remove that header.
pub fn is_cross_origin(headers: Headers<'_>) -> bool {
    headers.first(SEC_FETCH_SITE).is_some_and(|site| site != b"same-origin" && site != b"none")
}

/// Whether a web page made this `POST`. A browser adds `Origin` to every `POST`, even after DNS rebinding.
pub fn is_posted_by_a_page(headers: Headers<'_>) -> bool {
    headers.has(ORIGIN)
}

/// Whether the request has an `Origin` that differs from its own host and port.
pub fn names_another_origin(head: &Parts) -> bool {
    head.headers.get(ORIGIN).is_some_and(|origin| {
        let named = origin.to_str().ok().and_then(|origin| origin.split_once("://")?.1.parse().ok());
        named.is_none_or(|named: Authority| Some(named) != request_authority(head))
    })
}

/// Whether the request's host is safe from DNS rebinding: an IP address, `localhost`, or one of
/// `allowed_hosts`.
pub fn is_allowed_host(head: &Parts, allowed_hosts: &[String]) -> bool {
    request_authority(head).is_some_and(|request_authority| {
        let host = request_authority.host().trim_end_matches('.');
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || allowed_hosts.iter().any(|name| host.eq_ignore_ascii_case(name))
    })
}

fn request_authority(head: &Parts) -> Option<Authority> {
    head.uri.authority().cloned().or_else(|| head.headers.get(HOST)?.as_bytes().try_into().ok())
}
