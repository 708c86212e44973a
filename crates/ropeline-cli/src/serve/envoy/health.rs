//! `grpc.health.v1.Health`. A node that answers is serving: without its store, `on_store_error` decides.

use prost::Message;
use tonic::Status;

use super::grpc::Reply;

/// The empty name stands for the whole server.
const SERVICES: [&str; 2] = ["", "envoy.service.ratelimit.v3.RateLimitService"];

const SERVING: Health = Health { status: 1 };
const SERVICE_UNKNOWN: Health = Health { status: 3 };

#[derive(Message)]
pub struct Question {
    #[prost(string, tag = 1)]
    service: String,
}

#[derive(Message)]
struct Health {
    #[prost(int32, tag = 1)]
    status: i32,
}

impl Question {
    fn is_known(&self) -> bool {
        SERVICES.contains(&&*self.service)
    }
}

pub fn check(question: &Question) -> Result<Reply, Status> {
    match question.is_known() {
        true => Ok(Reply::once(&SERVING)),
        false => Err(Status::not_found(format!("leave `service` empty, or name {}", SERVICES[1]))),
    }
}

pub fn watch(question: &Question) -> Reply {
    Reply::left_open(if question.is_known() { &SERVING } else { &SERVICE_UNKNOWN })
}
