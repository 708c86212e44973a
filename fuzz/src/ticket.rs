//! Only the text that was issued finishes a request, and only once.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ropeline::unstable::{Tickets, block_on};
use ropeline::{Cost, Policy};

use crate::setting::{altered, at_noon};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    Policy::from_yaml(
        "rules: [{ name: r, key: [], limits: [5/min, { concurrent: 1 }], refund: { status: 2xx } }]",
    )
    .unwrap()
});

pub fn run(data: &[u8]) {
    let (limiter, cost) = (at_noon(POLICY.clone()).build(), Cost::default());
    let tickets = Tickets::of(&limiter);
    let issued = block_on(tickets.admit("", &cost, None, async |_| Ok(()))).1.unwrap();
    let finish = |text: &str| block_on(tickets.finish(text, &[("status", "200")], &cost)).unwrap();
    let changed = URL_SAFE_NO_PAD.encode(altered(&URL_SAFE_NO_PAD.decode(&issued).unwrap(), data));
    for text in [changed, String::from_utf8_lossy(data).into()].iter().filter(|text| **text != issued) {
        assert!(!block_on(tickets.renew(text)).unwrap() && !finish(text));
    }
    assert!(!limiter.check("").is_allowed());
    assert_eq!([finish(&issued), finish(&issued)], [true, false]);
}
