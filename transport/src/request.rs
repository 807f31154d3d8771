//! The two ends of an operation in flight: the caller's [`Request`], and the engine's [`Ticket`] to complete it.

use std::cell::UnsafeCell;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use ironrail_datatype::{Buffer, Hold, Stamp, copy_short};

use crate::error::{Error, Result};
use crate::matching::Envelope;
use crate::team::{Pattern, Rank, Tag};

/// How an operation ended. Only `cancelled` means anything after a send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank in its team.
    pub source: Rank,
    /// The message's tag.
    pub tag: Tag,
    /// The number of bytes received or, from a probe, on offer.
    pub len: usize,
    /// Whether the operation was cancelled before it had any effect.
    pub cancelled: bool,
    /// That of a message which was sent [with one](crate::Mode::Stamped), once it has been received.
    pub stamp: Stamp,
}

impl Status {
    pub(crate) const CANCELLED: Self =
        Self { source: Rank(0), tag: Tag(0), len: 0, cancelled: true, stamp: Stamp::NONE };

    #[inline]
    pub(crate) fn of(envelope: Envelope, len: usize) -> Self {
        Self { source: envelope.source(), tag: envelope.tag(), len, cancelled: false, stamp: Stamp::NONE }
    }
}

/// What a request and its ticket share.
pub(crate) struct Record {
    /// Until this is set, only the engine touches `state`. Afterwards only the caller does.
    complete: AtomicBool,
    state: UnsafeCell<State>,
}

struct State {
    /// Nobody will collect the outcome, so completion frees the record, which is boxed.
    detached: bool,
    /// For a receive, what it waits for.
    pattern: Option<Pattern>,
    buffer: Buffer,
    /// Keeps the buffer's datatype alive, since the program may free that as soon as the operation has started.
    layout: Hold,
    status: Status,
    error: Option<Box<Error>>,
}

impl Record {
    #[inline]
    pub fn new(pattern: Option<Pattern>, buffer: Buffer) -> Self {
        // SAFETY: a record is made during the unsafe call that starts its operation, whose caller lends the datatype.
        let layout = unsafe { buffer.hold() };
        let state = State { detached: false, pattern, buffer, layout, status: Status::default(), error: None };
        Self { complete: AtomicBool::new(false), state: UnsafeCell::new(state) }
    }

    /// # Safety
    /// Call it once, and keep the record where it is until it is complete.
    #[inline]
    pub unsafe fn ticket(&self) -> Ticket {
        Ticket(NonNull::from(self))
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.complete.load(Acquire)
    }

    /// Afterwards the record owns nothing.
    #[inline]
    pub fn take_outcome(&mut self) -> Result<Status> {
        let state = self.state.get_mut();
        drop(mem::take(&mut state.layout));
        state.error.take().map_or(Ok(state.status), Err)
    }
}

/// An operation that has been started. Give it to [`Endpoint::wait`](crate::Endpoint::wait) or
/// [`Endpoint::detach`](crate::Endpoint::detach): dropping one that is not complete leaks a few words.
#[derive(Debug)]
#[must_use]
pub struct Request(Option<NonNull<Record>>);

// SAFETY: a shared request reads the flag, and the state only once the engine has let go of it for good.
unsafe impl Send for Request {}
// SAFETY: as above.
unsafe impl Sync for Request {}

impl Request {
    /// The request of a send that finished at once.
    pub const COMPLETE: Self = Self(None);

    #[inline]
    pub(crate) fn issue(record: Box<Record>) -> (Self, Ticket) {
        let record = NonNull::from(Box::leak(record));
        (Self(Some(record)), Ticket(record))
    }

    /// Whether the operation has ended. This makes no progress.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.record().is_none_or(Record::is_complete)
    }

    /// Whether this is [`Request::COMPLETE`].
    #[inline]
    pub fn is_immediate(&self) -> bool {
        self.0.is_none()
    }

    /// How the operation ended, if it has.
    pub fn outcome(&self) -> Option<Result<Status>> {
        let Some(record) = self.record() else { return Some(Ok(Status::default())) };
        // SAFETY: once complete, the state changes only through a request that is owned, and this one is borrowed.
        let state = record.is_complete().then(|| unsafe { &*record.state.get() })?;
        Some(state.error.clone().map_or(Ok(state.status), Err))
    }

    /// The record of a request that is complete and not immediate.
    #[inline]
    pub(crate) fn into_record(self) -> Option<Box<Record>> {
        ManuallyDrop::new(self).reclaim()
    }

    /// Leaves the record for its ticket to free.
    ///
    /// # Safety
    /// The caller owns the engine that has the ticket.
    pub(crate) unsafe fn detach(self) {
        if let Some(record) = self.record().filter(|record| !record.is_complete()) {
            // SAFETY: the state is the engine's while the record is not complete.
            unsafe { (*record.state.get()).detached = true };
        }
    }

    /// What a receive that is not complete waits for.
    ///
    /// # Safety
    /// The caller owns the engine that has the ticket.
    pub(crate) unsafe fn pattern(&self) -> Option<Pattern> {
        // SAFETY: the state is the engine's while the record is not complete.
        self.record().filter(|record| !record.is_complete()).and_then(|record| unsafe { (*record.state.get()).pattern })
    }

    #[inline]
    pub(crate) fn record(&self) -> Option<&Record> {
        // SAFETY: the record is freed only by consuming the request.
        self.0.map(|record| unsafe { record.as_ref() })
    }

    #[inline]
    fn reclaim(&mut self) -> Option<Box<Record>> {
        let complete = self.is_complete();
        // SAFETY: it came from a box, and completing it was the ticket's last use of it.
        self.0.take().filter(|_| complete).map(|record| unsafe { Box::from_raw(record.as_ptr()) })
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        self.reclaim();
    }
}

