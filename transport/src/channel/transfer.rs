//! Moving bytes between two processes' own buffers, with no copy in between.
//!
//! A buffer in a peer is an ordinary [`Buffer`] whose addresses mean nothing here. Its layout is this process's copy.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ironrail_datatype::Buffer;
use smallvec::{SmallVec, smallvec};

use crate::fabric::face::MAX_RAILS;

/// The keys to one region, by the rails of the rank that has registered it.
pub(crate) type RailKeys = [u32; MAX_RAILS];

/// A read of the first `len` packed bytes of a peer's buffer. There is at least one, and both buffers have as many.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Read {
    pub from: Buffer,
    pub to: Buffer,
    pub len: usize,
    /// The keys of the registrations that cover the two, or zeros where none are needed.
    pub remote_key: RailKeys,
    pub local_key: RailKeys,
    /// Comes back in [`Sink::transfer_ended`](super::Sink::transfer_ended).
    pub token: u32,
}

/// What an adapter is to do with a range of two buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    /// The peer notices nothing. It sees the bytes once it has a packet that was sent after the transfer ended.
    Write,
    /// Sends, to the peer's [`Self::Scatter`] of the same range. The two sides start theirs in the same order, and if
    /// the one fails then so does the other.
    Gather,
    Scatter,
}

/// The same packed bytes of a registered buffer here and of one in a peer, which may be laid out differently.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub verb: Verb,
    pub here: Buffer,
    pub local_keys: Keyring,
    pub there: Buffer,
    /// Needed only to read or write.
    pub remote_keys: Keyring,
    /// Not empty, and within both buffers.
    pub range: Range<usize>,
    /// As for [`Read`].
    pub token: u32,
}

impl From<Read> for Transfer {
    fn from(Read { from, to, len, remote_key, local_key, token }: Read) -> Self {
        let [local_keys, remote_keys] = [local_key, remote_key].map(Keyring::sole);
        Self { verb: Verb::Read, here: to, local_keys, there: from, remote_keys, range: 0..len, token }
    }
}

/// The keys to the registered region that begins at `start`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Key {
    pub start: u64,
    pub keys: RailKeys,
}

/// The keys to a buffer, in the order of their regions. No block lies in two regions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keyring(pub SmallVec<[Key; 1]>);

impl Keyring {
    /// For a buffer that lies in one region.
    pub fn sole(keys: RailKeys) -> Self {
        Self(smallvec![Key { start: 0, keys }])
    }

    /// A rail's key to the last region that begins at or before `address`.
    #[inline]
    pub fn opening(&self, address: u64, rail: usize) -> u32 {
        self.0[..self.0.partition_point(|key| key.start <= address)].last().map_or(0, |key| { key.keys }[rail])
    }
}
