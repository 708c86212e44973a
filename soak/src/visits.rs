//! Clients that stay for a moment. Then they ask two nodes at once to finish their ticket, or vanish from the gateway.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::Agent;

use crate::clients::{agent, call, finish_on_both};
use crate::fleet::Door;
use crate::history::{Outcome, Visit, now};
use crate::rules::Followed;

/// Long beside the pause, so that three visitors often want more than two slots.
const STAY: Duration = Duration::from_millis(80);
const PAUSE: Duration = Duration::from_millis(15);

pub fn visit(doors: [Door; 2], rule: Followed, is_running: &AtomicBool) -> Vec<Visit> {
    let (agent, mut visits) = (agent(), Vec::new());
    while is_running.load(Relaxed) {
        let sent = now();
        let (answered, outcome) = match rule {
            Followed::Slots | Followed::Lockouts => stay_and_finish(&agent, doors, rule),
            Followed::Streams => stay_and_vanish(&agent, doors[0], rule),
        };
        visits.push(Visit { rule, sent, answered, ended: now(), outcome });
        thread::sleep(PAUSE);
    }
    visits
}

/// Returns when the decision came, and what followed.
fn stay_and_finish(agent: &Agent, doors: [Door; 2], rule: Followed) -> (Duration, Outcome) {
    let decision = call(agent, doors[0], "check", &json!({ "attributes": { "path": rule.path() } }));
    let answered = now();
    let Some(ticket) = decision["ticket"].as_str() else { return (answered, refusal(&decision)) };
    thread::sleep(STAY);
    (answered, Outcome::Admitted { left: now(), finished: finish_on_both(agent, doors, ticket, 401) })
}

/// Asks for an answer whose body never comes. Returns when its head came, and what followed.
fn stay_and_vanish(agent: &Agent, door: Door, rule: Followed) -> (Duration, Outcome) {
    let answer =
        agent.post(format!("http://{}{}", door.gateway, rule.path())).header("x-endless", 1).send("");
    let answered = now();
    let Ok(mut answer) = answer else { return (answered, Outcome::Unknown) };
    let outcome = match answer.status().as_u16() {
        200 => {
            thread::sleep(STAY);
            Outcome::Vanished(now())
        }
        502 | 504 => Outcome::Vanished(answered),
        _ => {
            let body = answer.body_mut().read_to_vec().unwrap_or_default();
            refusal(&serde_json::from_slice(&body).unwrap_or_default())
        }
    };
    (answered, outcome)
}

fn refusal(decision: &Value) -> Outcome {
    match decision["reason"].as_str() {
        Some("concurrency") => Outcome::NoSlot,
        Some("lockout") => {
            Outcome::LockedOut(Duration::from_millis(decision["retry_after_ms"].as_u64().unwrap()))
        }
        Some(_) => Outcome::OverRate,
        None => Outcome::Unknown,
    }
}
