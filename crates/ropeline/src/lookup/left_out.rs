//! What stands in for tokens and for tables with a `url`, in a build without their features.

use std::path::Path;
use std::sync::Arc;

use super::RowSource;
use crate::error::PolicyError;
use crate::lookup::settings::VerifierModel;
use crate::stated::Stated;

pub(crate) fn open_jwt(model: &Stated<VerifierModel>, _: &Path) -> Result<Arc<dyn RowSource>, PolicyError> {
    Err(model.error("`jwt` needs the library's feature `jwt`"))
}

#[cfg(not(feature = "url-tables"))]
pub(crate) fn open_url_table(
    _: &str,
    model: &super::settings::UrlTableModel,
) -> Result<Arc<dyn RowSource>, PolicyError> {
    Err(model.url.origin.error(None, "a table with a `url` needs the library's feature `url-tables`"))
}

#[cfg(not(feature = "url-tables"))]
#[derive(Debug)]
pub(crate) enum Row {}

#[cfg(not(feature = "url-tables"))]
impl Row {
    pub(crate) fn get(&self, _: &str) -> Option<&[u8]> {
        match *self {}
    }
}
