//! The store's health, and the clock that decisions use.

use crate::error::FailureCause;

/// Why a store failed.
pub fn cause_of(error: &crate::store::StoreError) -> FailureCause {
    error.cause()
}

/// Whether Redis is in reach, and no call to it has failed in the last few seconds.
#[cfg(feature = "redis")]
pub fn is_healthy(store: &crate::RedisStore) -> bool {
    store.is_healthy()
}

/// Why Redis is not [healthy](is_healthy), and whether that is because it gives no answer at all.
#[cfg(feature = "redis")]
pub fn redis_fault(store: &crate::RedisStore) -> Option<(crate::store::StoreError, bool)> {
    store.fault()
}

/// Unix milliseconds, by the clock that decisions use.
pub fn now_ms() -> u64 {
    crate::clock::Clock::steady().now() / crate::rate::MILLISECOND
}

/// The same in microseconds.
pub fn now_micros() -> u64 {
    crate::clock::Clock::steady().now()
}
