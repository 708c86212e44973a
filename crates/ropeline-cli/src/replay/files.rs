//! Keeps replay from writing over a file that it reads, or writing two outputs to one file.

use std::path::{Path, PathBuf};

use ropeline::Policy;
use ropeline::unstable::model::JwtKeys;
use ropeline::unstable::model_of;

use crate::UsageError;

/// The shell may have connected these to files.
const STANDARD_INPUT: &str = "/dev/stdin";
const STANDARD_OUTPUT: &str = "/dev/stdout";

pub fn check(
    logs: &[PathBuf],
    policy_file: Option<&Path>,
    policy: &Policy,
    page: Option<&Path>,
) -> Result<(), UsageError> {
    let read = files_read(logs, policy_file, policy);
    let role_of =
        |written: &Path| read.iter().find(|(path, _)| is_same_file(path, written)).map(|file| file.1);
    let output = Path::new(STANDARD_OUTPUT);
    if let Some(role) = role_of(output) {
        return Err(UsageError(format!("standard output goes to {role}; send it to another file")));
    }
    let Some(page) = page else { return Ok(()) };
    match role_of(page).or(is_same_file(page, output).then_some("the file that standard output goes to")) {
        Some(role) => Err(UsageError(format!("--html names {role}; choose another file for the page"))),
        None => Ok(()),
    }
}

/// Each comes with what it is to the user.
fn files_read(logs: &[PathBuf], policy_file: Option<&Path>, policy: &Policy) -> Vec<(PathBuf, &'static str)> {
    let model = model_of(policy);
    let logs =
        logs.iter().map(|log| if log.as_os_str() == "-" { STANDARD_INPUT.into() } else { log.clone() });
    let keys = model.jwt.iter().filter_map(|jwt| match &jwt.verifier.keys {
        JwtKeys::Jwks(name) => Some(model.folder.join(name.as_str())),
        JwtKeys::SecretEnv(_) => None,
    });
    logs.map(|log| (log, "one of the logs"))
        .chain(policy_file.map(|file| (file.into(), "the policy file")))
        .chain(model.table_files().map(|file| (file, "one of the policy's tables")))
        .chain(keys.map(|file| (file, "the policy's file of keys")))
        .collect()
}

/// Only a regular file can lose its contents. A terminal is rightly both read and written.
fn is_same_file(one: &Path, other: &Path) -> bool {
    one.is_file() && identity(one).is_some_and(|one| identity(other) == Some(one))
}

/// Unlike a path, the inode also recognises a hard link.
#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn identity(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}
