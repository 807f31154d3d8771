//! Broadcast, allgather and alltoall in the hall.
//!
//! Short blocks go through the trays. Long ones are read by the kernel, straight from one rank's buffer into another's, where
//! the [referee](super::referee) finds that quicker.

use std::ptr::without_provenance_mut;

use ironrail_datatype::Buffer;
use ironrail_transport::{Endpoint, Rank};

use super::{Hall, TRAY, Way, pieces};
use crate::operands::Movement;
use crate::schedule::Part;
use crate::{Error, Kind, Result};

/// From this length on, one copy by the kernel may be quicker than two.
const DIRECT_FROM: usize = 32 << 10;
/// The root of a broadcast fills one piece while the others empty the last.
const BROADCAST_PIECE: usize = TRAY / 2;

impl Hall {
    /// All follow the root's length, and take what fits.
    pub(super) unsafe fn broadcast(&mut self, endpoint: &Endpoint, buffer: Buffer, root: u32) -> Result<()> {
        if self.seat.me == root {
            for (offset, bytes) in pieces(buffer.len(), BROADCAST_PIECE) {
                // SAFETY: the piece is within the buffer, and the payload has room for it.
                self.post(endpoint, buffer.len(), bytes, |to| unsafe { buffer.pack(offset, to, bytes) });
            }
            return Ok(());
        }
        let mut offset = 0;
        let sent = loop {
            self.post(endpoint, 0, 0, |_| ());
            self.turns.await_one(&(&self.room, endpoint), root);
            let sent = self.len_of(root);
            let bytes = BROADCAST_PIECE.min(sent.saturating_sub(offset));
            if offset < buffer.len() {
                // SAFETY: the root has posted so many bytes, and no more are taken than fit.
                unsafe { buffer.unpack(offset, self.payload(root, bytes), bytes.min(buffer.len() - offset)) };
            }
            offset += bytes;
            if offset >= sent {
                break sent;
            }
        };
        let expected = buffer.len();
        if sent == expected { Ok(()) } else { Err(Error::Mismatch { from: Rank(root), sent, expected }.boxed()) }
    }

    pub(super) unsafe fn allgather(&mut self, endpoint: &Endpoint, movement: &Movement) -> Result<()> {
        let len = self.agreed_len(endpoint, movement)?;
        // SAFETY: the caller's promise.
        let call = |hall: &mut Hall, way| unsafe { hall.allgather_by(way, endpoint, movement, len) };
        self.either_way(endpoint, (Kind::Allgather, len, len >= DIRECT_FROM), call)
    }

    unsafe fn allgather_by(&mut self, way: Way, endpoint: &Endpoint, movement: &Movement, len: usize) -> Result<()> {
        let own = movement.input.get(Part::Whole);
        // SAFETY: the caller's promise, and every piece is within a block and a payload.
        unsafe {
            if way == Way::Kernel && self.read_directly(endpoint, movement, own.contiguous(), 0)? {
                return Ok(());
            }
            for (offset, bytes) in pieces(len, TRAY) {
                self.post(endpoint, len, bytes, |to| own.pack(offset, to, bytes));
                if offset == 0 {
                    self.copy_own(movement);
                }
                self.gather(endpoint, len)?;
                for rank in self.seat.others() {
                    movement.output.get(Part::Block(rank)).unpack(offset, self.payload(rank, bytes), bytes);
                }
            }
        }
        Ok(())
    }

    pub(super) unsafe fn alltoall(&mut self, endpoint: &Endpoint, movement: &Movement) -> Result<()> {
        let len = self.agreed_len(endpoint, movement)?;
        // SAFETY: the caller's promise.
        let call = |hall: &mut Hall, way| unsafe { hall.alltoall_by(way, endpoint, movement, len) };
        self.either_way(endpoint, (Kind::Alltoall, len, len >= DIRECT_FROM && !movement.in_place), call)
    }

