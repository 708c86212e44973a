//! The body that is arriving on an HTTP/2 stream, from a client or from the upstream.

use std::{
    collections::VecDeque,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::RecvStream;
use http::{HeaderMap, header::CONTENT_LENGTH};
use hyper::body::Frame;
use tokio::{runtime::Handle, sync::oneshot, time::timeout};

/// How long the rest of an unwanted request is discarded before its stream is reset.
const LINGER_TIME: Duration = Duration::from_secs(1);

/// Unread frames are gathered in blocks of up to this size.
const BLOCK_BYTES: usize = 16 << 10;

pub struct Http2Body {
    /// It is `None` after the end.
    stream: Option<RecvStream>,
    /// What has been taken from `stream` and not yet read. It still counts against the sender's window.
    gathered: VecDeque<Vec<u8>>,
    /// The task that last waited for a frame. h2 wakes only the latest waker, so gathering must use this one.
    reader: Waker,
    bytes_left: Option<u64>,
    is_request: bool,
    on_first_read: Option<oneshot::Sender<()>>,
}

impl Http2Body {
    /// `on_first_read` is told when somebody asks for the body.
    pub fn request(
        headers: &HeaderMap,
        stream: RecvStream,
        on_first_read: Option<oneshot::Sender<()>>,
    ) -> Self {
        let mut body = Self::response(headers, stream);
        (body.is_request, body.on_first_read) = (true, on_first_read);
        body
    }

    pub fn response(headers: &HeaderMap, stream: RecvStream) -> Self {
        Self {
            stream: Some(stream),
            gathered: VecDeque::new(),
            reader: Waker::noop().clone(),
            // h2 holds the sender to this length.
            bytes_left: headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()),
            is_request: false,
            on_first_read: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.gathered.is_empty() && self.stream.as_ref().is_none_or(RecvStream::is_end_stream)
    }

    pub fn bytes_left(&self) -> Option<u64> {
        self.bytes_left
    }

    /// Copies the unread frames out of h2, and returns the memory that all the unread bytes then take.
    ///
    /// Inside h2, each frame keeps alive the whole buffer that it was read into. If other frames lie between
    /// them, a body of single bytes would take kilobytes for each.
    pub fn gather(&mut self) -> usize {
        let mut cx = Context::from_waker(&self.reader);
        // h2 reports an error or the end again when the reader gets there.
        while let Some(stream) = &mut self.stream
            && let Poll::Ready(Some(Ok(data))) = stream.poll_data(&mut cx)
        {
            match self.gathered.back_mut() {
                _ if data.is_empty() => {}
                Some(block) if block.len() + data.len() <= BLOCK_BYTES => block.extend_from_slice(&data),
                _ => self.gathered.push_back(data.to_vec()),
            }
        }
        self.gathered.iter().map(Vec::capacity).sum()
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Some(stream) = &mut self.stream else { return Poll::Ready(None) };
        if let Some(listener) = self.on_first_read.take() {
            let _ = listener.send(());
        }
        self.reader.clone_from(cx.waker());
        let data = match self.gathered.pop_front() {
            Some(block) => Some(block.into()),
            None => ready!(stream.poll_data(cx)?),
        };
        if let Some(data) = data {
            // This fails only on a stream that has been reset, which a later poll reports.
            let _ = stream.flow_control().release_capacity(data.len());
            self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(data.len() as u64));
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        let trailers = ready!(stream.poll_trailers(cx))?;
        self.stream = None;
        Poll::Ready(trailers.map(Frame::trailers).map(Ok))
    }
}

/// Dropping an unfinished request would reset its stream right after the answer. That is allowed, but curl 7 then
/// throws the answer away. So the client gets a moment to read it, and to end the upload itself.
impl Drop for Http2Body {
    fn drop(&mut self) {
        let Some(mut stream) = self.stream.take() else { return };
        if !self.gathered.is_empty() {
            let _ = stream.flow_control().release_capacity(self.gathered.iter().map(Vec::len).sum());
        }
        if self.is_request
            && !stream.is_end_stream()
            && let Ok(runtime) = Handle::try_current()
        {
            let discard = async move {
                while let Some(Ok(data)) = stream.data().await {
                    let _ = stream.flow_control().release_capacity(data.len());
                }
            };
            runtime.spawn(async { timeout(LINGER_TIME, discard).await });
        }
    }
}
