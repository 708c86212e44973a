//! Every spelling of a time is read exactly, or refused with the cause.

use super::{NOON_MS, Replay, replay};

fn at(times: &[&str]) -> Replay {
    replay(times.iter().fold("time\tip\n".to_owned(), |log, time| format!("{log}{time}\ta\n")))
}

#[test]
fn spellings_of_one_moment_agree() {
    let spellings = [
        "1767268800",
        "1767268800,0",
        "1.7672688e9",
        "1.7672688E+12",
        "1767268800000",
        "1767268800000000",
        "1767268800000000000",
        "2026-01-01T12:00:00Z",
        "2026-01-01t13:30:00+01:30",
        "2026-01-01 12:00:00.0000009",
        "2026-01-01 12:00:00 UTC",
        "2026-01-01 07:00:00 -0500",
        "20260101T120000Z",
        "2026-01-01T13:00:00+01:00[Europe/Berlin]",
        "2026/1/1 12:00",
        "01/Jan/2026:13:00:00 +0100",
        "01.01.2026 12:00:00",
        "1/1/2026 12:00:00 PM",
        "1/1/2026, 12:00:00\u{202f}PM",
        "1.1.2026, 12:00:00",
        "Jan 1, 2026 12:00:00",
        "Jan 1, 2026 @ 12:00:00.000",
        "Thu, 01 Jan 2026 12:00:00 GMT",
    ];
    assert_eq!(at(&spellings).summary()["first_skipped"], serde_json::json!([]));
    assert_eq!(at(&spellings).each("time_ms"), vec![NOON_MS; spellings.len()]);
}

#[test]
fn a_decimal_time_does_not_pass_through_a_float() {
    // As a float, the second time is the third.
    let log =
        ["1767268800", "1767268800.99999999", "1767268801"].map(|time| format!("{{\"time\":{time}}}\n"));
    let replay = replay(log.concat()).policy("rules: [{ name: all, key: [], limits: [1/s] }]");
    assert_eq!(replay.each("allowed"), [true, false, true]);
}

#[test]
fn day_and_month_are_never_guessed() {
    const DAY_MS: u64 = 86_400_000;
    let unclear = "02/01/2026 12:00:00";
    at(&[unclear]).fails(1, "--time-format");
    assert_eq!(at(&[unclear]).with("--time-format", "%d/%m/%Y %H:%M:%S").each("time_ms"), [NOON_MS + DAY_MS]);
    assert_eq!(at(&["31/12/2025 12:00:00", unclear]).each("time_ms"), [NOON_MS - DAY_MS, NOON_MS + DAY_MS]);
    at(&["26/01/01 12:00:00"]).fails(1, "--time-format");
}

#[test]
fn a_date_and_a_time_of_day_can_be_joined() {
    let log = "date,time,ip\n2026-01-01,12:00:00,a";
    replay(log).fails(1, "--map time=DATE+TIME");
    assert_eq!(replay(log).with("--map", "time=date+time").each("time_ms"), [NOON_MS]);
}

#[test]
fn a_number_that_is_hardly_a_unix_time_gets_a_warning() {
    at(&["46023.5"]).warns("spreadsheet");
    at(&["20260101"]).warns("--time-format");
    at(&["202601011200"]).warns("--time-format");
    assert_eq!(at(&["202601011200"]).with("--time-format", "%Y%m%d%H%M").each("time_ms"), [NOON_MS]);
    let timed = || replay(r#"{"timestamp":1767268800,"time":0.013,"ip":"a"}"#);
    timed().warns("durations");
    assert_eq!(timed().with("--map", "time=timestamp").summary()["warnings"], serde_json::json!([]));
}

#[test]
fn a_time_that_a_spreadsheet_rounded_is_refused() {
    for time in ["1.76727E+12", "1,77E+09"] {
        at(&[time]).fails(1, "rounded by a spreadsheet");
    }
}

#[test]
fn a_zone_without_its_offset_is_refused() {
    for time in ["1 Jan 2026 12:00:00 CET", "2026-01-01 12:00:00 CST", "2026-01-01T12:00:00[Europe/Berlin]"] {
        at(&[time]).fails(1, "names its zone");
    }
}

#[test]
fn a_time_out_of_range_is_refused() {
    for time in ["1969-12-31T23:59:59Z", "9999-01-01T00:00:00Z", "9000000000"] {
        at(&[time]).fails(1, "between the years 1970 and 2223");
    }
}
