//! A policy's tokens and tables, as a server watches and reports them.

use crate::lookup::FileStamp;
use crate::lookup::status::LookupStatus;
use crate::policy::lookups::Table;
use crate::policy::model;
use crate::{Limiter, Policy};

/// A table that has been read from a file.
#[derive(Debug)]
pub struct FileTable<'a> {
    pub name: &'a str,
    pub path: std::path::PathBuf,
    /// The file as it was when it was read.
    pub stamp: FileStamp,
    pub rows: usize,
}

/// The tables of a policy that have a `file`.
pub fn file_tables(policy: &Policy) -> impl Iterator<Item = FileTable<'_>> {
    policy.model.tables.iter().filter_map(|table| {
        let name = table.name.as_str();
        let (model::TableSource::File(file), Table::File(read)) = (&table.source, policy.lookups.get(name)?)
        else {
            return None;
        };
        let path = policy.model.folder.join(file.as_str());
        Some(FileTable { name, path, stamp: read.stamp, rows: read.row_count() })
    })
}

/// What is wrong with the files of the tables that have kept their old rows in a reload.
pub fn table_faults(policy: &Policy) -> &[crate::PolicyError] {
    &policy.lookups.faults
}

/// An error for each variable that should hold a secret and does not.
pub fn missing_secrets(policy: &Policy) -> impl Iterator<Item = &crate::PolicyError> {
    policy.lookups.missing_secrets()
}

/// Begins to fetch the keys of `jwt`, which the first token would otherwise wait for.
pub fn start_lookups(limiter: &Limiter) {
    limiter.policy().lookups.row_sources().for_each(|(_, rows)| rows.start());
}

/// Makes the tables behind URLs have no rows, in this policy and its clones. They are not called, and no decision
/// is degraded on their account.
pub fn never_call_tables(policy: &Policy) {
    policy.lookups.row_sources().for_each(|(_, rows)| rows.never_call_table());
}

/// How the verifier of tokens and each table behind a URL are doing, by their names.
pub fn lookup_statuses(limiter: &Limiter) -> Vec<(String, LookupStatus)> {
    let now = limiter.view("").now();
    limiter.policy().lookups.row_sources().map(|(name, rows)| (name.into(), rows.status(now))).collect()
}
