//! A listening socket: a TCP port or, for a sidecar, a path.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

#[cfg(unix)]
use tokio::net::UnixListener;
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 4096;

use crate::serve::flag_values::Address;

pub enum ListeningSocket {
    Tcp(TcpListener),
    /// The file is removed when this is dropped.
    #[cfg(unix)]
    Unix(UnixListener, PathBuf),
}

/// A connection that belongs to no runtime yet.
pub enum Stream {
    Tcp(std::net::TcpStream),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

impl ListeningSocket {
    pub fn bind(address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp(address) => listen(*address).map(Self::Tcp),
            #[cfg(unix)]
            Address::Unix(path) => listen_at(path).map(|socket| Self::Unix(socket, path.clone())),
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Where it listens, with the port that the system has chosen.
    pub fn address(&self) -> io::Result<Address> {
        match self {
            Self::Tcp(socket) => socket.local_addr().map(Address::Tcp),
            #[cfg(unix)]
            Self::Unix(_, path) => Ok(Address::Unix(path.clone())),
        }
    }

    /// A connection and its peer. The peer of a Unix socket is on this host, so it counts as loopback.
    pub async fn accept(&self) -> io::Result<(Stream, IpAddr)> {
        match self {
            Self::Tcp(socket) => {
                let (stream, peer) = socket.accept().await?;
                Ok((Stream::Tcp(stream.into_std()?), peer.ip()))
            }
            #[cfg(unix)]
            Self::Unix(socket, _) => {
                Ok((Stream::Unix(socket.accept().await?.0.into_std()?), Ipv4Addr::LOCALHOST.into()))
            }
        }
    }
}

#[cfg(unix)]
impl Drop for ListeningSocket {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            let _ = std::fs::remove_file(path);
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Unix, `SO_REUSEADDR` allows a quick restart. On Windows, it would let a second server bind the port.
    socket.set_reuseaddr(cfg!(unix))?;
    // Accepted sockets inherit these two options.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// A server that was killed leaves its socket behind. That is replaced, but no other file and no socket in use is.
#[cfg(unix)]
fn listen_at(path: &std::path::Path) -> io::Result<UnixListener> {
    use std::os::unix::{fs::FileTypeExt, net::UnixStream};

    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        std::fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}
