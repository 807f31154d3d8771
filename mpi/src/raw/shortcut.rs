//! Messages of one run of bytes, for a caller that goes the general way unless everything is plainly right. No error is built
//! here: `None` means that nothing has been done.

use std::hint::cold_path;

use ironrail_datatype::Buffer;
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{Lane, Mode, Pattern, Rank, Route, Tag};

use super::{Comm, MAX_TAG, Request, Status};
use crate::error::{Error, Result};

/// Bytes in one run, whose address has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The first. Memory that is only sent is never written through it.
    pub address: *mut u8,
    /// How many.
    pub len: usize,
}

impl Run {
    #[inline(always)]
    pub(super) fn buffer(self) -> Buffer {
        Buffer::bytes(self.address, self.len)
    }
}

/// A `tag` of `None` is `MPI_ANY_TAG`.
///
/// # Safety
/// See [Memory](super#memory).
#[expect(clippy::missing_safety_doc, reason = "the contract is stated once, on the block")]
impl Comm {
    /// `MPI_Send`.
    #[inline(always)]
    pub unsafe fn send_run(&self, run: Run, to: u32, tag: u32) -> Option<Result<()>> {
        if self.runtime().has_detour() {
            cold_path();
            // SAFETY: the caller's promise.
            return unsafe { self.send_traced_run(run, to, tag) };
        }
        let route = self.plain_route(to, tag)?;
        // SAFETY: the caller's promise.
        Some(unsafe { self.endpoint().send(route, run.buffer(), Mode::Standard) }.map_err(Error::transport))
    }

    /// `MPI_Isend`.
    #[inline(always)]
    pub unsafe fn start_send_run(&self, run: Run, to: u32, tag: u32) -> Option<Request> {
        (!self.runtime().has_detour()).then_some(())?;
        let route = self.plain_route(to, tag)?;
        // SAFETY: the caller's promise.
        Some(Request::of_send(unsafe { self.endpoint().start_send(route, run.buffer(), Mode::Standard) }, self.id))
    }

    /// `MPI_Recv`.
    #[inline(always)]
    pub unsafe fn receive_run(&self, run: Run, from: u32, tag: Option<u32>) -> Option<Result<Status>> {
        if self.runtime().has_detour() {
            cold_path();
            // SAFETY: the caller's promise.
            return unsafe { self.receive_traced_run(run, from, tag) };
        }
        let pattern = self.plain_pattern(from, tag)?;
        // SAFETY: the caller's promise.
        Some(
            unsafe { self.endpoint().receive(pattern, run.buffer()) }.map(Status::of_message).map_err(Error::transport),
        )
    }

    /// `MPI_Irecv`.
    #[inline(always)]
    pub unsafe fn start_receive_run(&self, run: Run, from: u32, tag: Option<u32>) -> Option<Request> {
        (!self.runtime().has_detour()).then_some(())?;
        let pattern = self.plain_pattern(from, tag)?;
        // SAFETY: the caller's promise.
        Some(Request::of_receive(Some(unsafe { self.endpoint().start_receive(pattern, run.buffer()) }), self.id))
    }

    #[inline(never)]
    unsafe fn send_traced_run(&self, run: Run, to: u32, tag: u32) -> Option<Result<()>> {
        let route = self.plain_route(to, tag).filter(|_| !self.runtime().is_wary())?;
        // SAFETY: the caller's promise.
        Some(unsafe { self.send_traced(route, run) })
    }

    #[inline(always)]
    pub(super) unsafe fn send_traced(&self, route: Route, run: Run) -> Result<()> {
        // Reading the clock takes as long as a send into a ring, so the message does not wait for that.
        // SAFETY: the caller's promise.
        let is_sent = unsafe { self.endpoint().send_by_ring(route, run.address, run.len) };
        let mut span = trace::enter(Call::Send);
        span.moves(Some(route.peer().0), run.len);
        if is_sent {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.endpoint().send(route, run.buffer(), Mode::Standard) }.map_err(Error::transport)
    }

    #[inline(never)]
    unsafe fn receive_traced_run(&self, run: Run, from: u32, tag: Option<u32>) -> Option<Result<Status>> {
        let pattern = self.plain_pattern(from, tag).filter(|_| !self.runtime().is_wary())?;
        let (peer, mut span) = (self.peer(from.into()), trace::enter(Call::Recv));
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.endpoint().receive(pattern, run.buffer()) }.map(Status::of_message);
        Some(outcome.inspect(|status| span.moves(peer, status.len)).map_err(Error::transport))
    }

    #[inline(always)]
    fn plain_route(&self, to: u32, tag: u32) -> Option<Route> {
        (tag <= MAX_TAG).then_some(())?;
        self.team().route(Lane::PointToPoint, Rank(to), Tag(tag))
    }

    #[inline(always)]
    fn plain_pattern(&self, from: u32, tag: Option<u32>) -> Option<Pattern> {
        tag.is_none_or(|tag| tag <= MAX_TAG).then_some(())?;
        self.team().pattern(Lane::PointToPoint, Some(Rank(from)), tag.map(Tag))
    }
}
