//! Stays under someone else's limit of five calls a second: `cargo run --example pace`.

use std::error::Error;
use std::thread;
use std::time::Instant;

use ropeline::{Limit, Limiter};

fn main() -> Result<(), Box<dyn Error>> {
    // A burst of one spaces the calls evenly, however the other side counts them.
    let limiter = Limiter::new(Limit::token_bucket("5/s".parse()?, 1)?);
    let start = Instant::now();
    thread::scope(|scope| {
        for worker in 1..=3 {
            let limiter = &limiter;
            scope.spawn(move || {
                for call in 1..=3 {
                    match limiter.wait("api.example.com").blocking() {
                        Ok(_) => {
                            println!("{:>5} ms: worker {worker}, call {call}", start.elapsed().as_millis())
                        }
                        Err(error) => eprintln!("worker {worker}: {error}"),
                    }
                }
            });
        }
    });
    Ok(())
}