    /// A payload has a piece for each other rank. Each turn sends a piece of each block before it overwrites that piece,
    /// so it works in place too.
    unsafe fn alltoall_by(&mut self, way: Way, endpoint: &Endpoint, movement: &Movement, len: usize) -> Result<()> {
        let seat = self.seat;
        let (me, others) = (seat.me, seat.size as usize - 1);
        let whole = movement.input.get(Part::Run(0, seat.size)).contiguous();
        // SAFETY: the caller's promise, and every piece is within a block and a payload.
        unsafe {
            if way == Way::Kernel && self.read_directly(endpoint, movement, whole, me as usize * len)? {
                return Ok(());
            }
            for (offset, bytes) in pieces(len, TRAY / others / 64 * 64) {
                self.post(endpoint, len, others * bytes, |to| {
                    for (place, rank) in seat.others().enumerate() {
                        movement.input.get(Part::Block(rank)).pack(offset, to.add(place * bytes), bytes);
                    }
                });
                if offset == 0 {
                    self.copy_own(movement);
                }
                self.gather(endpoint, len)?;
                for (place, rank) in seat.others().enumerate() {
                    let from = self.payload(rank, others * bytes).add((others - 1 - place) * bytes);
                    movement.output.get(Part::Block(rank)).unpack(offset, from, bytes);
                }
            }
        }
        Ok(())
    }

    /// The length of a block. If this rank's two sides disagree, it spends the first turn on failing the others.
    #[inline]
    fn agreed_len(&mut self, endpoint: &Endpoint, movement: &Movement) -> Result<usize> {
        let (sent, expected) = (movement.input.longest(), movement.output.longest());
        if sent == expected {
            return Ok(sent);
        }
        self.post(endpoint, usize::MAX, 0, |_| ());
        Err(Error::Mismatch { from: Rank(self.seat.me), sent, expected }.boxed())
    }

    #[inline]
    unsafe fn copy_own(&self, movement: &Movement) {
        let own = Part::Block(self.seat.me);
        if !movement.in_place {
            // SAFETY: the input and the output are apart.
            unsafe { movement.output.get(own).copy_from(&movement.input.get(own)) };
        }
    }

    /// Each rank shows its input, if that is one run, and reads the block at `offset` in each other's. False if the blocks
    /// must go through the trays.
    #[inline(never)]
    unsafe fn read_directly(
        &mut self,
        endpoint: &Endpoint,
        movement: &Movement,
        input: Option<*mut u8>,
        offset: usize,
    ) -> Result<bool> {
        let len = movement.output.longest();
        // The kernel is slow with gaps on either side.
        let is_plain = movement.output.get(Part::Block(0)).contiguous().is_some();
        let own = input.filter(|_| is_plain).map_or(0, <*mut u8>::expose_provenance);
        // SAFETY: a post has room for a word, which is aligned.
        self.meet(endpoint, len, size_of::<usize>(), |to| unsafe { to.cast::<usize>().write(own) })?;
        // SAFETY: as above, and the turn has been waited for.
        let shown = |rank| unsafe { self.payload(rank, size_of::<usize>()).cast::<usize>().read() };
        if (0..self.seat.size).any(|rank| shown(rank) == 0) {
            return Ok(false);
        }
        let mut outcome = Ok(true);
        for (rank, neighbour) in self.seat.others().zip(self.neighbours.iter().flatten()) {
            let there = Buffer::bytes(without_provenance_mut(shown(rank) + offset), len);
            // SAFETY: the block is lent for writing, and is as long.
            if let Err(cause) = unsafe { neighbour.read(&there, &movement.output.get(Part::Block(rank))) } {
                outcome = Err(Error::Unreadable { from: Rank(rank), cause }.boxed());
            }
        }
        self.post(endpoint, len, 0, |_| ());
        // SAFETY: the caller's promise.
        unsafe { self.copy_own(movement) };
        self.gather(endpoint, len).and(outcome)
    }
}
