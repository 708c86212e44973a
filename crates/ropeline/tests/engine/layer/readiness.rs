//! Tower's contract and a leaky bucket's delay, on tokio's paused clock. `ConcurrencyLimit` panics if it is
//! called before it is ready.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::{Request, Response};
use tokio::time::{Instant, timeout};
use tower::limit::ConcurrencyLimit;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::layer;

const MOMENT: Duration = Duration::from_millis(1);

async fn empty(_: Request<()>) -> Result<Response<()>, Infallible> {
    Ok(Response::new(()))
}

fn request(path: &str) -> Request<()> {
    Request::get(path).body(()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn readiness_is_the_inner_services_and_a_refusal_gives_it_back() {
    let layer = layer("rules: [{ name: r, key: path, limits: [1/min] }]");
    let mut service = layer.layer(ConcurrencyLimit::new(service_fn(empty), 1));
    for status in [200, 429, 429] {
        let answer = timeout(MOMENT, service.ready()).await.unwrap().unwrap().call(request("/"));
        assert!(timeout(MOMENT, service.ready()).await.is_err(), "the only place is taken");
        assert_eq!(answer.await.unwrap().status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_request_is_held_for_its_delay_and_takes_no_place_meanwhile() {
    let layer =
        layer("rules: [{ name: r, key: path, limits: [{ rate: 1/s, algorithm: leaky_bucket, queue: 3 }] }]");
    let mut service = layer.layer(ConcurrencyLimit::new(service_fn(empty), 1));
    let start = Instant::now();
    let mut answers = Vec::new();
    for path in ["/busy", "/busy", "/busy", "/other"] {
        let answer = service.ready().await.unwrap().call(request(path));
        answers.push(tokio::spawn(async move { (answer.await.unwrap().status(), start.elapsed()) }));
    }
    for (answer, seconds) in answers.into_iter().zip([0, 1, 2, 0]) {
        let (status, waited) = answer.await.unwrap();
        assert_eq!((status.as_u16(), waited), (200, Duration::from_secs(seconds)));
    }
}

#[tokio::test]
async fn the_inner_services_error_passes_through() {
    let broken = service_fn(|_| async { Err::<Response<()>, _>("broken") });
    let service = layer("rules: [{ name: r, key: path, limits: [1/min] }]").layer(broken);
    assert_eq!(service.oneshot(request("/")).await.unwrap_err(), "broken");
}
