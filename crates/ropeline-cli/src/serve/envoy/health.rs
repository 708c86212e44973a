//! `grpc.health.v1.Health`. A node is serving until it is told to stop: without its store, `on_store_error` decides.

use prost::Message;
use tokio::{select, sync::mpsc, task::spawn_local};
use tonic::Status;

use super::grpc::{Reply, framed};
use crate::serve::shutdown::{Lifecycle, Phase};

/// The empty name stands for the whole server.
const SERVICES: [&str; 2] = ["", "envoy.service.ratelimit.v3.RateLimitService"];

const SERVING: Health = Health { status: 1 };
const NOT_SERVING: Health = Health { status: 2 };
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

pub fn check(question: &Question, lifecycle: &Lifecycle) -> Result<Reply, Status> {
    match question.is_known() {
        true => Ok(Reply::once(if lifecycle.is_ready() { &SERVING } else { &NOT_SERVING })),
        false => Err(Status::not_found(format!("leave `service` empty, or name {}", SERVICES[1]))),
    }
}

/// The stream ends when the server drains, so that it does not use up the grace time.
pub fn watch(question: &Question, lifecycle: Lifecycle) -> Reply {
    let (is_known, (sender, updates)) = (question.is_known(), mpsc::unbounded_channel());
    spawn_local(async move {
        let tell = |health: Health| drop(sender.send(framed(&health)));
        let follow = async {
            if is_known {
                if lifecycle.is_ready() {
                    tell(SERVING);
                }
                lifecycle.reached(Phase::Unready).await;
            }
            tell(if is_known { NOT_SERVING } else { SERVICE_UNKNOWN });
            lifecycle.reached(Phase::Draining).await;
        };
        select! {
            () = follow => {}
            () = sender.closed() => {}
        }
    });
    Reply::stream(updates)
}
