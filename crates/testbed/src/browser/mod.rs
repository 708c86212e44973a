mod devtools;

use serde_json::{Value, json};

use self::devtools::DevTools;
use crate::wait_until;

/// One tab of a headless Chromium, found on `PATH`.
#[derive(Debug)]
pub struct Browser {
    devtools: DevTools,
}

/// What a page's `@media` rules see.
#[derive(Clone, Copy, Debug)]
pub enum Media {
    Light,
    Dark,
    /// Paper, from a desktop that prefers dark: the harder case for a style sheet.
    Print,
}

impl Browser {
    #[track_caller]
    pub fn start() -> Self {
        let mut devtools = DevTools::start();
        let tab = devtools.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        devtools.session = Some(devtools.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            devtools.call(&format!("{domain}.enable"), json!({}));
        }
        devtools.call("Page.setLifecycleEventsEnabled", json!({ "enabled": true }));
        Self { devtools }
    }

    /// Loads a page, and forgets the errors and requests of the last one.
    #[track_caller]
    pub fn open(&mut self, url: &str) {
        self.catch_up();
        self.devtools.events.clear();
        let navigation = self.devtools.call("Page.navigate", json!({ "url": url }));
        assert!(navigation["errorText"].is_null(), "cannot open {url}: {}", navigation["errorText"]);
        // A move to a fragment of the same page has no loader, and nothing to wait for.
        if let Some(loader) = navigation.get("loaderId") {
            self.devtools.wait_for(|event| {
                event["params"]["name"] == "load" && event["params"]["loaderId"] == *loader
            });
        }
    }

    /// The value of a JavaScript expression, or of the promise that it gives. The page's CSP does not apply.
    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let call = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.devtools.call("Runtime.evaluate", call);
        assert!(answer["exceptionDetails"].is_null(), "`{script}` threw {}", answer["result"]["description"]);
        answer["result"]["value"].take()
    }

    /// Polls a JavaScript condition until it holds.
    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        wait_until(condition, || self.evaluate(&format!("Boolean({condition})")) == true);
    }

    /// The text that a reader sees in each element that `selector` finds.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({})].map(e => e.innerText ?? e.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// Presses one key: a character, `Tab`, `Enter`, `Escape`, `Backspace` or an arrow such as `ArrowUp`.
    #[track_caller]
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Backspace" => (8, ""),
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            " " => (32, key),
            "ArrowLeft" => (37, ""),
            "ArrowUp" => (38, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            _ if key.chars().count() == 1 => (0, key),
            _ => panic!("no key is called {key}"),
        };
        for (phase, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({ "type": phase, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.devtools.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses a key for each character.
    #[track_caller]
    pub fn type_text(&mut self, text: &str) {
        for character in text.chars() {
            self.press(&character.to_string());
        }
    }

    #[track_caller]
    pub fn set_viewport(&mut self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools.call("Emulation.setDeviceMetricsOverride", metrics);
        self.wait_until(&format!("innerWidth == {width}"));
    }

    #[track_caller]
    pub fn set_media(&mut self, media: Media) {
        let (medium, scheme) = match media {
            Media::Light => ("screen", "light"),
            Media::Dark => ("screen", "dark"),
            Media::Print => ("print", "dark"),
        };
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools.call("Emulation.setEmulatedMedia", json!({ "media": medium, "features": features }));
    }

    /// The console's errors since [`open`](Self::open): exceptions, `console.error`, CSP refusals and failed loads.
    #[track_caller]
    pub fn errors(&mut self) -> Vec<String> {
        self.collect(|method, params| match method {
            "Runtime.exceptionThrown" => Some(&params["exceptionDetails"]["exception"]["description"]),
            "Runtime.consoleAPICalled" if params["type"] == "error" => Some(&params["args"][0]["value"]),
            "Log.entryAdded" if params["entry"]["level"] == "error" => Some(&params["entry"]["text"]),
            _ => None,
        })
    }

    /// The URL of every request since [`open`](Self::open), starting with the page's own.
    #[track_caller]
    pub fn requests(&mut self) -> Vec<String> {
        self.collect(|method, params| {
            (method == "Network.requestWillBeSent").then(|| &params["request"]["url"])
        })
    }

    #[track_caller]
    fn collect(&mut self, pick: impl for<'a> Fn(&str, &'a Value) -> Option<&'a Value>) -> Vec<String> {
        self.catch_up();
        let picked =
            self.devtools.events.iter().filter_map(|event| pick(event["method"].as_str()?, &event["params"]));
        picked.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect()
    }

    /// Events arrive in order, so one round trip brings in all that the page has sent.
    #[track_caller]
    fn catch_up(&mut self) {
        self.evaluate("0");
    }
}
