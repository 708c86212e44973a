//! An HTTP request as attributes. Nothing is read until a rule asks for it.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use http::header::COOKIE;

use super::client_address::{Client, forwarded_client};
use super::host;
use super::target::{Target, split_at_first};
use super::{BadRequest, Headers, RequestHead};
use crate::attributes::source::{AttributeName, Source};
use crate::{Attributes, Policy};

const X_FORWARDED_HOST: &str = "x-forwarded-host";
const X_FORWARDED_METHOD: &str = "x-forwarded-method";
const X_FORWARDED_URI: &str = "x-forwarded-uri";

/// Supplies `ip`, `method`, `host`, `path`, `header.NAME`, `query.NAME` and `cookie.NAME`.
pub struct HttpRequest<'a> {
    client: Option<Client<'a>>,
    method: &'a [u8],
    /// The host, when something outranks the `Host` header.
    authority: Option<&'a [u8]>,
    target: Target<'a>,
    headers: Headers<'a>,
    /// Whether a header may stand on several lines. Few do, so most requests are spared the search for those.
    may_repeat: bool,
    /// Whether `X-Forwarded-Method`, `-Uri` and `-Host` describe the request.
    is_forward_auth: bool,
    /// Whether a rule reads `host`. If none does, an odd one is the upstream's business.
    host_matters: bool,
}

impl<'a> HttpRequest<'a> {
    /// A request that arrived from `peer`. Without a peer it has no `ip`.
    #[inline]
    pub fn new(head: &RequestHead<'a>, peer: Option<IpAddr>, policy: &Policy) -> Self {
        let client = peer.map(|peer| peer.to_canonical()).map(|peer| {
            let forwarded = if policy.trusts(peer) { forwarded_client(head.headers, policy) } else { None };
            forwarded.unwrap_or(Client::Address(peer))
        });
        Self {
            client,
            method: head.method.as_str().as_bytes(),
            authority: head.authority,
            target: Target::new(head.path, head.query),
            headers: head.headers,
            may_repeat: head.headers.may_repeat(),
            is_forward_auth: false,
            host_matters: reads_host(policy),
        }
    }

    /// The request that a proxy asks about: the one in `X-Forwarded-Method`, `-Uri`, `-Host` and `-For`, else
    /// the call's own. `suffix` is what follows the route in the call's path.
    #[inline]
    pub fn forward_auth(call: &RequestHead<'a>, suffix: &'a str, peer: IpAddr, policy: &Policy) -> Self {
        let forwarded = |name: &str| lines(call.headers.all(name)).find(|line| !line.is_empty());
        let host = forwarded(X_FORWARDED_HOST).and_then(host::last_forwarded);
        Self {
            client: forwarded_client(call.headers, policy).or(Some(Client::Address(peer.to_canonical()))),
            method: forwarded(X_FORWARDED_METHOD).unwrap_or(call.method.as_str().as_bytes()),
            authority: host.or(call.authority),
            target: forwarded(X_FORWARDED_URI).map_or_else(|| Target::new(suffix, call.query), Target::parse),
            headers: call.headers,
            may_repeat: call.headers.may_repeat(),
            is_forward_auth: true,
            host_matters: reads_host(policy),
        }
    }

    /// The request that ingress-nginx asks about: the one in `X-Original-Method`, `X-Original-URL` and
    /// `X-Forwarded-For`. It passes every other header on from the client, so no other is believed.
    ///
    /// The URL holds the client's `Host` header, which a request line can overrule. So `suffix`, which is what
    /// follows the route in the call's path, may name the host that nginx really chose.
    pub fn ingress_nginx(suffix: &'a str, headers: Headers<'a>, policy: &Policy) -> Result<Self, BadRequest> {
        let only = |name: &str| {
            let mut lines = lines(headers.all(name));
            lines.next().filter(|line| !line.is_empty() && lines.next().is_none())
        };
        let method = only("x-original-method").ok_or(BadRequest::Undescribed("X-Original-Method"))?;
        let (host, target) = (only("x-original-url").and_then(Target::after_host))
            .ok_or(BadRequest::Undescribed("X-Original-URL"))?;
        let client = forwarded_client(headers, policy).ok_or(BadRequest::Undescribed("X-Forwarded-For"))?;
        if host::is_ambiguous(host) {
            return Err(BadRequest::MalformedHost);
        }
        let chosen = Some(suffix.trim_matches('/').as_bytes()).filter(|chosen| !chosen.is_empty());
        Ok(Self {
            client: Some(client),
            method,
            authority: Some(chosen.unwrap_or(host)),
            target,
            headers,
            may_repeat: headers.may_repeat(),
            is_forward_auth: false,
            host_matters: false,
        })
    }

