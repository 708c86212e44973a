//! gRPC calls, sent by h2load.

use super::CONNECTIONS;
use crate::server::{LOAD_CORE, Server, TURN, file_with, output_of, pinned};

/// Domain `edge`, and one descriptor with `user` set to `ada`.
pub const ENVOY: Call = Call {
    path: "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
    message: b"\x0a\x04edge\x12\x0d\x0a\x0b\x0a\x04user\x12\x03ada",
};

/// Key `ada`, a burst of a million, a million in each second, and a quantity of 1.
pub const THROTTLECRAB: Call = Call {
    path: "/throttlecrab.RateLimiter/Throttle",
    message: b"\x0a\x03ada\x10\xc0\x84\x3d\x18\xc0\x84\x3d\x20\x01\x28\x01",
};

/// A flag for compression, and a 32-bit length.
const PREFIX_BYTES: u64 = 5;

pub struct Call {
    path: &'static str,
    message: &'static [u8],
}

impl Call {
    /// Keeps one call open on each connection, and tells how many were answered.
    pub fn load(&self, server: &Server) -> u64 {
        let body = file_with([&[0][..], &(self.message.len() as u32).to_be_bytes(), self.message].concat());
        let mut command = pinned(LOAD_CORE, "h2load");
        command.args(["--header=content-type: application/grpc", "--header=te: trailers", "--data"]);
        command
            .arg(body.path())
            .args([format!("--clients={CONNECTIONS}"), format!("--duration={}ms", TURN.as_millis())]);
        let output = output_of(command.arg(server.url(self.path)));
        let figure_before = |word: &str| {
            let figure = output.rsplit_once(word)?.0.rsplit([' ', '(']).next()?;
            figure.parse::<u64>().ok()
        };
        match [" succeeded", " failed", ") data"].map(figure_before) {
            // A gRPC error has the status 200 too, but no message.
            [Some(answers), Some(0), Some(bytes)] if answers > 0 && bytes > answers * PREFIX_BYTES => answers,
            _ => panic!("the load broke:\n{output}"),
        }
    }
}
