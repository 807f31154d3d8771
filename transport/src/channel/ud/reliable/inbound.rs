//! The receiving half of a link: it drops what it has had, and puts the rest in order.
//!
//! ```text
//!            delivered
//!   ─────────────┤▓▓▓▓▓▓      ▓▓▓▓▓▓▓▓    ▓▓▓▓│   an assembly: the start of a packet, and what overtook the rest
//! ```
//! Whole packets that come in order go to the sink from where the adapter put them.

use std::ops::Range;
use std::time::Duration;

use super::format::{Count, GRAIN, Garbled, Receipt, Record};
use super::stock::{Roomy, Stock};
use crate::channel::Header;

/// The bytes after the last packet that was delivered.
#[derive(Default)]
pub(super) struct Assembly {
    /// Words, so that payloads are aligned.
    words: Vec<u32>,
    /// The bytes that have come, in order. No two ranges touch.
    held: Vec<Range<usize>>,
    /// When it last got new bytes.
    pub fed: Duration,
}

impl Roomy for Assembly {
    fn capacity(&self) -> usize {
        self.words.len() * GRAIN
    }
}

impl Assembly {
    fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.words)
    }

    fn store(&mut self, at: usize, segment: &[u8], stock: &mut Stock<Assembly>) -> Arrival {
        let mut new = at..at + segment.len();
        let touched = self.held.partition_point(|held| held.end < new.start)
            ..self.held.partition_point(|held| held.start <= new.end);
        if self.held[touched.clone()].iter().any(|held| held.start <= new.start && new.end <= held.end) {
            return Arrival::Duplicate;
        }
        if new.end > self.capacity() {
            let Some(grown) = stock.grant(self.capacity(), new.end) else { return Arrival::Refused };
            self.words.resize(grown / GRAIN, 0);
        }
        self.bytes()[new.clone()].copy_from_slice(segment);
        for held in self.held.drain(touched.clone()) {
            new = new.start.min(held.start)..new.end.max(held.end);
        }
        self.held.insert(touched.start, new);
        Arrival::Taken
    }

    /// Hands over the packets that are whole, forgets them, and says how many bytes they took.
    fn deliver(&mut self, each: &mut impl FnMut(Header, &[u8])) -> Result<usize, Garbled> {
        let (Some(&Range { start: 0, end: ready }), Some(&Range { end, .. })) = (self.held.first(), self.held.last())
        else {
            return Ok(0);
        };
        let used = Record::read_all(&self.bytes()[..ready], each)?;
        if used > 0 {
            self.bytes().copy_within(used..end, 0);
            self.held.retain_mut(|held| {
                *held = held.start.saturating_sub(used)..held.end - used;
                held.end > 0
            });
        }
        Ok(used)
    }
}

/// What became of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrival {
    Taken,
    /// All its bytes had come before.
    Duplicate,
    /// There is no room for it, so it counts as lost.
    Refused,
}

pub(super) struct Inbound {
    /// As in a [`Receipt`].
    delivered: Count,
    pub newest: Count,
    taken: u64,
    evictions: u8,
    pub assembly: Option<Box<Assembly>>,
}

impl Inbound {
    pub const NEW: Inbound =
        Inbound { delivered: Count::FIRST, newest: Count::FIRST, taken: 1, evictions: 0, assembly: None };

    #[inline]
    pub fn receipt(&self, window: u16) -> Receipt {
        let Inbound { delivered, newest, taken, evictions, .. } = *self;
        Receipt { delivered, newest, taken, window, evictions }
    }

    /// Whether bytes wait for earlier ones that have not come.
    #[inline]
    pub fn has_gap(&self) -> bool {
        self.assembly.as_ref().is_some_and(|assembly| assembly.held.last().is_some_and(|last| last.start > 0))
    }

    #[inline]
    pub fn take(
        &mut self,
        offset: Count,
        segment: &[u8],
        stock: &mut Stock<Assembly>,
        now: Duration,
        each: &mut impl FnMut(Header, &[u8]),
    ) -> Result<Arrival, Garbled> {
        let ahead = offset.since(self.delivered);
        let (at, stale) = (ahead.max(0) as usize, ahead.min(0).unsigned_abs());
        let Some(mut segment) = segment.get(stale..).filter(|rest| !rest.is_empty()) else {
            return Ok(Arrival::Duplicate);
        };
        if at == 0 && self.assembly.is_none() {
            let used = Record::read_all(segment, each)?;
            (self.delivered, segment) = (self.delivered.plus(used), &segment[used..]);
            if segment.is_empty() {
                return Ok(Arrival::Taken);
            }
        }
        self.assembly = self.assembly.take().or_else(|| stock.lend());
        let Some(assembly) = &mut self.assembly else { return Ok(Arrival::Refused) };
        let arrival = assembly.store(at, segment, stock);
        if arrival == Arrival::Taken {
            assembly.fed = now;
            self.delivered = self.delivered.plus(assembly.deliver(each)?);
        }
        if let Some(empty) = self.assembly.take_if(|assembly| assembly.held.is_empty()) {
            stock.restore(empty);
        }
        Ok(arrival)
    }

    /// Notes that the segment with this serial need not be sent again.
    #[inline]
    pub fn mark(&mut self, serial: Count) {
        match serial.since(self.newest) {
            ahead @ 1.. => (self.newest, self.taken) = (serial, self.taken.unbounded_shl(ahead as u32) | 1),
            behind => self.taken |= 1u64.unbounded_shl(behind.unsigned_abs() as u32),
        }
    }

    /// Gives up the assembly. The next receipt makes the sender start again from what was delivered.
    pub fn evict(&mut self, stock: &mut Stock<Assembly>) {
        if let Some(mut assembly) = self.assembly.take() {
            assembly.held.clear();
            stock.restore(assembly);
            self.evictions = self.evictions.wrapping_add(1);
        }
    }
}
