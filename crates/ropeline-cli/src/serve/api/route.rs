//! Which paths exist, and what each asks of a caller.

use http::Method;
use ropeline::unstable::http::Headers;

use crate::serve::endpoint::origin;
use crate::serve::endpoint::problem::Problem;
use crate::serve::endpoint::token::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Check,
    Adjust,
    Finish,
    Renew,
    Pause,
    Usage,
    Auth { suffix: &'a str },
    AuthNginx { suffix: &'a str },
    AuthIngressNginx { suffix: &'a str },
    Health,
    Ready,
    OpenApi,
}

impl<'a> Route<'a> {
    pub fn of(path: &'a str) -> Option<Self> {
        let below = |route| path.strip_prefix(route).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        match path {
            "/v1/check" => Some(Self::Check),
            "/v1/adjust" => Some(Self::Adjust),
            "/v1/finish" => Some(Self::Finish),
            "/v1/renew" => Some(Self::Renew),
            "/v1/pause" => Some(Self::Pause),
            "/v1/usage" => Some(Self::Usage),
            "/healthz" => Some(Self::Health),
            "/readyz" => Some(Self::Ready),
            "/openapi.json" => Some(Self::OpenApi),
            _ => (below("/v1/auth").map(|suffix| Self::Auth { suffix }))
                .or_else(|| below("/v1/auth-nginx").map(|suffix| Self::AuthNginx { suffix }))
                .or_else(|| below("/v1/auth-ingress-nginx").map(|suffix| Self::AuthIngressNginx { suffix })),
        }
    }

    pub fn access(self) -> Access {
        match self {
            Self::Health | Self::Ready => Access::Open,
            Self::Auth { .. } | Self::AuthNginx { .. } | Self::AuthIngressNginx { .. } => Access::TokenHeader,
            Self::Check
            | Self::Adjust
            | Self::Finish
            | Self::Renew
            | Self::Pause
            | Self::Usage
            | Self::OpenApi => Access::TokenHeaderOrBearer,
        }
    }

    /// Whether a browser made this call itself, for a page that could then spend or refund quota.
    pub fn is_called_by_a_page(self, headers: Headers<'_>) -> bool {
        match self {
            Self::Check | Self::Adjust | Self::Finish | Self::Renew | Self::Pause | Self::Usage => {
                origin::is_posted_by_a_page(headers)
            }
            // A proxy copies the browser's `Sec-Fetch-Site`, but it also adds `X-Forwarded-*` headers, which
            // a cross-origin page cannot send.
            Self::Auth { .. } | Self::AuthNginx { .. } | Self::AuthIngressNginx { .. } => {
                origin::is_cross_origin(headers)
                    && !["x-forwarded-for", "x-forwarded-uri"].iter().any(|name| headers.has(*name))
            }
            Self::Health | Self::Ready | Self::OpenApi => false,
        }
    }

    /// Whether the call is a JSON body that is posted.
    pub fn takes_json(self) -> bool {
        matches!(self, Self::Check | Self::Adjust | Self::Finish | Self::Renew | Self::Pause | Self::Usage)
    }

    pub fn check_method(self, method: &Method) -> Result<(), Problem> {
        match self {
            _ if self.takes_json() && method != Method::POST => Err(Problem::WrongMethod { allow: "POST" }),
            Self::Health | Self::Ready | Self::OpenApi if method != Method::GET && method != Method::HEAD => {
                Err(Problem::WrongMethod { allow: "GET, HEAD" })
            }
            _ => Ok(()),
        }
    }
}
