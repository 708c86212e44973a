//! What axum and tonic leave in a request's extensions. Their types stay in this file, so that the public
//! interface is tied to no version of either.

use std::net::IpAddr;

use http::Uri;
use http::request::Parts;

/// The error when a rule needs `ip` and there is none.
pub(super) const NO_PEER: &str = "The rate limit policy reads `ip`, but the server supplied no peer address. \
    With axum 0.8, turn on ropeline's feature `axum` and serve \
    `app.into_make_service_with_connect_info::<SocketAddr>()`. With tonic 0.14, turn on the feature `tonic`. \
    Otherwise, use `RateLimitLayer::peer`.";

#[cfg_attr(not(any(feature = "axum", feature = "tonic")), expect(unused_variables))]
pub(super) fn peer(request: &Parts) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    {
        use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};
        use std::net::SocketAddr;

        let real = request.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0);
        let mock = || request.extensions.get::<MockConnectInfo<SocketAddr>>().map(|info| info.0);
        if let Some(address) = real.or_else(mock) {
            return Some(address.ip());
        }
    }
    // tonic supplies this for its TLS connections too.
    #[cfg(feature = "tonic")]
    if let Some(info) = request.extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return info.remote_addr().map(|address| address.ip());
    }
    None
}

/// The URI as the client sent it. A nested axum router strips its prefix, but a policy names whole paths.
pub(super) fn whole_uri(request: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = request.extensions.get::<axum::extract::OriginalUri>() {
        return &original.0;
    }
    &request.uri
}
