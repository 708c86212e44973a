//! Takes an admitted request to the upstream, and brings back the answer with the rate limit headers.

use std::rc::Rc;

use bytes::Bytes;
use http::{Request, Response, StatusCode, Version, request::Parts};
use hyper::body::Body;
use ropeline::{
    Policy,
    unstable::http::{Headers, HttpPermit},
};

use super::{
    Download, Gateway,
    client_body::ClientBody,
    failure::Failure,
    headers,
    llm::Call,
    tunnel::{self, Tunnel},
    upload::Upload,
};
use crate::serve::connection::{client::Client, drain_body, ordinary::OrdinaryRequest};

/// What is known of a request once it may go ahead.
pub struct Admitted<'a, 'limiter> {
    pub permit: &'a mut HttpPermit<'limiter>,
    /// Present if the request meets a rule with `llm.` names.
    pub call: Option<Box<Call>>,
    pub client: &'a Client,
    pub policy: &'a Policy,
    /// The request as it arrived, if that is still at hand. A retry then needs no copy of the head.
    pub original: Option<&'a OrdinaryRequest<'a>>,
}

impl Gateway {
    /// Returns the upstream's answer or, as the error, the gateway's own.
    pub(super) async fn forward(
        &self,
        mut admitted: Admitted<'_, '_>,
        mut head: Parts,
        mut body: ClientBody,
    ) -> Result<Response<Download>, Response<Bytes>> {
        if let Some(call) = &admitted.call {
            call.ask_for_usage(&mut head.headers, &mut body);
        }
        let has_upload = !body.has_arrived() && drain_body::blocks_connection(head.version, &body);
        let origin = Headers::from(&head.headers).origin(admitted.policy);
        let mut answer = async {
            let Admitted { permit, call, client, policy, original } = &mut admitted;
            if permit.has_waited() && client.has_disconnected() {
                return Err(Failure::ClientDisconnected);
            }
            let exchange = Rc::clone(body.exchange());
            exchange.set_forwarded(self.forwarded.enter(&exchange).ok_or(Failure::TooManyForwarded)?);
            let (tunnel, body_length) = (Tunnel::asked_for(&mut head, &exchange), body.size_hint().exact());
            self.prepare_head(&mut head, body_length, client, policy)?;
            if tunnel.is_some() {
                tunnel::announce(&mut head.headers);
            }
            if let Some(call) = call {
                call.ask_for_plain_text(&mut head.headers);
            }
            let (client, policy) = (*client, *policy);
            let head_again = original.map(|original| {
                move || {
                    let mut head = original.to_parts().ok()?;
                    self.prepare_head(&mut head, body_length, client, policy).ok().map(|()| head)
                }
            });

            let (mut response, lease) =
                self.send(Request::from_parts(head, Upload::new(body)), head_again).await?;
            exchange.expect_download(&response);
            let mut finisher = permit.respond(response.status(), response.headers());
            let meter = call.as_ref().and_then(|call| call.meter(&mut response, finisher.as_deref_mut()?));
            headers::prepare_response(response.headers_mut());
            *response.version_mut() = Version::HTTP_11;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                tunnel.ok_or(Failure::UnaskedUpgrade)?.open(&mut response, finisher.take());
            }
            if has_upload && lease.stops_upload() {
                drain_body::announce_close(&mut response);
            }
            Ok(response.map(|body| Download::new(body, lease, finisher, meter)))
        }
        .await
        .map_err(|failure| admitted.fail(failure, has_upload));
        let headers = match &mut answer {
            Ok(forwarded) => forwarded.headers_mut(),
            Err(own_answer) => own_answer.headers_mut(),
        };
        admitted.permit.add_headers(origin.as_ref(), headers);
        answer
    }

    /// Turns the client's head into the upstream's.
    fn prepare_head(
        &self,
        head: &mut Parts,
        body_length: Option<u64>,
        client: &Client,
        policy: &Policy,
    ) -> Result<(), Failure> {
        headers::prepare_request(head, body_length, client, policy, &self.upstream);
        head.version = Version::HTTP_11;
        self.upstream.prefix_path(&mut head.uri).map_err(|_| Failure::BadTarget)
    }
}

impl Admitted<'_, '_> {
    /// The gateway's own answer. It has no body to wait for, so the request finishes at once.
    fn fail(&mut self, failure: Failure, has_upload: bool) -> Response<Bytes> {
        let has_client = !matches!(failure, Failure::ClientDisconnected);
        let used_no_tokens =
            self.call.as_ref().is_some_and(|call| call.is_free() || !failure.leaves_work_running());
        let mut own_answer = failure.report();
        if has_client
            && let Some(mut finisher) = self.permit.respond(own_answer.status(), own_answer.headers())
            && used_no_tokens
        {
            finisher.count_tokens([0; 3]);
        }
        if has_upload {
            drain_body::announce_close(&mut own_answer);
        }
        own_answer
    }
}
