//! Follows a response from its head to its last byte, and then finishes its request.

use std::borrow::Cow;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use http::{HeaderMap, StatusCode};

use crate::attributes::source::{AttributeName, Source};
use crate::limiter::permit::OpenRequest;
use crate::policy::formula::LLM_COUNTS;
use crate::{Attributes, Cost};

/// Goes with a response's body. Dropping it finishes the request, however the body has ended.
pub struct Finisher {
    open: Box<OpenRequest>,
    response: SentResponse<'static>,
}

/// A response as the attributes that a finish reads.
struct SentResponse<'a> {
    status: StatusCode,
    headers: Cow<'a, HeaderMap>,
    bytes: u64,
    /// In the order of [`LLM_COUNTS`].
    tokens: Option<[u64; 3]>,
}

impl Finisher {
    /// Takes note of the head that the client gets. A pause that it asks for goes to the store at once, ahead of
    /// any later request from this node.
    pub(crate) fn start(mut open: Box<OpenRequest>, status: StatusCode, headers: &HeaderMap) -> Box<Self> {
        open.pause(&SentResponse { status, headers: Cow::Borrowed(headers), bytes: 0, tokens: None });
        let kept = if open.reads_response_headers() { headers.clone() } else { HeaderMap::new() };
        Box::new(Self {
            open,
            response: SentResponse { status, headers: Cow::Owned(kept), bytes: 0, tokens: None },
        })
    }

    /// Counts a part of the body.
    #[inline]
    pub fn count(&mut self, bytes: usize) {
        self.response.bytes += bytes as u64;
    }

    /// States `llm.input`, `llm.cached` and `llm.output`, in that order.
    pub fn count_tokens(&mut self, tokens: [u64; 3]) {
        self.response.tokens = Some(tokens);
    }
}

impl Drop for Finisher {
    fn drop(&mut self) {
        self.open.note_response(&self.response, &Cost::default());
    }
}

/// A body that holds one stays unwind safe. A finish is one call to the store, so a panic cannot leave it half done.
impl UnwindSafe for Finisher {}
impl RefUnwindSafe for Finisher {}

impl fmt::Debug for Finisher {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Finisher").field("status", &self.response.status).finish_non_exhaustive()
    }
}

impl Attributes for SentResponse<'_> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        match (name, AttributeName::parse(name)) {
            ("status", _) => Some(self.status.as_str().as_bytes().into()),
            ("bytes", _) => Some(self.bytes.to_string().into_bytes().into()),
            (_, name) if name.source() == Source::Header => {
                Some(self.headers.get(name.field())?.as_bytes().trim_ascii().into())
            }
            _ => {
                let (_, count) =
                    LLM_COUNTS.into_iter().zip(self.tokens?).find(|(known, _)| *known == name)?;
                Some(count.to_string().into_bytes().into())
            }
        }
    }
}
