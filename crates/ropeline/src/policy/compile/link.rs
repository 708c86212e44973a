//! Linking: finds what each attribute's name stands for, now that the policy's tables and defined names are known.

use std::iter::once;
use std::sync::{Arc, PoisonError};

use foldhash::{HashMap, HashSet};

use crate::attributes::function::Function;
use crate::attributes::source::Source;
use crate::error::PolicyError;
use crate::policy::Policy;
use crate::policy::attribute::{Attribute, Derived, How};
use crate::policy::lookups::{JWT, Lookups, Table};
use crate::policy::model::{Alternative, ConditionModel, PolicyModel, RuleModel};
use crate::policy::route::Route;
use crate::text::quoted;

/// Bounds the work of reading one attribute, which could otherwise double with each defined name.
const MAX_EXPANDED: usize = 128;

/// The id of each piece of work that derived attributes can share on a request.
pub(crate) type WorkIds = HashMap<(String, Vec<Attribute>), u32>;

/// Gives every attribute of the model its source and its derivation.
pub(super) fn link(model: &mut PolicyModel, lookups: &Lookups, ids: &mut WorkIds) -> Result<(), PolicyError> {
    let mut linker = Linker::new(model, lookups, ids);
    // What no rule uses is linked too, so that its faults do not wait for the day when one does.
    let mut outside = Scope::default();
    for definition in &mut model.attributes {
        let linked = linker.link(definition.name.as_str(), &mut outside);
        definition.first_of.alternatives =
            linked.map_err(|advice| definition.name.error(advice))?.inputs().into();
    }
    let keys = model.tables.iter_mut().map(|table| &mut table.by);
    for key in keys.chain(model.jwt.iter_mut().map(|jwt| &mut jwt.value.from)) {
        key.value = linker.link(&key.name, &mut outside).map_err(|advice| key.error(advice))?;
    }
    model.rules.iter_mut().enumerate().try_for_each(|(position, rule)| linker.link_rule(position, rule))
}

impl Policy {
    /// Links a name that belongs to no rule. It can use the placeholders of every rule's routes, and a bare key
    /// supplies it if any rule is keyed on it. The error says what to write instead.
    pub(crate) fn link(&self, name: &str) -> Result<Attribute, String> {
        let rules = self.model.rules.iter();
        let key =
            rules.clone().flat_map(|rule| rule.key_attributes()).map(|one| one.innermost_name().to_owned());
        let routes = rules.flat_map(|rule| routes_of(rule)).collect();
        let mut scope = Scope { rule: usize::MAX, key: key.collect(), routes, ..Scope::default() };
        let mut ids = self.work_ids.lock().unwrap_or_else(PoisonError::into_inner);
        Linker::new(&self.model, &self.lookups, &mut ids).link(name, &mut scope)
    }
}

struct Linker<'a> {
    lookups: &'a Lookups,
    /// The names of the alternatives of each defined name.
    definitions: HashMap<String, Vec<String>>,
    /// The name of the attribute by which each table, or `jwt`, finds its rows.
    keys: HashMap<String, String>,
    ids: &'a mut WorkIds,
}

/// What a name can depend on in one rule.
#[derive(Default)]
struct Scope {
    rule: usize,
    /// The names that a bare key supplies.
    key: HashSet<String>,
    routes: Vec<Route>,
    linked: HashMap<String, Attribute>,
    /// The names that are being linked, from the outermost.
    open: Vec<String>,
}

impl<'a> Linker<'a> {
    fn new(model: &PolicyModel, lookups: &'a Lookups, ids: &'a mut WorkIds) -> Self {
        let names =
            |attributes: &[Attribute]| attributes.iter().map(|attribute| attribute.name.clone()).collect();
        let definitions =
            model.attributes.iter().map(|each| (each.name.to_string(), names(&each.first_of.alternatives)));
        let tables = model.tables.iter().map(|table| (table.name.to_string(), table.by.name.clone()));
        let keys = tables.chain(model.jwt.iter().map(|jwt| (JWT.into(), jwt.from.name.clone())));
        Self { lookups, definitions: definitions.collect(), keys: keys.collect(), ids }
    }

    fn link_rule(&mut self, position: usize, rule: &mut RuleModel) -> Result<(), PolicyError> {
        let key = rule.key_attributes().map(|attribute| attribute.innermost_name().to_owned()).collect();
        let mut scope = Scope { rule: position, key, routes: routes_of(rule), ..Scope::default() };
        for part in &mut rule.key {
            let linked: Result<_, _> =
                part.alternatives.iter().map(|one| self.link(&one.name, &mut scope)).collect();
            part.alternatives = linked.map_err(|advice| part.error(advice))?;
            part.shared_if_missing |= part.alternatives.last().is_some_and(Attribute::is_client_controlled);
        }
        for stated in rule.stated_attributes_mut() {
            stated.value = self.link(&stated.name, &mut scope).map_err(|advice| stated.error(advice))?;
        }
        // The cheap conditions go first, so that nothing is fetched or read for a request that they rule out.
        for when in once(&mut rule.when).chain(rule.overrides.iter_mut().map(|each| &mut each.value.when)) {
            when.sort_by_key(|condition| condition.attribute.effort());
        }
        Ok(())
    }

