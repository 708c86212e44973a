//! Counters in Redis.

#[allow(dead_code, reason = "the store that calls it comes next")]
mod link;
