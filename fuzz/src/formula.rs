//! A formula charges the same when its late values are known only at the finish as when they are estimated exactly.

use ropeline::Policy;

use crate::setting::at_noon;

pub fn run(data: &[u8]) {
    let cost = serde_json::json!(String::from_utf8_lossy(data));
    let yaml = format!("rules: [{{ name: r, key: [], limits: [1000000000000/month],\n  cost: {cost} }}]");
    let policy = match Policy::from_yaml(&yaml) {
        Ok(policy) => policy,
        Err(error) => return assert_eq!(error.line(), Some(2), "{error}"),
    };
    let usage = [("n", "7"), ("llm.input", "1000"), ("llm.output", "30")];
    let response = [("bytes", "0"), usage[1], usage[2]];
    let [estimated, late] = [&usage[..], &usage[..1]].map(|request| {
        let limiter = at_noon(policy.clone()).build();
        limiter.request(request).admit().blocking().ok()?.finish(&response).blocking().unwrap();
        limiter.dry_run(request, 0).remaining()
    });
    // No header is known at this finish, and a function of an estimate is not late, so with either the two differ.
    if !yaml.contains('(') && yaml.matches("response.").count() == yaml.matches("response.bytes").count() {
        assert_eq!(estimated, late);
    }
}
