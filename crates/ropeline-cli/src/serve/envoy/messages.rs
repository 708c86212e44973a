//! The fields of `envoy.service.ratelimit.v3` that Ropeline reads or writes.
//!
//! Text is kept as bytes. Envoy copies a client's header into a descriptor unchecked, and if one stray
//! byte failed the call, Envoy would let that client through.

use bytes::Bytes;
use prost::{Enumeration, Message};

#[derive(Message)]
pub struct RateLimitRequest {
    #[prost(bytes = "bytes", tag = 1)]
    pub domain: Bytes,
    #[prost(message, repeated, tag = 2)]
    pub descriptors: Vec<RateLimitDescriptor>,
    /// 0 means 1.
    #[prost(uint32, tag = 3)]
    pub hits_addend: u32,
}

#[derive(Message)]
pub struct RateLimitDescriptor {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<Pair>,
    #[prost(message, optional, tag = 2)]
    pub limit: Option<RateLimitOverride>,
    /// Overrides the request's, and here 0 means 0.
    #[prost(message, optional, tag = 3)]
    pub hits_addend: Option<u64>,
    #[prost(bool, tag = 4)]
    pub is_negative_hits: bool,
}

/// A descriptor's `Entry`, and also a `HeaderValue`.
#[derive(Message, PartialEq)]
pub struct Pair {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
}

#[derive(Message)]
pub struct RateLimitOverride {
    #[prost(uint32, tag = 1)]
    pub requests_per_unit: u32,
    #[prost(enumeration = "Unit", tag = 2)]
    pub unit: i32,
    #[prost(message, optional, tag = 3)]
    pub unit_multiplier: Option<u32>,
}

/// Its `unit_multiplier` is left out: an Envoy that does not know the field would state a wrong period.
#[derive(Message)]
pub struct RateLimit {
    #[prost(uint32, tag = 1)]
    pub requests_per_unit: u32,
    #[prost(enumeration = "Unit", tag = 2)]
    pub unit: i32,
    #[prost(string, tag = 3)]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Unit {
    Unknown = 0,
    Second = 1,
    Minute = 2,
    Hour = 3,
    Day = 4,
    Month = 5,
    Year = 6,
    Week = 7,
}

#[derive(Message)]
pub struct RateLimitResponse {
    #[prost(enumeration = "Code", tag = 1)]
    pub overall_code: i32,
    #[prost(message, repeated, tag = 2)]
    pub statuses: Vec<DescriptorStatus>,
    #[prost(message, repeated, tag = 3)]
    pub response_headers_to_add: Vec<Pair>,
    #[prost(bytes = "bytes", tag = 5)]
    pub raw_body: Bytes,
}

#[derive(Clone, Copy, Debug, Enumeration)]
pub enum Code {
    Unknown = 0,
    Ok = 1,
    OverLimit = 2,
}

#[derive(Message)]
pub struct DescriptorStatus {
    #[prost(enumeration = "Code", tag = 1)]
    pub code: i32,
    #[prost(message, optional, tag = 2)]
    pub current_limit: Option<RateLimit>,
    #[prost(uint32, tag = 3)]
    pub limit_remaining: u32,
    #[prost(message, optional, tag = 4)]
    pub duration_until_reset: Option<Seconds>,
    #[prost(bool, tag = 6)]
    pub shadow_over_limit: bool,
}

/// A `google.protobuf.Duration` without its nanoseconds, which Envoy may drop.
#[derive(Message)]
pub struct Seconds {
    #[prost(uint64, tag = 1)]
    pub seconds: u64,
}
