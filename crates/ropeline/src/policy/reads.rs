//! Which headers can sway a decision, so that a proxy knows not to drop them.

use super::{Policy, Rule};

/// Whether any key or condition reads the header with this lower-case name.
pub fn reads_header(policy: &Policy, header: &str) -> bool {
    policy.rules.iter().flat_map(Rule::attributes).any(|attribute| match attribute.name.split_once('.') {
        Some(("header", name)) => name == header,
        Some(("cookie", _)) => header == "cookie",
        _ => false,
    })
}

#[cfg(all(test, feature = "yaml"))]
mod tests {
    use super::*;

    #[test]
    fn keys_matches_overrides_and_cookies_all_count() {
        let yaml = "rules:
          - { name: a, key: header.X-Key | cookie.session, match: { header.x-app: shop }, limits: [1/s],
              overrides: [{ match: { header.x-plan: gold, query.x-other: '1' }, cost: 0 }] }";
        let policy = Policy::from_yaml(yaml).unwrap();
        let read = ["x-key", "cookie", "x-app", "x-plan", "x-other", "session"]
            .map(|name| reads_header(&policy, name));
        assert_eq!(read, [true, true, true, true, false, false]);
    }
}
