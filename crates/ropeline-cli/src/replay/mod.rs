//! `ropeline replay`: a log through the real engine, on the log's own clock.

mod input;

use std::io::{self, Write};

use crate::policy_args::PolicyArgs;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: input::InputArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let summary = input::read(&args.input, &args.policy.load()?, |request| {
        writeln!(out, "{} {} {} {:?}", request.file, request.line, request.time, request.cost)
    })?;
    Ok(writeln!(out, "{}", serde_json::to_string(&summary)?)?)
}