/// The right, and the duty, to complete a request. Used only by the engine's owner.
#[derive(Debug)]
pub(crate) struct Ticket(NonNull<Record>);

// SAFETY: the record's state moves with the engine.
unsafe impl Send for Ticket {}

impl Ticket {
    pub fn belongs_to(&self, request: &Request) -> bool {
        request.0 == Some(self.0)
    }

    /// The memory that the operation's caller lent until it is complete.
    #[inline]
    pub fn buffer(&self) -> Buffer {
        // SAFETY: see `state`.
        unsafe { (*self.state()).buffer }
    }

    pub fn pattern(&self) -> Option<Pattern> {
        // SAFETY: see `state`.
        unsafe { (*self.state()).pattern }
    }

    #[inline]
    pub fn complete(self, status: Status) {
        let state = self.state();
        // SAFETY: see `state`. The store hands the record to the caller, so it comes last; a detached one has no caller.
        unsafe {
            (*state).status = status;
            if (*state).detached {
                return drop(Box::from_raw(self.0.as_ptr()));
            }
            (*self.0.as_ptr()).complete.store(true, Release);
        }
    }

    #[cold]
    pub fn fail(self, error: Box<Error>) {
        // SAFETY: see `state`.
        unsafe { (*self.state()).error = Some(error) };
        self.complete(Status::default());
    }

    /// Completes a receive whose buffer holds as much as fits of a message of `len` bytes.
    #[inline(always)]
    pub fn received(self, envelope: Envelope, len: usize, stamp: Stamp) {
        if len > self.buffer().len() {
            return self.truncated(envelope, len);
        }
        self.complete(Status { stamp, ..Status::of(envelope, len) });
    }

    #[cold]
    #[inline(never)]
    fn truncated(self, envelope: Envelope, message_len: usize) {
        let status = Status::of(envelope, self.buffer().len());
        self.fail(Box::new(Error::Truncated { status, message_len }));
    }

    /// Copies what fits of the bytes at `offset` of a message into a receive's buffer.
    #[inline(always)]
    pub fn fill(&self, offset: usize, bytes: &[u8]) {
        let buffer = self.buffer();
        let len = bytes.len().min(buffer.len().saturating_sub(offset));
        // SAFETY: the caller of the receive lent the buffer for writing, and the range lies inside it.
        unsafe {
            match (buffer.contiguous(), len) {
                (Some(base), 8) => copy_short(bytes.as_ptr(), base.add(offset), 8),
                (_, 0) => {}
                _ => buffer.unpack(offset, bytes.as_ptr(), len),
            }
        }
    }

    /// Valid, and the ticket's alone, for as long as the ticket exists.
    #[inline]
    fn state(&self) -> *mut State {
        // SAFETY: a record lives until it is complete.
        unsafe { self.0.as_ref() }.state.get()
    }
}

/// A request that has succeeded and holds no datatype.
pub(crate) struct PlainSuccess<'a> {
    request: &'a mut Request,
    record: NonNull<Record>,
}

impl Request {
    #[inline(always)]
    pub(crate) fn plain_success(&mut self) -> Option<PlainSuccess<'_>> {
        // SAFETY: once complete, the state is the request's.
        let state = unsafe { &*self.record().filter(|record| record.is_complete())?.state.get() };
        let record = self.0.filter(|_| state.error.is_none() && state.buffer.contiguous().is_some())?;
        Some(PlainSuccess { request: self, record })
    }
}

impl PlainSuccess<'_> {
    #[inline(always)]
    pub fn status(&self) -> Status {
        // SAFETY: the request owns the record, which is complete.
        unsafe { (*self.record.as_ref().state.get()).status }
    }
}

/// A record that has given up its outcome, and so owns nothing.
pub(crate) struct Spare(Box<Record>);

impl Spare {
    #[inline(always)]
    pub fn issue(mut self, record: Record) -> (Request, Ticket) {
        mem::forget(mem::replace(&mut *self.0, record));
        Request::issue(self.0)
    }
}

/// Spare records, so that starting an operation allocates nothing.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "requests point into the boxes")]
pub(crate) struct Pool(Vec<Box<Record>>);

impl Pool {
    /// A thread that finds the engine busy makes its own record, so more can come back than were issued.
    const MOST_SPARES: usize = 1 << 16;

    #[inline]
    pub fn issue(&mut self, record: Record) -> (Request, Ticket) {
        match self.spare() {
            Some(spare) => spare.issue(record),
            None => Request::issue(Box::new(record)),
        }
    }

    #[inline(always)]
    pub fn spare(&mut self) -> Option<Spare> {
        self.0.pop().map(Spare)
    }

    /// Recycles the request's record, if that allocates nothing.
    #[inline(always)]
    pub fn take_back(&mut self, success: PlainSuccess) -> Option<()> {
        (self.0.len() != self.0.capacity()).then_some(())?;
        success.request.0 = None;
        // SAFETY: it came from a box, and completing it was the ticket's last use of it.
        self.0.push(unsafe { Box::from_raw(success.record.as_ptr()) });
        Some(())
    }

    #[inline]
    pub fn recycle(&mut self, record: Box<Record>) {
        if self.0.len() < Self::MOST_SPARES {
            self.0.push(record);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_made_elsewhere_do_not_grow_the_pool_for_ever() {
        let mut pool = Pool::default();
        (0..2 * Pool::MOST_SPARES).for_each(|_| pool.recycle(Box::new(Record::new(None, Buffer::EMPTY))));
        assert_eq!(pool.0.len(), Pool::MOST_SPARES);
    }
}
