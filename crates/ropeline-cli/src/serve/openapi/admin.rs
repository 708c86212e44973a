//! The routes of the admin listener, in the OpenAPI document.

use ropeline::{Inspection, Reset};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::Generator;
use crate::serve::admin::{counters, exceptions};
use crate::serve::api;
use crate::serve::endpoint::problem::Problem;
use crate::serve::endpoint::token::Access;

impl Generator {
    pub(super) fn admin_paths(&mut self) -> Map<String, Value> {
        let mut inspect = self.post::<counters::CountersCall<'_>>("inspect", "Show a client's counters");
        inspect["responses"]["200"] = self.answer::<Inspection>("The counters. Nothing was charged.");
        let reset = self.change::<counters::CountersCall<'_>, Reset>(
            "reset",
            "Clear a client's counters under one rule",
            counters::UNCONFIRMED,
        );
        let add = self.change::<exceptions::AddException, exceptions::AddedException>(
            "addException",
            "Amend a rule for some clients, or block them",
            exceptions::UNCONFIRMED,
        );
        let paths = [
            ("/v1/inspect", json!({ "post": inspect })),
            ("/v1/reset", json!({ "post": reset })),
            ("/v1/exceptions", json!({ "post": add, "get": self.list_exceptions() })),
            ("/v1/exceptions/{id}", json!({ "delete": self.remove_exception() })),
            ("/v1/fleet", json!({ "get": self.fleet() })),
            ("/metrics", json!({ "get": self.metrics() })),
        ];
        let on_admin = |(path, mut item): (&str, Value)| {
            item["servers"] = json!([{
                "url": "http://{admin}",
                "description": "The admin listener, which has a token of its own.",
                "variables": { "admin": { "default": "127.0.0.1:8082" } },
            }]);
            (path.to_owned(), item)
        };
        paths.into_iter().map(on_admin).collect()
    }

    fn list_exceptions(&mut self) -> Value {
        let mut operation =
            self.without_body::<exceptions::ExceptionList>("listExceptions", "List the exceptions");
        operation["parameters"] =
            json!([{ "name": "limit", "in": "query", "schema": { "type": "integer" } }]);
        self.add_problem(&mut operation, Problem::Invalid("The query is not `limit=N`.".into()));
        operation
    }

    fn remove_exception(&mut self) -> Value {
        let mut operation =
            self.without_body::<exceptions::ListedException>("removeException", "End an exception");
        operation["parameters"] =
            json!([{ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }]);
        self.add_problem(&mut operation, Problem::NoSuchException);
        self.add_problem(&mut operation, exceptions::UNCONFIRMED);
        operation
    }

    fn fleet(&mut self) -> Value {
        let mut operation =
            self.without_body::<crate::serve::FleetView>("fleet", "Show all nodes, and their keys");
        operation["parameters"] = json!([
            { "name": "rule", "in": "query", "schema": { "type": "string" } },
            { "name": "over", "in": "query", "description": "A percentage.", "schema": { "type": "integer" } },
        ]);
        self.add_problem(
            &mut operation,
            Problem::Invalid("The query is not valid, or names no rule.".into()),
        );
        operation
    }

    fn metrics(&mut self) -> Value {
        let mut operation = self.without_body::<String>("metrics", "This node's metrics, for Prometheus");
        operation["responses"]["200"]["content"] =
            json!({ "text/plain": { "schema": { "type": "string" } } });
        operation
    }

    fn without_body<Body: JsonSchema>(&mut self, id: &str, summary: &str) -> Value {
        let responses = json!({ "200": self.answer::<Body>("Done.") });
        let mut operation = json!({ "operationId": id, "summary": summary, "responses": responses });
        self.add_problem(&mut operation, Problem::Unauthorized(Access::TokenHeaderOrBearer));
        self.add_problem(&mut operation, api::FROM_A_PAGE);
        operation
    }
}
