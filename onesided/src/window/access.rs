//! Put, get and accumulate: the checks, and the copies that the calling thread can make itself.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ironrail_datatype::{Buffer, copy_short};
use ironrail_transport::remote::Neighbour;
use ironrail_transport::{Rank, Request};

use super::Window;
use crate::agent::{Access, Direction, Goal, Issued, Operation, SHORT};
use crate::site::{Seat, Spot};
use crate::{Class, Error, Result, Update, accumulate};

/// Bytes in a target's window.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The target.
    pub rank: Rank,
    /// Where `layout` begins, in the target's units. In a dynamic window, that is an address.
    pub displacement: isize,
    /// The elements, at the address 0.
    pub layout: Buffer,
}

/// A source may be shorter than its destination. A call that fails has touched no memory.
///
/// # Safety
/// The datatypes are alive during the call, and the origin's memory is lent until the operation is complete.
#[expect(clippy::missing_safety_doc, reason = "the contract is stated once, on the block")]
impl Window {
    /// Writes the target's window.
    #[inline(always)]
    pub unsafe fn put(&self, origin: Buffer, to: Place) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.put_run(origin, to) {
                Some(outcome) => outcome,
                None => self.transfer_aside(Direction::Put, origin, to),
            }
        }
    }

    /// [`Self::put`], if one run goes to another and the epoch is open for the target. `None` if nothing has been done.
    #[inline(always)]
    pub unsafe fn put_run(&self, origin: Buffer, to: Place) -> Option<Result<()>> {
        let (seat, offset) = self.plain_run(origin, to)?;
        // SAFETY: the caller's promise, and a plain run lies in its window.
        unsafe {
            if !is_ready(seat) {
                return Some(self.put_afar(to.rank, offset, origin.base(), origin.len()));
            }
            copy_run(origin.base(), seat.near_memory.add(offset), origin.len());
        }
        Some(Ok(()))
    }

    /// Reads the target's window.
    #[inline(always)]
    pub unsafe fn get(&self, origin: Buffer, from: Place) -> Result<()> {
        // SAFETY: as in `put`.
        unsafe {
            match self.plain_run(origin, from) {
                Some((seat, offset)) if is_ready(seat) => {
                    copy_run(seat.near_memory.add(offset), origin.base(), origin.len())
                }
                _ => return self.transfer_aside(Direction::Get, origin, from),
            }
        }
        Ok(())
    }

    /// Updates the target's window, each element atomically.
    #[inline(always)]
    pub unsafe fn update(&self, update: &Update, at: Place) -> Result<()> {
        // SAFETY: as in `put`. The agent has nothing for a seat that is ready.
        unsafe {
            if let Some((seat, offset)) = self.plain_run(update.origin(), at)
                && is_ready(seat)
                && accumulate::try_run(&self.site, at.rank, offset, update)
            {
                return Ok(());
            }
            std::hint::cold_path();
            self.accumulate(update, at).map(drop)
        }
    }

    /// [`Self::put`] in a passive epoch, with a request that is complete when the origin's memory is free.
    pub unsafe fn start_put(&self, origin: Buffer, to: Place) -> Result<Request> {
        // SAFETY: the caller's promise.
        self.with_request(to.rank, || unsafe { self.transfer(Direction::Put, origin, to) })
    }

    /// [`Self::get`] in a passive epoch, with a request that is complete when the bytes have come.
    pub unsafe fn start_get(&self, origin: Buffer, from: Place) -> Result<Request> {
        // SAFETY: the caller's promise.
        self.with_request(from.rank, || unsafe { self.transfer(Direction::Get, origin, from) })
    }

    /// [`Self::update`] in a passive epoch, with a request that is complete when the operation is, at this end.
    pub unsafe fn start_update(&self, update: &Update, at: Place) -> Result<Request> {
        // SAFETY: the caller's promise.
        self.with_request(at.rank, || unsafe { self.accumulate(update, at) })
    }
}

impl Window {
    /// The target and the offset in its window, if one run is to be copied to another, and that is allowed.
    #[inline(always)]
    fn plain_run(&self, origin: Buffer, place: Place) -> Option<(&Seat, usize)> {
        let seat = self.site.seats.get(place.rank.0 as usize)?;
        origin.contiguous()?;
        let (first, len) = (place.layout.contiguous()?.addr() as isize, origin.len());
        let offset = place.displacement.checked_mul(seat.unit as isize)?.checked_add(first)? as usize;
        let fits = len == place.layout.len() && offset < seat.memory.len() && len <= seat.memory.len() - offset;
        (fits && self.is_open(seat)).then_some((seat, offset))
    }

