//! Reaching a peer's exposed memory with no part played by its CPU, through the channel's own buffers.
//!
//! A fetch takes effect after all the writes that the channel took before it, and so does a packet that
//! [asks to](super::Urgency::BehindWrites). Nothing waits for a read.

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

/// An access whose result comes to [`Sink::fetched`](super::Sink::fetched).
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fetch {
    Bytes(Remote, usize),
    /// Gives the 8 bytes that the word held. Atomics apply in order.
    Atomic(Remote, Atomic),
    /// Gives nothing of use. Like any fetch, it proves that earlier writes are visible at the peer.
    Flush,
}
