//! The dashboard in a real Chromium, in front of a real server.

mod look_up;
mod trouble;
mod watching;

use serde_json::{Value, json};
use testbed::Browser;

use crate::support::{Server, full, request, send};

const POLICY: &str = "rules:
  - { name: users, key: user, limits: [2/h] }
  - name: api
    key: header.x-api-key | ip
    match: { path: /api/* }
    limits: [3/h]
    overrides: [{ match: { header.x-api-key: sk-gold-0123456789abcdef }, limits: [9/h] }]
  - { name: trial, key: user, limits: [1/h], shadow: true }";

/// The statuses of so many checks.
async fn check(server: &Server, attributes: &Value, times: usize) -> Vec<u16> {
    let mut statuses = Vec::new();
    for _ in 0..times {
        let body = full(json!({ "attributes": attributes }).to_string());
        let call = request("POST", "/v1/check", &[("content-type", "application/json")], body);
        statuses.push(send(server.api(), call).await.status);
    }
    statuses
}

fn open(server: &Server) -> Browser {
    let mut browser = Browser::start();
    browser.open(&format!("http://{}/", server.admin()));
    browser.wait_until("['Live', 'Locked'].includes(document.querySelector('#pulse').innerText)");
    browser
}

#[track_caller]
fn wait_for_text(browser: &mut Browser, selector: &str, text: &str) {
    let (selector, text) = (json!(selector), json!(text));
    browser.wait_until(&format!(
        "[...document.querySelectorAll({selector})].some(e => e.checkVisibility() && e.innerText.includes({text}))"
    ));
}

/// Presses Tab until the focus is on such an element.
#[track_caller]
fn tab_to(browser: &mut Browser, selector: &str) {
    let arrived = format!("document.activeElement.matches({})", json!(selector));
    let reached = (0..60).any(|_| {
        browser.press("Tab");
        browser.evaluate(&arrived) == true
    });
    assert!(reached, "the keyboard cannot reach {selector}");
}

#[track_caller]
fn assert_fits_a_phone(browser: &mut Browser) {
    browser.set_viewport(340, 700);
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(browser.evaluate(overflow), 0);
}
