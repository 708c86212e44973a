//! A table whose rows a service gives, one key at a time.

mod answers;
mod calls;

use std::any::Any;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use http::HeaderValue;

use self::calls::{Caller, Timing};
use super::cache::Id;
use super::service::Endpoint;
use super::settings::UrlTableModel;
use super::{Found, LookupStatus, RowSource, secret};
use crate::clock::micros;
use crate::error::PolicyError;
use crate::stated::StatedText;

/// A longer key has no row, which bounds what waiting calls hold.
const MAX_KEY_BYTES: usize = 8 << 10;

struct UrlTable {
    name: String,
    endpoint: Endpoint,
    timing: Timing,
    missing_secret: Option<PolicyError>,
    never_calls: AtomicBool,
    /// It is made on first use, unless that of an older policy has been adopted.
    caller: OnceLock<Arc<Caller>>,
}

// No code of a user runs while one of its locks is held.
impl RefUnwindSafe for UrlTable {}

pub(crate) fn open_url_table(name: &str, model: &UrlTableModel) -> Result<Arc<dyn RowSource>, PolicyError> {
    let mut endpoint = Endpoint::parse(&model.url)?;
    let token = model.token_env.as_ref().map(authorization).transpose();
    endpoint.authorization = token.as_ref().ok().cloned().flatten();
    Ok(Arc::new(UrlTable {
        name: name.into(),
        endpoint,
        timing: Timing { ttl: micros(model.ttl), timeout: model.timeout },
        missing_secret: token.err(),
        never_calls: AtomicBool::new(false),
        caller: OnceLock::new(),
    }))
}

fn authorization(variable: &StatedText) -> Result<HeaderValue, PolicyError> {
    let mut value = HeaderValue::from_bytes(&[b"Bearer ", secret::read(variable)?.trim_ascii()].concat())
        .map_err(|_| variable.error("this variable holds a control character, which no header can carry"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl UrlTable {
    fn caller(&self) -> &Arc<Caller> {
        self.caller.get_or_init(|| Arc::new(Caller::new(&self.name, self.endpoint.clone())))
    }
}

impl RowSource for UrlTable {
    fn find(&self, key: &[u8], now: u64) -> Found {
        if key.len() > MAX_KEY_BYTES || self.never_calls.load(Relaxed) {
            return Found::Nothing;
        }
        let (caller, id) = (self.caller(), Id::of(key));
        let known = caller.answers.find(id, now, self.timing.ttl);
        match known {
            Some((found, None)) => found,
            _ => caller.ask(id, key, known, now, self.timing),
        }
    }

    fn may_wait(&self) -> bool {
        true
    }

    fn adopt(&self, older: &dyn RowSource) {
        let older = (older as &dyn Any).downcast_ref::<Self>();
        if let Some(older) = older.filter(|older| older.endpoint == self.endpoint) {
            self.caller.get_or_init(|| Arc::clone(older.caller()));
        }
    }

    fn missing_secret(&self) -> Option<&PolicyError> {
        self.missing_secret.as_ref()
    }

    fn never_call_table(&self) {
        self.never_calls.store(true, Relaxed);
    }

    fn status(&self, now: u64) -> LookupStatus {
        LookupStatus::Table(self.caller().status(now))
    }
}

impl fmt::Debug for UrlTable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("UrlTable").field("name", &self.name).finish_non_exhaustive()
    }
}
