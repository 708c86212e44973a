//! `route` and `param.NAME`.

use ropeline::{Condition, Limiter, Policy, Rule};

use crate::limiter;

fn rule(route: &str, key: &str) -> String {
    format!("rules: [{{ name: r, match: {{ path: {{ route: '{route}' }} }}, key: {key}, limits: [1/h] }}]")
}

/// The key that a path gets, or `None` if the rule does not apply.
fn captured(route: &str, key: &str, path: &str) -> Option<String> {
    let ((limiter, _), request) = (limiter(&rule(route, key)), [("path", path)]);
    limiter.dry_run(&request, 1).limit()?;
    Some(limiter.request(&request).inspect().blocking().unwrap().rules.remove(0).key)
}

#[test]
fn a_placeholder_is_exactly_one_segment_of_the_normal_form() {
    let id = |path| captured("/Reports/{id}/export/", "param.id", path);
    for path in ["/reports/a7/export", "/REPORTS//A7/export/?x=1", "/reports/%61%37;v=1/./export"] {
        assert_eq!(id(path).as_deref(), Some("param.id=a7"), "{path}");
    }
    for path in [
        "/reports/export",
        "/reports//export",
        "/reports/a/b/export",
        "/reports/a/export/x",
        "/reports/a/exports",
        "/",
    ] {
        assert_eq!(id(path), None, "{path}");
    }
}

#[test]
fn a_final_star_takes_the_rest_even_if_there_is_none() {
    assert_eq!(captured("/f/{*rest}", "param.rest", "/f/a/b.txt").as_deref(), Some("param.rest=a/b.txt"));
    assert_eq!(captured("/f/{*a-b_c}", "param.a-b_c", "/f/x").as_deref(), Some("param.a-b_c=x"));
    let matches = |route, path| captured(route, "[]", path).is_some();
    assert!(matches("/f/{*rest}", "/f") && matches("/{*all}", "/") && matches("/", "/"));
    assert!(!matches("/f/{*rest}", "/files") && !matches("/", "/f") && !matches("/{one}", "/"));
}

#[test]
fn each_rule_captures_for_itself_among_many() {
    let rule = |name: &str, route: &str| {
        format!(
            "- {{ name: {name}, match: {{ path: {{ route: {route} }} }}, key: lower(param.id), limits: [1/h] }}\n"
        )
    };
    let others: String =
        (0..9).map(|other| rule(&format!("r{other}"), &format!("'/o{other}/{{id}}'"))).collect();
    let (first, second) = (rule("first", "'/a/{id}/{x}'"), rule("second", "['/b/{id}', '/a/{x}/{id}']"));
    let (limiter, _) = limiter(&format!("rules:\n{others}{first}{second}"));
    let refusing = |path| {
        Some(limiter.check(&[("path", path)])).filter(|it| !it.is_allowed())?.rule().map(str::to_owned)
    };
    assert_eq!(refusing("/a/1/2"), None);
    assert_eq!(refusing("/a/1/3").as_deref(), Some("first"));
    assert_eq!(refusing("/a/2/2").as_deref(), Some("second"));
    assert_eq!(refusing("/b/2").as_deref(), Some("second"));
    assert_eq!([refusing("/a/2/1"), refusing("/o3/1")], [None, None]);
}

#[test]
fn a_route_that_fails_after_its_placeholder_captures_nothing() {
    let yaml = rule("/a/{id}/x", "param.id").replace("'/a/{id}/x'", "['/a/{id}/x', '/a/b/{id}']");
    let ((limiter, _), request) = (limiter(&yaml), [("path", "/a/b/7")]);
    assert_eq!(limiter.request(&request).inspect().blocking().unwrap().rules[0].key, "param.id=7");
}

#[test]
fn a_caller_cannot_supply_a_placeholder() {
    let rule = Rule::new("r")
        .when("path", Condition::route("/a/{id}"))
        .key("param.id")
        .limit("1/h".parse().unwrap());
    let limiter = Limiter::builder(Policy::builder().rule(rule).build().unwrap()).build();
    assert!(limiter.check(&[("path", "/a/1")]).is_allowed());
    assert!(!limiter.check(&[("path", "/a/1"), ("param.id", "2")]).is_allowed());
}

#[test]
fn a_route_that_cannot_match_says_what_to_write() {
    for (route, key, advice) in [
        ("a/{id}", "[]", "starts with `/`"),
        ("/a/:id", "[]", "write `{name}`"),
        ("/a/{id}.json", "[]", "a whole segment"),
        ("/a/*", "[]", "`{*name}` for the rest"),
        ("/a/{}", "[]", "a whole segment"),
        ("/a/{*}", "[]", "a whole segment"),
        ("/a%2Fb", "[]", "are resolved"),
        ("/{*rest}/a", "[]", "must come last"),
        ("/{id}/{id}", "[]", "the same name"),
        ("/a?b=1", "[]", "`query.NAME`"),
        ("/a/../b", "[]", "are resolved"),
        ("/a/{id}", "param.name", "only in a rule that captures it"),
    ] {
        let message = Policy::from_yaml(&rule(route, key)).unwrap_err().to_string();
        assert!(message.contains(advice), "{route}: {message}");
    }
    let on_host = rule("/a", "[]").replace("path", "host");
    assert!(Policy::from_yaml(&on_host).unwrap_err().to_string().contains("on `path` alone"));
}
