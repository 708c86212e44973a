//! Chromium as a process, and the DevTools protocol over its pipe: JSON messages, each ended by a NUL.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{PATIENCE, Process, wait_until};

/// Chromium reads descriptor 3 and writes descriptor 4. A shell can set those up without `unsafe`.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&0 </dev/null"#;

/// No window, and no traffic but the page's own.
const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--hide-scrollbars",
    "--log-level=3",
    "--no-first-run",
];

#[derive(Debug)]
pub struct DevTools {
    pipe: BufReader<UnixStream>,
    last_id: u64,
    /// The tab that calls go to. Until there is one, they go to the browser.
    pub session: Option<Value>,
    /// Every event so far, oldest first.
    pub events: Vec<Value>,
    process: Process,
    _profile: TempDir,
}

impl DevTools {
    #[track_caller]
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(4 * PATIENCE)).unwrap();

        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH, "chromium"]).args(FLAGS).env("TMPDIR", profile.path());
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let is_root = fs::metadata(&profile).unwrap().uid() == 0;
        if is_root {
            // Chromium will not start as root with its sandbox on.
            command.arg("--no-sandbox");
        }
        let process = Process::spawn_with_input(&mut command, OwnedFd::from(theirs).into());
        Self {
            pipe: BufReader::new(ours),
            last_id: 0,
            session: None,
            events: Vec::new(),
            process,
            _profile: profile,
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut call = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.pipe.get_mut().write_all(format!("{call}\0").as_bytes()).expect(GONE);
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method} failed: {}", message["error"]);
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// Blocks until an event, past or to come, is the one wanted.
    #[track_caller]
    pub fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) {
        while !self.events.iter().any(&is_wanted) {
            let event = self.receive();
            self.events.push(event);
        }
    }

    #[track_caller]
    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.pipe.read_until(0, &mut message).expect(GONE);
        serde_json::from_slice(message.strip_suffix(b"\0").expect(GONE)).unwrap()
    }
}

const GONE: &str = "`chromium` does not answer. `scripts/test` installs it";

impl Drop for DevTools {
    /// A closed pipe makes Chromium end its children too, so that none writes to a deleted profile.
    fn drop(&mut self) {
        let _ = self.pipe.get_ref().shutdown(Shutdown::Both);
        if !std::thread::panicking() {
            wait_until("`chromium` has ended", || !self.process.is_running());
        }
    }
}
