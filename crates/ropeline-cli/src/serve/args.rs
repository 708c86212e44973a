//! The flags of `ropeline serve`.

use std::{net::SocketAddr, num::NonZeroUsize, thread};

use clap::{builder::BoolishValueParser, value_parser};

use super::{
    admin::AdminArgs,
    endpoint::token::is_valid_token,
    flag_values::{Address, AddressOrOff, ApiAddress, address, address_or_off, api_address},
    gateway::UpstreamArgs,
    limits::Limits,
    listener::tls::TlsArgs,
    observe::LogArgs,
    process::shutdown::ShutdownArgs,
    role::Role,
    store::StoreArgs,
};
use crate::{UsageError, policy_args::PolicyArgs};

// A value that can hold a secret is a plain string that is checked later, because clap prints any value that
// it rejects.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) policy: PolicyArgs,

    /// Where the gateway listens
    #[arg(long, env = "ROPELINE_LISTEN", value_name = "ADDRESS", help_heading = "Server")]
    #[arg(default_value = "127.0.0.1:8080", value_parser = address, requires = "upstream")]
    pub(super) listen: SocketAddr,

    /// Where the decision API listens: an address, unix:PATH, or `off`
    #[arg(long, env = "ROPELINE_API", value_name = "ADDRESS", help_heading = "Server")]
    #[arg(default_value = "127.0.0.1:8081", value_parser = api_address)]
    api: ApiAddress,

    /// Where Envoy's rate limit service listens, or `off`
    #[arg(long, env = "ROPELINE_GRPC", value_name = "ADDRESS", help_heading = "Server")]
    #[arg(default_value = "off", value_parser = address_or_off)]
    pub(super) grpc: AddressOrOff,

    /// The token that callers of --api and --grpc must send; required off loopback
    #[arg(long, env = "ROPELINE_API_TOKEN", value_name = "TOKEN", help_heading = "Server")]
    #[arg(hide_env_values = true)]
    pub(super) api_token: Option<String>,

    /// Let --api, --grpc and --admin listen off loopback without a token
    #[arg(long, env = "ROPELINE_NO_AUTH", help_heading = "Server", value_parser = BoolishValueParser::new())]
    no_auth: bool,

    /// Threads that serve requests [default: the processors this process may use]
    #[arg(long, env = "ROPELINE_THREADS", value_name = "N", help_heading = "Server")]
    #[arg(value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    #[command(flatten, next_help_heading = "Admin")]
    pub(super) admin: AdminArgs,

    #[command(flatten, next_help_heading = "Store")]
    pub(super) store: StoreArgs,

    #[command(flatten, next_help_heading = "Gateway")]
    pub(super) upstream: UpstreamArgs,

    #[command(flatten, next_help_heading = "Gateway")]
    pub(super) tls: TlsArgs,

    #[command(flatten, next_help_heading = "Limits on clients")]
    pub(super) limits: Limits,

    #[command(flatten, next_help_heading = "Stopping")]
    pub(super) shutdown: ShutdownArgs,

    #[command(flatten, next_help_heading = "Log")]
    pub(super) log: LogArgs,
}

impl Args {
    /// Rejects combinations of flags that are useless or unsafe.
    pub(super) fn check(&self) -> Result<(), UsageError> {
        let is_open = self.api_token.is_none() && !self.no_auth;
        let mistake = if self.listeners().all(|(role, _)| role == Role::Admin) {
            "nothing to serve with `--api off`: add --upstream URL or --grpc ADDRESS"
        } else if self.api_token.as_deref().is_some_and(|token| !is_valid_token(token)) {
            "--api-token must be one or more ASCII letters, digits or signs, with no space or line break"
        } else if is_open && self.api.is_off_loopback() {
            "--api is not on loopback, so anyone who reaches it could spend or refund any quota: \
             set --api-token, or pass --no-auth if the network is trusted"
        } else if is_open && self.grpc.is_off_loopback() {
            "--grpc is not on loopback, so anyone who reaches it could spend or refund any quota: \
             set --api-token, or pass --no-auth if the network is trusted"
        } else {
            return self.admin.check(self.no_auth);
        };
        Err(UsageError(mistake.into()))
    }

    pub(super) fn listeners(&self) -> impl Iterator<Item = (Role, Address)> {
        let gateway = self.upstream.url.is_some().then_some((Role::Gateway, Address::Tcp(self.listen)));
        let api = self.api.0.clone().map(|address| (Role::Api, address));
        let grpc = self.grpc.0.map(|address| (Role::Grpc, Address::Tcp(address)));
        let admin = self.admin.address.0.map(|address| (Role::Admin, Address::Tcp(address)));
        [gateway, api, grpc, admin].into_iter().flatten()
    }

    pub(super) fn threads(&self) -> usize {
        self.threads.map_or_else(|| thread::available_parallelism().map_or(1, NonZeroUsize::get), usize::from)
    }
}

// The flags that bound how much of the server clients can occupy.
