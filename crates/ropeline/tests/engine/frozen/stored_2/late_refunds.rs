//! A log was charged 2 each second from noon, 1,050 times. Then 2 were refunded at second 10, and 1 at second 20.
//! Both lay too far back to rewrite the list, so only the string beside it has them.

use super::{POLICY, in_redis, past_noon};

#[test]
fn stored_late_refunds_count_until_their_entries_expire() {
    let opened = in_redis(POLICY, include_str!("late-refunds.jsonl"));
    assert_eq!(opened.used("log", &[("log", "a")]), [2 * 1_050 - 3]);
    for (expired, refunded) in [(10, 3), (11, 1), (20, 1), (21, 0)] {
        opened.clock.set_micros(past_noon(60) + expired * 1_000_000 - 500_000);
        assert_eq!(opened.used("log", &[("log", "a")]), [2 * (1_050 - expired) - refunded], "{expired}");
    }
}
