//! A store written as a user would write one, keeping counters as bytes.

use std::collections::HashMap;
use std::sync::Mutex;

use ropeline::LimiterBuilder;
use ropeline::store::{Call, Counter, Reply, Store};

#[derive(Default)]
pub struct ByteStore(pub Mutex<HashMap<String, Vec<u8>>>);

impl Store for ByteStore {
    fn run<'a>(&'a self, call: &'a Call) -> Reply<'a> {
        Box::pin(async move {
            let mut stored = self.0.lock().unwrap();
            let names: Vec<_> = call.claims().iter().map(|claim| claim.counter_id().to_string()).collect();
            let load =
                |name| stored.get(name).map_or(Ok(Counter::default()), |bytes| Counter::from_bytes(bytes));
            let mut counters = names.iter().map(load).collect::<Result<Vec<_>, _>>()?;
            let answer = call.apply(&mut counters)?;
            stored.extend(names.into_iter().zip(counters.iter().map(Counter::to_bytes)));
            Ok(answer)
        })
    }
}

store_suite!(|builder: LimiterBuilder| builder.store(ByteStore::default()));

#[test]
fn damaged_bytes_are_an_error() {
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let good = words(&[1, 5, 5, 1, 0, 3]);
    assert_eq!(Counter::from_bytes(&good).unwrap().to_bytes(), good);
    for bad in [
        Vec::new(),
        good[..good.len() - 1].to_vec(),
        words(&[2, 5, 5, 1, 0, 3]),
        words(&[1, 5, 5, 1, 0, u64::MAX]),
        words(&[1, 5, 5, 0, u64::MAX, 0]),
        words(&[1, 5, 5, 3, u64::MAX, 1]),
        words(&[1, 5, 5, 3, 1]),
    ] {
        assert!(Counter::from_bytes(&bad).is_err(), "{bad:?}");
    }
}
