//! The flags that name the upstream.

use std::{path::PathBuf, time::Duration};

use clap::{ValueEnum, builder::BoolishValueParser};

use crate::serve::flag_values::timeout;

#[derive(clap::Args)]
pub struct UpstreamArgs {
    /// The server to forward admitted requests to, such as http://127.0.0.1:3000
    #[arg(id = "upstream", long, env = "ROPELINE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    pub url: Option<String>,

    /// How long the upstream may take to start its answer
    #[arg(long = "upstream-timeout", env = "ROPELINE_UPSTREAM_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "60s", value_parser = timeout)]
    pub timeout: Duration,

    /// A PEM file of certificates to trust, besides the system's, for an https upstream
    #[arg(long = "upstream-ca", env = "ROPELINE_UPSTREAM_CA", value_name = "FILE", requires = "upstream")]
    pub ca: Option<PathBuf>,

    /// Speak HTTP/2 to an http upstream, as gRPC needs
    #[arg(long = "upstream-h2c", env = "ROPELINE_UPSTREAM_H2C", value_parser = BoolishValueParser::new())]
    pub h2c: bool,

    /// Speak only HTTP/1.1 to an https upstream, even if it offers HTTP/2
    #[arg(long = "upstream-http1", env = "ROPELINE_UPSTREAM_HTTP1", value_parser = BoolishValueParser::new())]
    pub http1: bool,

    /// How long a connection to the upstream gets new requests, after which its name is looked up again
    #[arg(long = "upstream-max-age", env = "ROPELINE_UPSTREAM_MAX_AGE", value_name = "TIME")]
    #[arg(default_value = "60s", value_parser = timeout)]
    pub max_age: Duration,

    /// Whose name the Host header carries [default: client for http, upstream for https]
    #[arg(long = "upstream-host", env = "ROPELINE_UPSTREAM_HOST", value_name = "WHOSE", ignore_case = true)]
    pub host: Option<HostHeader>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum HostHeader {
    Client,
    Upstream,
}
