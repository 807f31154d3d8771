//! Reaching a peer's exposed memory with no part played by its CPU, through the channel's own buffers.
//!
//! A flush or an atomic takes effect after all the writes that the channel took before it. A packet that
//! [asks to](super::Urgency::BehindWrites) stays behind these short ones. Nothing waits for a read.

use super::RailKeys;
use crate::fabric::{Atomic, Remote};

/// The most bytes in one write or fetch. Longer ones are [transfers](super::Transfer).
pub(crate) const MAX_BOUNCE: usize = 8 << 10;

/// What a channel does by itself. What it lacks is [emulated](crate::remote) by packets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Abilities {
    /// It writes, reads and flushes registered memory.
    pub copies: bool,
    /// It updates words of that memory, in any rank that has the channel open.
    pub atomics: bool,
}

/// A place in a peer's exposed memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub address: u64,
    pub keys: RailKeys,
}

impl Spot {
    /// As one of the peer's rails knows it.
    #[inline]
    pub fn on(self, rail: usize) -> Remote {
        Remote { address: self.address, key: self.keys[rail] }
    }
}

/// An access whose result comes to [`Sink::fetched`](super::Sink::fetched).
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fetch {
    Bytes(Spot, usize),
    /// Gives the 8 bytes that the word held. Atomics apply in order.
    Atomic(Spot, Atomic),
    /// Gives nothing of use. Like an atomic, it proves that earlier writes are visible at the peer.
    Flush,
}
