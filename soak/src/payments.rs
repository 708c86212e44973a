//! Clients under the rule with `refund`. Each has a counter of its own, and reads it after every request, so it
//! knows exactly what each request has cost.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use ureq::Agent;

use crate::clients::{agent, call, finish_on_both};
use crate::fleet::Door;
use crate::history::{Payment, now};
use crate::rules::REFUNDS;

const REFUNDED: u16 = 200;
const CHARGED: u16 = 401;
const PAUSE: Duration = Duration::from_millis(60);
/// The gateway answers its client without waiting for the refund, so the client waits for up to this long.
const REFUND_PATIENCE: Duration = Duration::from_secs(2);

/// Sends its requests to the first node, and reads its usage from the second.
pub fn pay(doors: [Door; 2], mut chance: Rng, is_running: &AtomicBool) -> Vec<Payment> {
    let (payer, mut payments) = (Payer { agent: agent(), doors }, Vec::<Payment>::new());
    while is_running.load(Relaxed) {
        let (sent, is_forwarded) = (now(), chance.bool());
        let status = if chance.bool() { REFUNDED } else { CHARGED };
        let final_status = if is_forwarded { payer.forward(status) } else { payer.use_ticket(status) };
        let is_refunded = final_status.map(|status| status == REFUNDED);

        let (used_before, deadline) = (payments.last().and_then(|last| last.used), now() + REFUND_PATIENCE);
        let awaits_refund = is_forwarded && is_refunded == Some(true) && used_before.is_some();
        let used = loop {
            let (asked, used) = (now(), payer.used());
            thread::sleep(PAUSE);
            if !awaits_refund || used <= used_before || asked > deadline {
                break used;
            }
        };
        payments.push(Payment { is_forwarded, sent, ended: now(), is_refunded, used });
    }
    payments
}

struct Payer {
    agent: Agent,
    doors: [Door; 2],
}

impl Payer {
    /// The status that the request finished with, if it was surely admitted.
    fn forward(&self, status: u16) -> Option<u16> {
        let Door { gateway, node, .. } = self.doors[0];
        let request = self.agent.post(format!("http://{gateway}/{REFUNDS}?payer={node}"));
        let answer = request.header("x-status", status).send("").ok()?;
        Some(answer.status().as_u16()).filter(|status| matches!(*status, REFUNDED | CHARGED | 502 | 504))
    }

    /// The same, if a node has also confirmed the finish.
    fn use_ticket(&self, status: u16) -> Option<u16> {
        let attributes = json!({ "path": format!("/{REFUNDS}"), "query.payer": self.doors[0].node });
        let decision = call(&self.agent, self.doors[0], "check", &json!({ "attributes": attributes }));
        let finished = finish_on_both(&self.agent, self.doors, decision["ticket"].as_str()?, status);
        finished.contains(&Some(true)).then_some(status)
    }

    fn used(&self) -> Option<u64> {
        let question = json!({ "attributes": { "query.payer": self.doors[0].node } });
        let usage = call(&self.agent, self.doors[1], "usage", &question);
        usage["rules"].as_array()?.iter().find(|rule| rule["rule"] == REFUNDS)?["limits"][0]["used"].as_u64()
    }
}
