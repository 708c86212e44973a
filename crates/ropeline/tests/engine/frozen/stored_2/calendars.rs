//! Each calendar limit was charged 3 at noon, on Thursday 1 January 2026.

use super::{POLICY, each_store, past_noon};
use crate::micros;

/// The key's attribute, the month's first day, and the end of the period that was charged.
const PERIODS: [(&str, &str, &str); 9] = [
    ("day", "1", "2026-01-02T00:00:00-05:00"),
    ("week", "1", "2026-01-05T00:00:00Z"),
    ("year", "1", "2027-01-01T00:00:00Z"),
    ("month", "15", "2026-01-15T00:00:00Z"),
    ("month", "31", "2026-01-31T00:00:00Z"),
    ("tokyo_week", "1", "2026-01-05T00:00:00+09:00"),
    ("tokyo_year", "1", "2027-01-01T00:00:00+09:00"),
    ("tokyo_month", "1", "2026-02-01T00:00:00+09:00"),
    ("tokyo_month", "15", "2026-01-15T00:00:00+09:00"),
];

#[test]
fn stored_calendar_counters_keep_their_usage_and_their_ends() {
    for opened in each_store(POLICY) {
        for (attribute, first_day, end) in PERIODS {
            let decision = opened.limiter.dry_run(&[(attribute, "a"), ("first", first_day)], 0);
            let left = std::time::Duration::from_micros(micros(end) - past_noon(20));
            assert_eq!(
                (decision.remaining(), decision.reset()),
                (Some(7), Some(left)),
                "{}: {attribute} from day {first_day}",
                opened.store
            );
        }
    }
}
