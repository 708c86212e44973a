//! What the `ropeline` binary needs beyond the public interface. Any release may change it.

pub use crate::clock::MAX_TIME;
pub use crate::policy::attribute::{is_reserved, is_secret};
pub use crate::policy::describe::describe;
pub use crate::policy::explain::explain;
pub use crate::policy::normalise::parse_address;
pub use crate::policy::reads::{attributes_read, reads_header, shares_when_missing, units};
pub use crate::policy::shorthand::Shorthand;
#[cfg(feature = "http")]
pub use crate::policy::summary::summaries;
pub use crate::policy::warnings::warnings;
pub use crate::rate::MAX_AMOUNT;
pub use crate::text::{masked, printable};
pub use crate::verdict::Verdict;

/// Unix milliseconds, by the clock that decisions use.
pub fn now_ms() -> u64 {
    crate::clock::Clock::steady().now() / 1000
}

#[cfg(feature = "http")]
pub mod admin {
    pub use crate::admin::*;
}

pub mod replay {
    pub use crate::replay::*;
}

#[cfg(feature = "http")]
pub mod descriptors {
    pub use crate::descriptors::*;
}

#[cfg(feature = "http")]
pub mod http {
    pub use crate::http::*;
}

#[cfg(feature = "http")]
pub mod observe {
    pub use crate::observe::*;
}
