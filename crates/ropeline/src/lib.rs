//! An exact rate limiter.
