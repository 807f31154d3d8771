//! Reads and writes, in chunks that the lanes take as they have room.
//!
//! ```text
//!   uncut ── a lane takes a chunk ──▶ under way ── read, or written and read behind ──▶ over
//!     ▲───────────────── its lane failed ──┘
//! ```
//! A write's completion proves nothing to the peer's CPU, and no later packet on another rail stays behind it. So each
//! written chunk has a read of one byte posted right behind it, which costs no round trip. A stripe that has ended is visible.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::Rails;
use super::rate::{self, Lot};
use super::relay::{Errand, UNHEEDED};
use crate::channel::{Sink, Transfer, Verb};
use crate::fabric::Fabric;
use crate::fabric::face::MAX_RAILS;
use crate::team::PeerId;

pub(super) struct Stripe {
    /// Its place among the bond's stripes, from 0.
    pub serial: u64,
    pub transfer: Transfer,
    /// What no lane has taken. The last goes first.
    uncut: SmallVec<[Range<usize>; 1]>,
    /// How many chunks each lane has under way.
    flying: [u32; MAX_RAILS],
}

impl Stripe {
    pub fn has_uncut(&self) -> bool {
        !self.uncut.is_empty()
    }

    /// Whether work that is posted on this lane now could pass any of its writes.
    pub fn could_be_passed(&self, lane: Option<usize>) -> bool {
        let elsewhere = (0..MAX_RAILS).any(|other| Some(other) != lane && self.flying[other] > 0);
        self.transfer.verb == Verb::Write && (self.has_uncut() || elsewhere)
    }

    fn cut(&mut self, lane: usize, len: usize) -> Range<usize> {
        let uncut = self.uncut.pop().expect("something is uncut");
        let end = uncut.end.min(uncut.start + len);
        self.uncut.extend((end < uncut.end).then_some(end..uncut.end));
        self.flying[lane] += 1;
        uncut.start..end
    }
}

/// The part of a stripe that one lane moves.
pub(super) struct Chunk {
    pub peer: PeerId,
    pub lane: usize,
    serial: u64,
    range: Range<usize>,
}

impl<F: Fabric> Rails<F> {
    /// # Safety
    /// As for [`Channels::transfer`](crate::channel::Channels::transfer).
    pub(super) unsafe fn stripe(&mut self, peer: PeerId, transfer: Transfer) {
        let bond = self.bonds.get(peer);
        let latest = bond.lanes.iter().map(|lane| lane.meter.since()).max().unwrap_or_default();
        bond.lanes.iter_mut().for_each(|lane| lane.meter.refresh(latest));
        let uncut = smallvec![transfer.range.clone()];
        bond.stripes.push_back(Stripe { serial: bond.striped, transfer, uncut, flying: [0; MAX_RAILS] });
        bond.striped += 1;
        self.deal(peer);
        self.list(peer);
    }

    /// Gives the lanes the chunks that they have room for, and says whether there were any. A lane that is not
    /// connected is called, and joins in once it is.
    pub(super) fn deal(&mut self, peer: PeerId) -> bool {
        let bond = self.bonds.get(peer);
        if !bond.lanes.iter().any(|lane| lane.usable && lane.meter.has_room()) {
            return false;
        }
        let Some(first) = bond.stripes.iter().position(Stripe::has_uncut) else { return false };
        let ready: SmallVec<[usize; MAX_RAILS]> =
            (0..bond.lanes.len()).filter(|&lane| bond.lanes[lane].is_ready(&mut self.drivers, peer)).collect();
        let (now, before) = (self.drivers[0].fabric().now(), self.tally.chunks);
        for stripe in bond.stripes.range_mut(first..) {
            while stripe.has_uncut() {
                let left = stripe.uncut.iter().map(Range::len).sum();
                let lot = Lot { len: stripe.transfer.range.len(), left, favourite: bond.lead };
                let meters: SmallVec<[_; MAX_RAILS]> = ready.iter().map(|&at| (at, &bond.lanes[at].meter)).collect();
                let Some((lane, len)) = rate::next_chunk(&meters, lot, now) else { return self.tally.chunks > before };
                drop(meters);
                let range = stripe.cut(lane, len);
                bond.lanes[lane].meter.start(range.len(), now);
                let chunk = Chunk { peer, lane, serial: stripe.serial, range: range.clone() };
                let token = self.errands.insert(Errand::Chunk(chunk)) as u32;
                let part = Transfer { range, token, ..stripe.transfer.clone() };
                // SAFETY: the caller of `stripe` lends the buffer until its token is reported, after every chunk's.
                unsafe { self.drivers[bond.lanes[lane].rail].move_chunk(peer, part, UNHEEDED) };
                self.tally.chunks += 1;
            }
        }
        true
    }

    pub(super) fn chunk_ended(&mut self, chunk: Chunk, succeeded: bool, sink: &mut impl Sink) {
        let Chunk { peer, lane, serial, range } = chunk;
        let bond = self.bonds.get(peer);
        let at = bond.stripes.partition_point(|stripe| stripe.serial < serial);
        let stripe = &mut bond.stripes[at];
        stripe.flying[lane] -= 1;
        if !succeeded {
            bond.lanes[lane].meter.abandon(range.len());
            bond.lanes[lane].usable = false;
            stripe.uncut.push(range);
            return self.list(peer);
        }
        bond.lanes[lane].meter.finish(range.len(), self.drivers[0].fabric().now());
        if !stripe.has_uncut() && stripe.flying == [0; MAX_RAILS] {
            sink.transfer_ended(stripe.transfer.token, true);
            bond.stripes.remove(at);
        }
    }
}
