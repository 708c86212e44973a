use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use socket2::{Domain, Socket, Type};

/// Below the ports that the system hands out by itself, even with `CLUSTER_BUS` added.
const PORTS: Range<u16> = 11_000..21_000;
/// A Redis Cluster node also listens this far above its port.
const CLUSTER_BUS: u16 = 10_000;

/// A free loopback TCP port that no other test is given while this value lives, so a server can be
/// stopped and started on it again.
#[derive(Debug)]
pub struct Port {
    /// The UDP port of the same number is the lock, which works across processes.
    lock: UdpSocket,
}

impl Port {
    pub fn free() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let own_start = std::process::id().wrapping_mul(613);
        let try_next = |_| {
            let offset = own_start.wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed)) as usize % PORTS.len();
            let number = PORTS.start + offset as u16;
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            (is_free(number) && is_free(number + CLUSTER_BUS)).then_some(Self { lock })
        };
        PORTS.into_iter().find_map(try_next).expect("no loopback port is free")
    }

    pub fn address(&self) -> SocketAddr {
        self.lock.local_addr().unwrap()
    }

    pub fn number(&self) -> u16 {
        self.address().port()
    }
}

/// It never listens: a child that another thread is starting would hold the socket a while, and so the port.
fn is_free(number: u16) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, number)).into()).is_ok()
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(out)
    }
}
