//! The OpenAPI document. Schemas come from the types that read and write the bodies, and errors from [`Problem`].

mod admin;
mod answers;

use std::sync::LazyLock;

use bytes::Bytes;
use http::{Response, StatusCode};
use ropeline::unstable::http::json_response;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use self::answers::{CheckAdmission, CheckRefusal, Error, Refusal};
use super::api::calls::ending::{FinishCall, Finished, PauseCall, Paused, RenewCall, Renewed};
use super::api::calls::{AdjustCall, Adjusted, CheckCall, UsageCall};
use super::api::ending::{UNCONFIRMED_FINISH, UNCONFIRMED_PAUSE, UNCONFIRMED_RENEWAL};
use crate::serve::api;
use crate::serve::endpoint::Done;
use crate::serve::endpoint::problem::Problem;
use crate::serve::endpoint::token::Access;

pub fn document() -> Response<Bytes> {
    json_response(StatusCode::OK, &*DOCUMENT)
}

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| Generator::new().document());

struct Generator {
    calls: SchemaGenerator,
    /// Kept apart because a nullable field may be left out of a call, but never out of an answer.
    answers: SchemaGenerator,
}

impl Generator {
    fn new() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self { calls: settings.clone().into_generator(), answers: settings.for_serialize().into_generator() }
    }

    fn document(mut self) -> Value {
        let mut paths = json!({
            "/v1/check": { "post": self.check() },
            "/v1/adjust": { "post": self.adjust() },
            "/v1/finish": { "post": self.change::<FinishCall<'_>, Finished>("finish", "End a request", UNCONFIRMED_FINISH) },
            "/v1/renew": { "post": self.change::<RenewCall, Renewed>("renew", "Keep a ticket", UNCONFIRMED_RENEWAL) },
            "/v1/pause": { "post": self.change::<PauseCall<'_>, Paused>("pause", "Pause a key", UNCONFIRMED_PAUSE) },
            "/v1/usage": { "post": self.usage() },
            "/v1/auth": { "get": self.auth() },
            "/v1/auth-nginx": { "get": self.auth_nginx() },
            "/v1/auth-ingress-nginx": { "get": self.auth_ingress_nginx() },
            "/healthz": { "get": self.health("health", "Whether the process is alive") },
            "/readyz": { "get": self.readiness() },
            "/openapi.json": { "get": self.itself() },
        });
        self.admin_paths().into_iter().for_each(|(path, item)| paths[path] = item);
        let mut schemas = self.calls.take_definitions(true);
        schemas.extend(self.answers.take_definitions(true));
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Ropeline",
                "version": env!("CARGO_PKG_VERSION"),
                "license": { "name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE") },
            },
            "paths": paths,
            "security": [{ "token": [] }, { "bearer": [] }, {}],
            "components": {
                "schemas": schemas,
                "securitySchemes": {
                    "token": { "type": "apiKey", "in": "header", "name": "Ropeline-Token" },
                    "bearer": { "type": "http", "scheme": "bearer" },
                },
            },
        })
    }

    fn check(&mut self) -> Value {
        let mut operation =
            self.post::<CheckCall<'_>>("check", "Decide a request, and charge it if it is allowed");
        let responses = &mut operation["responses"];
        responses["200"] = with_limit_headers(self.answer::<CheckAdmission>("Allowed, after `delay_ms`."));
        responses["429"] = self.refusal::<CheckRefusal>("Limited, or too costly.");
        responses["503"] = self
            .refusal_or_error::<CheckRefusal>("A rule fails closed, or too many requests are being held.");
        operation
    }

    fn adjust(&mut self) -> Value {
        let mut operation = self.post::<AdjustCall<'_>>("adjust", "Charge or refund after the fact");
        operation["responses"]["200"] = self.answer::<Adjusted<'_>>("Adjusted.");
        self.add_problem(&mut operation, api::UNCONFIRMED);
        operation
    }

    fn usage(&mut self) -> Value {
        let mut operation =
            self.post::<UsageCall<'_>>("usage", "Show a client's limits, and what it has used");
        operation["responses"]["200"] = self.answer::<ropeline::Usage>("The limits in force.");
        operation
    }

    fn change<Call: JsonSchema, Body: JsonSchema>(
        &mut self,
        id: &str,
        summary: &str,
        unconfirmed: Problem,
    ) -> Value {
        let mut operation = self.post::<Call>(id, summary);
        operation["responses"]["200"] = self.answer::<Body>("The store has answered.");
        self.add_problem(&mut operation, unconfirmed);
        operation
    }

    fn auth(&mut self) -> Value {
        let mut operation = self.forward_auth("auth", "Decide a request that a proxy describes");
        let responses = &mut operation["responses"];
        responses["400"] =
            self.answer::<Error>("Ropeline and the upstream could read the request differently.");
        responses["429"] = self.refusal::<Refusal>("Limited, or too costly.");
        responses["503"] =
            self.refusal_or_error::<Refusal>("A rule fails closed, or too many requests are being held.");
        self.add_problem(&mut operation, api::FROM_A_PAGE);
        operation
    }

    fn auth_nginx(&mut self) -> Value {
        let mut operation = self.forward_auth("authNginx", "The same as /v1/auth, for nginx's auth_request");
        let mut refused =
            self.refusal_or_error::<Refusal>("Refused, with the headers and body that /v1/auth would send.");
        refused["headers"]["X-RateLimit-Status"] =
            number_header("The real status: 400, 429 or 503. Absent when a web page made the call.");
        operation["responses"]["403"] = refused;
        operation
    }

    fn auth_ingress_nginx(&mut self) -> Value {
        let mut operation = self.auth_nginx();
        operation["operationId"] = "authIngressNginx".into();
        operation["summary"] = "The same as /v1/auth-nginx, for ingress-nginx's auth-url".into();
        operation["description"] =
            "Takes any method. A path suffix names the host, in place of the one in X-Original-URL.".into();
        operation["parameters"] = ["X-Original-Method", "X-Original-URL", "X-Forwarded-For"]
            .map(|name| json!({ "name": name, "in": "header", "required": true, "schema": { "type": "string" } }))
            .into();
        operation
    }

    fn health(&mut self, id: &str, summary: &str) -> Value {
        let responses = json!({ "200": self.answer::<Done>("It is.") });
        json!({ "operationId": id, "summary": summary, "security": [], "responses": responses })
    }

    fn readiness(&mut self) -> Value {
        let mut operation = self.health("readiness", "Whether the process should be sent requests");
        self.add_problem(&mut operation, Problem::Stopping);
        operation
    }

    fn itself(&mut self) -> Value {
        let responses = json!({ "200": self.answer::<Value>("An OpenAPI 3.1 document.") });
        let mut operation =
            json!({ "operationId": "openapi", "summary": "This document", "responses": responses });
        self.add_problem(&mut operation, Problem::Unauthorized(Access::TokenHeaderOrBearer));
        operation
    }

    fn post<Call: JsonSchema>(&mut self, id: &str, summary: &str) -> Value {
        let body = json!({ "required": true, "content": content(self.calls.subschema_for::<Call>()) });
        let mut operation = json!({ "operationId": id, "summary": summary, "requestBody": body });
        for problem in [
            Problem::Invalid("The message names the field at fault. If the policy has `caller_attributes`, that can be an attribute \
                 or a unit that it does not know."
                    .into()),
            Problem::Unauthorized(Access::TokenHeaderOrBearer),
            api::FROM_A_PAGE,
            Problem::BodyTooSlow,
            Problem::BodyTooLarge,
            Problem::NotJson,
        ] {
            self.add_problem(&mut operation, problem);
        }
        operation
    }

    fn forward_auth(&mut self, id: &str, summary: &str) -> Value {
        let parameters = ["Method", "Uri", "Host", "For"].map(
            |part| json!({ "name": format!("X-Forwarded-{part}"), "in": "header", "schema": { "type": "string" } }),
        );
        let mut operation = json!({
            "operationId": id,
            "summary": summary,
            "description": "Takes any method and any path suffix. The call's own method, suffix, host and peer \
                            stand in for missing X-Forwarded headers.",
            "parameters": parameters,
            "security": [{ "token": [] }, {}],
            "responses": { "200": with_limit_headers(json!({ "description": "Allowed. Any delay has passed." })) },
        });
        self.add_problem(&mut operation, Problem::Unauthorized(Access::TokenHeader));
        operation
    }

    fn add_problem(&mut self, operation: &mut Value, problem: Problem) {
        let (status, code) = problem.status_and_code();
        operation["responses"][status.as_str()] =
            self.answer::<Error>(&format!("`{code}`: {}", problem.message()));
    }

    fn refusal<Body: JsonSchema>(&mut self, description: &str) -> Value {
        let mut response = with_limit_headers(self.answer::<Body>(description));
        response["headers"]["Retry-After"] =
            number_header("Seconds to wait. Absent when waiting will not help.");
        response
    }

    fn refusal_or_error<Body: JsonSchema>(&mut self, description: &str) -> Value {
        let either = [self.answers.subschema_for::<Body>(), self.answers.subschema_for::<Error>()];
        let mut response = self.refusal::<Body>(description);
        response["content"] = content(json_schema!({ "anyOf": either }));
        response
    }

    fn answer<Body: JsonSchema>(&mut self, description: &str) -> Value {
        json!({ "description": description, "content": content(self.answers.subschema_for::<Body>()) })
    }
}

fn with_limit_headers(mut response: Value) -> Value {
    response["headers"] = json!({
        "X-RateLimit-Limit": number_header("The capacity of the limit reported."),
        "X-RateLimit-Remaining": number_header("Whole units left."),
        "X-RateLimit-Reset": number_header("When nothing is used: Unix seconds, or a wait with `x-ratelimit-seconds`."),
    });
    response
}

fn number_header(description: &str) -> Value {
    json!({ "description": description, "schema": { "type": "integer" } })
}

fn content(schema: Schema) -> Value {
    json!({ "application/json": { "schema": schema } })
}
