//! An HTTP request with the attributes that an application supplies, as all middleware sees it.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::{Once, OnceLock};

use bytes::Bytes;
use http::{Response, StatusCode};

use super::{BadRequest, HttpAttributes, HttpRequest, error_response};
use crate::attributes::source::{AttributeName, Source};
use crate::policy::attribute::Attribute;
use crate::policy::claim::Purpose;
use crate::text::quoted;
use crate::{Attributes, Limiter, Policy, PolicyError};

/// What an application knows of a request beyond its head.
pub(crate) trait Supplier {
    /// Whether it has the last word on this attribute, even if that is that the attribute is missing.
    fn supplies(&self, name: AttributeName<'_>) -> bool;

    fn value(&self, name: AttributeName<'_>) -> Option<Cow<'_, str>>;
}

/// The application's attributes, over those that come with HTTP.
pub(crate) struct Supplied<'a, S> {
    http: HttpRequest<'a>,
    supplier: S,
    /// The application's `ip`. It is asked for twice, and is kept so that the application works it out once.
    ip: OnceLock<Option<String>>,
}

impl<'a, S: Supplier> Supplied<'a, S> {
    pub(crate) fn new(http: HttpRequest<'a>, supplier: S) -> Self {
        Self { http, supplier, ip: OnceLock::new() }
    }

    /// The 500 for a request that has no `ip`, if a rule needs one. `advice` says how to supply it.
    pub(crate) fn check_peer(&self, limiter: &Limiter, advice: &str) -> Option<Response<Bytes>> {
        static LOGGED: Once = Once::new();
        (limiter.policy().misses_ip(&limiter.view(self)) && self.http.check_target().is_ok()).then(|| {
            LOGGED.call_once(|| tracing::error!("{advice}"));
            error_response(StatusCode::INTERNAL_SERVER_ERROR, "no_peer_address", advice)
        })
    }
}

impl<S: Supplier> HttpAttributes for Supplied<'_, S> {
    fn http(&self) -> &HttpRequest<'_> {
        &self.http
    }

    /// Only a value that is the client's own can be ambiguous.
    fn vet(&self, name: AttributeName<'_>, _: Purpose) -> Result<(), BadRequest> {
        if self.supplier.supplies(name) { Ok(()) } else { self.http.check_key(name) }
    }
}

impl<S: Supplier> Attributes for Supplied<'_, S> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.parsed_attribute(AttributeName::parse(name))
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        if !self.supplier.supplies(name) {
            return self.http.parsed_attribute(name);
        }
        let read = || self.supplier.value(name).filter(|text| !text.is_empty());
        Some(match name.source() {
            Source::Ip => self.ip.get_or_init(|| read().map(Cow::into_owned)).as_ref()?.as_bytes().into(),
            _ => match read()? {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            },
        })
    }

    fn can_supply_body(&self, field: AttributeName<'_>) -> bool {
        self.supplier.supplies(field)
    }

    fn ip(&self) -> Option<IpAddr> {
        self.http.ip().filter(|_| !self.supplier.supplies(AttributeName::IP))
    }
}

/// Middleware sees no body, so a rule whose key ends in `body.FIELD` needs that from the application. `means` is
/// how the application could supply it.
pub(crate) fn check_body_keys(
    policy: &Policy,
    is_supplied: impl Fn(&Attribute) -> bool,
    means: &str,
) -> Result<(), PolicyError> {
    // Some applications apply a layer for each connection, so a policy that reads no body must cost nothing.
    let rules = policy.rules.iter().take_while(|_| !policy.body_fields.is_empty());
    for rule in rules.filter(|rule| !rule.terms.shadow) {
        for part in &rule.key.parts {
            let mut last = part.attributes().next_back().into_iter().flat_map(Attribute::with_inputs);
            if let Some(field) = part.last_in_body.as_ref().filter(|_| !last.any(&is_supplied)) {
                return Err(PolicyError::new(format!(
                    "rule {} is keyed on {1}, but middleware sees no body; supply {1} with {means}",
                    quoted(&rule.name),
                    quoted(&field.name)
                )));
            }
        }
    }
    Ok(())
}
