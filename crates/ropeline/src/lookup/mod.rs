//! Where attributes come from that a request does not carry: the claims of its token, and the rows of tables.
//!
//! A lookup never blocks a decision. It answers from what it has, or hands back something to wait for, after
//! which the limiter asks again.

#[cfg(feature = "url-tables")]
mod cache;
#[cfg_attr(not(feature = "yaml"), path = "no_csv_table.rs")]
mod csv_table;
#[cfg(feature = "url-tables")]
mod health;
#[cfg(feature = "jwt")]
mod jwt;
#[cfg(not(feature = "jwt"))]
mod left_out;
#[cfg(feature = "url-tables")]
mod row;
#[cfg(feature = "url-tables")]
mod secret;
#[cfg(feature = "url-tables")]
mod service;
pub(crate) mod settings;
pub(crate) mod status;
#[cfg(feature = "url-tables")]
mod task;
#[cfg(feature = "url-tables")]
mod url_table;

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;

pub(crate) use self::csv_table::CsvTable;
#[cfg(feature = "unstable")]
pub use self::csv_table::FileStamp;
#[cfg(feature = "yaml")]
pub(crate) use self::csv_table::{KeyForm, TableFile};
#[cfg(feature = "jwt")]
pub(crate) use self::jwt::open_jwt;
#[cfg(not(feature = "jwt"))]
pub(crate) use self::left_out::*;
use self::status::LookupStatus;
#[cfg(feature = "url-tables")]
pub(crate) use self::{row::Row, url_table::open_url_table};
use crate::error::PolicyError;

/// Resolves when a lookup is worth repeating, and at the latest after its timeout. It needs no runtime.
pub(crate) type Pending = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(crate) enum Found {
    Row(Arc<Row>),
    /// There is no such row, or the token is not valid.
    Nothing,
    /// The answer is being fetched, whether or not anyone waits for it.
    Pending(Pending),
    /// There has never been an answer for this key, and none can be had now.
    Failed,
}

/// Finds a row by a key: a table behind a URL, or the verifier of tokens, whose rows are their claims.
pub(crate) trait RowSource: Any + Debug + RefUnwindSafe + Send + Sync {
    /// `now` is the limiter's time. After a [`Found::Pending`] has resolved, the next answer is pending only if
    /// it has raced with another call.
    fn find(&self, key: &[u8], now: u64) -> Found;

    /// Whether an answer can ever be pending.
    fn may_wait(&self) -> bool;

    /// Takes over what the source of the same name has learnt under the policy that is being replaced, as far
    /// as the settings allow.
    fn adopt(&self, older: &dyn RowSource);

    /// Begins to fetch what every lookup needs. The first lookup would otherwise do so. It comes after `adopt`.
    fn start(&self) {}

    /// Makes a table find no rows from now on, and call nothing.
    fn never_call_table(&self) {}

    /// The error to report if a variable that should hold a secret does not. A policy can be described and replayed
    /// all the same.
    fn missing_secret(&self) -> Option<&PolicyError>;

    fn status(&self, now: u64) -> LookupStatus;
}
