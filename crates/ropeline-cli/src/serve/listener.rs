//! Accepts connections and deals them to the workers.

use std::{fmt, io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::anyhow;
use tokio::{
    net::{TcpListener, TcpSocket},
    select,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc::UnboundedSender},
};

use super::{
    quiet_log::QuietLog,
    shutdown::{Lifecycle, Phase},
    tls::Tls,
};

const BACKLOG: u32 = 4096;

/// Connections past the limit that are being told so. Any more are closed without a word.
const OVERFLOW_PLACES: usize = 256;

/// A failed accept, most often for want of a file descriptor, would fail again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// Every connection in it holds one of a listener's places, which is what bounds it.
pub type Inbox = UnboundedSender<Accepted>;

/// Who answers the requests on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Gateway,
    Api,
    Admin,
    Grpc,
    /// The listener is full, and says so.
    Overflow,
}

impl Role {
    fn flag(self) -> &'static str {
        match self {
            Self::Gateway | Self::Overflow => "--listen",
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
            Self::Overflow => "overflow",
        })
    }
}

/// A connection on its way to a worker.
pub struct Accepted {
    pub stream: std::net::TcpStream,
    pub peer: SocketAddr,
    pub role: Role,
    pub tls: Option<Arc<Tls>>,
    pub place: OwnedSemaphorePermit,
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    role: Role,
    tls: Option<Arc<Tls>>,
    max_connections: u32,
    places: Arc<Semaphore>,
    overflow_places: Arc<Semaphore>,
    log: QuietLog,
}

impl Listener {
    pub fn bind(role: Role, address: SocketAddr, max_connections: u32) -> anyhow::Result<Self> {
        let socket = listen(address).map_err(|error| {
            let flag = role.flag();
            let or_off = if role == Role::Gateway { "" } else { ", or `off`" };
            anyhow!("the {role} cannot listen on {address}: {error}; give {flag} another address{or_off}")
        })?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            role,
            tls: None,
            max_connections,
            places: Arc::new(Semaphore::new(max_connections as usize)),
            overflow_places: Arc::new(Semaphore::new(OVERFLOW_PLACES)),
            log: QuietLog::new(),
        })
    }

    /// Only the gateway speaks TLS.
    pub fn secured_by(self, tls: Option<&Arc<Tls>>) -> Self {
        Self { tls: tls.filter(|_| self.role == Role::Gateway).cloned(), ..self }
    }

    /// Accepts until the server drains, and returns once every connection has closed, tunnels included.
    pub async fn deal(self, workers: Vec<Inbox>, lifecycle: Lifecycle) {
        select! {
            // Closing the port resets the connections in its backlog, so they are taken first.
            biased;
            () = self.deal_in_turn(&workers) => {}
            () = lifecycle.reached(Phase::Draining) => {}
        }
        drop(self.socket);
        drop(self.places.acquire_many(self.max_connections).await);
    }

    /// Gives each worker a connection in turn. `SO_REUSEPORT` would spread a few connections unevenly, and
    /// would let a second server take half the traffic of a port, and so double every limit, unnoticed.
    async fn deal_in_turn(&self, workers: &[Inbox]) {
        for worker in workers.iter().cycle() {
            if worker.send(self.next().await).is_err() {
                self.log.warn(format_args!("a worker has stopped, so a connection was closed"));
            }
        }
    }

    async fn next(&self) -> Accepted {
        loop {
            match self.accept().await {
                Ok(Some(accepted)) => return accepted,
                Ok(None) => {}
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.log.warn(format_args!("the {} cannot accept a connection: {error}", self.role));
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    async fn accept(&self) -> io::Result<Option<Accepted>> {
        let (stream, peer) = self.socket.accept().await?;
        let stream = stream.into_std()?;
        Ok(self.find_place().map(|(role, place)| Accepted {
            stream,
            peer,
            role,
            tls: self.tls.clone(),
            place,
        }))
    }

    fn find_place(&self) -> Option<(Role, OwnedSemaphorePermit)> {
        if let Ok(place) = Arc::clone(&self.places).try_acquire_owned() {
            return Some((self.role, place));
        }
        self.log.warn(format_args!("the {} is at --max-connections, and refused one", self.role));
        Some((Role::Overflow, Arc::clone(&self.overflow_places).try_acquire_owned().ok()?))
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        write!(f, "{} listening on {scheme}://{}", self.role, self.address)
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Unix this allows a quick restart; on Windows it would allow a second server.
    socket.set_reuseaddr(cfg!(unix))?;
    // Accepted sockets inherit both.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
