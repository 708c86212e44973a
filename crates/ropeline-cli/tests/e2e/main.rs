//! Tests that start the real binary.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, missing_debug_implementations)]

pub mod support;
