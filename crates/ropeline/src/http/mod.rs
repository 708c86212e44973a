//! What every HTTP entry point shares: a request read as attributes, and a decision written as a response.

mod body;
mod client_address;
mod cors;
mod finisher;
pub mod grpc;
mod head;
mod headers;
mod host;
mod json;
pub mod logged;
mod own_answer;
mod own_refusal;
mod permit;
mod request;
mod response;
#[cfg(feature = "middleware")]
pub(crate) mod supplied;
mod target;
mod template;
#[cfg(test)]
#[cfg(feature = "yaml")]
mod tests;

pub use crate::limiter::wait_for_room::QueueFull;
#[cfg(feature = "unstable")]
pub use body::{BodyFault, BodyNeed};
pub use finisher::Finisher;
pub use head::{Headers, RequestHead};
pub(crate) use headers::add_headers;
pub use own_answer::OwnAnswer;
#[cfg(feature = "unstable")]
pub use own_answer::PlainAnswer;
pub use permit::{Follow, HttpAttributes, HttpPermit, Rejection};
pub use request::HttpRequest;
pub use response::{BadRequest, error_response, refusal};
#[cfg(feature = "unstable")]
pub use response::{check_answer, json_response};
#[cfg(feature = "unstable")]
pub use target::unresolved_path;
