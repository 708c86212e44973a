//! An exact rate limiter: five algorithms and one policy language, in integer arithmetic.
//!
//! ```
//! use ropeline::Limiter;
//!
//! let limiter = Limiter::new("100/min".parse()?);
//! let decision = limiter.check("user-7");
//! if decision.is_allowed() {
//!     println!("{:?} left", decision.remaining());
//! } else {
//!     println!("try again in {:?}", decision.retry_after());
//! }
//! # assert_eq!(decision.remaining(), Some(99));
//! # Ok::<(), ropeline::LimitError>(())
//! ```
//!
//! A refusal is a value, and charges nothing. The calling code stays the same whichever [`Algorithm`],
//! [`Policy`] or [store] is behind the [`Limiter`].
//!
//! | to | use |
//! |---|---|
//! | admit or refuse now | [`Limiter::check`], [`Limiter::check_with_cost`] |
//! | wait until admitted, to pace outbound calls | [`Limiter::wait`] |
//! | ask without charging | [`Limiter::dry_run`] |
//! | hold a slot, or refund by the response | [`RequestBuilder::admit`] |
//! | settle a cost afterwards | [`Limiter::adjust`] |
//! | do any of these in async code, or inspect and reset a client | [`Limiter::request`] |
//! | show a customer what they have used | [`RequestBuilder::usage`] |
//! | feed metrics or a log | [`Observer`] |
//! | test without sleeping | [`ManualClock`] |
//!
//! | feature | adds |
//! |---|---|
//! | `yaml` (default) | reading a [`Policy`] from YAML |
//! | `redis` | `RedisStore`, for one limit across a fleet |
//! | `jwt` | a policy's `jwt`, which makes the claims of a verified token attributes |
//! | `url-tables` | a policy's tables with a `url` |
//! | `serde` | `Serialize` for [`Decision`] and [`Inspection`] |
//! | `middleware` | `middleware`, to write middleware for a server that is not built on tower |
//! | `tower` | `tower::RateLimitLayer`, for a hyper server or any other tower service |
//! | `axum`, `tonic` | the same layer, which then finds the client's address under that framework |

#![warn(missing_docs)]
#![cfg_attr(
    not(all(feature = "jwt", feature = "redis", feature = "tower", feature = "unstable")),
    allow(
        dead_code,
        reason = "some of the engine serves one feature; the full build finds what serves none"
    )
)]

mod algorithm;
mod attributes;
#[cfg(any(feature = "redis", feature = "url-tables"))]
mod background;
mod clock;
mod cost;
mod decision;
mod digest;
mod error;
mod exception;
#[cfg(any(feature = "middleware", feature = "unstable"))]
mod http;
#[cfg(any(feature = "middleware", feature = "unstable", feature = "url-tables"))]
mod json_value;
mod limit;
mod limiter;
mod lookup;
#[cfg(feature = "middleware")]
pub mod middleware;
mod per_process;
mod policy;
mod quota;
mod rate;
mod short_text;
#[cfg(feature = "unstable")]
mod state_dir;
mod stated;
pub mod store;
mod text;
mod timer;
#[cfg(any(feature = "redis", feature = "url-tables"))]
mod tls;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "unstable")]
#[doc(hidden)]
pub mod unstable;

pub use attributes::Attributes;
pub use clock::ManualClock;
pub use cost::{Adjusted, Adjustment, Cost};
pub use decision::report::Verdict;
pub use decision::{Decision, Outcome, Reason};
pub use error::{Error, LimitError, PolicyError};
pub use limit::{Algorithm, Limit};
pub use limiter::{
    Admitted, Event, ExceptionInForce, Inspection, LimitUsage, Limiter, LimiterBuilder, Observer, Operation,
    Permit, RequestBuilder, Reset, RuleUsage, Scope, SkippedRule, Standing, Usage, UsageOfLimit, UsageOfRule,
    Wait, WaitError,
};
pub use policy::Policy;
pub use policy::builder::{Condition, HeaderStyle, Override, PolicyBuilder, Rule};
pub use quota::OnStoreError;
pub use rate::Rate;
pub use store::memory::MemoryStore;
#[cfg(feature = "redis")]
pub use store::redis::{RedisStore, RedisStoreBuilder};

/// Has the examples of the manual compiled and run.
#[cfg(all(doctest, feature = "axum", feature = "redis"))]
#[doc = include_str!("../../../docs/guides/library.md")]
#[doc = include_str!("../../../README.md")]
struct Manual;
