//! The commonest operations, in as few instructions as can be: those of the resident thread, on one run of bytes.
//!
//! Each either does all of its work, or changes nothing and leaves that to the general way. The general ways are called with
//! scalars, since a structure would be built in memory before it was known to be needed.

use ironrail_datatype::Buffer;

use super::Endpoint;
use crate::engine::Engine;
use crate::error::Result;
use crate::helper::Need;
use crate::matching::{Envelope, Selector};
use crate::protocol::Mode;
use crate::request::{Record, Request, Status};
use crate::team::{Pattern, PeerId, Route};

/// One receive in so many goes the general way and polls, so that a peer whose ring is never empty holds up no other.
const EVENTS_A_POLL: u64 = 16;

impl Endpoint {
    /// Sends a message, and waits until its buffer is free.
    ///
    /// # Safety
    /// The buffer, and its datatype, are valid for reading, and the route is this endpoint's.
    #[inline(always)]
    pub unsafe fn send(&self, route: Route, buffer: Buffer, mode: Mode) -> Result<()> {
        #[inline(never)]
        unsafe fn run(endpoint: &Endpoint, peer: PeerId, envelope: Envelope, base: *mut u8, len: usize) -> Result<()> {
            // SAFETY: the promise of `send`'s caller.
            unsafe { endpoint.send_generally(Route { peer, envelope }, Buffer::bytes(base, len), Mode::Standard) }
        }
        #[inline(never)]
        unsafe fn any(endpoint: &Endpoint, route: Route, buffer: Buffer, mode: Mode) -> Result<()> {
            // SAFETY: the promise of `send`'s caller.
            unsafe { endpoint.send_generally(route, buffer, mode) }
        }
        // SAFETY: as the caller promises.
        unsafe {
            match buffer.contiguous().filter(|_| mode == Mode::Standard) {
                Some(base) if self.send_by_ring(route, base, buffer.len()) => Ok(()),
                Some(base) => run(self, route.peer, route.envelope, base, buffer.len()),
                None => any(self, route, buffer, mode),
            }
        }
    }

    /// Starts to send a message. It may wait for company until the next call that makes progress, or the helper.
    ///
    /// # Safety
    /// As for [`Self::send`], until the request is complete.
    #[inline(always)]
    pub unsafe fn start_send(&self, route: Route, buffer: Buffer, mode: Mode) -> Request {
        #[inline(never)]
        unsafe fn run(endpoint: &Endpoint, peer: PeerId, envelope: Envelope, base: *mut u8, len: usize) -> Request {
            // SAFETY: the promise of `start_send`'s caller.
            unsafe { endpoint.start_send_generally(Route { peer, envelope }, Buffer::bytes(base, len), Mode::Standard) }
        }
        #[inline(never)]
        unsafe fn any(endpoint: &Endpoint, route: Route, buffer: Buffer, mode: Mode) -> Request {
            // SAFETY: the promise of `start_send`'s caller.
            unsafe { endpoint.start_send_generally(route, buffer, mode) }
        }
        // SAFETY: as the caller promises.
        unsafe {
            match buffer.contiguous().filter(|_| mode == Mode::Standard) {
                Some(base) if self.send_by_ring(route, base, buffer.len()) => Request::COMPLETE,
                Some(base) => run(self, route.peer, route.envelope, base, buffer.len()),
                None => any(self, route, buffer, mode),
            }
        }
    }

    /// Sends a message if it can go into a neighbour's ring at once, and says whether it has.
    ///
    /// # Safety
    /// The bytes are valid for reading, and the route is this endpoint's.
    #[inline(always)]
    pub unsafe fn send_by_ring(&self, route: Route, from: *const u8, len: usize) -> bool {
        let sent = self.engine.if_kept(
            #[inline(always)]
            // SAFETY: the caller lends the bytes.
            |engine| unsafe { engine.protocol.send_by_ring(engine.channels.shm()?, route, from, len) },
        );
        sent.is_some()
    }