    /// Refuses a request that leaves in doubt which resource it is for.
    pub(crate) fn check_target(&self) -> Result<(), BadRequest> {
        if self.target.has_parent_segment() {
            return Err(BadRequest::ParentSegment);
        }
        if self.host_matters && self.host().is_some_and(host::is_ambiguous) {
            return Err(BadRequest::MalformedHost);
        }
        if !self.may_repeat {
            return Ok(());
        }
        let forwarded = [X_FORWARDED_METHOD, X_FORWARDED_URI, X_FORWARDED_HOST];
        let mut names = ["host"].into_iter().chain(forwarded.into_iter().filter(|_| self.is_forward_auth));
        match names.find(|&name| differ(lines(self.headers.all(name)))) {
            Some(name) => Err(BadRequest::DifferingRepeats(format!("header.{name}"))),
            None => Ok(()),
        }
    }

    /// Refuses a request that gives differing values for an attribute of a key, and so leaves in doubt
    /// which counter is its own.
    #[inline]
    pub fn check_key(&self, name: AttributeName<'_>) -> Result<(), BadRequest> {
        let is_ambiguous = match name.source() {
            Source::Header => self.may_repeat && differ(lines(self.headers.all(name.field()))),
            Source::Query => differ(self.target.query_values(name.field())),
            _ => false,
        };
        if is_ambiguous { Err(BadRequest::DifferingRepeats(name.as_str().to_owned())) } else { Ok(()) }
    }

    fn host(&self) -> Option<&'a [u8]> {
        self.authority.or_else(|| self.header("host"))
    }

    fn header(&self, name: &str) -> Option<&'a [u8]> {
        lines(self.headers.all(name)).find(|value| !value.is_empty())
    }
}

impl Attributes for HttpRequest<'_> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.parsed_attribute(AttributeName::parse(name))
    }

    fn parsed_attribute(&self, name: AttributeName<'_>) -> Option<Cow<'_, [u8]>> {
        let value = match name.source() {
            Source::Ip => match self.client? {
                Client::Address(address) => return Some(address.to_string().into_bytes().into()),
                Client::Name(name) => name,
            },
            Source::Method => self.method,
            Source::Path => self.target.path(),
            Source::Host => self.host()?,
            // HTTP/2 has no `Host` header, and switching to it must not be a way past a rule.
            Source::Header if name.field() == "host" => self.host()?,
            Source::Header => self.header(name.field())?,
            Source::Cookie => cookie(lines(self.headers.all(COOKIE)), name.field())?,
            Source::Query => return self.target.query_values(name.field()).find(|value| !value.is_empty()),
            // A client can never supply a claim, a column or a defined name by itself.
            _ => return None,
        };
        Some(value.into())
    }

    fn ip(&self) -> Option<IpAddr> {
        match self.client? {
            Client::Address(address) => Some(address),
            Client::Name(_) => None,
        }
    }

    fn can_supply_body(&self, _: AttributeName<'_>) -> bool {
        false
    }
}

/// Leaves out the headers and the query, which hold API keys.
impl fmt::Debug for HttpRequest<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("HttpRequest"))
            .field("client", &self.client)
            .field("method", &String::from_utf8_lossy(self.method))
            .field("path", &String::from_utf8_lossy(self.target.path()))
            .finish_non_exhaustive()
    }
}

fn reads_host(policy: &Policy) -> bool {
    policy.attributes.iter().any(|attribute| attribute.source == Source::Host)
}

/// Browsers repeat a cookie that is set for several paths, with the most specific first.
pub(super) fn cookie<'a>(lines: impl Iterator<Item = &'a [u8]>, name: &str) -> Option<&'a [u8]> {
    lines
        .flat_map(|line| line.split(|&byte| byte == b';'))
        .map(|pair| split_at_first(b'=', pair))
        .filter(|(found, _)| found.trim_ascii() == name.as_bytes())
        .map(|(_, value)| value.trim_ascii())
        .find(|value| !value.is_empty())
}

fn lines<'a>(values: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    values.map(<[u8]>::trim_ascii)
}

fn differ<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|other| other != first))
}
