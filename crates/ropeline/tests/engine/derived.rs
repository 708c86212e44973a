//! Attributes that are made from others: the three functions, and names defined under `attributes`.

use ropeline::{Adjustment, Limiter, Policy};

use crate::limiter;

/// A limiter that admits one request for each value of `key`.
fn once_for_each(key: &str, top_level: &str) -> Limiter {
    limiter(&format!("{top_level}\nrules: [{{ name: r, key: \"{key}\", limits: [1/h] }}]")).0
}

/// Whether two requests use the same counter.
fn share(key: &str, top_level: &str, one: &[(&str, &str)], other: &[(&str, &str)]) -> bool {
    let limiter = once_for_each(key, top_level);
    assert_eq!(limiter.check(one).remaining(), Some(0), "the rule applies to {one:?}");
    !limiter.check(other).is_allowed()
}

/// The key as people see it, or `None` if the request does not supply it.
fn shown(key: &str, top_level: &str, request: &[(&str, &str)]) -> Option<String> {
    once_for_each(key, top_level)
        .request(request)
        .inspect()
        .blocking()
        .unwrap()
        .rules
        .pop()
        .map(|rule| rule.key)
}

fn error(yaml: &str) -> String {
    Policy::from_yaml(yaml).expect_err(yaml).to_string()
}

#[test]
fn lower_gives_every_spelling_of_a_name_one_counter() {
    for spelling in ["ADA", " ada\t", "\u{a0}Ada\u{3000}", "ＡＤＡ", "𝐀da", "ᵃda", "ada\x1f"] {
        assert!(share("lower(user)", "", &[("user", "ada")], &[("user", spelling)]), "{spelling:?}");
    }
    assert!(share("lower(user)", "", &[("user", "Zoe\u{308}")], &[("user", "ZOË")]));
    assert!(!share("lower(user)", "", &[("user", "ada")], &[("user", "a da")]));
    assert_eq!(shown("lower(user)", "", &[("user", "  ")]), None);
}

#[test]
fn lower_does_not_expand_a_long_text_and_padding_makes_no_name_long() {
    // NFKC writes this one character as eighteen.
    let (ligature, spelt_out) = ("\u{fdfa}", "صلى الله عليه وسلم");
    let same = |one: &str, other: &str| share("lower(user)", "", &[("user", one)], &[("user", other)]);
    assert!(!same(&ligature.repeat(30_000), &spelt_out.repeat(30_000)));
    assert!(same(&ligature.repeat(100), &spelt_out.repeat(100)));
    assert!(same(&"É".repeat(40_000), &"é".repeat(40_000)));
    assert!(same("ada", &format!("{0}ＡＤＡ{0}", "\u{3000}".repeat(40_000))));
}

#[test]
fn bearer_takes_the_credentials_of_that_scheme_alone() {
    let value = |text| shown("bearer(login)", "", &[("login", text)]);
    for text in ["Bearer k", "bearer  k", "BEARER k"] {
        assert_eq!(value(text).as_deref(), Some("bearer(login)=k"));
    }
    for text in ["Basic k", "Bearerk", "Bearer ", "Bearer   ", "k", "Bearer\tk"] {
        assert_eq!(value(text), None, "{text:?}");
    }
}

#[test]
fn functions_nest_and_are_spelt_freely() {
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let yaml = format!(
        "rules: [{{ name: r, match: {{ 'SHA256( lower(bearer(Header.Authorization)) )': {abc} }}, key: [], limits: [1/h] }}]"
    );
    let (limiter, _) = limiter(&yaml);
    let limit = |value| limiter.dry_run(&[("header.authorization", value)], 1).limit();
    assert_eq!([limit("Bearer ABC"), limit("Bearer abd"), limit("abc")], [Some(1), None, None]);
}

#[test]
fn a_defined_name_shares_a_counter_wherever_its_value_came_from() {
    let (top, from_a, from_b) = ("attributes: { org: a | b }", [("a", "acme")], [("b", "acme")]);
    assert!(share("org", top, &from_a, &from_b));
    assert!(!share("a | b", top, &from_a, &from_b));
    assert!(share("org", top, &from_a, &[("a", "acme"), ("b", "other")]), "the first counts");
    assert!(share("org", top, &from_a, &[("org", "acme"), ("a", "other")]), "a caller may supply it");
}

#[test]
fn a_caller_cannot_supply_the_value_of_a_function() {
    assert_eq!(shown("lower(user)", "", &[("lower(user)", "ada")]), None);
}

#[test]
fn leaving_out_what_a_client_controls_is_no_escape() {
    let top = "attributes: { last: user | header.x, first: header.x | user, deep: lower(last) }";
    let applies = |key| once_for_each(key, top).check(&[("other", "1")]).limit().is_some();
    for key in ["last", "deep", "sha256(query.k)", "jwt.sub", "body.name", "user | lower(body.name)"] {
        assert!(applies(key), "{key}");
    }
    for key in ["first", "lower(user)", "jwt.sub | user"] {
        assert!(!applies(key), "{key}");
    }
}

