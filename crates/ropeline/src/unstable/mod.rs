//! What the `ropeline` binary needs beyond the public interface. Any release may change it.
//!
//! The rest of the library imports nothing from here.

mod claims;
mod clients;
mod limits;
mod lookups;
mod policy;
mod simulation;
mod store;

pub use self::{claims::*, clients::*, limits::*, lookups::*, policy::*, simulation::*, store::*};
pub use crate::attributes::function::Function;
pub use crate::attributes::normalise::{parse_address, parse_range};
pub use crate::attributes::source::{AttributeName, Source, canonical_name, is_reserved, is_secret};
pub use crate::clock::{MAX_TIME, millis_rounded_up, seconds_rounded_up};
pub use crate::decision::fields::{FieldValue, visit_fields};
pub use crate::decision::report::{Lockout, Report};
pub use crate::error::FailureCause;
pub use crate::limit::MAX_CONCURRENT;
pub use crate::limiter::handle::attributes::ShownAttributes;
pub use crate::limiter::handle::fullness::{Fullness, fullest_limits};
pub use crate::limiter::handle::{Handle, LastRefusal, Sighting};
pub use crate::limiter::issued::Tickets;
pub use crate::limiter::observer::Stopwatch;
pub use crate::limiter::run::block_on;
pub use crate::lookup::FileStamp;
pub use crate::lookup::status::{Calls, LookupStatus, TableStatus, TokenResult, TokenStatus};
pub use crate::policy::OWN_LIMIT_RULE;
pub use crate::policy::attribute::Effort;
pub use crate::policy::claim::Purpose;
pub use crate::policy::formula::{LLM_COUNTS, LLM_MAX_OUTPUT};
pub use crate::policy::lookups::require_secrets;
pub use crate::policy::normal_form::{NormalForm, Pattern};
pub use crate::policy::trace::RuleTrace;
pub use crate::policy::view::finding::Finding;
pub use crate::policy::vocabulary::Vocabulary;
pub use crate::policy::yaml::fields::{nearest, suggest};
pub use crate::policy::yaml::schema::policy_schema;
pub use crate::policy::yaml::{limit_from_yaml, model_from_yaml, tests_file};
pub use crate::policy::{compile, model};
pub use crate::rate::MAX_AMOUNT;
pub use crate::state_dir::{StateDir, StateError, StateFile, StateLog};
pub use crate::store::call::{Action, ClaimSet, Claims};
pub use crate::store::memory::saved::{CounterFile, Restored};
#[cfg(feature = "redis")]
pub use crate::store::redis::roster::Roster;
pub use crate::text::{masked, printable, quoted};
#[cfg(feature = "redis")]
pub use crate::tls::tls_client;

pub mod exceptions {
    pub use crate::exception::file::ExceptionFile;
    pub use crate::exception::{Condition, Effect, Exception, StoredRate, Target, Value};
    pub use crate::limiter::exceptions::{Draft, Exceptions, LimitChange, Whom};
}

pub mod http {
    pub use crate::http::*;
}
