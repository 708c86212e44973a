//! The tests that stand beside each example policy, and the one in the manual.

use std::fs;

use super::{example_policies, in_repository, run, run_tests};

#[test]
fn every_example_policy_has_tests_and_passes_them() {
    for policy in example_policies() {
        let tests = policy.with_extension("test.yaml");
        assert!(tests.is_file(), "write {}", tests.display());
        let ran = run(&[], &["test", "--policy", policy.to_str().unwrap(), tests.to_str().unwrap()]);
        ran.says(0, &[" passed, 0 failed"]);
        assert!(!ran.out.contains("note:"), "{}", ran.out);
    }
}

#[test]
fn the_manual_s_test_passes() {
    let read = |path| fs::read_to_string(in_repository(path)).unwrap();
    let page = read("docs/guides/testing.md");
    let tests = page.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    run_tests(&read("examples/login/policy.yaml"), tests).says(0, &["1 passed, 0 failed"]);
}
