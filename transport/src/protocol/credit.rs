//! Flow control: a flood of unexpected messages slows its sender, and blocks nobody.
//!
//! A sender may have one window of bytes on their way unasked. The receiver renews the window as they arrive, for as long
//! as the messages that it stores stay under a limit. A sender with no credit left offers its messages instead, so they
//! stay in its own buffers until they are received. Channels are always drained, and so a message that a receive does
//! want gets past any number that it does not.

use super::Protocol;
use super::wire::Packet;
use crate::team::PeerId;

/// Roughly what it costs to store a message, beside its bytes.
const OVERHEAD: usize = 128;

/// What a message of `len` bytes takes from a window, or from the limit.
#[inline]
pub(super) fn cost(len: usize) -> usize {
    len + OVERHEAD
}

/// The receiver's account of what it stores.
pub(super) struct Ledger {
    /// The same on all ranks, since it depends only on the size of the job.
    pub window: usize,
    limit: usize,
    stored: usize,
    pub peak: usize,
    /// Peers whose credit is held back.
    throttled: Vec<PeerId>,
}

impl Ledger {
    pub fn new(limit: usize, job_size: u32) -> Self {
        // Wider than any channel's buffers in a small job, and together not much above the default limit in a large one.
        let window = ((64 << 20) / job_size as usize).clamp(128 << 10, 2 << 20);
        Self { window, limit, stored: 0, peak: 0, throttled: Vec::new() }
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
        if peer.owed >= self.ledger.window / 4 {
            self.renew(from);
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
