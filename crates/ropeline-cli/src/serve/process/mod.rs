//! The life of the process: starting its [`threads`], the [`reload`] of changed files, and its [`shutdown`].

pub mod reload;
pub mod shutdown;
