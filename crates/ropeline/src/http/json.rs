//! A decision as a JSON body.
//!
//! It is what `Serialize` gives, but with the fields' names as ready text: serde looks through each for
//! something to escape, which was a sixth of the instructions of a 429.

use std::io::Write;

use serde::Serialize;

use super::response::Advice;
use crate::Decision;
use crate::clock::millis_rounded_up as ms;

/// Room for a refusal, so that it does not grow while it is written.
const CAPACITY: usize = 384;

/// `error` is the code of a refusal, which also gets a `message`.
pub(super) fn body(decision: &Decision, error: Option<&'static str>) -> Vec<u8> {
    let mut json = Json(Vec::with_capacity(CAPACITY));
    json.text("{");
    if let Some(error) = error {
        json.text(r#""error":""#).text(error).text(r#"","message":""#).advice(decision).text(r#"","#);
    }
    json.text(r#""allowed":"#).value(decision.is_allowed());
    json.text(r#","outcome":""#).text(decision.outcome().as_str());
    json.text(r#"","rule":"#).value(decision.rule());
    json.text(r#","limit":"#).value(decision.limit());
    json.text(r#","remaining":"#).value(decision.remaining());
    json.text(r#","reset_ms":"#).value(decision.reset().map(ms));
    json.text(r#","retry_after_ms":"#).value(decision.retry_after().map(ms));
    json.text(r#","delay_ms":"#).value(ms(decision.delay()));
    json.text(r#","time_ms":"#).value(decision.time_ms());
    json.text(r#","shadow_denied":"#).value(decision.shadow_denied().collect::<Vec<_>>());
    json.text(r#","degraded":"#).value(decision.is_degraded());
    json.text("}");
    json.0
}

/// Writing text and numbers to a `Vec` cannot fail.
struct Json(Vec<u8>);

impl Json {
    /// Only for Ropeline's own words, which need no escaping.
    #[inline]
    fn text(&mut self, text: &'static str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn advice(&mut self, decision: &Decision) -> &mut Self {
        let _ = write!(self.0, "{}", Advice(decision));
        self
    }

    #[inline]
    fn value(&mut self, value: impl Serialize) {
        let _ = serde_json::to_writer(&mut self.0, &value);
    }
}
