//! Opening a table's file as its policy needs it: keyed as `by` spells, and with the columns that are named.

use std::sync::Arc;

use super::model::{Attribute, PolicyModel, StatedText, TableModel};
use crate::attributes::function::Function;
use crate::error::PolicyError;
use crate::lookup::{CsvTable, KeyForm, TableFile};

/// Definitions are not yet known to be free of cycles, so only this many names are followed.
const MOST_NAMES_FOLLOWED: usize = 256;

/// In a reload, a table whose file is at fault keeps its old rows, and the fault is added to `faults`.
pub(super) fn open(
    model: &PolicyModel,
    table: &TableModel,
    name: &StatedText,
    faults: &mut Vec<PolicyError>,
) -> Result<Arc<CsvTable>, PolicyError> {
    let file = TableFile { path: model.folder.join(name.as_str()), key_form: key_form(model, &table.by) };
    let wanted = columns_named(model, table.name.as_str());
    let old_rows = model.reloading.as_ref().and_then(|reloading| Some((reloading, file.last_read(&wanted)?)));
    let Some((reloading, old_rows)) = old_rows else {
        // A column that is missing is reported by `link`, at the line that names it.
        return file.open(&wanted).map_err(|why| name.error(why));
    };
    if reloading.unsettled_files.contains(&file.path) {
        return Ok(old_rows);
    }
    let opened = file.open(&wanted).and_then(|rows| rows.check_columns(&wanted).map(|()| rows));
    Ok(opened.unwrap_or_else(|why| {
        faults.push(name.error(why));
        old_rows
    }))
}

fn columns_named<'a>(model: &'a PolicyModel, table: &str) -> Vec<&'a str> {
    let column = |attribute: &'a Attribute| attribute.innermost_name().strip_prefix(table)?.strip_prefix('.');
    let mut columns: Vec<_> = model.named_attributes().filter_map(column).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// The form that all the alternatives of `by` have. If they differ, keys are compared exactly.
fn key_form(model: &PolicyModel, by: &Attribute) -> KeyForm {
    let (mut unvisited, mut forms) = (vec![by], Vec::new());
    for _ in 0..MOST_NAMES_FOLLOWED {
        let Some(attribute) = unvisited.pop() else { break };
        match model.attributes.iter().find(|definition| definition.name.as_str() == attribute.name) {
            Some(definition) => unvisited.extend(&definition.first_of.alternatives),
            None => forms.push(own_form(attribute)),
        }
    }
    forms.dedup();
    if let [form] = forms[..] { form } else { KeyForm::Exact }
}

fn own_form(attribute: &Attribute) -> KeyForm {
    match attribute.function() {
        Some(Function::Lower) => KeyForm::Lower,
        Some(Function::Sha256) => KeyForm::Sha256,
        None if attribute.source.has_normal_form() => KeyForm::Normal(attribute.source),
        _ => KeyForm::Exact,
    }
}
