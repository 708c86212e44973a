use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use tempfile::NamedTempFile;

use crate::wait_until;

/// A child process, killed when it is dropped. A failing test prints its log.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// Starts `command`, with both of its outputs going to the log.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_input(command, Stdio::null())
    }

    #[track_caller]
    pub(crate) fn spawn_with_input(command: &mut Command, input: Stdio) -> Self {
        let name = command.get_program().display().to_string();
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        match command.stdin(input).stdout(output()).stderr(output()).spawn() {
            Ok(child) => Self { name, child, log },
            Err(error) => panic!(
                "cannot start `{name}`: {error}. `scripts/test` and `scripts/interop` install what tests need"
            ),
        }
    }

    /// Polls `is_ready` until it holds, and fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until_ready(&mut self, mut is_ready: impl FnMut(&Self) -> bool) {
        wait_until(&format!("`{}` is ready", self.name), || {
            assert!(self.is_running(), "`{}` ended before it was ready", self.name);
            is_ready(self)
        });
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Sends a signal by its name, such as `STOP` or `TERM`.
    pub fn signal(&self, name: &str) {
        let status = Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.id())).status();
        assert!(status.unwrap().success(), "cannot send {name} to `{}`", self.name);
    }

    /// Ends the process with no chance to tidy up, and waits until it is gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("the log of `{}`:\n{}", self.name, self.log());
        }
    }
}

/// A figure from a Linux process's status, such as `VmRSS` or `VmHWM` in KiB.
#[track_caller]
pub fn status_figure(process_id: u32, name: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).expect("no such process on Linux");
    let figure = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    figure.expect("the process has died").trim_end_matches("kB").trim().parse().unwrap()
}
