//! A custom store's counter that is accepted is written back readable, whatever was done with it.

use std::sync::LazyLock;

use ropeline::Policy;
use ropeline::store::Counter;

use crate::setting::{ByteStore, altered, at_noon};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let yaml = "rules:
      - name: r
        key: []
        limits:
          - 5/s
          - 5/month
          - { rate: 5/min, algorithm: leaky_bucket, queue: 5 }
          - { rate: 5/h, algorithm: sliding_log }
          - { rate: 5/d, algorithm: sliding_counter }
          - { concurrent: 3 }
        refund: { status: 2xx }
        lockout: { after: failure, for: 1min, factor: 2 }";
    Policy::from_yaml(yaml).unwrap()
});

pub fn run(data: &[u8]) {
    let [which, change @ ..] = data else { return };
    let store = ByteStore::default();
    let limiter = at_noon(POLICY.clone()).store(store.clone()).build();
    let permits = [(); 2].map(|()| limiter.request("").admit().blocking().unwrap());
    let is_accepted = {
        let mut stored = store.0.lock().unwrap();
        let position = usize::from(*which) % stored.len();
        stored[position].1 = altered(&stored[position].1, change);
        Counter::from_bytes(&stored[position].1).is_ok()
    };
    let decision = limiter.check("");
    assert!(is_accepted || decision.is_degraded());
    for (permit, status) in permits.into_iter().zip(["401", "200"]) {
        let finish = permit.finish(&[("status", status)]).blocking();
        assert!(finish.is_ok() || decision.is_degraded());
    }
    let again = limiter.check("");
    assert_eq!(again.is_degraded(), decision.is_degraded());
    assert!(decision.retry_after() <= decision.reset() && again.retry_after() <= again.reset());
}
