//! A replay of any log either reports, or fails without leaving a page.

use std::ffi::OsString;
use std::fs;

use crate::setting::folder;

const POLICY: &str = "
rules: [{ name: r, key: user | ip, limits: [2/min, { concurrent: 2 }], refund: { status: 5xx } }]";

pub fn run(data: &[u8]) {
    let [policy, log, page] = ["policy.yaml", "log", "page.html"].map(|name| folder().join(name));
    fs::write(&policy, POLICY).unwrap();
    fs::write(&log, data).unwrap();
    let mut words = ["ropeline", "replay", "--policy"].map(OsString::from).to_vec();
    words.extend([policy, log].map(Into::into));
    // A page takes many times as long as the replay, so few inputs ask for one.
    let wants_page = data.len().is_multiple_of(16);
    if wants_page {
        words.extend(["--html".into(), page.clone().into()]);
    }
    let status = ropeline_cli::main(words);
    assert_eq!(fs::remove_file(page).is_ok(), wants_page && status == 0);
}
