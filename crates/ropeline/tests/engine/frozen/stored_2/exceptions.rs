//! At noon, three exceptions were added for an hour: 25 a week for two keys, a block of a secret within a range of
//! addresses, and a block of `week=gone`, which was removed.

use ropeline::Reason;
use ropeline::unstable::exceptions::Exceptions;

use super::{POLICY, in_redis};

#[test]
fn a_stored_journal_amends_and_blocks_until_its_exceptions_end() {
    let opened = in_redis(POLICY, include_str!("exceptions.jsonl"));
    Exceptions::of(&opened.limiter).unwrap().refresh().unwrap();
    let limits = || ["a", "b", "gone"].map(|key| opened.limiter.dry_run(&[("week", key)], 1).limit());
    let reason = |ip, secret| opened.limiter.dry_run(&[("ip", ip), ("header.x-api-key", secret)], 1).reason();
    let secret = "sk-live-0123456789abcdef";

    assert_eq!(limits(), [25, 25, 10].map(Some));
    assert_eq!(reason("2001:db8::7", secret), Some(Reason::Blocked));
    assert_eq!([reason("2001:db9::7", secret), reason("2001:db8::7", "sk-live-0123000000abcdef")], [None; 2]);
    opened.set_minutes_past_noon(60);
    assert_eq!((limits(), reason("2001:db8::7", secret)), ([Some(10); 3], None));
}
