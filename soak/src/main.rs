//! Floods one node beside a quiet client. Then runs three nodes and Redis through a seeded schedule of faults,
//! and checks what the clients and the upstream saw. `scripts/soak` starts it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken run must not pass")]

mod check;
mod clients;
mod faults;
mod fleet;
mod floods;
mod history;
mod load;
mod payments;
mod rules;
mod upstream;
mod visits;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use clap::Parser;
use fastrand::Rng;

use self::faults::Fault;
use self::fleet::Fleet;
use self::floods::Floods;
use self::history::{History, now};
use self::rules::{Followed, NODES};
use self::upstream::Upstream;

/// After the time allowed for recovery, how long the fleet is watched before the next fault.
const CALM: Duration = Duration::from_secs(3);
const CLIENTS_PER_NODE: usize = 3;
const MOST_SHOWN: usize = 20;

#[derive(Parser)]
struct Settings {
    /// How often to go through all the faults; each round takes about a minute, and 0 leaves only the floods
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(0..=120))]
    rounds: u32,

    /// Chooses the order of the faults, and the clients' requests
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// The store timeout during the floods, in milliseconds. The server's default of 100 needs a release build
    #[arg(long, default_value_t = 1000)]
    flood_timeout_ms: u64,

    /// The `ropeline` binary
    #[arg(long, default_value = "target/debug/ropeline")]
    binary: PathBuf,
}

/// Ends the load when the campaign ends, in whichever way.
struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

fn main() -> ExitCode {
    let settings = Settings::parse();
    let store_timeout = Duration::from_millis(settings.flood_timeout_ms);
    let mut violations = Floods { binary: &settings.binary, store_timeout }.run();
    if settings.rounds > 0 {
        let history = campaign(&settings);
        violations.extend(check::violations(&history));
        print!("{}", check::figures(&history));
    }
    violations.iter().take(MOST_SHOWN).for_each(|violation| println!("VIOLATION: {violation}"));
    println!("{} violations", violations.len());
    if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn campaign(settings: &Settings) -> History {
    let (upstream, mut chance, is_running) =
        (Upstream::start(), Rng::with_seed(settings.seed), AtomicBool::new(true));
    let mut fleet = Fleet::start(&settings.binary, upstream.address);
    let mut history = History { start: now(), ..History::default() };
    thread::scope(|scope| {
        let running = Running(&is_running);
        let doors = fleet.doors().into_iter().flat_map(|door| [door; CLIENTS_PER_NODE]);
        let start_client = |door| {
            let (chance, is_running) = (chance.fork(), &is_running);
            scope.spawn(move || clients::steady(door, chance, is_running))
        };
        let clients: Vec<_> = doors.map(start_client).collect();
        let (mut visitors, mut payers) = (Vec::new(), Vec::new());
        for node in 0..NODES {
            let doors = [node, (node + 1) % NODES].map(|node| fleet.doors()[node]);
            let (chance, is_running) = (chance.fork(), &is_running);
            visitors.extend(
                Followed::ALL.map(|rule| scope.spawn(move || visits::visit(doors, rule, is_running))),
            );
            payers.push(scope.spawn(move || payments::pay(doors, chance, is_running)));
        }

        thread::sleep(CALM);
        history.footprints.push(fleet.footprint());
        for _ in 0..settings.rounds {
            let mut faults = Fault::ALL;
            chance.shuffle(&mut faults);
            for fault in faults {
                let episode = fault.inflict(&mut fleet, &upstream, &mut chance);
                println!("{:>7.1} s  {fault:?}", (episode.from - history.start).as_secs_f64());
                thread::sleep(fault.recovery() + CALM);
                history.episodes.push(episode);
                history.footprints.push(fleet.footprint());
            }
        }
        drop(running);
        history.requests = clients.into_iter().flat_map(|client| client.join().unwrap()).collect();
        history.visits = visitors.into_iter().flat_map(|visitor| visitor.join().unwrap()).collect();
        history.payments = payers.into_iter().map(|payer| payer.join().unwrap()).collect();
    });
    History { end: now(), arrivals: upstream.arrivals(), ..history }
}
