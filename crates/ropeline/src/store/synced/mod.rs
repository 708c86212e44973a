//! Rules with `sync`, which are decided on this node and reconciled with Redis in the background.
//!
//! A node admits a request if it fits its *view* of the counter: Redis's last reply, plus what the node has
//! admitted since. It never holds more than `d` units that the reply lacks. To see why that bounds the fleet,
//! take the newest reply on which any node admitted something. That reply was within the limit, and each node
//! has admitted at most `d` beyond it. So the fleet is at most nodes × `d` over, whatever the delays.
//! `docs/reference/sync.md` has the rest.
//!
//! `table`, `decide`, `shard`, `view` and `ledger` are handed `now` and do no I/O. `driver` adds the clock,
//! the timers and the calls to Redis, and in tests `simulation` takes its place. `handle` lets a store and a
//! limiter find their drivers.

mod decide;
mod driver;
mod handle;
mod ledger;
mod shard;
#[cfg(test)]
mod simulation;
mod table;
mod view;

pub(super) use driver::SyncDriver;
pub(super) use handle::{DriverList, SyncHandle};
