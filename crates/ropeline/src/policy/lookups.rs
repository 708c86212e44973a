//! A policy's tables and its verifier of tokens, opened and ready to be asked.

use std::sync::Arc;

use super::Policy;
use super::model::{PolicyModel, TableSource};
use crate::error::PolicyError;
use crate::lookup::{CsvTable, RowSource, open_jwt, open_url_table};

/// The verifier stands among the tables under this name, with a token's claims as its columns.
pub(super) const JWT: &str = "jwt";

#[derive(Debug, Clone)]
pub(crate) enum Table {
    File(Arc<CsvTable>),
    Rows { rows: Arc<dyn RowSource>, fails_closed: bool },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Lookups {
    tables: Vec<(Arc<str>, Table)>,
    /// What is wrong with the files of the tables that have kept their old rows in a reload.
    pub(crate) faults: Vec<PolicyError>,
}

impl Lookups {
    /// Reads the files. It calls no service.
    pub(super) fn open(model: &PolicyModel) -> Result<Self, PolicyError> {
        #[cfg_attr(not(feature = "yaml"), expect(unused_mut, reason = "only a file can be at fault"))]
        let mut faults = Vec::new();
        let mut all = Vec::new();
        if let Some(jwt) = &model.jwt {
            all.push((
                JWT.into(),
                Table::Rows { rows: open_jwt(&jwt.verifier, &model.folder)?, fails_closed: false },
            ));
        }
        for table in &model.tables {
            let opened = match &table.source {
                #[cfg(feature = "yaml")]
                TableSource::File(file) => {
                    Table::File(super::file_table::open(model, table, file, &mut faults)?)
                }
                #[cfg(not(feature = "yaml"))]
                TableSource::File(file) => {
                    return Err(file.error("a `file` needs the library's feature `yaml`"));
                }
                TableSource::Url(url) => Table::Rows {
                    rows: open_url_table(table.name.as_str(), url)?,
                    fails_closed: url.fails_closed,
                },
            };
            all.push((Arc::clone(&table.name.value), opened));
        }
        Ok(Self { tables: all, faults })
    }

    pub(crate) fn get(&self, wanted: &str) -> Option<&Table> {
        self.tables.iter().find(|(name, _)| **name == *wanted).map(|(_, table)| table)
    }

    /// The verifier and the tables behind URLs, each with its name.
    pub(crate) fn row_sources(&self) -> impl Iterator<Item = (&str, &dyn RowSource)> {
        self.tables.iter().filter_map(|(name, table)| match table {
            Table::Rows { rows, .. } => Some((&**name, &**rows)),
            Table::File(_) => None,
        })
    }

    pub(super) fn may_wait(&self) -> bool {
        self.row_sources().any(|(_, rows)| rows.may_wait())
    }

    /// An error for each variable that should hold a secret and does not.
    pub(crate) fn missing_secrets(&self) -> impl Iterator<Item = &PolicyError> {
        self.row_sources().filter_map(|(_, rows)| rows.missing_secret())
    }

    /// Carries keys and cached rows over from the policy that this one replaces.
    pub(crate) fn adopt(&self, older: &Self) {
        for (name, rows) in self.row_sources() {
            if let Some(Table::Rows { rows: older, .. }) = older.get(name) {
                rows.adopt(&**older);
            }
        }
    }
}

/// Refuses a policy that cannot decide real requests, because one of its secrets is not in the environment.
pub fn require_secrets(policy: Policy) -> Result<Policy, PolicyError> {
    let missing = policy.lookups.missing_secrets().next().cloned();
    missing.map_or(Ok(policy), Err)
}
