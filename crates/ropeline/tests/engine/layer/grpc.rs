//! A tonic client, and a tonic server behind the layer.

use axum::http::StatusCode;
use ropeline::tower::RateLimitLayer;
use testbed::Redis;
use tonic::service::LayerExt;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_client::HealthClient};
use tonic_health::server::health_reporter;

use super::{TWO_PER_ADDRESS, hello, layer, layer_on, listen};

struct Client(HealthClient<Channel>);

impl Client {
    async fn of_server_behind(layer: RateLimitLayer) -> Self {
        let (listener, address) = listen().await;
        let router = Server::builder().layer(layer).add_service(health_reporter().1);
        tokio::spawn(router.serve_with_incoming(TcpIncoming::from(listener)));
        Self::to(address).await
    }

    async fn to(address: std::net::SocketAddr) -> Self {
        let endpoint = Channel::from_shared(format!("http://{address}")).unwrap();
        Self(HealthClient::new(endpoint.connect().await.unwrap()))
    }

    async fn call(&mut self) -> Result<Response<HealthCheckResponse>, Status> {
        self.0.check(HealthCheckRequest::default()).await
    }
}

#[tokio::test]
async fn a_refusal_is_resource_exhausted_with_the_wait() {
    let yaml = "rules: [{ name: r, match: { path: /grpc.health.v1.Health/Check }, key: ip,
                          limits: [{ rate: 7/min, burst: 1 }] }]";
    let mut client = Client::of_server_behind(layer(yaml)).await;
    assert_eq!(client.call().await.unwrap().metadata().get("x-ratelimit-remaining").unwrap(), "0");
    let status = client.call().await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(status.message(), "Too many requests. Try again in 9 seconds.");
    assert_eq!(status.metadata().get("retry-after").unwrap(), "9");
    assert_eq!(status.metadata().get("grpc-retry-pushback-ms").unwrap(), "8572");
}

#[tokio::test]
async fn one_service_can_have_a_layer_of_its_own() {
    let (listener, address) = listen().await;
    let service = layer(TWO_PER_ADDRESS).cost(|_| 2).named_layer(health_reporter().1);
    tokio::spawn(Server::builder().add_service(service).serve_with_incoming(TcpIncoming::from(listener)));
    let mut client = Client::to(address).await;
    client.call().await.unwrap();
    assert_eq!(client.call().await.unwrap_err().code(), Code::ResourceExhausted);
}

#[tokio::test]
async fn a_cost_that_never_fits_forbids_retries_whatever_replaces_the_refusal() {
    let layer = layer(TWO_PER_ADDRESS).cost(|_| 3).on_refusal(|_, _, response| {
        *response.status_mut() = StatusCode::FORBIDDEN;
        response.headers_mut().insert("x-help", "upgrade".try_into().unwrap());
    });
    let status = Client::of_server_behind(layer).await.call().await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(status.metadata().get("grpc-retry-pushback-ms").unwrap(), "-1");
    assert_eq!(status.metadata().get("x-help").unwrap(), "upgrade");
}

#[tokio::test]
async fn a_call_that_cannot_be_decided_says_why() {
    let mut client = Client::of_server_behind(layer(TWO_PER_ADDRESS).peer(|_| None)).await;
    let status = client.call().await.unwrap_err();
    assert_eq!(status.code(), Code::Internal);
    assert!(status.message().contains("RateLimitLayer::peer"), "{status}");

    let layer = layer("rules: [{ name: r, key: header.x-key, limits: [1/min] }]");
    let mut request = Request::new(HealthCheckRequest::default());
    for key in ["a", "b"] {
        request.metadata_mut().append("x-key", key.parse().unwrap());
    }
    let status = Client::of_server_behind(layer).await.0.check(request).await.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument);
    assert!(status.message().contains("header.x-key"), "{status}");
}

#[tokio::test]
async fn failing_closed_is_unavailable() {
    let mut redis = Redis::start();
    let mut client = Client::of_server_behind(layer_on(&redis)).await;
    client.call().await.unwrap();
    redis.kill();
    let status = client.call().await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert_eq!(status.metadata().get("retry-after").unwrap(), "1");
}

#[tokio::test]
async fn a_browser_may_read_the_status_of_a_grpc_web_refusal() {
    let layer = layer(&format!("cors_origins: ['*']\n{TWO_PER_ADDRESS}")).cost(|_| 3);
    let server = super::Server::axum(hello().layer(layer)).await;
    let sent = [("content-type", "application/grpc-web+proto"), ("origin", "https://app.example")];
    let answer = server.get("/", &sent).await;
    assert_eq!((answer.status().as_u16(), answer.body().as_str()), (200, ""));
    assert_eq!(answer.headers()["content-type"], sent[0].1);
    assert_eq!(answer.headers()["grpc-status"], "8");
    let exposed = answer.headers().get_all("access-control-expose-headers");
    assert!(exposed.iter().any(|names| names.to_str().unwrap().contains("grpc-status")));
}
