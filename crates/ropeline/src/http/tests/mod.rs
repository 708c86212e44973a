mod answers;
mod requests;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{Limiter, ManualClock, Policy};

/// A quarter of a second into a minute, so that rounding shows.
const START_MICROS: u64 = 1_800_000_000_250_000;

type Lines<'a> = &'a [(&'static str, &'a str)];

fn limiter(policy: &str) -> (Limiter, ManualClock) {
    let clock = ManualClock::at_micros(START_MICROS);
    (Limiter::builder(Policy::from_yaml(policy).unwrap()).clock(clock.clone()).build(), clock)
}

fn header_map(lines: Lines<'_>) -> HeaderMap {
    let line = |&(name, value): &(_, &str)| {
        (HeaderName::from_static(name), HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    lines.iter().map(line).collect()
}

/// The memory store never waits, so one poll is a whole runtime.
fn at_once<T>(future: impl Future<Output = T>) -> T {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    match std::pin::pin!(future).poll(&mut context) {
        std::task::Poll::Ready(output) => output,
        std::task::Poll::Pending => panic!("the memory store waited"),
    }
}
