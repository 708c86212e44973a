//! Tests that start the real binary.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, missing_debug_implementations)]

pub mod behind_proxy;
pub mod support;

mod admin;
mod api;
mod browser;
mod capacity;
mod checking;
mod client_contract;
mod dashboard;
mod derived;
mod envoy;
mod finishing;
mod fleet;
mod frozen;
mod gateway_bodies;
mod gateway_decisions;
mod gateway_headers;
mod gateway_http2;
mod gateway_resets;
mod gateway_streams;
mod gateway_uploads;
mod gateway_upstreams;
#[cfg(unix)]
mod lifecycle;
mod llm;
mod lookups;
mod monitoring;
mod nginx;
mod plans;
mod policy_commands;
mod refusals;
mod replay_input;
mod replay_output;
mod replay_page;
mod saas_example;
mod server_limits;
mod startup;
#[cfg(unix)]
mod state;
mod sync;
mod two_parsers;
mod unread_bodies;
