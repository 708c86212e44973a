//! Caddy's JSON access log.

use std::borrow::Cow;

use ropeline::Policy;
use ropeline::unstable::http::logged;

use super::json::{self, Object};
use super::{Fields, Value};

pub struct CaddyLine<'a> {
    entry: Object<'a>,
    request: Object<'a>,
    policy: &'a Policy,
}

pub fn logs_a_request(entry: &Object<'_>) -> bool {
    let has = |name| entry.find(name).is_some();
    has("request.uri") && (has("request.remote_ip") || has("request.remote_addr"))
}

impl<'a> CaddyLine<'a> {
    pub fn parse(line: &'a str, policy: &'a Policy) -> Result<Self, String> {
        let entry = Object::parse(line)?;
        // A request that failed is also in the error log, and must not count twice.
        let is_access = entry.field("logger").is_none_or(|logger| logger.starts_with(b"http.log.access"));
        let request = entry.find("request").filter(|_| is_access).and_then(Object::within);
        Ok(Self { request: request.ok_or("not an entry of Caddy's access log")?, entry, policy })
    }

    fn header(&self, name: &str) -> Option<Vec<Cow<'a, [u8]>>> {
        let lines =
            Object::within(self.request.find("headers")?)?.find_by(name, str::eq_ignore_ascii_case)?;
        // What Caddy writes in place of credentials would make all clients one.
        Some(json::items(lines).filter(|line| **line != *b"REDACTED").collect())
    }

    fn client(&self) -> Value<'_> {
        let peer = self.request.field("remote_ip").or_else(|| self.request.field("remote_addr"))?;
        let forwarded_for = std::cell::OnceCell::new();
        let joined =
            || forwarded_for.get_or_init(|| Some(self.header("x-forwarded-for")?.join(&b','))).as_deref();
        Some(logged::client(&peer, joined, self.policy).to_vec().into())
    }
}

impl Fields for CaddyLine<'_> {
    fn time(&self) -> Value<'_> {
        self.entry.time()
    }

    fn field(&self, name: &str) -> Value<'_> {
        match name.split_once('.').unwrap_or((name, "")) {
            ("ip", "") => self.client(),
            ("method", "") => self.request.field("method"),
            ("host", "") | ("header", "host") => self.request.field("host"),
            ("user", "") => self.entry.field("user_id"),
            ("path", "") | ("query", _) => {
                Some(logged::from_target(&self.request.field("uri")?, name)?.into_owned().into())
            }
            ("header", name) => self.header(name)?.into_iter().next(),
            ("cookie", name) => {
                Some(logged::cookie(&self.header("cookie")?.join(&b';'), name)?.to_vec().into())
            }
            _ => self.entry.field(name),
        }
    }
}
