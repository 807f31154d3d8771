//! Short puts, copied into one buffer and merged where they touch.
//!
//! A parcel goes in a packet, unless an adapter can write it in a few runs: the target's CPU scatters them far faster
//! than an adapter or the kernel. But the target may be away or stopped, so the origin can take parcels back:
//!
//! ```text
//!   origin                                            target, for each parcel
//!     │── Parcel { serial, round } ────────────────▶  Begun = serial; fence
//!     │◀────────────────────────────── Unpacked ───  if Revoked ≠ round: copy
//!     │◀────────────────────────────── Returned ───  otherwise: nothing
//!   no answer for a while:
//!     Revoked = round; flush; read Begun              (two bytes of the target's control block)
//!     write every parcel after Begun, and all new ones until the old have been answered
//! ```
//!
//! Each side writes its byte before it reads the other's, so a parcel that the origin writes is never unpacked.

mod bypass;
mod records;
mod target;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use ironrail_datatype::{Buffer, copy_short};
use ironrail_transport::remote::{Delivery, Flush, Handle, Port};

use self::bypass::{Bypass, write_alone, write_runs};
use self::records::{Filling, MOST_OFFSETS, runs};
pub(super) use self::target::receive;
use super::desk::{Desk, Note, Step};
use super::lane::Books;
use super::ledger::Period;
use super::schedule::Block;
use crate::control::Column;
use crate::site::bytes_at;

const MOST_IN_FLIGHT: usize = 8;
const MOST_WAITING: usize = 32;

/// Which parcel this is, and which of the origin's spells of trust it belongs to. Both wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label {
    pub serial: u8,
    pub round: u8,
}

struct Parcel {
    records: Vec<u8>,
    runs: u32,
    handle: Handle,
    period: Period,
}

#[derive(Default)]
enum Trust {
    #[default]
    Full,
    /// This period is kept open until the target's byte has been read.
    Revoking(Period),
    /// Until every parcel of this round has been answered.
    Withdrawn,
}

#[derive(Default)]
pub(super) struct Parcels {
    filling: Option<Filling>,
    waiting: VecDeque<Parcel>,
    /// Those that have no answer. `None` stands for one that the origin has written since.
    sent: VecDeque<Option<Parcel>>,
    /// The serial of the last one sent.
    serial: u8,
    /// The last round that was taken back.
    revoked: u8,
    trust: Trust,
    deadline: Option<Instant>,
    /// Where the target's `Begun` is read to.
    begun: Box<AtomicU8>,
}

impl Parcels {
    /// Copies a block into the parcel that is being filled.
    ///
    /// # Safety
    /// Its buffer is readable, and `handle` covers it.
    #[inline(always)]
    pub unsafe fn add(
        &mut self,
        books: &mut Books,
        desk: &mut Desk,
        port: &mut Port<'_>,
        handle: &Handle,
        block: Block,
    ) {
        let offset = block.address - handle.base();
        // SAFETY: the caller's promise.
        unsafe {
            let filling = match &mut self.filling {
                _ if offset >= MOST_OFFSETS => return write_alone(books, desk, port, handle, block),
                Some(filling) if filling.has_room(block.len) && filling.parcel.handle == *handle => filling,
                _ => self.begin(books, desk, port, handle),
            };
            let to = filling.extend(offset, block.len);
            match block.here.contiguous() {
                Some(from) => copy_short(from.add(block.offset), to, block.len),
                None => block.here.pack(block.offset, to, block.len),
            }
        }
    }

    /// As [`Self::add`], in a window that has one region, and only if that changes nothing else. Says whether it did.
    ///
    /// # Safety
    /// `from` has `len` readable bytes.
    #[inline(always)]
    pub unsafe fn try_add(&mut self, offset: u64, from: *const u8, len: usize) -> bool {
        let filling = self.filling.as_mut().filter(|filling| filling.has_room(len) && offset < MOST_OFFSETS);
        // SAFETY: the caller's promise, and there is room.
        filling.map(|filling| unsafe { copy_short(from, filling.extend(offset, len), len) }).is_some()
    }

    /// Whether the parcel that is being filled has not grown since the last call.
    pub fn has_stopped_growing(&mut self) -> bool {
        self.filling.as_mut().is_some_and(Filling::has_stopped_growing)
    }

    #[inline(never)]
    fn begin(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>, handle: &Handle) -> &mut Filling {
        self.dispatch(books, desk, port);
        let records = desk.spares.pop().unwrap_or_default();
        let parcel = Parcel { records, runs: 0, handle: *handle, period: books.copied.enter(books.copied.now()) };
        self.filling.insert(Filling::new(parcel))
    }

    /// Sends or writes the parcel that is being filled, and says whether there was one.
    pub fn dispatch(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) -> bool {
        let Some(Filling { parcel, blocks, .. }) = self.filling.take() else { return false };
        if blocks > parcel.runs {
            port.count("rma.merged_blocks", (blocks - parcel.runs).into());
        }
        let is_worthwhile = parcel.runs >= Bypass::of(&desk.site, books.rank, &parcel.handle).least_runs(&desk.site);
        if is_worthwhile && books.lost.is_none() && !matches!(self.trust, Trust::Withdrawn) {
            self.waiting.push_back(parcel);
            self.send_waiting(books, desk, port);
        } else {
            parcel.write(books, desk, port);
        }
        true
    }