    /// The error says what to write instead.
    fn link(&mut self, name: &str, scope: &mut Scope) -> Result<Attribute, String> {
        if let Some(linked) = scope.linked.get(name) {
            return Ok(linked.clone());
        }
        if let Some(start) = scope.open.iter().position(|open| open == name) {
            let cycle: Vec<_> =
                scope.open[start..].iter().map(|open| quoted(open)).chain([quoted(name)]).collect();
            return Err(format!(
                "these are made from each other: {}; break the cycle",
                cycle.join(", then ")
            ));
        }
        let too_large =
            || format!("{} is made from over {MAX_EXPANDED} attributes; simplify it", quoted(name));
        if scope.open.len() > MAX_EXPANDED {
            return Err(too_large());
        }
        let mut attribute = Attribute { in_key: scope.key.contains(name), ..Attribute::new(name) };
        if let Some(Recipe { source, how, inputs, shares_work_with }) = self.recipe(&attribute, scope)? {
            scope.open.push(name.into());
            let inputs: Vec<_> =
                inputs.iter().map(|input| self.link(input, scope)).collect::<Result<_, _>>()?;
            scope.open.pop();
            let next_id = self.ids.len() as u32;
            let id = *self.ids.entry((shares_work_with, inputs.clone())).or_insert(next_id);
            let may_be_ip = matches!(source, Source::Function | Source::Defined)
                && inputs.iter().flat_map(Attribute::origins).any(|origin| origin.source == Source::Ip);
            (attribute.source, attribute.derived) =
                (source, Some(Arc::new(Derived { how, inputs, id, may_be_ip })));
            if attribute.with_inputs().nth(MAX_EXPANDED).is_some() {
                return Err(too_large());
            }
        }
        scope.linked.insert(name.into(), attribute.clone());
        Ok(attribute)
    }

    /// How an attribute is made, or `None` if only the request can supply it.
    fn recipe(&self, attribute: &Attribute, scope: &Scope) -> Result<Option<Recipe>, String> {
        let name = &attribute.name;
        let recipe = |source, how, inputs| Recipe { source, how, inputs, shares_work_with: name.clone() };
        Ok(Some(match attribute.source {
            Source::Body => recipe(Source::Body, How::Body, Vec::new()),
            Source::Param => Recipe {
                shares_work_with: format!("{name} of rule {}", scope.rule),
                ..recipe(Source::Param, param(attribute, scope)?, vec!["path".into()])
            },
            _ if let Some((function, argument)) = Function::parse(name) => {
                recipe(Source::Function, How::Function(function), vec![argument.into()])
            }
            _ if let Some(alternatives) = self.definitions.get(name) => {
                recipe(Source::Defined, How::FirstOf, alternatives.clone())
            }
            _ if let Some((table, column)) = name.split_once('.')
                && let Some((rows, key)) = self.lookups.get(table).zip(self.keys.get(table)) =>
            {
                let source = if table == JWT { Source::Jwt } else { Source::Table };
                Recipe {
                    shares_work_with: table.into(),
                    ..recipe(source, column_of(rows, column)?, vec![key.clone()])
                }
            }
            _ if self.keys.contains_key(name) => {
                return Err(format!(
                    "{} is a table; name one of its columns, like `{name}.plan`",
                    quoted(name)
                ));
            }
            _ => return Ok(None),
        }))
    }
}

struct Recipe {
    source: Source,
    how: How,
    inputs: Vec<String>,
    /// Attributes that have the same text here, and the same inputs, get the same id.
    shares_work_with: String,
}

fn column_of(table: &Table, column: &str) -> Result<How, String> {
    Ok(match table {
        _ if column.is_empty() => return Err("name a column after the dot".into()),
        Table::File(table) => How::Cell { column: table.column(column)?, table: Arc::clone(table) },
        Table::Rows { rows, fails_closed } => {
            How::Column { rows: Arc::clone(rows), column: column.into(), fails_closed: *fails_closed }
        }
    })
}

fn param(attribute: &Attribute, scope: &Scope) -> Result<How, String> {
    let name = attribute.parsed_name().field();
    let routes: Vec<_> = scope.routes.iter().filter(|route| route.captures(name)).cloned().collect();
    if routes.is_empty() {
        return Err(format!(
            "{} is known only in a rule that captures it; match on `path: {{ route: \"/items/{{{name}}}\" }}`",
            quoted(&attribute.name)
        ));
    }
    Ok(How::Param(routes))
}

/// The routes of a rule's conditions that can capture, which those under `not` cannot.
fn routes_of(rule: &RuleModel) -> Vec<Route> {
    let alternatives = rule.conditions().flat_map(|ConditionModel { any_of, .. }| any_of);
    let route = |alternative: &Alternative| match alternative {
        Alternative::Route(text) => Route::parse(text.as_str()).ok(),
        _ => None,
    };
    alternatives.filter_map(route).collect()
}
