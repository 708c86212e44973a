//! Reading a JSON body, within limits of size and time.

use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use ropeline::unstable::http::Headers;
use serde::Deserialize;
use serde_path_to_error::{Path, Segment};

use super::problem::Problem;
use crate::serve::connection::lazy_poll::lazy_timeout;

pub const MAX_BODY_BYTES: usize = 64 * 1024;
pub const MAX_BODY_TIME: Duration = Duration::from_secs(10);

pub async fn read_json<B>(headers: &HeaderMap, body: B) -> Result<Bytes, Problem>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    expect_json(headers.into(), body.size_hint().lower())?;
    match lazy_timeout(MAX_BODY_TIME, pin!(read_whole(Limited::new(body, MAX_BODY_BYTES)))).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Problem::BodyTooLarge),
        Ok(Err(error)) => Err(Problem::Invalid(format!("The body is incomplete: {error}"))),
        Err(_) => Err(Problem::BodyTooSlow),
    }
}

/// Refuses a body that is not declared as JSON, or is longer than is allowed.
pub fn expect_json(headers: Headers<'_>, length: u64) -> Result<(), Problem> {
    // Requiring JSON forces a CORS preflight. A web page could post a form or plain text to a loopback port
    // without one.
    let declared = headers.first(CONTENT_TYPE).filter(|value| value.is_ascii());
    let media_type = declared.and_then(|value| value.split(|&byte| byte == b';').next());
    if !media_type.is_some_and(|media_type| media_type.trim_ascii().eq_ignore_ascii_case(b"application/json"))
    {
        return Err(Problem::NotJson);
    }
    if length > MAX_BODY_BYTES as u64 { Err(Problem::BodyTooLarge) } else { Ok(()) }
}

/// Copies the pieces of a body together as they arrive, unless there is only one. Keeping them would keep a read
/// buffer alive for each, and a client can send one byte at a time.
async fn read_whole<B: Body<Data = Bytes>>(body: B) -> Result<Bytes, B::Error> {
    let (mut body, mut whole) = (pin!(body), Vec::new());
    while let Some(frame) = body.frame().await {
        match frame?.into_data() {
            Ok(piece) if whole.is_empty() && body.is_end_stream() => return Ok(piece),
            Ok(piece) => whole.extend_from_slice(&piece),
            Err(_trailers) => {}
        }
    }
    Ok(whole.into())
}

/// Reads a call that borrows from `json`, or says which field is wrong.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    let text =
        str::from_utf8(json).map_err(|error| Problem::Invalid(format!("The body is not UTF-8: {error}")))?;
    let text = text.trim_start_matches('\u{feff}');
    // serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err(Problem::Invalid(
            "The body must be a JSON object, with fields such as `attributes`.".into(),
        ));
    }
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path allocates, so only a call that has already failed pays for it.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let fault = if error.is_data() { "The call is invalid" } else { "The body is not valid JSON" };
        Problem::Invalid(match tracked.as_ref().map_err(|tracked| tracked.path()) {
            Err(path) if names_a_field(path) => {
                format!("{fault} at `{path}`: {error}")
            }
            _ => format!("{fault}: {error}"),
        })
    })
}

fn names_a_field(path: &Path) -> bool {
    matches!(path.iter().next_back(), Some(Segment::Map { .. }))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use http::HeaderValue;
    use hyper::body::Frame;
    use tokio::time::Instant;

    use super::*;

    /// A body of unstated length that sends this many spaces and then stalls.
    struct Stalling(usize);

    impl Body for Stalling {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            match std::mem::take(&mut self.0) {
                0 => Poll::Pending,
                length => Poll::Ready(Some(Ok(Frame::data(vec![b' '; length].into())))),
            }
        }
    }

    #[test]
    fn only_json_that_is_declared_in_ascii_is_read() {
        for (declared, expected) in [
            ("Application/JSON ; charset=utf-8", Ok(())),
            ("application/json; charset=é", Err(Problem::NotJson)),
            ("text/plain", Err(Problem::NotJson)),
        ] {
            let lines = [httparse::Header { name: "Content-Type", value: declared.as_bytes() }];
            assert_eq!(expect_json(Headers::Lines(&lines), 0), expected, "{declared}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_never_ends_is_refused_for_its_size_or_its_time() {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let start = Instant::now();
        assert_eq!(read_json(&headers, Stalling(MAX_BODY_BYTES + 1)).await, Err(Problem::BodyTooLarge));
        assert_eq!(start.elapsed(), Duration::ZERO);
        assert_eq!(read_json(&headers, Stalling(MAX_BODY_BYTES)).await, Err(Problem::BodyTooSlow));
        assert_eq!(start.elapsed().as_secs(), MAX_BODY_TIME.as_secs());
    }
}