    pub fn on_answer(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>, is_unpacked: bool) {
        match self.sent.pop_front().flatten() {
            Some(parcel) if is_unpacked => parcel.end(books, desk),
            Some(parcel) => parcel.write(books, desk, port),
            None => {}
        }
        self.deadline = None;
        self.send_waiting(books, desk, port);
    }

    /// Takes back parcels that have waited too long, and says whether it did.
    pub fn check_patience(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) -> bool {
        let (Trust::Full, Some(Some(oldest))) = (&self.trust, self.sent.front()) else { return false };
        let Some(patience) = Bypass::of(&desk.site, books.rank, &oldest.handle).patience(oldest.runs) else {
            return false;
        };
        let now = Instant::now();
        if now < *self.deadline.get_or_insert(now + patience) {
            return false;
        }
        self.trust = Trust::Revoking(books.copied.enter(oldest.period));
        self.revoked = self.revoked.wrapping_add(1);
        let (site, rank) = (&*desk.site, books.rank);
        if let [Some(revoked), Some(begun)] =
            [Column::Revoked, Column::Begun].map(|c| site.near_byte(rank, c, site.me()))
        {
            revoked.store(self.revoked, SeqCst);
            self.begun.store(begun.load(SeqCst), Relaxed);
            self.on_inspected(books, desk, port, true);
        } else {
            port.put_bytes(site.seat(rank).control_target(), site.far_byte(rank, Column::Revoked), &[self.revoked]);
            port.flush(books.peer, Flush::Remote, desk.step(rank, Step::Revoked));
        }
        true
    }

    /// The target would now see that the round is revoked.
    pub fn inspect(&mut self, books: &Books, desk: &mut Desk, port: &mut Port<'_>) {
        let target = desk.site.seat(books.rank).control_target();
        let there = bytes_at(desk.site.far_byte(books.rank, Column::Begun), 1);
        let token = desk.step(books.rank, Step::Inspected);
        // SAFETY: the byte is boxed, and the period that is kept open holds up the end of the window until it has come.
        unsafe { port.get(target, there, Buffer::bytes(self.begun.as_ptr(), 1), Some(token)) };
    }

    pub fn on_inspected(&mut self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>, succeeded: bool) {
        let Trust::Revoking(period) = std::mem::replace(&mut self.trust, Trust::Withdrawn) else { return };
        let unbegun = if succeeded { self.serial.wrapping_sub(self.begun.load(Relaxed)).into() } else { 0 };
        let first = self.sent.len().saturating_sub(unbegun);
        port.count("rma.parcels_revoked", (self.sent.len() - first) as u64);
        let parcels = self.sent.range_mut(first..).filter_map(Option::take).chain(self.waiting.drain(..));
        parcels.for_each(|parcel| parcel.write(books, desk, port));
        books.copied.leave(period);
        self.send_waiting(books, desk, port);
    }

    pub fn on_lost(&mut self, books: &mut Books) {
        self.sent
            .drain(..)
            .flatten()
            .chain(self.waiting.drain(..))
            .for_each(|parcel| books.copied.leave(parcel.period));
    }

    /// An answer wakes nobody, so it is polled for.
    #[inline]
    pub fn needs_poll(&self) -> bool {
        self.filling.is_some() || matches!(self.sent.front(), Some(Some(_)))
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        !self.waiting.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MOST_WAITING
    }

    fn send_waiting(&mut self, books: &Books, desk: &Desk, port: &mut Port<'_>) {
        if matches!(self.trust, Trust::Withdrawn) && self.sent.is_empty() {
            (self.trust, self.deadline) = (Trust::Full, None);
        }
        while matches!(self.trust, Trust::Full)
            && self.sent.len() < MOST_IN_FLIGHT
            && let Some(parcel) = self.waiting.pop_front()
        {
            self.serial = self.serial.wrapping_add(1);
            let label = Label { serial: self.serial, round: self.revoked.wrapping_add(1) };
            let summons = Bypass::of(&desk.site, books.rank, &parcel.handle) != Bypass::Kernel;
            let parts = [&parcel.handle.base().to_ne_bytes(), &parcel.records[..]];
            desk.send(port, books.rank, Note::Parcel(label), &parts, Delivery { summons, ..Delivery::default() });
            port.count("rma.parcels", 1);
            self.sent.push_back(Some(parcel));
        }
    }
}

impl Parcel {
    /// Writes the runs with no help from the target, if there is a way.
    fn write(self, books: &mut Books, desk: &mut Desk, port: &mut Port<'_>) {
        let runs = runs(&self.records).map(|(offset, bytes)| (self.handle.base() + offset, bytes));
        write_runs(books, desk, port, &self.handle, runs);
        self.end(books, desk);
    }

    fn end(self, books: &mut Books, desk: &mut Desk) {
        books.copied.leave(self.period);
        desk.recycle(self.records);
    }
}
