//! Which paths exist, and what each asks of a caller.

use http::Method;

use super::problem::Problem;
use super::token::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Check,
    Adjust,
    Auth { suffix: &'a str },
    AuthNginx { suffix: &'a str },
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
            "/healthz" => Some(Self::Health),
            "/readyz" => Some(Self::Ready),
            "/openapi.json" => Some(Self::OpenApi),
            _ => (below("/v1/auth").map(|suffix| Self::Auth { suffix }))
                .or_else(|| below("/v1/auth-nginx").map(|suffix| Self::AuthNginx { suffix })),
        }
    }

    pub fn access(self) -> Access {
        match self {
            Self::Health | Self::Ready => Access::Open,
            Self::Auth { .. } | Self::AuthNginx { .. } => Access::TokenHeader,
            Self::Check | Self::Adjust | Self::OpenApi => Access::TokenHeaderOrBearer,
        }
    }

    pub fn check_method(self, method: &Method) -> Result<(), Problem> {
        match self {
            Self::Check | Self::Adjust if method != Method::POST => {
                Err(Problem::WrongMethod { allow: "POST" })
            }
            Self::Health | Self::Ready | Self::OpenApi if method != Method::GET && method != Method::HEAD => {
                Err(Problem::WrongMethod { allow: "GET, HEAD" })
            }
            _ => Ok(()),
        }
    }
}
