//! The four listeners.

use std::fmt;

/// Which entry point answers the requests on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Gateway,
    Api,
    Admin,
    Grpc,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Gateway, Self::Api, Self::Admin, Self::Grpc];

    /// The listener's name in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Api => "api",
            Self::Admin => "admin",
            Self::Grpc => "grpc",
        }
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::Gateway => "--listen",
            Self::Api => "--api",
            Self::Admin => "--admin",
            Self::Grpc => "--grpc",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gateway => "gateway",
            Self::Api => "API",
            Self::Admin => "admin",
            Self::Grpc => "gRPC service",
        })
    }
}
