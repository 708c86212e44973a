//! What clients share, and who gives way when it runs out.
//!
//! Connections, the queue, forwarded requests and buffered bytes each have a bound. No client has a cap of its
//! own, because one address may be a load balancer. When a bound is reached, the [holder](super::holder::Holder) that has the most
//! loses some to the one that asks. The [memory for bodies that rules read](body_memory) has a cap as well.

pub mod allowance;
mod body_memory;
mod descriptors;
mod shares;

pub use self::{
    body_memory::{BodyMemory, Budget, Reservation},
    descriptors::Bounds,
    shares::{Shares, Ticket},
};
