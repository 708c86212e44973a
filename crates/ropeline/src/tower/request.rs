//! From a request's head to its permit, or to the answer that turns it away.

use std::borrow::Cow;

use bytes::Bytes;
use http::Response;
use http::header::ORIGIN;
use http::request::Parts;

use super::frameworks::{NO_PEER, whole_uri};
use super::layer::{Reader, Settings};
use super::service::sleep;
use crate::Limiter;
use crate::attributes::source::AttributeName;
use crate::http::grpc::{Caller, Code};
use crate::http::supplied::{Supplied, Supplier};
use crate::http::{Follow, HttpPermit, HttpRequest, Rejection, RequestHead};

/// Returns the permit for a request or, as the error, the layer's own answer.
pub(super) async fn admit<'a>(
    settings: &Settings,
    limiter: &'a Limiter,
    head: &Parts,
) -> Result<HttpPermit<'a>, Response<Bytes>> {
    let peer = (settings.peer)(head);
    let http = HttpRequest::new(
        &RequestHead::new(&head.method, whole_uri(head), &head.headers),
        peer,
        limiter.policy(),
    );
    let request = Supplied::new(http, Readers(settings, head));
    if let Some(mut error) = request.check_peer(limiter, NO_PEER) {
        Caller::of(&head.headers)
            .into_iter()
            .for_each(|caller| caller.error(Code::Internal, NO_PEER, &mut error));
        return Err(error);
    }
    let admission =
        HttpPermit::admit(limiter, &request, &(settings.cost)(head), Follow::ToTheEnd, sleep).await;
    admission.map_err(|rejection| reject(&rejection, settings, limiter, head))
}

pub(super) fn reject(
    rejection: &Rejection,
    settings: &Settings,
    limiter: &Limiter,
    head: &Parts,
) -> Response<Bytes> {
    let mut response = rejection.response(limiter.policy(), head.headers.get(ORIGIN));
    if let Rejection::Refused(decision) = rejection {
        (settings.on_refusal)(head, decision, &mut response);
    }
    if let Some(caller) = Caller::of(&head.headers) {
        caller.reject(rejection, &mut response);
    }
    response
}

/// The readers that the application has given the layer, with the request that they read.
struct Readers<'a>(&'a Settings, &'a Parts);

impl Readers<'_> {
    fn reader(&self, wanted: AttributeName<'_>) -> Option<&Reader<Option<String>>> {
        self.0.attributes.iter().find(|(name, _)| name == wanted.as_str()).map(|(_, read)| read)
    }
}

impl Supplier for Readers<'_> {
    fn supplies(&self, name: AttributeName<'_>) -> bool {
        self.reader(name).is_some()
    }

    fn value(&self, name: AttributeName<'_>) -> Option<Cow<'_, str>> {
        self.reader(name)?(self.1).map(Cow::Owned)
    }
}
