//! The flags of the admin listener.

use http::uri::Authority;

use crate::{
    UsageError,
    serve::{
        endpoint::token::is_valid_token,
        flag_values::{AddressOrOff, address_or_off},
    },
};

#[derive(clap::Args)]
pub struct AdminArgs {
    /// Where the dashboard, /metrics, inspect and reset listen, or `off`
    #[arg(id = "admin", long, env = "ROPELINE_ADMIN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:8082", value_parser = address_or_off)]
    pub(in crate::serve) address: AddressOrOff,

    /// The token that callers of --admin must send; required off loopback
    #[arg(long = "admin-token", env = "ROPELINE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub(super) token: Option<String>,

    /// A name, besides localhost and addresses, by which --admin may be called when it has no token
    #[arg(long = "admin-host", env = "ROPELINE_ADMIN_HOST", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = host_name)]
    pub(super) allowed_hosts: Vec<String>,
}

impl AdminArgs {
    pub fn check(&self, no_auth: bool) -> Result<(), UsageError> {
        let mistake = match &self.token {
            Some(token) if !is_valid_token(token) => {
                "--admin-token must be one or more ASCII letters, digits or signs, with no space or line break"
            }
            None if self.address.is_off_loopback() && !no_auth => {
                "--admin is not on loopback, so anyone who reaches it could see or reset any quota: \
                 set --admin-token, or pass --no-auth if the network is trusted"
            }
            _ => return Ok(()),
        };
        Err(UsageError(mistake.into()))
    }
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let name: Authority = text.trim().parse().map_err(|_| "write a host name, such as ropeline.internal")?;
    Ok(name.host().trim_end_matches('.').to_owned())
}
