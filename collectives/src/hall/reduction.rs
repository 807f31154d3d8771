//! Reductions in the hall. They combine straight from the other ranks' trays, in the [canonical order](Players).

use std::ops::Range;
use std::ptr::copy_nonoverlapping as copy;

use ironrail_transport::Endpoint;

use super::{Hall, TRAY, pieces};
use crate::Result;
use crate::algorithm::Players;
use crate::operands::{Vectors, even};
use crate::scratch::Slots;

/// If all the vectors together are longer than this, each rank combines only a slice.
const SLICED_FROM: usize = 16 << 10;
/// So much is taken through the whole tree at once, so that partial results stay in the first-level cache.
const STRIP: usize = 8 << 10;

impl Hall {
    /// The vectors are dense. The output is used only if this rank `wants` it.
    pub(super) unsafe fn reduce(&mut self, endpoint: &Endpoint, vectors: &Vectors, wants: bool) -> Result<()> {
        let (seat, len, element) = (self.seat, vectors.len(), vectors.datatype.size());
        let partials = self.scratch.packed(seat.size.ilog2() as usize + 1, STRIP)?;
        let is_sliced = seat.size > 2 && len.saturating_mul(seat.size as usize) > SLICED_FROM;
        for (offset, bytes) in pieces(len, TRAY - TRAY % element) {
            let (input, output) = (vectors.input.wrapping_add(offset), vectors.output.wrapping_add(offset));
            // SAFETY: the piece is within both vectors and fits a payload, and turns are waited for before they are read.
            unsafe {
                self.meet(endpoint, len, bytes, |to| copy(input, to, bytes))?;
                let first = self.payload(0, bytes);
                let tree = Tree { vectors, first, pitch: self.payload(1, bytes).addr() - first.addr(), partials };
                if !is_sliced {
                    if wants {
                        tree.combine(Players::of(seat.size), 0..bytes, output);
                    }
                    continue;
                }
                let slice = |rank: u32| {
                    let elements = even(bytes / element, seat.size as usize, rank as usize..rank as usize + 1);
                    elements.start * element..elements.end * element
                };
                // Nobody overwrites the last turn before this rank has posted the next.
                self.meet(endpoint, len, TRAY, |to| tree.combine(Players::of(seat.size), slice(seat.me), to))?;
                for rank in [seat.me].into_iter().chain(seat.others()).filter(|_| wants) {
                    copy(self.payload(rank, TRAY), output.add(slice(rank).start), slice(rank).len());
                }
            }
        }
        Ok(())
    }
}

/// The ranks' vectors, which lie `pitch` bytes apart.
struct Tree<'a> {
    vectors: &'a Vectors<'a>,
    first: *const u8,
    pitch: usize,
    /// One for each level.
    partials: Slots,
}

impl Tree<'_> {
    /// Writes what these bytes of all the vectors come to, starting at `into`. There are at least two ranks.
    #[inline]
    unsafe fn combine(&self, players: Players, bytes: Range<usize>, into: *mut u8) {
        let element = self.vectors.datatype.size();
        for (offset, len) in pieces(bytes.len(), STRIP - STRIP % element) {
            let strip = Strip { offset: bytes.start + offset, count: len / element, players };
            // SAFETY: the caller's promise.
            unsafe { self.evaluate(&strip, 0..players.count, into.wrapping_add(offset), 0) };
        }
    }

    /// Gives the address of what some players come to, which is `into` unless they are one rank.
    unsafe fn evaluate(&self, strip: &Strip, players: Range<u32>, into: *mut u8, level: u32) -> *const u8 {
        let of = |rank: u32| self.first.wrapping_add(rank as usize * self.pitch + strip.offset);
        let (ranks, middle) = (strip.players.ranks(players.clone()), players.start.midpoint(players.end));
        // SAFETY: the caller's promise. A result never goes over its left operand, so no tray is written.
        unsafe {
            let (left, right) = match ranks.len() {
                1 => return of(ranks.start),
                2 => (of(ranks.start), of(ranks.start + 1)),
                _ => (
                    self.evaluate(strip, players.start..middle, self.partials.get(level), level + 1),
                    self.evaluate(strip, middle..players.end, into, level + 1),
                ),
            };
            self.vectors.combine(left, right, into, strip.count);
        }
        into
    }
}

struct Strip {
    offset: usize,
    count: usize,
    players: Players,
}
