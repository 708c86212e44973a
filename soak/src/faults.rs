//! What is done to the fleet.

use std::fs;
use std::io::Read;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use testbed::wait_until;

use crate::clients;
use crate::fleet::{CLIENT_TIMEOUT, Fleet, MORTAL_NODE, UPSTREAM_TIMEOUT};
use crate::history::{Episode, now};
use crate::upstream::{Manner, Upstream};

/// Longer than it takes a node to notice, and shorter than it takes Sentinel.
const OUTAGE: Duration = Duration::from_millis(1600);
const CUTS: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    NodeKilled,
    RedisFrozen,
    RedisRestarted,
    RedisFailedOver,
    LinksCut,
    PolicyReloaded,
    FloodOfKeys,
    SlowAndVanishingClients,
    UpstreamFailing,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::NodeKilled,
        Self::RedisFrozen,
        Self::RedisRestarted,
        Self::RedisFailedOver,
        Self::LinksCut,
        Self::PolicyReloaded,
        Self::FloodOfKeys,
        Self::SlowAndVanishingClients,
        Self::UpstreamFailing,
    ];

    pub fn takes_store_away(self) -> bool {
        matches!(self, Self::RedisFrozen | Self::RedisRestarted | Self::RedisFailedOver | Self::LinksCut)
    }

    pub fn can_lose_a_finish(self) -> bool {
        self.takes_store_away() || self == Self::NodeKilled
    }

    /// How long after its end a fault may still show.
    pub fn recovery(self) -> Duration {
        if self.takes_store_away() { Duration::from_secs(2) } else { Duration::ZERO }
    }

    pub fn inflict(self, fleet: &mut Fleet, upstream: &Upstream, chance: &mut Rng) -> Episode {
        let (from, door) = (now(), fleet.doors()[chance.usize(MORTAL_NODE + 1..fleet.nodes.len())]);
        match self {
            Self::NodeKilled => {
                fleet.nodes[MORTAL_NODE].process.kill();
                sleep(OUTAGE);
                fleet.nodes[MORTAL_NODE].restart();
            }
            Self::RedisFrozen => {
                let (primary, _) = fleet.servers();
                primary.freeze();
                sleep(OUTAGE);
                primary.thaw();
            }
            Self::RedisRestarted => {
                let (primary, _) = fleet.servers();
                primary.kill();
                sleep(OUTAGE / 2);
                primary.restart();
                primary.command(&["REPLICAOF", "NO", "ONE"]);
            }
            Self::RedisFailedOver => fail_over(fleet),
            Self::LinksCut => (0..CUTS).for_each(|_| {
                sleep(OUTAGE / CUTS);
                fleet.servers().0.command(&["CLIENT", "KILL", "TYPE", "normal"]);
            }),
            Self::PolicyReloaded => {
                let (file, policy) = (fleet.policy_file(), fleet.next_policy());
                fleet.until_all_log("stays in force", || fs::write(&file, "rules: [{ name").unwrap());
                fleet.until_all_log("reloaded", || fs::write(&file, policy).unwrap());
            }
            Self::FloodOfKeys => clients::flood(door, chance),
            Self::SlowAndVanishingClients => {
                for mut loiterer in clients::loiter(door) {
                    loiterer.set_read_timeout(Some(3 * CLIENT_TIMEOUT)).unwrap();
                    loiterer.read_to_end(&mut Vec::new()).expect("a slow client kept its connection");
                }
            }
            Self::UpstreamFailing => {
                for manner in [Manner::HangUp, Manner::Stall] {
                    upstream.behave(manner);
                    sleep(UPSTREAM_TIMEOUT);
                }
                upstream.behave(Manner::Answer);
            }
        }
        Episode { fault: self, from, to: now() }
    }
}

/// Kills the primary, and brings it back as a replica once Sentinel has promoted the other.
fn fail_over(fleet: &mut Fleet) {
    let (primary, _) = fleet.servers();
    let old = primary.address();
    primary.kill();
    wait_until("Sentinel has promoted the replica", || fleet.servers().0.address() != old);
    let (primary, replica) = fleet.servers();
    replica.restart();
    replica.command(&["REPLICAOF", "127.0.0.1", &primary.address().port().to_string()]);
}
