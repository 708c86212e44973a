//! A table that is accepted keeps a known row whatever follows it, and reads the same after a byte order mark.

use std::fs::{self, File};
use std::time::SystemTime;

use ropeline::Policy;

use crate::setting::{at_noon, folder};

const POLICY: &str = "
tables: { customer: { by: lower(user), file: table.csv } }
rules: [{ name: r, key: user, limits: [1/min], limits_from: customer.org }]";

pub fn run(data: &[u8]) {
    let (policy, table) = (folder().join("policy.yaml"), folder().join("table.csv"));
    fs::write(&policy, POLICY).unwrap();
    let limit_with = |start: &[u8]| {
        fs::write(&table, [start, data].concat()).unwrap();
        // The reader would wait for a file that has only just been written.
        File::open(&table).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        at_noon(Policy::from_file(&policy).ok()?).build().check(&[("user", "Ada")]).limit()
    };
    assert!(matches!(limit_with(b"user,org\nada,7/min\n"), None | Some(7)));
    let is_marked = data.starts_with("\u{feff}".as_bytes());
    let plain = limit_with(b"");
    assert!(is_marked || plain.is_none() || limit_with("\u{feff}".as_bytes()) == plain);
}
