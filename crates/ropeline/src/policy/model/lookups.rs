//! The top-level fields that add attributes: `attributes`, `tables` and `jwt`.

use std::path::PathBuf;

use super::{Attribute, KeyPartModel, PolicyModel, Stated, StatedText};
pub use crate::lookup::settings::{JwtKeys, UrlTableModel, VerifierModel};

/// A name under `attributes`.
#[derive(Debug, Clone)]
pub struct DefinitionModel {
    pub name: StatedText,
    pub first_of: Stated<KeyPartModel>,
}

#[derive(Debug, Clone)]
pub struct TableModel {
    pub name: StatedText,
    pub by: Stated<Attribute>,
    pub source: TableSource,
}

#[derive(Debug, Clone)]
pub enum TableSource {
    File(StatedText),
    Url(UrlTableModel),
}

#[derive(Debug, Clone)]
pub struct JwtModel {
    pub from: Stated<Attribute>,
    pub verifier: Stated<VerifierModel>,
}

/// In a reload, a table whose file is broken keeps the rows that it has.
#[derive(Debug, Clone)]
pub struct Reloading {
    /// Tables keep their rows from these files too, which are still being written.
    pub unsettled_files: Vec<PathBuf>,
}

impl PolicyModel {
    /// Every attribute that is named anywhere, as often as it is named.
    pub fn named_attributes(&self) -> impl Iterator<Item = &Attribute> {
        let in_rules = self.rules.iter().flat_map(|rule| rule.attributes());
        let defining = self.attributes.iter().flat_map(|definition| &definition.first_of.alternatives);
        let keys = self.tables.iter().map(|table| &table.by).chain(self.jwt.iter().map(|jwt| &jwt.from));
        in_rules.chain(defining).chain(keys.map(|key| &key.value))
    }

    /// The file of each table that has one.
    pub fn table_files(&self) -> impl Iterator<Item = PathBuf> {
        self.tables.iter().filter_map(|table| match &table.source {
            TableSource::File(file) => Some(self.folder.join(file.as_str())),
            TableSource::Url(_) => None,
        })
    }
}
