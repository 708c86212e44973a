//! The server behind the gateways. It notes every request that reaches it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::fleet::UPSTREAM_TIMEOUT;
use crate::history::now;

#[derive(Clone, Copy, Default)]
pub enum Manner {
    #[default]
    Answer,
    HangUp,
    Stall,
}

#[derive(Default)]
struct State {
    manner: Manner,
    arrivals: HashMap<u64, Vec<Duration>>,
}

pub struct Upstream {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Upstream {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), Arc::default());
        let upstream = Self { address: listener.local_addr().unwrap(), state: Arc::clone(&state) };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(&stream, &state));
            }
        });
        upstream
    }

    pub fn behave(&self, manner: Manner) {
        self.state.lock().unwrap().manner = manner;
    }

    pub fn arrivals(&self) -> HashMap<u64, Vec<Duration>> {
        std::mem::take(&mut self.state.lock().unwrap().arrivals)
    }
}

/// No request that is sent whole has a body, so an empty line ends each. A request may choose its answer's status
/// with `x-status`, and ask for a body that never comes with `x-endless`.
fn serve(mut stream: &TcpStream, state: &Mutex<State>) {
    let (mut status, mut length) = (200, 0);
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        if let Some(id) = line.strip_prefix("x-request: ") {
            state.lock().unwrap().arrivals.entry(id.parse().unwrap()).or_default().push(now());
        } else if let Some(chosen) = line.strip_prefix("x-status: ") {
            status = chosen.parse().unwrap();
        } else if line.starts_with("x-endless: ") {
            length = 1;
        } else if line.is_empty() {
            let head = format!("HTTP/1.1 {status} Answered\r\ncontent-length: {length}\r\n\r\n");
            (status, length) = (200, 0);
            let manner = state.lock().unwrap().manner;
            match manner {
                Manner::Answer => drop(stream.write_all(head.as_bytes())),
                Manner::HangUp => return,
                Manner::Stall => return thread::sleep(3 * UPSTREAM_TIMEOUT),
            }
        }
    }
}