#[test]
fn an_address_is_cut_to_its_network_however_it_reaches_the_key() {
    let top = "attributes: { client: user | ip }";
    for key in ["client", "sha256(ip)", "lower(client)"] {
        assert!(share(key, top, &[("ip", "2001:db8::1")], &[("ip", "2001:DB8::ffff:2")]), "{key}");
        assert!(!share(key, top, &[("ip", "2001:db8::1")], &[("ip", "2001:db8:0:1::1")]), "{key}");
        assert!(share(key, top, &[("ip", "192.0.2.1")], &[("ip", "[::ffff:192.0.2.1]:80")]), "{key}");
    }
    assert_eq!(shown("client", top, &[("ip", "2001:db8::1")]).unwrap(), "client=2001:db8::/64");
    let (limiter, _) = limiter(&format!(
        "{top}\nrules: [{{ name: r, match: {{ client: '2001:db8::1' }}, key: client, limits: [1/h] }}]"
    ));
    assert_eq!(
        limiter.check(&[("ip", "2001:db8::1")]).limit(),
        Some(1),
        "a condition sees the whole address"
    );
}

#[test]
fn a_secret_stays_masked_under_any_name() {
    let (top, secret) =
        ("attributes: { who: jwt.sub | lower(header.x-k), org: jwt.org }", "0123456789abcdef");
    assert_eq!(shown("who", top, &[("header.x-k", secret)]).unwrap(), "who=01…ef");
    assert_eq!(shown("body.name", top, &[("body.name", secret)]).unwrap(), "body.name=01…ef");
    assert_eq!(shown("org", top, &[("jwt.org", "acme")]).unwrap(), "org=acme");
}

#[test]
fn a_bare_key_stands_for_what_the_key_is_made_from() {
    for (key, same) in
        [("lower(user)", ("user", "ada")), ("bearer(login)", ("login", "Bearer Ada")), ("org", ("a", "Ada"))]
    {
        let limiter = once_for_each(key, "attributes: { org: a | b }");
        assert!(limiter.check("Ada").is_allowed() && !limiter.check(&[same]).is_allowed(), "{key}");
    }
}

#[test]
fn a_definition_that_cannot_work_is_an_error_even_if_no_rule_uses_it() {
    for (top, advice) in [
        ("attributes: { a: b, b: lower(a) }", "`a`, then `b`, then `lower(a)`, then `a`"),
        ("attributes: { a: a }", "made from each other"),
        ("attributes: { ip: header.x-ip }", "`ip` is built in"),
        ("attributes: { Header.x: user }", "`Header` is built in"),
        ("attributes: { llm.input: user }", "`llm` is built in"),
        ("attributes: { a: [b, c] }", "like `a | b`"),
        ("attributes: { a: upper(b) }", "the functions are"),
        ("attributes: { a: 'lower(b | c)' }", "define a name under `attributes`"),
        ("attributes: { a: param.id }", "only in a rule that captures it"),
        ("attributes: [a]", "a map from names"),
        ("tables: { body: { by: ip, file: a.csv } }", "`body` is built in"),
        ("tables: { t: { by: ip } }", "either `file` or `url`"),
        ("tables: { t: { by: ip, file: a.csv, ttl: 1s } }", "only a table with a `url` has `ttl`"),
        ("tables: { t: { by: ip, file: a.csv } }\nattributes: { t.plan: user }", "`t` is a table"),
    ] {
        let message = error(&format!("{top}\nrules: []"));
        assert!(message.contains(advice) && message.starts_with("line "), "{top}: {message}");
    }
}

#[test]
fn definitions_cannot_multiply_the_work_of_a_request() {
    let doubling: String =
        (0..200).map(|level| format!("  n{level}: n{0} | lower(n{0})\n", level + 1)).collect();
    assert!(error(&format!("attributes:\n{doubling}rules: []")).contains("over 128 attributes"));
    let wide: String = (0..7).map(|level| format!("  n{level}: n{0} | lower(n{0})\n", level + 1)).collect();
    assert!(error(&format!("attributes:\n{wide}rules: []")).contains("over 128 attributes"));
    let nested = format!("{}user{}", "lower(".repeat(50_000), ")".repeat(50_000));
    assert!(
        error(&format!("rules: [{{ name: r, key: '{nested}', limits: [] }}]")).contains("at most 8 deep")
    );
}

#[test]
fn an_adjustment_counts_the_rules_that_it_touched() {
    let (limiter, _) = limiter(
        "rules: [{ name: a, key: user, unit: tokens, limits: [9/h, 99/d] }, { name: b, key: user, limits: [9/h] }]",
    );
    let touched = |amount: Adjustment| limiter.adjust("ada", amount).unwrap().rules_touched();
    assert_eq!(touched(Adjustment::from(1).and("tokens", 1)), 2);
    assert_eq!(touched(Adjustment::default().and("tokens", 1)), 1);
    assert_eq!(touched(Adjustment::default().and("tokns", 1)), 0);
}

#[test]
fn many_small_definitions_do_not_count_as_one_large_one() {
    let names: String = (0..200).map(|number| format!("  n{number}: user\n")).collect();
    let overrides: String =
        (0..200).map(|n| format!("{{ match: {{ n{n}: u{n} }}, limits: [2/h] }},")).collect();
    let (limiter, _) = limiter(&format!(
        "attributes:\n{names}rules: [{{ name: r, key: user, limits: [1/h], overrides: [{overrides}] }}]"
    ));
    assert_eq!(limiter.check(&[("user", "u199")]).limit(), Some(2));
}
