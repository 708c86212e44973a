//! A request's body and its answer's, which tell their [`Exchange`] what passes through them.

use std::{
    cell::{Cell, OnceCell},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use http::{Request, Response};
use hyper::body::{Body, Frame, SizeHint};

use super::{
    account::Account,
    exchange::{Exchange, Upload, head_size},
    incoming::{BodyError, Incoming, Unread},
};
use crate::serve::holder::Holder;

/// Over HTTP/2, a client that takes no more than this at a time does not count as reading its answer.
const TRICKLE_BYTES: usize = 64;

/// Opens the exchange of a request that has just arrived.
pub fn open(account: &Rc<Account>, request: Request<Incoming>) -> (Request<RequestBody>, Answering) {
    let headers = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let head = head_size(target + headers.sum::<usize>(), request.headers().len());
    let answering = Answering(Exchange::open(account, head, request.body().unread()));
    (request.map(|body| answering.receive(body)), answering)
}

/// The exchange of a request that has arrived whole. One that is answered at once holds nothing, and so never
/// opens it.
pub struct LazyExchange<'a> {
    account: &'a Rc<Account>,
    head: usize,
    holder: Cell<Option<Holder>>,
    answering: OnceCell<Answering>,
}

impl<'a> LazyExchange<'a> {
    pub fn new(account: &'a Rc<Account>, head: usize) -> Self {
        Self { account, head, holder: Cell::new(None), answering: OnceCell::new() }
    }

    /// See [`Exchange::set_holder`]. It must come before the exchange is opened.
    pub fn set_holder(&self, holder: Holder) {
        self.holder.set(Some(holder));
    }

    pub fn open(&self) -> &Answering {
        self.answering.get_or_init(|| self.new_answering())
    }

    pub fn take(&mut self) -> Answering {
        self.answering.take().unwrap_or_else(|| self.new_answering())
    }

    fn new_answering(&self) -> Answering {
        let exchange = Exchange::open(self.account, self.head, Unread::default());
        self.holder.get().into_iter().for_each(|holder| exchange.set_holder(holder));
        Answering(exchange)
    }
}

pub struct RequestBody {
    body: Incoming,
    exchange: Rc<Exchange>,
    /// A chunked body shows its end only by being polled.
    has_ended: bool,
}

impl RequestBody {
    pub fn exchange(&self) -> &Rc<Exchange> {
        &self.exchange
    }

    fn leave_unattended(&self) {
        self.exchange.set_upload(match self.body.is_end_stream() {
            true => Upload::Ended,
            false => Upload::Unattended { remaining: self.body.size_hint().upper() },
        });
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        self.has_ended |= matches!(polled, Poll::Ready(None));
        match &polled {
            Poll::Ready(Some(Ok(frame))) => {
                self.exchange.upload_was_read(frame.data_ref().map_or(0, Bytes::len));
                self.leave_unattended();
            }
            Poll::Ready(_) => self.exchange.set_upload(Upload::Ended),
            Poll::Pending => self.exchange.set_upload(Upload::Awaited),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if matches!(&self.body, Incoming::Http1(body) if !self.has_ended && !body.is_end_stream()) {
            self.exchange.account().abandon_upload();
        }
        self.exchange.set_upload(Upload::Ended);
    }
}

/// Lives from the arrival of a request's headers until the whole answer has been taken, or given up.
pub struct Answering(Rc<Exchange>);

impl Answering {
    pub fn account(&self) -> &Account {
        self.0.account()
    }

    pub fn receive(&self, body: Incoming) -> RequestBody {
        let body = RequestBody { body, exchange: Rc::clone(&self.0), has_ended: false };
        body.leave_unattended();
        body
    }

    pub fn with<B>(self, response: Response<B>) -> Response<ResponseBody<B>> {
        self.0.start_answer();
        response.map(|body| ResponseBody { body, answering: self })
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.end_answer();
    }
}

pub struct ResponseBody<B> {
    body: B,
    answering: Answering,
}

impl<B: Body<Data = Bytes> + Unpin> Body for ResponseBody<B> {
    type Data = Unsent;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Unsent>, B::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let count = |bytes: Bytes| {
            let (exchange, size) = (Rc::clone(&self.answering.0), bytes.len());
            if size > 0 {
                exchange.add_unsent(size, self.body.size_hint().upper());
            }
            Unsent { bytes, size, exchange }
        };
        polled.map_ok(|frame| frame.map_data(count))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A piece of an answer. It is dropped once it is written, which can be long after its body was.
pub struct Unsent {
    bytes: Bytes,
    size: usize,
    exchange: Rc<Exchange>,
}

impl Buf for Unsent {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        let account = self.exchange.account();
        // The end of a piece is noted when it is dropped.
        if account.is_http2() && count > TRICKLE_BYTES && !self.bytes.is_empty() {
            account.client().note_reading();
        }
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if self.size > 0 {
            self.exchange.remove_unsent(self.size);
        }
    }
}
