//! Taking in a million keys in a process of its own, whose heap no earlier row has touched.

use std::env;
use std::process::Command;
use std::str::FromStr;
use std::time::{Duration, Instant};

use ropeline::{Algorithm, LimitError};

use super::Allowance;
use super::work::{MILLION, take_in};

#[derive(Clone, Copy)]
pub enum Side {
    Ropeline(Algorithm),
    Governor,
}

pub struct Fill {
    pub bytes_per_key: f64,
    pub slowest_ms: f64,
}

impl FromStr for Side {
    type Err = LimitError;

    fn from_str(name: &str) -> Result<Self, LimitError> {
        if name == "governor" { Ok(Self::Governor) } else { name.parse().map(Self::Ropeline) }
    }
}

impl Side {
    /// Runs [`Side::fill_here`] in a new process.
    pub fn fill_apart(self) -> Fill {
        let name = match self {
            Self::Ropeline(algorithm) => algorithm.to_string(),
            Self::Governor => "governor".into(),
        };
        let output = Command::new(env::current_exe().unwrap()).args(["--fill", &name]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let (bytes, slowest) = printed.trim().split_once(' ').unwrap();
        Fill { bytes_per_key: bytes.parse().unwrap(), slowest_ms: slowest.parse().unwrap() }
    }

    /// Prints the bytes for each key, and the slowest call in milliseconds.
    pub fn fill_here(self) {
        let before = resident_bytes();
        match self {
            Self::Ropeline(algorithm) => fill(before, Allowance::FOR_MANY_KEYS.ropeline(algorithm)),
            Self::Governor => fill(before, Allowance::FOR_MANY_KEYS.governor()),
        }
    }
}

fn fill(resident_before: f64, admits: impl Fn(&String) -> bool) {
    let mut slowest = Duration::ZERO;
    take_in(0..MILLION, |key| {
        let started = Instant::now();
        let admitted = admits(key);
        slowest = slowest.max(started.elapsed());
        admitted
    });
    println!("{} {}", (resident_bytes() - resident_before) / MILLION as f64, slowest.as_secs_f64() * 1e3);
}

fn resident_bytes() -> f64 {
    testbed::status_figure(std::process::id(), "VmRSS") as f64 * 1024.0
}
