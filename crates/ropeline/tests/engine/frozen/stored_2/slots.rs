//! Two slots were taken at noon and one at ten past, each with a lease of 30 minutes.

use super::{POLICY, each_store};

#[test]
fn stored_slots_are_held_until_their_leases_end() {
    for opened in each_store(POLICY) {
        for (minutes, held) in [(20, 3), (29, 3), (30, 1), (39, 1), (40, 0)] {
            opened.set_minutes_past_noon(minutes);
            assert_eq!(opened.used("slots", &[("slots", "a")]), [held], "{} at {minutes}", opened.store);
        }
    }
}
