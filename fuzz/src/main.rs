//! Every fuzz target in one program, which saves linking each. `FUZZ_TARGET` names the one to run.

#![no_main]

mod body;
mod counter;
mod csv_table;
mod formula;
mod handle;
mod llm;
mod policy;
mod rate;
mod replay;
mod setting;
mod state;
mod ticket;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("body") => body::run,
    Ok("counter") => counter::run,
    Ok("csv-table") => csv_table::run,
    Ok("exception-file") => state::exceptions,
    Ok("formula") => formula::run,
    Ok("handle") => handle::run,
    Ok("llm-answer") => llm::answer,
    Ok("llm-request") => llm::request,
    Ok("policy") => policy::run,
    Ok("rate") => rate::run,
    Ok("replay") => replay::run,
    Ok("state-file") => state::counters,
    Ok("ticket") => ticket::run,
    other => panic!("FUZZ_TARGET names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
