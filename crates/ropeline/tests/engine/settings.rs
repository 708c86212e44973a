//! What a policy's smaller settings mean, and what is shown of a request.

use std::net::Ipv4Addr;

use ropeline::Policy;
use ropeline::unstable::{describe, explain};

use crate::{limiter, policy};

fn with_sync(sync: &str) -> String {
    format!("rules: [{{ name: r, key: [], limits: [2000000/h], sync: {sync} }}]")
}

#[test]
fn drift_is_units_or_a_share_of_the_capacity() {
    for (sync, every, drift) in [
        ("true", 100, 20_000),
        ("{ every: 1ms, drift: 7 }", 1, 7),
        ("{ drift: 0% }", 100, 0),
        ("{ drift: 0.0001% }", 100, 2),
        ("{ drift: .5 % }", 100, 10_000),
        ("{ drift: 2.5 % }", 100, 50_000),
        ("{ drift: 3 % }", 100, 60_000),
        ("{ drift: 100% }", 100, 2_000_000),
    ] {
        let words = describe(&policy(&with_sync(sync)));
        assert!(words.contains(&format!("every {every}ms and at most {drift} more")), "{sync}: {words}");
    }
    for drift in ["%", ".%", "0.00001%", "100.0001%"] {
        assert!(Policy::from_yaml(&with_sync(&format!("{{ drift: '{drift}' }}"))).is_err(), "{drift}");
    }
}

#[test]
fn an_ipv6_client_is_a_network_of_64_bits_unless_the_policy_says_otherwise() {
    for (setting, same_client, other_client) in [
        ("", "2001:db8::8000:0:0:0", "2001:db8:0:1::"),
        ("ipv6_prefix: 128", "2001:db8::0", "2001:db8::1"),
        ("ipv6_prefix: 0", "fe80::1", "192.0.2.1"),
    ] {
        let (limiter, _) = limiter(&format!("{setting}\nrules: [{{ name: r, key: ip, limits: [1/h] }}]"));
        let allowed = ["2001:db8::", same_client, other_client].map(|ip| limiter.check(ip).is_allowed());
        assert_eq!(allowed, [true, false, true], "{setting}");
    }
}

#[test]
fn a_proxy_is_trusted_at_its_mapped_address() {
    let policy = policy("{ trusted_proxies: 10.0.0.0/8, rules: [] }");
    let trusted = [10, 11].map(|first| {
        ropeline::unstable::trusts(&policy, Ipv4Addr::new(first, 0, 0, 1).to_ipv6_mapped().into())
    });
    assert_eq!(trusted, [true, false]);
}

#[test]
fn the_unit_requests_is_the_same_as_none() {
    let (limiter, _) = limiter("rules: [{ name: r, key: [], unit: requests, limits: [9/h] }]");
    assert_eq!(
        [limiter.check("a").remaining(), limiter.check_with_cost("a", 3).remaining()],
        [Some(8), Some(5)]
    );
}

#[test]
fn names_and_origins_that_could_never_match_are_refused() {
    let keyed = |key| format!("rules: [{{ name: r, key: '{key}', limits: [] }}]");
    let origin = |origin| format!("{{ cors_origins: '{origin}', rules: [] }}");
    let origins = ["://a.example", "https://*.example", "https://a.example/app", "https://a .example"];
    for yaml in ["a|", "Header.", "cookie.", "header.x key"].map(keyed).into_iter().chain(origins.map(origin))
    {
        assert!(Policy::from_yaml(&yaml).is_err(), "{yaml}");
    }
    assert!(Policy::from_yaml("rules: [{ name: ' ', key: [], limits: [] }]").is_err());
    policy(&keyed("antibody.id"));
}

#[test]
fn a_file_that_is_too_long_is_refused_and_not_cut_short() {
    let path = format!("{}/policy-{}.yaml", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let [short, long] = [1, 8 << 20].map(|padding| {
        std::fs::write(&path, format!("rules: []{}", " ".repeat(padding))).unwrap();
        Policy::from_file(&path)
    });
    std::fs::remove_file(path).unwrap();
    assert!(short.is_ok() && long.unwrap_err().to_string().contains("8 MiB"));
}

#[test]
fn an_alias_is_as_deep_as_its_deepest_item() {
    let deepening: String = (1..50).map(|n| format!("a{n}: &a{n} [x, *a{}]\n", n - 1)).collect();
    let error = Policy::from_yaml(&format!("a0: &a0 x\n{deepening}")).unwrap_err();
    assert!(error.to_string().contains("32 levels"), "{error}");
}

#[test]
fn a_key_is_shown_with_its_secrets_masked() {
    let secret = "sk-0123456789abc";
    for (key, request, shown) in [
        ("[]", ("user", "ada"), "everyone"),
        ("user", ("user", "ada"), "user=ada"),
        ("ip", ("ip", "2001:db8::1"), "ip=2001:db8::/64"),
        ("user | cookie.id", ("cookie.id", secret), "cookie.id=sk…bc"),
        ("ApiToken", ("ApiToken", secret), "ApiToken=sk…bc"),
        ("[user, a | query.id]", ("user", "ada"), "user=ada, all without query.id"),
    ] {
        let words =
            explain(&policy(&format!("rules: [{{ name: r, key: {key}, limits: [1/s] }}]")), &[request]);
        assert!(words.contains(&format!("key    {shown}\n")), "{words}");
    }
}

#[test]
fn debug_output_names_the_rules_and_not_their_conditions() {
    let policy = policy("rules: [{ name: r, match: { header.k: secret }, key: [], limits: [] }]");
    assert_eq!(format!("{policy:?}"), r#"Policy { rules: ["r"], .. }"#);
}
