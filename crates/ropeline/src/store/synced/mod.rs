//! Rules with `sync`: decided on this node, and reconciled with Redis in the background.
//!
//! A node admits a request if it fits its *view* of the counter: Redis's last answer plus its own usage
//! since. It never holds more than `d` units that the answer lacks. Take the newest answer on which any
//! node admitted something: it was within the limit, and each node has admitted at most `d` beside it.
//! So the fleet is at most nodes × `d` over, whatever the delays. `docs/sync.md` has the rest.
//!
//! `node`, `decide`, `shard`, `view` and `ledger` are handed `now` and do no I/O. `driver` adds the
//! clock, the timers and the calls, and `simulation` stands in for it.

mod decide;
mod driver;
mod ledger;
mod node;
mod shard;
#[cfg(test)]
mod simulation;
mod view;

pub(crate) use driver::{Drivers, Remote, Synced};