    /// Puts a plain run that this thread cannot simply store.
    #[inline(never)]
    unsafe fn put_afar(&self, rank: Rank, offset: usize, from: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the promise of `put`'s caller.
        unsafe {
            self.put_short(rank, offset, from, len).unwrap_or_else(|| {
                let place =
                    Place { rank, displacement: 0, layout: Buffer::bytes(ptr::without_provenance_mut(offset), len) };
                self.transfer(Direction::Put, Buffer::bytes(from, len), place).map(drop)
            })
        }
    }

    /// Makes a put that goes alone, or that can join a parcel. `None` if it is neither.
    #[inline(always)]
    unsafe fn put_short(&self, rank: Rank, offset: usize, from: *mut u8, len: usize) -> Option<Result<()>> {
        let seat = self.site.seat(rank);
        if !(1..SHORT).contains(&len) {
            return None;
        }
        // SAFETY: the promise of `put`'s caller. A dynamic window has no plain runs.
        unsafe {
            if !seat.busy.load(Acquire) {
                let there = seat.memory.base() as usize + offset;
                return self.try_alone(Direction::Put, seat, Buffer::bytes(from, len), there);
            }
            self.agent.with(|agent, _| agent.put_short(rank, offset, from, len)).then(|| {
                seat.habit.count();
                Ok(())
            })
        }
    }

    /// Copies one run to or from a neighbour at once, if it is very short and no company is expected for it.
    ///
    /// # Safety
    /// `here` is one run and is lent, the bytes at the address `there` are in the window, and the seat is open and not busy.
    #[inline(always)]
    unsafe fn try_alone(&self, direction: Direction, seat: &Seat, here: Buffer, there: usize) -> Option<Result<()>> {
        let neighbour = seat.neighbour.as_ref()?;
        let is_alone = seat.habit.goes_alone(self.ticks.load(Relaxed)) || !self.site.settings.aggregate;
        (is_alone && here.len() <= Neighbour::SHORT).then(|| {
            seat.habit.count();
            // SAFETY: the caller's promise.
            unsafe { direction.copy_run(seat.peer, neighbour, here, there) }.map_err(Error::transport)
        })
    }

    /// The arguments are built anew here, or the compiler would put them in memory on the fast path too.
    #[inline(always)]
    unsafe fn transfer_aside(&self, direction: Direction, origin: Buffer, place: Place) -> Result<()> {
        std::hint::cold_path();
        let place = Place { rank: place.rank, displacement: place.displacement, layout: place.layout.shifted(0) };
        // SAFETY: the caller's promise.
        unsafe { self.transfer(direction, origin.shifted(0), place) }.map(drop)
    }

    fn with_request(&self, rank: Rank, issue: impl FnOnce() -> Result<Issued>) -> Result<Request> {
        self.check_passive(rank, self.seat(rank)?)?;
        match issue()? {
            Issued::Done => {
                // As in `flush_local`.
                std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
                Ok(Request::COMPLETE)
            }
            Issued::Lent => self.begin(|agent, port, call| agent.await_one(port, rank, Goal::Local, call)),
        }
    }

    #[inline(never)]
    unsafe fn transfer(&self, direction: Direction, origin: Buffer, place: Place) -> Result<Issued> {
        let (source, room) = direction.ends(origin.len(), place.layout.len());
        // SAFETY: the caller lends the datatypes and the origin's memory.
        unsafe {
            let Some(spot) = self.locate(place, source, room, |_| Ok(()))? else { return Ok(Issued::Done) };
            let here = origin.prefix(source);
            if self.attachments.is_some() && spot.handle.is_empty() {
                return self.transfer_by_regions(direction, here, &spot);
            }
            self.carry(direction, here, &spot)
        }
    }

    /// Copies now if this thread can, and otherwise leaves the transfer to the agent.
    #[inline]
    pub(crate) unsafe fn carry(&self, direction: Direction, here: Buffer, spot: &Spot) -> Result<Issued> {
        let seat = self.site.seat(spot.rank);
        // SAFETY: the caller lends the datatypes and the origin's memory, and the spot is open once the lane is.
        unsafe {
            if let (Some(_), Some(there)) = (here.contiguous(), spot.there.contiguous())
                && !seat.busy.load(Acquire)
                && let Some(outcome) = self.try_alone(direction, seat, here, there.addr())
            {
                return outcome.map(|()| Issued::Done);
            }
            let is_mine = spot.near.is_some() || seat.neighbour.is_some() && !self.site.gathers(&spot.there);
            if is_mine && (!seat.busy.load(Acquire) || self.agent.with(|agent, _| agent.is_open(spot.rank))) {
                return direction.copy(seat, here, spot).map(|()| Issued::Done).map_err(Error::transport);
            }
            seat.habit.count();
            Ok(self.hand_over(&Operation { spot: *spot, access: Access::Transfer(direction, here) }))
        }
    }

