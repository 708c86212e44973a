//! A request, cut down to what the policy reads.

use std::borrow::Cow;
use std::net::IpAddr;

use ropeline::{Attributes, Cost};

use super::plan::Plan;

/// A request that waits for its turn. Records are reused, so that reading a line allocates nothing.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record {
    pub time: u64,
    pub line: u64,
    /// The `ip`, if it is an address. It is then left out of `values`.
    pub address: Option<IpAddr>,
    /// Each value that is present: its slot in the plan and its length, four bytes each, then its bytes.
    values: Vec<u8>,
}

impl Record {
    pub fn clear(&mut self) {
        self.address = None;
        self.values.clear();
    }

    pub fn push(&mut self, slot: usize, value: &[u8]) {
        self.values.reserve(8 + value.len());
        self.values.extend((slot as u32).to_le_bytes());
        self.values.extend((value.len() as u32).to_le_bytes());
        self.values.extend(value);
    }

    pub fn values(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut unread = self.values.as_slice();
        std::iter::from_fn(move || {
            let (slot, rest) = unread.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            unread = rest;
            Some((u32::from_le_bytes(*slot) as usize, value))
        })
    }
}

/// A logged request, with the attributes that the policy reads.
pub struct Request<'a> {
    /// Microseconds since the epoch, and never less than the request before.
    pub time: u64,
    /// From 1, in its file.
    pub line: u64,
    /// Its file's place among the arguments, from 0.
    pub file: usize,
    pub cost: &'a Cost,
    pub(super) record: &'a Record,
    pub(super) plan: &'a Plan<'a>,
}

impl Attributes for Request<'_> {
    fn attribute(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        if let ("ip", Some(address)) = (name, self.record.address) {
            return Some(address.to_string().into_bytes().into());
        }
        self.record
            .values()
            .find(|&(slot, _)| self.plan.is_attribute(slot, name))
            .map(|(_, value)| value.into())
    }

    #[inline]
    fn ip(&self) -> Option<IpAddr> {
        self.record.address
    }
}
