//! Envoy's rate limit service, called over gRPC.

pub mod caller;
mod decisions;
mod failures;
mod protocol;