    #[inline(never)]
    unsafe fn accumulate(&self, update: &Update, at: Place) -> Result<Issued> {
        let room = at.layout.len();
        let len = if update.only_reads() { update.len().min(room) } else { update.len() };
        // SAFETY: the caller lends the datatypes and the origin's memory.
        unsafe {
            let check = |spot: &Spot| accumulate::check(&self.site, spot, update);
            let Some(spot) = self.locate(at, len, room, check)? else { return Ok(Issued::Done) };
            if !self.site.seat(at.rank).busy.load(Acquire)
                && accumulate::try_apply(&self.endpoint, &self.site, &spot, update)?
            {
                return Ok(Issued::Done);
            }
            Ok(self.hand_over(&Operation { spot, access: Access::Update(*update) }))
        }
    }

    /// Gives the agent an operation, and waits if it has too many: each takes memory.
    #[inline]
    unsafe fn hand_over(&self, operation: &Operation) -> Issued {
        let rank = operation.spot.rank;
        // SAFETY: the caller lends the datatypes and the origin's memory.
        let (issued, is_full) = self.agent.with(|agent, port| unsafe { agent.issue(port, operation) });
        if is_full {
            self.endpoint.wait_until(|| !self.agent.with(|agent, port| agent.is_full(port, rank)));
        }
        issued
    }

    /// Checks an operation that moves `len` bytes to where there is `room`. `None` if it has nothing to do. It opens
    /// no epoch and asks for no lock unless `check` passes too.
    #[inline]
    unsafe fn locate(
        &self,
        place: Place,
        len: usize,
        room: usize,
        check: impl FnOnce(&Spot) -> Result<()>,
    ) -> Result<Option<Spot>> {
        let Place { rank, displacement, layout } = place;
        let seat = self.seat(rank)?;
        let is_open = self.is_open(seat);
        if !is_open {
            self.check_allowed(rank)?;
        }
        if len > room {
            return Err(truncated(len, room));
        }
        if layout.is_empty() {
            if !is_open {
                self.admit(rank, seat);
            }
            return Ok(None);
        }
        // SAFETY: the caller lends the datatype.
        let span = unsafe { layout.span() };
        let offset = displacement as i128 * seat.unit as i128;
        let [start, end] = [span.start, span.end].map(|edge| offset + edge as isize as i128);
        let layout = layout.shifted(offset as usize);
        let (there, near, handle) = if self.attachments.is_some() {
            // SAFETY: as above.
            let handle = unsafe { self.find_regions(rank, &layout, start..end) }?;
            (layout, (rank == self.site.me()).then_some(layout), handle)
        } else if start < 0 || end > seat.memory.len() as i128 {
            return Err(outside(rank, seat, start, end));
        } else {
            // A window may begin at the address 0, so that its displacements are addresses.
            let is_mapped = !seat.near_memory.is_null() || rank == self.site.me();
            let near = is_mapped.then(|| layout.shifted(seat.near_memory.expose_provenance()));
            (layout.shifted(seat.memory.base() as usize), near, seat.memory)
        };
        let spot = (len != 0).then(|| Spot {
            rank,
            there: there.prefix(len),
            near: near.map(|near| near.prefix(len)),
            handle,
        });
        spot.as_ref().map_or(Ok(()), check)?;
        if !is_open {
            self.admit(rank, seat);
        }
        Ok(spot)
    }
}

/// Whether its memory is mapped here, and no lock, post or earlier operation is awaited.
#[inline(always)]
fn is_ready(seat: &Seat) -> bool {
    !seat.near_memory.is_null() && !seat.busy.load(Acquire)
}

/// [`copy_short`] for mapped memory, where a run may be long, and may overlap its destination.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
unsafe fn copy_run(from: *mut u8, to: *mut u8, len: usize) {
    #[inline(never)]
    unsafe fn copy_any(from: *mut u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match len {
                0 => {}
                4 => copy_short(from, to, len),
                _ if from.addr().abs_diff(to.addr()) < len => ptr::copy(from, to, len),
                _ => Buffer::bytes(to, len).unpack(0, from, len),
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        if len == 8 {
            return copy_short(from, to, len);
        }
        copy_any(from, to, len);
    }
}

#[cold]
fn truncated(len: usize, room: usize) -> Box<Error> {
    let text = format!("{len} bytes do not fit a destination of {room}; give both ends the same number of elements");
    Error::new(Class::Truncated, text)
}

#[cold]
fn outside(rank: Rank, seat: &Seat, start: i128, end: i128) -> Box<Error> {
    let (span, rank, len, unit) = (end - start, rank.0, seat.memory.len(), seat.unit);
    let text = format!(
        "an access of {span} bytes at offset {start} lies outside the window of rank {rank}, which has {len} bytes; \
         a displacement there counts units of {unit}"
    );
    Error::new(Class::Range, text)
}
