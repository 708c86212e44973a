//! The load: steady clients, whose every answer is checked, and the troublesome ones of some faults.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use ureq::Agent;

use crate::fleet::{CLIENT_TIMEOUT, Door};
use crate::history::{Answer, Request, now};
use crate::rules::RULES;

/// With nine clients, each rule is offered several times its limit.
const PAUSE: Duration = Duration::from_millis(10);
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
const FLOOD_KEYS: usize = 5_000;
/// On a busy machine, a single connection would spend most of a minute waiting to be scheduled.
const FLOOD_CONNECTIONS: usize = 8;
const LOITERERS: usize = 150;

pub fn agent() -> Agent {
    let settings = Agent::config_builder().http_status_as_error(false).proxy(None);
    settings.timeout_global(Some(GIVE_UP_AFTER)).max_idle_age(CLIENT_TIMEOUT / 2).build().into()
}

/// Calls a route of the API. Returns the answer's JSON, or `null` if none came.
pub fn call(agent: &Agent, door: Door, route: &str, body: &Value) -> Value {
    let request = agent.post(format!("http://{}/v1/{route}", door.api)).content_type("application/json");
    let answer = request.send(body.to_string()).and_then(|mut response| response.body_mut().read_to_vec());
    answer.map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
}

/// Asks two nodes at once to finish a ticket. Returns what each answered, if it did.
pub fn finish_on_both(agent: &Agent, doors: [Door; 2], ticket: &str, status: u16) -> [Option<bool>; 2] {
    let ending = json!({ "ticket": ticket, "response": { "status": status } });
    let finish = |door| call(agent, door, "finish", &ending)["finished"].as_bool();
    thread::scope(|scope| {
        let elsewhere = scope.spawn(|| finish(doors[1]));
        [finish(doors[0]), elsewhere.join().unwrap()]
    })
}

pub fn steady(door: Door, mut chance: Rng, is_running: &AtomicBool) -> Vec<Request> {
    let (agent, mut requests) = (agent(), Vec::new());
    while is_running.load(Relaxed) {
        let (id, rule, is_forwarded, sent) =
            (chance.u64(..), chance.choice(&RULES).unwrap(), chance.bool(), now());
        let response = if is_forwarded {
            // A POST may never be sent twice.
            agent.post(format!("http://{}/{}", door.gateway, rule.name)).header("x-request", id).send("")
        } else {
            let call = json!({ "attributes": { "path": format!("/{}", rule.name) } }).to_string();
            agent.post(format!("http://{}/v1/check", door.api)).content_type("application/json").send(call)
        };
        let answer = response.ok().and_then(|mut response| {
            let body = response.body_mut().read_to_vec().ok()?;
            Some(Answer {
                status: response.status().as_u16(),
                has_retry_after: response.headers().contains_key("retry-after"),
                is_degraded: serde_json::from_slice(&body)
                    .ok()
                    .and_then(|body: Value| body["degraded"].as_bool()),
            })
        });
        requests.push(Request { id, node: door.node, rule, is_forwarded, sent, ended: now(), answer });
        thread::sleep(PAUSE);
    }
    requests
}

/// Sends more new keys than a node has room for.
pub fn flood(door: Door, chance: &mut Rng) {
    thread::scope(|scope| {
        for _ in 0..FLOOD_CONNECTIONS {
            let (agent, mut chance) = (agent(), chance.fork());
            scope.spawn(move || {
                for _ in 0..FLOOD_KEYS / FLOOD_CONNECTIONS {
                    let url = format!("http://{}/v1/auth/other?key={}", door.api, chance.u64(..));
                    assert_eq!(agent.get(url).call().unwrap().status(), 200, "a new key was refused");
                }
            });
        }
    });
}

/// Opens connections that say nothing, stop halfway, or leave without their answer. Returns those that stay.
pub fn loiter(door: Door) -> Vec<TcpStream> {
    let whole = "GET /other?key=loiterer HTTP/1.1\r\nhost: soak\r\n\r\n";
    let upload = "POST /v1/check HTTP/1.1\r\nhost: soak\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{";
    let connect = |number: usize| {
        let (address, text, stays) = [
            (door.gateway, "", true),
            (door.gateway, &whole[..20], true),
            (door.gateway, whole, false),
            (door.api, upload, false),
        ][number % 4];
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stays.then_some(stream)
    };
    (0..LOITERERS).filter_map(connect).collect()
}
