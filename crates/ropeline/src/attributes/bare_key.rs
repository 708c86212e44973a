//! Requests that are nothing but a key: text, an integer or an address.
//!
//! An integer or an address counts as its text does, so that every way of naming a caller meets one counter.
//! The text is written on the stack, and only if a rule asks for it.

use std::borrow::Cow;
use std::io::{Cursor, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{fmt, ops};

use crate::attributes::Attributes;

/// The longest IPv6 address takes 45 bytes, and the longest integer 40.
const MAX_TEXT_BYTES: usize = 45;

/// What stands for the key of every rule.
#[derive(Debug, Clone, Copy)]
pub enum BareKey<'a> {
    Text(&'a str),
    Typed(&'a dyn TypedKey),
}

/// A key that has no text of its own to lend.
pub trait TypedKey: fmt::Debug {
    fn text(&self) -> KeyText;
}

/// The text of a [`TypedKey`]. It is never empty.
#[derive(Debug, Clone, Copy)]
pub struct KeyText {
    bytes: [u8; MAX_TEXT_BYTES],
    length: u8,
}

impl KeyText {
    #[inline]
    fn written_by(write: impl FnOnce(&mut Cursor<[u8; MAX_TEXT_BYTES]>) -> std::io::Result<()>) -> Self {
        let mut buffer = Cursor::new([0; MAX_TEXT_BYTES]);
        // Writing fails only when the buffer is full, and every key fits.
        let _ = write(&mut buffer);
        Self { length: buffer.position() as u8, bytes: buffer.into_inner() }
    }
}

impl ops::Deref for KeyText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

impl Attributes for str {
    fn attribute(&self, _name: &str) -> Option<Cow<'_, [u8]>> {
        None
    }

    #[inline]
    fn bare_key(&self) -> Option<BareKey<'_>> {
        Some(BareKey::Text(self))
    }
}

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl TypedKey for $integer {
            #[inline]
            fn text(&self) -> KeyText {
                KeyText::written_by(|buffer| buffer.write_all(itoa::Buffer::new().format(*self).as_bytes()))
            }
        }

        impl Attributes for $integer {
            fn attribute(&self, _name: &str) -> Option<Cow<'_, [u8]>> {
                None
            }

            #[inline]
            fn bare_key(&self) -> Option<BareKey<'_>> {
                Some(BareKey::Typed(self))
            }
        }
    )*};
}

macro_rules! address_keys {
    ($($address:ty),*) => {$(
        impl TypedKey for $address {
            fn text(&self) -> KeyText {
                KeyText::written_by(|buffer| write!(buffer, "{self}"))
            }
        }

        impl Attributes for $address {
            fn attribute(&self, _name: &str) -> Option<Cow<'_, [u8]>> {
                None
            }

            #[inline]
            fn ip(&self) -> Option<IpAddr> {
                Some((*self).into())
            }

            #[inline]
            fn bare_key(&self) -> Option<BareKey<'_>> {
                Some(BareKey::Typed(self))
            }
        }
    )*};
}

integer_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
address_keys!(IpAddr, Ipv4Addr, Ipv6Addr);
