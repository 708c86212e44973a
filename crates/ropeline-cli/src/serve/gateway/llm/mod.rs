//! Calls to an LLM: an estimate of their tokens from the request, and their usage from the answer as it passes.

mod estimate;
mod extra_chunk;
mod include_usage;
mod json;
mod key;
mod meter;
mod reader;
#[cfg(test)]
mod tests;
mod usage;

use http::{
    HeaderMap, HeaderValue, Response,
    header::{ACCEPT_ENCODING, CONTENT_LENGTH},
};
use ropeline::unstable::{LLM_MAX_OUTPUT, http::Finisher};

use self::{estimate::Estimate, include_usage::Splice};
pub use self::{json::starts_as_json, meter::Meter};
use super::client_body::ClientBody;

/// A request that meets a rule with `llm.` names.
#[derive(Clone)]
pub struct Call {
    /// There is none if the request is not a POST with a JSON body, and so costs nothing.
    estimate: Option<Estimate>,
    /// A shadow rule never changes a request.
    is_enforced: bool,
    splice: Option<Splice>,
}

impl Call {
    pub fn free() -> Self {
        Self { estimate: None, is_enforced: false, splice: None }
    }

    /// A POST whose body could not be read for a shadow rule.
    pub fn unread(length: u64) -> Self {
        Self { estimate: Some(Estimate::of_length(length)), ..Self::free() }
    }

    /// A POST. Its `Content-Type` does not matter, since some model servers pay no heed to it.
    pub fn of(path: &str, body: &[u8], is_enforced: bool) -> Self {
        if starts_as_json(body) != Some(true) {
            return Self::free();
        }
        let splice = is_enforced.then(|| Splice::of(path, body)).flatten();
        Self { estimate: Some(Estimate::of(body)), is_enforced, splice }
    }

    pub fn is_free(&self) -> bool {
        self.estimate.is_none()
    }

    /// The value of an `llm.` name at admission.
    pub fn estimate(&self, name: &str) -> Option<u64> {
        let estimate = self.estimate?;
        match name {
            "llm.input" => Some(estimate.input),
            "llm.output" => Some(estimate.output()),
            LLM_MAX_OUTPUT => Some(estimate.max_output),
            _ => None,
        }
    }

    /// Sets `stream_options.include_usage` where a stream would otherwise report no usage.
    pub fn ask_for_usage(&self, headers: &mut HeaderMap, body: &mut ClientBody) {
        let length = self.splice.clone().and_then(|Splice { part, text }| body.splice(part, text));
        if let Some(length) = length.filter(|_| headers.contains_key(CONTENT_LENGTH)) {
            headers.insert(CONTENT_LENGTH, length.into());
        }
    }

    pub fn ask_for_plain_text(&self, headers: &mut HeaderMap) {
        if self.is_enforced {
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
    }

    /// Returns what reads the answer's usage, unless the request is free.
    pub fn meter<B>(&self, response: &mut Response<B>, finisher: &mut Finisher) -> Option<Box<Meter>> {
        let Some(estimate) = self.estimate else {
            finisher.count_tokens([0; 3]);
            return None;
        };
        let meter = Meter::new(estimate, self.splice.is_some(), response.status(), response.headers());
        if meter.changes_length() {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        Some(Box::new(meter))
    }
}
