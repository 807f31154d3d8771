//! Taking frames, in their sender's order, from its ring and from the shared receive queue.

use super::frame::{self, Receipt};
use super::peer::{Link, Peer};
use super::rail::Rail;
use super::ring::{MAX_RING_FRAME, RingReader};
use super::sgrs::NEWS;
use crate::channel::Sink;
use crate::fabric::Fabric;

/// A peer is busy once it has sent this many frames through the shared queue.
const BUSY_FRAMES: u32 = 16;

impl<F: Fabric> Peer<F> {
    /// Delivers the peer's next frame, if it is in the ring.
    #[inline]
    pub fn poll_ring(&mut self, rail: &mut Rail<F>, sink: &mut impl Sink) -> bool {
        let Some(ring) = &mut self.ring_in else { return false };
        // SAFETY: `deliver` has finished with the frame before anything can tell the peer or drop the ring.
        let Some(frame) = (unsafe { ring.take(self.frames_received, rail.card.secret) }) else { return false };
        let overdue = ring.is_overdue();
        self.deliver(rail, frame, sink);
        if overdue {
            self.notify_later(rail);
        }
        true
    }

    /// Delivers a frame from the shared queue, and gives its buffer back.
    pub fn receive(&mut self, rail: &mut Rail<F>, buffer: u32, len: usize, sink: &mut impl Sink) {
        if matches!(self.link, Link::Failed) {
            return rail.recycle(buffer);
        }
        // SAFETY: the adapter has finished with the buffer, and wrote `len` bytes of it.
        let frame = unsafe { std::slice::from_raw_parts(rail.frames_in.start(buffer), len) };
        self.deliver_send(rail, frame, sink);
        rail.recycle(buffer);
        self.settle_send(rail, len);
    }

    #[inline]
    pub fn deliver_send(&mut self, rail: &mut Rail<F>, frame: &[u8], sink: &mut impl Sink) {
        // A send stays behind the writes that were posted before it, so those frames are in the ring by now.
        let sequence = frame::open(frame).map(|(header, _)| header.sequence);
        while sequence != Some(self.frames_received as u16) && self.poll_ring(rail, sink) {}
        self.deliver(rail, frame, sink);
    }

    /// Renews the credit of a frame whose buffer has been given back.
    #[inline]
    pub fn settle_send(&mut self, rail: &mut Rail<F>, len: usize) {
        rail.ledger.settle(&mut self.account);
        self.sends_received = self.sends_received.wrapping_add(1);
        self.small_sends += u32::from(len <= MAX_RING_FRAME);
        let widened = self.sends_received.is_multiple_of(BUSY_FRAMES) && rail.ledger.widen(&mut self.account);
        let offered = self.small_sends == BUSY_FRAMES && self.offer_ring(rail);
        if widened || offered || self.account.is_urgent() {
            self.notify(rail);
        } else if self.account.is_overdue() {
            self.notify_later(rail);
        }
    }

    #[inline]
    fn deliver(&mut self, rail: &mut Rail<F>, frame: &[u8], sink: &mut impl Sink) {
        let in_order = frame::open(frame).filter(|(header, _)| header.sequence == self.frames_received as u16);
        let Some((header, mut packets)) = in_order else { return self.garbled(rail) };
        self.frames_received += 1;
        self.accept_receipt(rail, header.receipt);
        while !packets.is_empty() {
            let Some((header, payload, rest)) = frame::next_packet(packets) else { return self.garbled(rail) };
            if header.kind == NEWS {
                self.accept_news(rail, payload);
            } else {
                sink.deliver(self.id, header, payload);
            }
            packets = rest;
        }
    }

    #[cold]
    pub fn garbled(&mut self, rail: &mut Rail<F>) {
        let (device, frame) = (&rail.fabric.port().name, self.frames_received);
        let cause = format!(
            "its frame {frame} reached {device} damaged or out of order; look for a stray write in either program, or \
             try IRONRAIL_RC_RINGS=0"
        );
        self.fail(rail, cause);
    }

    /// Moves a peer that keeps sending short frames to a ring. Says whether it needs a notice.
    #[cold]
    fn offer_ring(&mut self, rail: &mut Rail<F>) -> bool {
        self.small_sends = 0;
        if self.dozing {
            self.write_flag(rail, false, false);
        }
        // A peer with a ring needs a window too, or it would have no way to wake us.
        if self.ring_in.is_none() && rail.rings_left > 0 && self.account.has_window() {
            self.ring_in = RingReader::new(&rail.fabric).ok();
            if self.ring_in.is_some() {
                rail.agenda.rings.push(self.id);
                rail.rings_left -= 1;
                rail.tally.rings += 1;
            } else {
                rail.rings_left = 0;
            }
        }
        self.ring_in.as_ref().is_some_and(RingReader::is_unused)
    }

    /// Makes the peer leave its ring alone, because a write would not wake this rank. That lasts until
    /// [`BUSY_FRAMES`] have come with no sleep between them, so a rank that sleeps for every message writes no flags.
    pub fn doze(&mut self, rail: &mut Rail<F>) {
        self.small_sends = 0;
        if !self.dozing {
            self.write_flag(rail, true, false);
        }
    }

    /// How far the peer may go. It is then taken to know.
    #[inline]
    pub fn receipt(&mut self, rail: &mut Rail<F>) -> Receipt {
        self.restock(rail);
        let lines = self.ring_in.as_mut().map_or(0, RingReader::tell);
        Receipt { sends: self.account.tell(), lines, window: self.account.window() }
    }
}
