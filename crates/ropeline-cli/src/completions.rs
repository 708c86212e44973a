//! `ropeline completions`: a script that completes commands and flags in a shell.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::{Shell, generate};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // `generate` panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    generate(args.shell, &mut crate::Command::command(), "ropeline", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
