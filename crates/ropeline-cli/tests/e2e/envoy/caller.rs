//! A gRPC caller. Its messages are written apart from the server's, so that a wrong tag shows.

use std::collections::HashMap;

use prost::Message;

use crate::support::{Answer, Client, Server, full, request};

pub const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
pub const GRPC: (&str, &str) = ("content-type", "application/grpc");
pub const OK: i32 = 1;
pub const OVER: i32 = 2;
pub const HOUR: i32 = 3;
pub const DAY: i32 = 4;

#[derive(Message)]
pub struct Call {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(message, repeated, tag = 2)]
    pub descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = 3)]
    pub hits: u32,
}

#[derive(Clone, Message)]
pub struct Descriptor {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<Entry>,
    #[prost(message, optional, tag = 2)]
    limit: Option<Override>,
    #[prost(message, optional, tag = 3)]
    hits: Option<u64>,
    #[prost(bool, tag = 4)]
    negative: bool,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(bytes, tag = 2)]
    pub value: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Override {
    #[prost(uint32, tag = 1)]
    count: u32,
    #[prost(int32, tag = 2)]
    unit: i32,
    #[prost(message, optional, tag = 3)]
    multiplier: Option<u32>,
}

#[derive(Message)]
pub struct Limit {
    #[prost(uint32, tag = 1)]
    count: u32,
    #[prost(int32, tag = 2)]
    unit: i32,
    #[prost(string, tag = 3)]
    name: String,
}

#[derive(Message)]
pub struct Verdict {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(message, repeated, tag = 2)]
    pub statuses: Vec<Status>,
    #[prost(map = "string, string", tag = 3)]
    pub headers: HashMap<String, String>,
    #[prost(string, tag = 5)]
    pub body: String,
}

#[derive(Message)]
pub struct Status {
    #[prost(int32, tag = 1)]
    code: i32,
    #[prost(message, optional, tag = 2)]
    limit: Option<Limit>,
    #[prost(uint32, tag = 3)]
    remaining: u32,
    /// A duration's seconds are its first field, as a wrapper's value is.
    #[prost(message, optional, tag = 4)]
    pub reset_seconds: Option<i64>,
    #[prost(bool, tag = 6)]
    pub shadow_over_limit: bool,
}

/// A descriptor from `name=value` pairs, with spaces between them.
pub fn of(entries: &str) -> Descriptor {
    let entries = entries.split(' ').filter_map(|entry| entry.split_once('='));
    let entries = entries.map(|(key, value)| Entry { key: key.into(), value: value.into() }).collect();
    Descriptor { entries, ..Descriptor::default() }
}

impl Descriptor {
    pub fn costing(self, hits: u64) -> Self {
        Self { hits: Some(hits), ..self }
    }

    pub fn refunding(self, hits: u64) -> Self {
        Self { negative: true, ..self.costing(hits) }
    }

    pub fn limited_to(self, count: u32, unit: i32) -> Self {
        Self { limit: Some(Override { count, unit, multiplier: None }), ..self }
    }

    pub fn with_multiplier(self, multiplier: u32) -> Self {
        Self { limit: self.limit.map(|limit| Override { multiplier: Some(multiplier), ..limit }), ..self }
    }
}

impl Verdict {
    /// Each status's code and what remains.
    pub fn figures(&self) -> Vec<(i32, u32)> {
        self.statuses.iter().map(|status| (status.code, status.remaining)).collect()
    }

    /// The rule, count and unit in one status.
    pub fn limit(&self, index: usize) -> Option<(&str, u32, i32)> {
        self.statuses[index].limit.as_ref().map(|limit| (&*limit.name, limit.count, limit.unit))
    }

    pub fn error(&self) -> serde_json::Value {
        serde_json::from_str::<serde_json::Value>(&self.body).unwrap()["error"].take()
    }
}

pub fn call(descriptors: impl Into<Vec<Descriptor>>) -> Call {
    Call { domain: "edge".into(), descriptors: descriptors.into(), hits: 0 }
}

pub fn framed(message: &impl Message) -> Vec<u8> {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
}

pub struct Caller {
    pub client: Client,
    pub server: Server,
}

impl Caller {
    pub async fn start(policy: &str, args: &[&str]) -> Self {
        let server = Server::with_policy(policy, &[&["--grpc", "127.0.0.1:0"], args].concat());
        Self { client: Client::http2(server.address_of("gRPC service")).await, server }
    }

    pub async fn post(&mut self, path: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Answer {
        self.client.send(request("POST", path, &[&[GRPC], headers].concat(), full(body))).await
    }

    pub async fn send(&mut self, call: &Call) -> Verdict {
        let answer = self.post(SHOULD_RATE_LIMIT, &[], framed(call)).await;
        assert_eq!(grpc_status(&answer), "0", "{answer:?}");
        Verdict::decode(&answer.body[5..]).unwrap()
    }

    pub async fn ask(&mut self, descriptors: impl Into<Vec<Descriptor>>) -> Verdict {
        self.send(&call(descriptors)).await
    }
}

pub fn grpc_status(answer: &Answer) -> &str {
    answer.trailers.get("grpc-status").or(answer.headers.get("grpc-status")).unwrap().to_str().unwrap()
}
