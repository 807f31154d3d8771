//! Which way each operation goes, and when. Within an epoch, MPI orders only accumulates.
//!
//! | Operation | Aggregated | Reordered |
//! |---|---|---|
//! | A put in short blocks | Copied into a [parcel](super::parcel) | |
//! | A get in short blocks | [Gathered](super::gather) | |
//! | Any other get | | Starts at once |
//! | Any other put | | If gets have followed puts on this lane, waits while others are on the wire |
//!
//! A connection carries a read's request behind the data of earlier writes, so the way back is idle meanwhile. Gets that
//! go first use both directions at once. Whatever waits here goes within two polls, or when someone waits for it.

use std::cmp::Reverse;
use std::collections::VecDeque;

use ironrail_datatype::{Buffer, Hold};
use ironrail_transport::remote::{Port, Target};

use super::context::Receipt;
use super::desk::{Desk, Step, Updating};
use super::gather::Gets;
use super::lane::Books;
use super::ledger::Period;
use super::operation::{Access, Direction, Issued, Operation};
use super::parcel::Parcels;
use crate::site::Spot;

/// One put on the wire and one behind it keep a link busy.
const PACED: u32 = 2;
/// How much may wait for a channel's room before the program waits.
const MOST_QUEUED: usize = 1024;
/// How many blocks are cut off a layout before the engine sees to other things.
const BLOCKS_A_TURN: usize = 4096;

/// A transfer that has been accepted, and is not all on its way.
struct Waiting {
    direction: Direction,
    here: Buffer,
    spot: Spot,
    /// In packed bytes.
    done: usize,
    period: Period,
    _layouts: [Hold; 3],
}

#[derive(Default)]
pub(super) struct Schedule {
    pub parcels: Parcels,
    pub gets: Gets,
    /// Layouts that are being cut into short blocks.
    cutting: VecDeque<Waiting>,
    /// Puts that let gets go ahead.
    paced: VecDeque<Waiting>,
    paced_in_flight: u32,
    /// Whether a long put has started since someone last waited, and whether a get has ever followed one.
    is_writing: bool,
    gets_follow_puts: bool,
    has_asked_for_poll: bool,
}

impl Schedule {
    /// Starts an operation of `period`.
    ///
    /// # Safety
    /// The datatypes are alive now, and the origin's memory is lent until a waiter for that period has ended.
    #[inline]
    pub unsafe fn start(
        &mut self,
        books: &mut Books,
        desk: &mut Desk,
        port: &mut Port<'_>,
        operation: &Operation,
        period: Period,
    ) -> Issued {
        let spot = &operation.spot;
        // SAFETY: the caller's promise. Whatever keeps a buffer holds its datatype, and enters the period.
        unsafe {
            match operation.access {
                Access::Transfer(direction, here) if spot.near.is_none() && desk.site.gathers(&spot.there) => {
                    let Some(address) = spot.there.contiguous() else {
                        self.cutting.push_back(Waiting::new(books, operation, direction, here, period));
                        self.cut(books, desk, port);
                        return Issued::Lent;
                    };
                    let block = Block { address: address.addr() as u64, len: here.len(), here, offset: 0, period };
                    self.add(books, desk, port, direction, spot, block);
                    if direction == Direction::Put { Issued::Done } else { Issued::Lent }
                }
                _ => self.start_whole(books, desk, port, operation, period),
            }
        }
    }

    /// Starts operations that have waited for their lane to open.
    ///
    /// # Safety
    /// As for [`Self::start`].
    pub unsafe fn start_all<'a>(
        &mut self,
        books: &mut Books,
        desk: &mut Desk,
        port: &mut Port<'_>,
        operations: impl Iterator<Item = (&'a Operation, Period)>,
    ) {
        // The sort is stable, and short transfers stay in order for merging.
        let urgency = |operation: &Operation| match operation.access {
            Access::Transfer(direction, here) => {
                (1 + u8::from(direction == Direction::Put), Reverse((here.len() >> 12).checked_ilog2()))
            }
            Access::Update(_) => (0, Reverse(None)),
        };
        let mut operations: smallvec::SmallVec<[_; 8]> = operations.collect();
        if desk.site.settings.reorder && !operations.is_sorted_by_key(|(operation, _)| urgency(operation)) {
            port.count("rma.reorderings", 1);
            operations.sort_by_key(|(operation, _)| urgency(operation));
        }
        let mut has_put = false;
        for (operation, period) in operations {
            let is_put = matches!(operation.access, Access::Transfer(Direction::Put, _));
            if is_put && !std::mem::replace(&mut has_put, true) && desk.site.settings.reorder {
                self.gets.dispatch(books, desk, port);
            }
            // SAFETY: the caller's promise.
            unsafe { self.start(books, desk, port, operation, period) };
        }
    }

    /// Someone waits for the origin's buffers, so nothing that uses them waits for company any more.
    pub fn hasten(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) {
        self.gets.dispatch(books, desk, port);
        self.is_writing = false;
        while let Some(put) = self.paced.pop_front() {
            put.go(books, port, None);
        }
    }

    pub fn on_paced(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) {
        self.paced_in_flight -= 1;
        self.pace(books, desk, port);
    }

    /// Says whether anything happened.
    pub fn on_poll(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) -> bool {
        self.has_asked_for_poll = false;
        let mut progressed = self.cut(books, desk, port);
        if self.cutting.is_empty() {
            progressed |= self.gets.dispatch(books, desk, port);
            // This may be the helper's poll, or another thread's, in the middle of a run of puts.
            progressed |= self.parcels.has_stopped_growing() && self.parcels.dispatch(books, desk, port);
        }
        progressed | self.parcels.check_patience(books, desk, port)
    }

