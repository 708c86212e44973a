//! Envoy's rate limit service, called over gRPC.

mod caller;
mod decisions;
mod failures;
mod protocol;
