//! A handle outlives its process wherever the counters do. This one came from inspecting a month that starts on
//! the 15th, which a key's digest alone does not tell.

use ropeline::unstable::{Handle, block_on, inspect_handle};

use super::{POLICY, each_store};

#[test]
fn an_old_handle_still_names_its_key_and_its_limits() {
    for opened in each_store(POLICY) {
        let handle = Handle::parse(&opened.limiter, &opened.text("handle")).unwrap();
        let inspection = block_on(inspect_handle(&opened.limiter, &handle, &|_| None)).unwrap();
        let (rule, limit) = (&inspection.rules[0], &inspection.rules[0].limits[0]);
        assert_eq!((&*rule.rule, &*rule.key), ("tokyo-month", "tokyo_month=a"), "{}", opened.store);
        assert_eq!(
            (limit.used, limit.timezone.as_deref(), limit.month_starts),
            (3, Some("Asia/Tokyo"), Some(15)),
            "{}",
            opened.store
        );
    }
}
