//! Other tests assert that a page has no errors and fetches nothing. This one proves that the browser would tell.

use testbed::{Browser, Media};

const PAGE: &str = r#"<!doctype html>
<meta http-equiv="Content-Security-Policy" content="font-src 'none'; img-src file:">
<img src="missing.png"><img src="data:,refused">
<form onsubmit="document.querySelector('p').innerText = this.word.value; return false"><input name="word"></form>
<p></p>
<script>console.error("logged"); throw new Error("thrown")</script>"#;

#[test]
fn the_browser_sees_errors_requests_keys_and_media() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("page.html"), PAGE).unwrap();
    let mut browser = Browser::start();
    browser.open(&format!("file://{}/page.html", folder.path().display()));

    let errors = browser.errors().join("\n");
    for expected in ["logged", "thrown", "Content Security Policy"] {
        assert!(errors.contains(expected), "no {expected} in {errors}");
    }
    assert!(browser.requests().iter().any(|url| url.ends_with("/missing.png")));

    browser.press("Tab");
    browser.type_text("a é!");
    browser.press("Backspace");
    browser.press("Enter");
    browser.wait_until("document.querySelector('p').innerText");
    assert_eq!(browser.texts("p"), ["a é"]);

    browser.set_viewport(360, 640);
    browser.set_media(Media::Dark);
    assert_eq!(
        browser.evaluate("matchMedia('(width: 360px) and (prefers-color-scheme: dark)').matches"),
        true
    );
}
