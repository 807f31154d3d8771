//! Reductions in the hall. They combine straight from the other ranks' trays, in the [canonical order](Players).
//!
//! Of long vectors each rank takes a slice, which goes through the trays, or which the kernel reads from the others' inputs and
//! writes to their outputs.

use std::ops::Range;
use std::ptr::{copy_nonoverlapping as copy, without_provenance_mut};

use ironrail_datatype::{Buffer, copy_short};
use ironrail_transport::{Endpoint, Rank};

use super::{Hall, TRAY, Way, pieces};
use crate::algorithm::{Players, Seat};
use crate::operands::{Vectors, even};
use crate::scratch::Slots;
use crate::{Error, Kind, Result};

/// If all the vectors together are longer than this, each rank combines only a slice.
const SLICED_FROM: usize = 16 << 10;
/// The shortest slice for which the kernel's copies may be quicker than the trays, and how much they fetch at once in all.
const DIRECT_FROM: usize = 16 << 10;
const FETCHED: usize = 256 << 10;
/// So much is taken through the whole tree at once, so that partial results stay in the first-level cache.
const STRIP: usize = 8 << 10;

/// How much the kernel reads at once from each of the other ranks.
fn longest_fetch(size: usize) -> usize {
    (FETCHED / (size - 1)).max(DIRECT_FROM)
}

impl Hall {
    /// The vectors are dense. The output is used only if this rank `wants` it.
    #[inline]
    pub(super) unsafe fn reduce(
        &mut self,
        endpoint: &Endpoint,
        kind: Kind,
        vectors: &Vectors,
        wants: bool,
    ) -> Result<()> {
        let len = vectors.len();
        // SAFETY: the caller's promise; the vector fits a payload, and the turn is waited for before it is read.
        unsafe {
            if self.seat.size > 2 || len >= SLICED_FROM {
                return self.reduce_in_pieces(endpoint, kind, vectors, wants);
            }
            self.meet(endpoint, len, len, |to| copy_short(vectors.input, to, len))?;
            if wants {
                // This rank's own payload has gone to the other's cache, and is the other's to overwrite.
                let (own, theirs) = (vectors.input, self.payload(1 - self.seat.me, len));
                let (left, right) = if self.seat.me == 0 { (own, theirs) } else { (theirs, own) };
                vectors.combine(left, right, vectors.output, vectors.count);
            }
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn reduce_in_pieces(
        &mut self,
        endpoint: &Endpoint,
        kind: Kind,
        vectors: &Vectors,
        wants: bool,
    ) -> Result<()> {
        let (len, size) = (vectors.len(), self.seat.size as usize);
        let is_long = len >= DIRECT_FROM * size && self.neighbours.is_some();
        // Nothing may fail between the referee's turns and those of the call.
        let fetched = self.fetched.packed(if is_long { size } else { 0 }, longest_fetch(size).next_multiple_of(64))?;
        let partials = self.scratch.packed(size.ilog2() as usize + 1, STRIP)?;
        // SAFETY: the caller's promise.
        self.either_way(endpoint, (kind, len, is_long), |hall, way| unsafe {
            match way {
                Way::Kernel => hall.reduce_directly(endpoint, vectors, wants, [partials, fetched]),
                Way::Trays if size == 2 => hall.reduce_as_pair(endpoint, vectors, wants, partials),
                Way::Trays => hall.reduce_by_trays(endpoint, vectors, wants, partials),
            }
        })
    }

    /// Each of two ranks lays out the other's slice, and gets the result back in the same place. So each line of a tray crosses
    /// between the cores twice, and does the work of two.
    #[inline(never)]
    unsafe fn reduce_as_pair(
        &mut self,
        endpoint: &Endpoint,
        vectors: &Vectors,
        wants: bool,
        partials: Slots,
    ) -> Result<()> {
        let (me, len, element) = (self.seat.me, vectors.len(), vectors.datatype.size());
        for (offset, bytes) in pieces(len, 2 * (TRAY - TRAY % element)) {
            let [own, theirs] = [me, 1 - me].map(|rank| {
                let elements = even(bytes / element, 2, rank as usize..rank as usize + 1);
                offset + elements.start * element..offset + elements.end * element
            });
            // SAFETY: a slice is within both vectors and fits a tray. Between the two turns a tray is the other rank's alone,
            // and from then on its owner's. In place, a result goes over a left operand only where the right one is a copy.
            unsafe {
                self.meet(endpoint, len, TRAY, |to| copy(vectors.input.add(theirs.start), to, theirs.len()))?;
                let (own_tray, their_tray) = (self.payload(me, TRAY), self.payload(1 - me, TRAY));
                for (at, strip) in pieces(own.len(), STRIP - STRIP % element).filter(|&(_, strip)| strip > 0) {
                    let result = if wants { vectors.output.add(own.start + at) } else { partials.get(0) };
                    let operands = [vectors.input.add(own.start + at), their_tray.add(at)];
                    vectors.combine(operands[me as usize], operands[1 - me as usize], result, strip / element);
                    copy(result, their_tray.add(at), strip);
                }
                self.meet(endpoint, len, 0, |_| ())?;
                if wants {
                    copy(own_tray, vectors.output.add(theirs.start), theirs.len());
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn reduce_by_trays(
        &mut self,
        endpoint: &Endpoint,
        vectors: &Vectors,
        wants: bool,
        partials: Slots,
    ) -> Result<()> {
        let (seat, len, element) = (self.seat, vectors.len(), vectors.datatype.size());
        let is_sliced = len.saturating_mul(seat.size as usize) > SLICED_FROM;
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
    #[inline(never)]
    unsafe fn reduce_directly(
        &mut self,
        endpoint: &Endpoint,
        vectors: &Vectors,
        wants: bool,
        [partials, fetched]: [Slots; 2],
    ) -> Result<()> {
        let (Seat { me, size }, len, element) = (self.seat, vectors.len(), vectors.datatype.size());
        let longest = longest_fetch(size as usize);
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
