//! Flow control: a flood of unexpected messages slows its sender, and blocks nobody.
//!
//! A sender may have one window of bytes on their way unasked. The receiver renews the window as they arrive, for as long
//! as the messages that it stores stay under a limit. A sender with no credit left offers its messages instead, so they
//! stay in its own buffers until they are received. Channels are always drained, and so a message that a receive does
//! want gets past any number that it does not.
//!
//! In a large job a window for everybody would be too much, so peers on other hosts start with a narrow one. The receiver
//! widens those of the first few hundred that outgrow it.

use std::ops::RangeInclusive;

use super::Protocol;
use super::wire::Packet;
use crate::team::PeerId;

/// Roughly what it costs to store a message, beside its bytes.
const OVERHEAD: usize = 128;

/// What all the first windows come to, and also all the widenings.
const ALL_WINDOWS: usize = 64 << 20;
const NARROWEST: usize = 4 * OVERHEAD;
/// A wide window holds the longest message that is pushed by default, and in a small job is above any channel's buffers.
const WIDE: RangeInclusive<usize> = 128 << 10..=2 << 20;
/// How often a peer must have needed more than a narrow window before it is widened.
const SHORTAGES: u8 = 16;

/// The two widths of a window. They are the same on all ranks, since they depend only on the size of the job.
#[derive(Clone, Copy)]
pub(super) struct Widths {
    pub narrow: u32,
    pub wide: u32,
}

impl Widths {
    /// For a guest, whose job may have any size.
    pub const GUEST: u32 = *WIDE.start() as u32;

    pub fn of(job_size: u32) -> Self {
        let share = ALL_WINDOWS / job_size as usize;
        Self {
            narrow: share.clamp(NARROWEST, *WIDE.end()) as u32,
            wide: share.clamp(*WIDE.start(), *WIDE.end()) as u32,
        }
    }
}

/// What a message of `len` bytes takes from a window, or from the limit.
#[inline]
pub(super) fn cost(len: usize) -> usize {
    len + OVERHEAD
}

/// Whether a peer has used enough of its window to have it renewed.
#[inline(always)]
pub(super) fn is_due(owed: usize, window: u32) -> bool {
    owed >= window as usize / 4
}

/// The receiver's account of what it stores.
pub(super) struct Ledger {
    wide: u32,
    widenings_left: usize,
    limit: usize,
    stored: usize,
    pub peak: usize,
    /// Peers whose credit is held back.
    throttled: Vec<PeerId>,
}

impl Ledger {
    pub fn new(limit: usize, Widths { wide, .. }: Widths) -> Self {
        Self { wide, widenings_left: ALL_WINDOWS / wide as usize, limit, stored: 0, peak: 0, throttled: Vec::new() }
    }

    pub fn has_room(&self) -> bool {
        self.stored < self.limit
    }

    pub fn store(&mut self, bytes: usize) {
        self.stored += bytes;
        self.peak = self.peak.max(self.stored);
    }
}

impl Protocol {
    /// Notes that `from` has sent `len` bytes unasked.
    #[inline]
    pub(super) fn charge(&mut self, from: PeerId, len: usize) {
        let peer = self.peers.get(from);
        peer.owed += cost(len);
        if is_due(peer.owed, peer.window) {
            self.renew(from);
            self.note_shortage(from);
        }
    }

    /// Notes that a peer has used up part of its window, or has offered a message that it could otherwise have pushed.
    #[cold]
    pub(super) fn note_shortage(&mut self, id: PeerId) {
        let peer = self.peers.get(id);
        peer.shortages = peer.shortages.saturating_add(1);
        if peer.shortages == SHORTAGES && peer.window < self.ledger.wide && self.ledger.widenings_left > 0 {
            self.ledger.widenings_left -= 1;
            self.widen(id);
        }
    }

    pub(super) fn widen(&mut self, id: PeerId) {
        let peer = self.peers.get(id);
        let more = self.ledger.wide - std::mem::replace(&mut peer.window, self.ledger.wide);
        if more > 0 {
            peer.owed += more as usize;
            self.tally.widenings += 1;
            self.renew(id);
        }
    }

    /// Notes that stored bytes have been received or dropped.
    pub(super) fn unstore(&mut self, bytes: usize) {
        self.ledger.stored -= bytes;
        while self.ledger.has_room()
            && let Some(id) = self.ledger.throttled.pop()
        {
            self.peers.get(id).throttled = false;
            self.renew(id);
        }
    }

    #[cold]
    fn renew(&mut self, id: PeerId) {
        let peer = self.peers.get(id);
        if self.ledger.has_room() {
            let owed = std::mem::take(&mut peer.owed);
            self.tell(id, Packet::Credit(owed as u64));
        } else if !std::mem::replace(&mut peer.throttled, true) {
            self.ledger.throttled.push(id);
            self.tally.throttles += 1;
        }
    }
}
