//! Reductions in the hall. They combine straight from the other ranks' trays, in the [canonical order](Players).
//!
//! Of long vectors each rank takes a slice, which the kernel reads from the others' inputs and writes to their outputs.

use std::ops::Range;
use std::ptr::{copy_nonoverlapping as copy, without_provenance_mut};

use ironrail_datatype::Buffer;
use ironrail_transport::{Endpoint, Rank};

use super::{Hall, TRAY, pieces};
use crate::algorithm::{Players, Seat};
use crate::operands::{Vectors, even};
use crate::scratch::Slots;
use crate::{Error, Result};

/// If all the vectors together are longer than this, each rank combines only a slice.
const SLICED_FROM: usize = 16 << 10;
/// The shortest slice for which the kernel's copies are quicker than the trays, and how much they fetch at once in all.
const DIRECT_FROM: usize = 16 << 10;
const FETCHED: usize = 256 << 10;
/// So much is taken through the whole tree at once, so that partial results stay in the first-level cache.
const STRIP: usize = 8 << 10;

impl Hall {
    /// The vectors are dense. The output is used only if this rank `wants` it.
    pub(super) unsafe fn reduce(&mut self, endpoint: &Endpoint, vectors: &Vectors, wants: bool) -> Result<()> {
        let (seat, len, element) = (self.seat, vectors.len(), vectors.datatype.size());
        let partials = self.scratch.packed(seat.size.ilog2() as usize + 1, STRIP)?;
        if len / seat.size as usize >= DIRECT_FROM && self.neighbours.is_some() {
            // SAFETY: the caller's promise.
            return unsafe { self.reduce_directly(endpoint, vectors, wants, partials) };
        }
        let is_sliced = seat.size > 2 && len.saturating_mul(seat.size as usize) > SLICED_FROM;
        for (offset, bytes) in pieces(len, TRAY - TRAY % element) {
            let (input, output) = (vectors.input.wrapping_add(offset), vectors.output.wrapping_add(offset));
            // SAFETY: the piece is within both vectors and fits a payload, and turns are waited for before they are read.
            unsafe {
                self.meet(endpoint, len, bytes, |to| copy(input, to, bytes))?;
                let (first, second) = (self.payload(0, bytes), self.payload(1, bytes));
                let tree =
                    Tree { vectors, of: |rank| first.add(rank as usize * (second.addr() - first.addr())), partials };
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

    /// Only one rank touches each slice, in any rank's vectors, so it works in place too.
    unsafe fn reduce_directly(
        &mut self,
        endpoint: &Endpoint,
        vectors: &Vectors,
        wants: bool,
        partials: Slots,
    ) -> Result<()> {
        let (Seat { me, size }, len, element) = (self.seat, vectors.len(), vectors.datatype.size());
        let longest = (FETCHED / (size as usize - 1)).max(DIRECT_FROM);
        let fetched = self.fetched.packed(size as usize, longest.next_multiple_of(64))?;
        let own = [vectors.input.expose_provenance(), if wants { vectors.output.expose_provenance() } else { 0 }];
        // SAFETY: a post has room for two words, which are aligned.
        self.meet(endpoint, len, size_of_val(&own), |to| unsafe { to.cast::<[usize; 2]>().write(own) })?;
        // SAFETY: as above, and the turn has been waited for.
        let shown = |rank| unsafe { self.payload(rank, size_of_val(&own)).cast::<[usize; 2]>().read() };

        let elements = even(vectors.count, size as usize, me as usize..me as usize + 1);
        let others = self.seat.others().zip(self.neighbours.iter().flatten());
        let outcome = pieces(elements.len() * element, longest - longest % element).try_for_each(|(offset, bytes)| {
            let offset = elements.start * element + offset;
            let there = |base: usize| Buffer::bytes(without_provenance_mut(base + offset), bytes);
            let result = if wants { vectors.output.wrapping_add(offset) } else { fetched.get(me) };
            let of = |rank| if rank == me { vectors.input.wrapping_add(offset) } else { fetched.get(rank) };
            let failed = |rank| move |cause| (rank, cause);
            // SAFETY: all ranks have lent vectors of this length until the next turn, and each slot holds a piece. In place,
            // the result is first written when only the last two vectors have yet to be read.
            unsafe {
                for (rank, neighbour) in others.clone() {
                    neighbour.read(&there(shown(rank)[0]), &Buffer::bytes(of(rank), bytes)).map_err(failed(rank))?;
                }
                Tree { vectors, of, partials }.combine(Players::of(size), 0..bytes, result);
                others.clone().filter(|&(rank, _)| shown(rank)[1] != 0).try_for_each(|(rank, neighbour)| {
                    neighbour.write(&there(shown(rank)[1]), &Buffer::bytes(result, bytes)).map_err(failed(rank))
                })
            }
        });
        // A slice that is missing fails everybody.
        let met = self.meet(endpoint, if outcome.is_ok() { len } else { 0 }, 0, |_| ());
        outcome.map_err(|(rank, cause)| Error::Unreadable { from: Rank(rank), cause }.boxed()).and(met)
    }
}

/// The ranks' vectors.
struct Tree<'a, F> {
    vectors: &'a Vectors<'a>,
    /// Where each rank's starts.
    of: F,
    /// One for each level.
    partials: Slots,
}

impl<F: Fn(u32) -> *mut u8> Tree<'_, F> {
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
        let of = |rank: u32| (self.of)(rank).wrapping_add(strip.offset).cast_const();
        let (ranks, middle) = (strip.players.ranks(players.clone()), players.start.midpoint(players.end));
        // SAFETY: the caller's promise. A result goes over a left operand only in place, where the right one is a copy.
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
