//! A page gets sent around, so it leaves out where on this machine the logs were.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use crate::replay::input::shown_path;

/// The longest first, since one may hold another.
pub struct Folders(Vec<String>);

impl Folders {
    /// Where logs share a name, their last folder stays to tell them apart.
    pub fn of(logs: &[PathBuf]) -> Self {
        let names: HashSet<_> = logs.iter().map(|log| log.file_name()).collect();
        let parts_kept = if names.len() < logs.len() { 2 } else { 1 };
        let folders: HashSet<&Path> = (logs.iter().filter(|log| log.is_absolute()))
            .filter_map(|log| log.ancestors().nth(parts_kept))
            .filter(|folder| folder.parent().is_some())
            .collect();
        let mut folders: Vec<_> =
            folders.into_iter().map(|folder| format!("{}{MAIN_SEPARATOR}", shown_path(folder))).collect();
        folders.sort_by_key(|folder| Reverse(folder.len()));
        Self(folders)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, folder| text.replace(folder, ""))
    }
}