    #[inline]
    pub fn needs_poll(&self) -> bool {
        self.parcels.needs_poll() || self.gets.is_gathering() || !self.cutting.is_empty()
    }

    /// Whether the engine must now be asked for a poll.
    #[inline]
    pub fn take_poll_wish(&mut self) -> bool {
        !self.has_asked_for_poll && self.needs_poll() && !std::mem::replace(&mut self.has_asked_for_poll, true)
    }

    #[inline]
    pub fn is_full(&self, books: &Books, port: &Port<'_>) -> bool {
        self.parcels.is_full()
            || self.cutting.len() + self.paced.len() >= MOST_QUEUED
            || port.backlog(books.peer) >= MOST_QUEUED
    }

    #[inline(always)]
    unsafe fn add(
        &mut self,
        books: &mut Books,
        desk: &mut Desk,
        port: &mut Port<'_>,
        direction: Direction,
        spot: &Spot,
        block: Block,
    ) {
        // SAFETY: the promise of `start`'s caller.
        unsafe {
            match direction {
                Direction::Put => self.parcels.add(books, desk, port, &spot.handle, block),
                Direction::Get => self.gets.add(books, desk, port, &spot.handle, block),
            }
        }
    }

    #[inline(never)]
    unsafe fn start_whole(
        &mut self,
        books: &mut Books,
        desk: &mut Desk,
        port: &mut Port<'_>,
        operation: &Operation,
        period: Period,
    ) -> Issued {
        let (spot, seat) = (&operation.spot, desk.site.seat(books.rank));
        let target = Target { peer: books.peer, handle: spot.handle };
        // SAFETY: the promise of `start`'s caller.
        unsafe {
            match operation.access {
                Access::Update(update) => {
                    let period = books.lent.enter(period);
                    books.updating += 1;
                    let key = desk.updates.insert(Updating { rank: books.rank, period, _layouts: operation.hold() });
                    desk.with_accumulates(port, |accumulates, cx| accumulates.start(cx, spot, &update, Receipt(key)));
                }
                Access::Transfer(direction, here) if spot.near.is_some() || seat.neighbour.is_some() => {
                    books.note(direction.copy(seat, here, spot));
                }
                Access::Transfer(Direction::Get, here) => {
                    self.gets_follow_puts |= self.is_writing;
                    if !self.paced.is_empty() {
                        port.count("rma.reorderings", 1);
                    }
                    port.get(target, spot.there, here, None);
                }
                Access::Transfer(Direction::Put, here) if self.gets_follow_puts => {
                    self.paced.push_back(Waiting::new(books, operation, Direction::Put, here, period));
                    self.pace(books, desk, port);
                }
                Access::Transfer(Direction::Put, here) => {
                    self.is_writing = desk.site.settings.reorder;
                    port.put(target, spot.there, here, None);
                }
            }
        }
        Issued::Lent
    }

    fn pace(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) {
        while self.paced_in_flight < PACED
            && let Some(put) = self.paced.pop_front()
        {
            self.paced_in_flight += 1;
            put.go(books, port, Some(desk.step(books.rank, Step::Paced)));
        }
    }

    /// Cuts blocks off the waiting layouts, for as long as they have room. Says whether it cut any.
    #[inline(never)]
    fn cut(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) -> bool {
        let mut left = BLOCKS_A_TURN;
        while port.backlog(books.peer) < MOST_QUEUED
            && let Some(mut waiting) = self.cutting.pop_front()
        {
            let Waiting { direction, here, ref spot, period, .. } = waiting;
            // SAFETY: the transfer holds its datatypes, and its memory is lent until it leaves its period.
            unsafe {
                let mut blocks = spot.there.blocks(waiting.done);
                while left != 0
                    && !(self.parcels.is_congested() || self.gets.is_congested())
                    && let Some((address, len)) = blocks.next()
                {
                    let block = Block { address: address.addr() as u64, len, here, offset: waiting.done, period };
                    block.pieces().for_each(|piece| self.add(books, desk, port, direction, spot, piece));
                    waiting.done += len;
                    left -= 1;
                }
            }
            if waiting.done < here.len() {
                self.cutting.push_front(waiting);
                break;
            }
            books.lent.leave(period);
        }
        left != BLOCKS_A_TURN
    }
}

/// One run at the target, and the packed bytes of an origin's buffer that go with it.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub address: u64,
    pub len: usize,
    pub here: Buffer,
    pub offset: usize,
    pub period: Period,
}

impl Block {
    /// No batch is given a longer one.
    pub const LONGEST: usize = 4096;

    #[inline]
    fn pieces(self) -> impl Iterator<Item = Block> {
        (0..self.len).step_by(Self::LONGEST).map(move |at| {
            let len = Self::LONGEST.min(self.len - at);
            Block { address: self.address + at as u64, len, offset: self.offset + at, ..self }
        })
    }
}

impl Waiting {
    /// # Safety
    /// The operation's datatypes are alive.
    unsafe fn new(
        books: &mut Books,
        operation: &Operation,
        direction: Direction,
        here: Buffer,
        period: Period,
    ) -> Self {
        // SAFETY: the caller's promise.
        let _layouts = unsafe { operation.hold() };
        Waiting { direction, here, spot: operation.spot, done: 0, period: books.lent.enter(period), _layouts }
    }

    /// Hands a put to the port.
    fn go(self, books: &mut Books, port: &mut Port<'_>, token: Option<ironrail_transport::remote::Token>) {
        // SAFETY: it holds its datatypes, and the waiter for its period flushes the port before it ends.
        unsafe { port.put(Target { peer: books.peer, handle: self.spot.handle }, self.spot.there, self.here, token) };
        books.lent.leave(self.period);
    }
}
