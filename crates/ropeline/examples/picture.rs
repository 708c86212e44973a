//! Draws the same traffic under all five algorithms, from the engine's own decisions.
//!
//! `cargo run --example picture > docs/images/algorithms.svg`

use ropeline::{Algorithm, Limit, LimitError, Limiter, ManualClock, Rate};

/// Bursts: when each starts, how many requests it has, and the gap between them, in milliseconds.
const TRAFFIC: [(u64, u64, u64); 4] =
    [(7_400, 7, 350), (10_100, 7, 350), (16_000, 8, 1_500), (36_000, 8, 350)];
const SECONDS: u64 = 48;
const ROW_HEIGHT: usize = 58;

fn x(millisecond: u64) -> u64 {
    170 + millisecond / 64
}

fn row(limit: Limit, y: usize) -> String {
    let clock = ManualClock::new();
    let limiter = Limiter::builder(limit).clock(clock.clone()).build();
    let (mut marks, mut admitted) = (String::new(), 0);
    for time in TRAFFIC.into_iter().flat_map(|(start, count, gap)| (0..count).map(move |n| start + n * gap)) {
        clock.set_micros(time * 1_000);
        let decision = limiter.check("client");
        let (arrives, leaves) = (x(time), x(time + decision.delay().as_millis() as u64));
        admitted += usize::from(decision.is_allowed());
        marks += &match decision.is_allowed() {
            true => format!(
                r##"<path d="M{arrives} {y}L{leaves} {0}" stroke="#1b7f5c"/><circle cx="{leaves}" cy="{0}" r="2.6" fill="#1b7f5c"/>"##,
                y - 20
            ),
            false => format!(r##"<path d="M{arrives} {y}v11" stroke="#c8402f" stroke-width="2"/>"##),
        };
    }
    let (name, end) = (limit.algorithm(), x(SECONDS * 1_000));
    format!(
        r##"<text x="16" y="{}" font-weight="600">{name}</text><text x="16" y="{}" fill="#667">{admitted} admitted</text><path d="M170 {y}H{end}" stroke="#99a"/>{marks}"##,
        y - 6,
        y + 11
    )
}

fn main() -> Result<(), LimitError> {
    let rate: Rate = "5/10s".parse()?;
    let limits = [
        Limit::token_bucket(rate, 5)?,
        Limit::leaky_bucket(rate, 5)?,
        Limit::new(rate, Algorithm::FixedWindow)?,
        Limit::new(rate, Algorithm::SlidingLog)?,
        Limit::new(rate, Algorithm::SlidingCounter)?,
    ];
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 940 372" font-family="sans-serif" font-size="13">"#
    );
    println!(r##"<rect width="940" height="372" fill="#fff"/>"##);
    println!(
        r##"<text x="16" y="24">The same 30 requests at {rate}. <tspan fill="#1b7f5c">Dots are admitted, at the time they go ahead;</tspan> <tspan fill="#c8402f">bars are refused.</tspan></text>"##
    );
    for second in (0..SECONDS).step_by(10) {
        let x = x(second * 1_000);
        println!(
            r##"<path d="M{x} 44V342" stroke="#dde"/><text x="{x}" y="358" text-anchor="middle" fill="#667">{second} s</text>"##
        );
    }
    for (index, limit) in limits.into_iter().enumerate() {
        println!("{}", row(limit, 84 + index * ROW_HEIGHT));
    }
    println!("</svg>");
    Ok(())
}
