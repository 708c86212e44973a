//! WebSockets. The upgrade counts as one request, and after it bytes are copied in both directions.

use std::rc::Rc;

use http::{
    HeaderMap, HeaderValue, Method, Response,
    header::{CONNECTION, UPGRADE},
    request::Parts,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use ropeline::unstable::http::Finisher;
use tokio::io::copy_bidirectional;

use super::headers::lists;
use crate::serve::connection::{exchange::Exchange, incoming::Incoming};

pub struct Tunnel {
    client: OnUpgrade,
    exchange: Rc<Exchange>,
}

impl Tunnel {
    /// Returns a tunnel if the request asks for a WebSocket. No other upgrade is forwarded, because a tunnel
    /// to `h2c` would carry requests past the limiter.
    pub fn asked_for(head: &mut Parts, exchange: &Rc<Exchange>) -> Option<Self> {
        let client = head.extensions.remove::<OnUpgrade>()?;
        let is_websocket =
            lists(&head.headers, &UPGRADE, "websocket") && lists(&head.headers, &CONNECTION, "upgrade");
        (is_websocket && head.method == Method::GET).then(|| Self { client, exchange: Rc::clone(exchange) })
    }

    /// Joins the two sockets, once the upstream's 101 has reached the client. The request finishes when they close.
    pub fn open(self, response: &mut Response<Incoming>, finisher: Option<Box<Finisher>>) {
        announce(response.headers_mut());
        let upstream = hyper::upgrade::on(response);
        self.exchange.spawn_tunnel(async move {
            if let Ok((client, upstream)) = tokio::try_join!(self.client, upstream) {
                // An error needs no handling, because both sides see their sockets close.
                let _ = copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream)).await;
            }
            drop(finisher);
        });
    }
}

pub fn announce(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}