    /// Receives a message.
    ///
    /// # Safety
    /// The buffer is valid for writing, its datatype is valid, and the pattern is this endpoint's.
    #[inline(always)]
    pub unsafe fn receive(&self, pattern: Pattern, buffer: Buffer) -> Result<Status> {
        #[inline(never)]
        unsafe fn run(
            endpoint: &Endpoint,
            peer: Option<PeerId>,
            wanted: Envelope,
            mask: u64,
            base: *mut u8,
            len: usize,
        ) -> Result<Status> {
            // SAFETY: the promise of `receive`'s caller.
            unsafe {
                endpoint
                    .receive_generally(Pattern { peer, selector: Selector { wanted, mask } }, Buffer::bytes(base, len))
            }
        }
        #[inline(never)]
        unsafe fn any(endpoint: &Endpoint, pattern: Pattern, buffer: Buffer) -> Result<Status> {
            // SAFETY: the promise of `receive`'s caller.
            unsafe { endpoint.receive_generally(pattern, buffer) }
        }
        // SAFETY: as the caller promises.
        unsafe {
            let Some(base) = buffer.contiguous() else { return any(self, pattern, buffer) };
            let taken = self.engine.if_kept(
                #[inline(always)]
                |engine| {
                    let Engine { protocol, channels, tasks, events, .. } = engine;
                    (tasks.is_empty() && !events.is_multiple_of(EVENTS_A_POLL)).then_some(())?;
                    // Nothing else is polled meanwhile, so the ring is watched only if nothing else is under way.
                    let may_watch = |need| need == Need::Nothing && !self.is_courteous();
                    let status = protocol.receive_from_ring(channels.shm()?, pattern, base, buffer.len(), may_watch)?;
                    engine.stir();
                    Some(status)
                },
            );
            match taken {
                Some(status) => {
                    self.leave();
                    Ok(status)
                }
                None => run(self, pattern.peer, pattern.selector.wanted, pattern.selector.mask, base, buffer.len()),
            }
        }
    }

    /// Starts to receive a message.
    ///
    /// # Safety
    /// As for [`Self::receive`], until the request is complete.
    #[inline(always)]
    pub unsafe fn start_receive(&self, pattern: Pattern, buffer: Buffer) -> Request {
        #[inline(never)]
        unsafe fn run(
            endpoint: &Endpoint,
            peer: Option<PeerId>,
            wanted: Envelope,
            mask: u64,
            base: *mut u8,
            len: usize,
        ) -> Request {
            // SAFETY: the promise of `start_receive`'s caller.
            unsafe {
                endpoint.start_receive_generally(
                    Pattern { peer, selector: Selector { wanted, mask } },
                    Buffer::bytes(base, len),
                )
            }
        }
        #[inline(never)]
        unsafe fn any(endpoint: &Endpoint, pattern: Pattern, buffer: Buffer) -> Request {
            // SAFETY: the promise of `start_receive`'s caller.
            unsafe { endpoint.start_receive_generally(pattern, buffer) }
        }
        // SAFETY: as the caller promises.
        unsafe {
            let Some(base) = buffer.contiguous() else { return any(self, pattern, buffer) };
            let posted = self.engine.if_kept(
                #[inline(always)]
                |engine| {
                    let spare = engine.protocol.has_nothing_to_match().then(|| engine.pool.spare())??;
                    let (request, ticket) = spare.issue(Record::new(Some(pattern), Buffer::bytes(base, buffer.len())));
                    engine.protocol.queue(pattern, ticket);
                    engine.duty.note(Need::Answers);
                    Some(request)
                },
            );
            match posted {
                Some(request) => {
                    self.leave();
                    request
                }
                None => run(self, pattern.peer, pattern.selector.wanted, pattern.selector.mask, base, buffer.len()),
            }
        }
    }

    /// As [`Self::wait`], for a request that has succeeded already and holds no datatype. It is then [`Request::COMPLETE`].
    /// `None` if it has been left as it was.
    #[inline(always)]
    pub fn collect(&self, request: &mut Request) -> Option<Status> {
        if request.is_immediate() {
            return Some(Status::default());
        }
        let success = request.plain_success()?;
        let status = success.status();
        self.engine.if_kept(
            #[inline(always)]
            |engine| engine.pool.take_back(success),
        )?;
        Some(status)
    }
}
