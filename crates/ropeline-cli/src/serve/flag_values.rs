//! Parsers for the addresses, sizes and times that flags take.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use bytesize::ByteSize;

/// Where a listener takes connections.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct AddressOrOff(pub Option<SocketAddr>);

impl AddressOrOff {
    pub fn is_off_loopback(self) -> bool {
        self.0.is_some_and(|address| !address.ip().to_canonical().is_loopback())
    }
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("write an address and a port, such as 127.0.0.1:8080, or 0.0.0.0:8080 for every interface")
}

pub fn address_or_off(text: &str) -> Result<AddressOrOff, &'static str> {
    Ok(AddressOrOff(if text.eq_ignore_ascii_case("off") { None } else { Some(address(text)?) }))
}

#[derive(Clone)]
pub struct ApiAddress(pub Option<Address>);

impl ApiAddress {
    /// The permissions of a Unix socket's file decide who may call it.
    pub fn is_off_loopback(&self) -> bool {
        matches!(self.0, Some(Address::Tcp(address)) if AddressOrOff(Some(address)).is_off_loopback())
    }
}

pub fn api_address(text: &str) -> Result<ApiAddress, &'static str> {
    match text.strip_prefix("unix:") {
        Some("") => Err("write the socket's path, such as unix:/run/ropeline/api.sock"),
        Some(path) => Ok(ApiAddress(Some(Address::Unix(path.into())))),
        None => Ok(ApiAddress(address_or_off(text)?.0.map(Address::Tcp))),
    }
}

pub fn size(text: &str, min: u64, max: u64) -> Result<usize, String> {
    let bytes = text.parse::<ByteSize>().ok().map(|size| size.as_u64());
    bytes
        .filter(|bytes| (min..=max).contains(bytes))
        .and_then(|bytes| usize::try_from(bytes).ok())
        .ok_or_else(|| format!("write a size with its unit, from {} to {}", ByteSize(min), ByteSize(max)))
}

pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(&text.to_ascii_lowercase())
        .ok()
        .filter(|time| (Duration::from_millis(1)..=Duration::from_hours(24)).contains(time))
        .ok_or("write a time with its unit, from 1ms to 24h, such as 30s")
}
