//! An axum server that limits each user by their plan, and everyone else by their address.
//!
//! ```sh
//! cargo run -p ropeline --features axum --example axum
//! curl 'http://127.0.0.1:3000/?[1-4]'
//! curl -H 'Authorization: Bearer demo' 'http://127.0.0.1:3000/?[1-4]'
//! ```

use std::net::SocketAddr;

use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::{Extension, Router, middleware::map_request, routing::get};
use ropeline::{Decision, Limiter, Policy, tower::RateLimitLayer};

const POLICY: &str = "
rules:
  - name: api
    key: user | ip
    limits: [3/min]
    overrides:
      - { match: { plan: pro }, limits: [100/min] }
";

#[derive(Clone)]
struct Account {
    name: &'static str,
    plan: &'static str,
}

/// Stands for your own authentication.
async fn authenticate(mut request: Request) -> Request {
    if request.headers().get(AUTHORIZATION).is_some_and(|token| token == "Bearer demo") {
        request.extensions_mut().insert(Account { name: "demo", plan: "pro" });
    }
    request
}

async fn home(Extension(decision): Extension<Decision>) -> String {
    format!("Hello. Requests left: {}\n", decision.remaining().unwrap_or_default())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limiter = Limiter::builder(Policy::from_yaml(POLICY)?).build();
    let limit = RateLimitLayer::new(limiter)
        .attribute("user", |request| Some(request.extensions.get::<Account>()?.name.into()))
        .attribute("plan", |request| Some(request.extensions.get::<Account>()?.plan.into()));

    // The layer added last runs first.
    let app = Router::new().route("/", get(home)).layer(limit).layer(map_request(authenticate));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("Listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
    Ok(())
}
