//! Good input, damaged at random. `ROPELINE_SEED` and `PROPTEST_CASES` give a different or a longer run.

use std::env;

use fastrand::Rng;

/// What parsers tend to trip over.
#[rustfmt::skip]
const SPLINTERS: &[&[u8]] = &[
    b"\0", b"\xff", b"\xef\xbb\xbf", b"\xc3\xa9", b"\r", b"\n", b"\t", b" ", b"\"", b"\\", b"\\x", b"%", b"%2e",
    b"..", b"/", b":", b"::", b",", b";", b"*", b"&", b"|", b"[", b"]", b"{", b"}", b"-", b"0", b".", b"e99",
    b"1000000000000", b"18446744073709551616", b"\xff\xff\xff\xff\xff\xff\xff\x7f", b"null",
];

/// So many copies of the samples, each with one to three faults.
pub fn mangled(samples: &[impl AsRef<[u8]>], count: u64) -> impl Iterator<Item = Vec<u8>> {
    let setting = |name, usual| env::var(name).map_or(usual, |number| number.parse().unwrap());
    let mut random = Rng::with_seed(setting("ROPELINE_SEED", 1));
    (0..setting("PROPTEST_CASES", count)).map(move |_| {
        let mut bytes = samples[random.usize(..samples.len())].as_ref().to_vec();
        for _ in 0..random.usize(1..=3) {
            let start = random.usize(..=bytes.len());
            let span = start..bytes.len().min(start + random.usize(..8));
            let replacement = match random.usize(..5) {
                0 => Vec::new(),
                1 => bytes[span.clone()].repeat(2),
                2 => bytes[span.clone()].iter().map(|byte| byte ^ 1 << random.u8(..8)).collect(),
                _ => SPLINTERS[random.usize(..SPLINTERS.len())].to_vec(),
            };
            bytes.splice(span, replacement);
        }
        bytes
    })
}
