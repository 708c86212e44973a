//! Accepts connections, finds each a [slot](crate::serve::connection::slots), and distributes them among the workers,
//! which [serve](serving) them.

mod frames;
mod http1;
mod http2_server;
mod listening_socket;
mod rewound;
pub mod serving;
pub mod tls;

use std::{fmt, io, net::IpAddr, sync::Arc, time::Duration};

use anyhow::anyhow;
use tokio::{select, sync::mpsc::UnboundedSender};

use self::{
    listening_socket::{ListeningSocket, Stream},
    tls::Tls,
};
use super::{
    capacity::Bounds,
    connection::slots::{Slot, Slots},
    flag_values::Address,
    holder::Holder,
    observe::ThrottledLog,
    process::{
        reload::CurrentPolicy,
        shutdown::{Lifecycle, Phase},
    },
    role::Role,
};

/// The pause after a failed accept. The usual cause is a lack of file descriptors, so an immediate retry
/// would fail too.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// The channel that passes connections to a worker. It needs no bound of its own, because each connection in
/// it holds one of a listener's slots.
pub type Inbox = UnboundedSender<Accepted>;

/// A connection on its way to a worker.
pub struct Accepted {
    pub stream: Stream,
    pub peer: IpAddr,
    pub role: Role,
    pub tls: Option<Arc<Tls>>,
    pub slot: Slot,
}

pub struct Listener {
    socket: ListeningSocket,
    address: Address,
    role: Role,
    tls: Option<Arc<Tls>>,
    slots: Arc<Slots>,
    current: Arc<CurrentPolicy>,
    log: ThrottledLog,
}

impl Listener {
    pub fn bind(
        role: Role,
        address: &Address,
        bounds: Bounds,
        current: Arc<CurrentPolicy>,
    ) -> anyhow::Result<Self> {
        let socket = ListeningSocket::bind(address).map_err(|error| {
            let flag = role.flag();
            let or_off = if role == Role::Gateway { "" } else { ", or `off`" };
            anyhow!("the {role} cannot listen on {address}: {error}; give {flag} another address{or_off}")
        })?;
        Ok(Self {
            address: socket.address()?,
            socket,
            role,
            tls: None,
            slots: Slots::new(role, bounds),
            current,
            log: ThrottledLog::new(),
        })
    }

    /// Only the gateway speaks TLS.
    pub fn with_tls(self, tls: Option<&Arc<Tls>>) -> Self {
        Self { tls: tls.filter(|_| self.role == Role::Gateway).cloned(), ..self }
    }

    /// Accepts until the server drains, and returns once every connection has closed, tunnels included.
    pub async fn run(self, workers: Vec<Inbox>, lifecycle: Lifecycle) {
        select! {
            // Closing the port resets the connections in its backlog, so accepting them has priority.
            biased;
            () = self.dispatch_round_robin(&workers) => {}
            () = lifecycle.reached(Phase::Draining) => {}
        }
        drop(self.socket);
        self.slots.all_closed().await;
    }

    /// Passes connections to the workers in turn. `SO_REUSEPORT` is not used, because it spreads a small
    /// number of connections unevenly. It would also let a second server bind the same port unnoticed, which
    /// would double every limit.
    async fn dispatch_round_robin(&self, workers: &[Inbox]) {
        for worker in workers.iter().cycle() {
            if worker.send(self.next().await).is_err() {
                self.log.warn(format_args!("a worker has stopped, so a connection was closed"));
            }
        }
    }

    async fn next(&self) -> Accepted {
        loop {
            match self.accept().await {
                Ok(accepted) => return accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.log.warn(format_args!("the {} cannot accept a connection: {error}", self.role));
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    }

    async fn accept(&self) -> io::Result<Accepted> {
        let permit = self.slots.reserve_socket().await.map_err(io::Error::other)?;
        let (stream, peer) = self.socket.accept().await?;
        let holder = Holder::at(Some(peer), self.current.limiter().policy());
        let slot = self.slots.admit(holder, permit);
        Ok(Accepted { stream, peer, role: self.role, tls: self.tls.clone(), slot })
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.address {
            Address::Unix(_) => "",
            Address::Tcp(_) if self.tls.is_some() => "https://",
            Address::Tcp(_) => "http://",
        };
        write!(f, "{} listening on {scheme}{}", self.role, self.address)
    }
}
