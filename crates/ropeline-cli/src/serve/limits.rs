//! The flags that bound what clients may hold of the server.

use std::time::Duration;

use bytesize::{KIB, MIB, TIB};
use clap::{builder::BoolishValueParser, value_parser};

use super::flag_values::{size, timeout};

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// Open connections, for each listener
    #[arg(long, env = "ROPELINE_MAX_CONNECTIONS", value_name = "N")]
    #[arg(default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub max_connections: u32,

    /// Requests waiting for their turn in leaky buckets, all together
    #[arg(long, env = "ROPELINE_MAX_QUEUED", value_name = "N")]
    #[arg(default_value_t = 5_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub max_queued: u32,

    /// Requests and WebSockets open to the upstream [default: --max-connections, and at least 10000]
    #[arg(long, env = "ROPELINE_MAX_FORWARDED", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub max_forwarded: Option<u32>,

    /// The memory for requests and answers that wait for a slow reader or sender, all together
    #[arg(long, env = "ROPELINE_MAX_BUFFERED", value_name = "SIZE")]
    #[arg(default_value = "96MiB", value_parser = |text: &str| size(text, MIB, TIB))]
    pub max_buffered: usize,

    /// The memory for request bodies that rules read, all together; one client may take half
    #[arg(long, env = "ROPELINE_MAX_BODY_MEMORY", value_name = "SIZE")]
    #[arg(default_value = "128MiB", value_parser = |text: &str| size(text, MIB, TIB))]
    pub max_body_memory: usize,

    /// The size of a request's line and headers
    #[arg(long, env = "ROPELINE_MAX_HEADER_SIZE", value_name = "SIZE")]
    #[arg(default_value = "64KiB", value_parser = |text: &str| size(text, KIB, 256 * KIB))]
    pub max_header_size: usize,

    /// How long a client may take to send a request's headers
    #[arg(long, env = "ROPELINE_HEADER_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "10s", value_parser = timeout)]
    pub header_timeout: Duration,

    /// How long a client may pause between requests, in an upload or in a download
    #[arg(long, env = "ROPELINE_IDLE_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "75s", value_parser = timeout)]
    pub idle_timeout: Duration,

    /// For the tests that hold the two implementations of HTTP/1.1 against each other; no release promises it
    #[arg(long, env = "ROPELINE_ONLY_HYPER", hide = true, value_parser = BoolishValueParser::new())]
    pub only_hyper: bool,
}
