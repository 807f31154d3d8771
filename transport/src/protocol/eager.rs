//! Messages of one packet, and the posting of receives: the fast path.
//!
//! ```text
//!   sender                 receiver
//!     │── Eager + bytes ──────▶│  into the oldest receive that accepts it, or else into the store
//!   done
//! ```

use ironrail_datatype::{Buffer, Stamp, copy_short};
use smallvec::SmallVec;

use super::credit::{cost, is_due};
use super::wire::{Packet, ReceiveId};
use super::{CLOSED, Protocol};
use crate::channel::shm::Shm;
use crate::channel::{Acceptance, Channel, Channels, Urgency};
use crate::error::Error;
use crate::helper::Need;
use crate::matching::Envelope;
use crate::request::{Status, Ticket};
use crate::team::{Pattern, PeerId, Route};

/// A message that no receive has matched yet.
#[derive(Debug)]
pub(super) enum Arrival {
    /// All of it. The shortest need no allocation.
    Stored(SmallVec<[u8; 40]>),
    /// One that was announced.
    Transfer { id: ReceiveId, len: usize },
}

impl Arrival {
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(bytes) => bytes.len(),
            Self::Transfer { len, .. } => *len,
        }
    }
}

/// A message taken out of matching by [`Endpoint::claim`](crate::Endpoint::claim), for its claimant to receive.
#[derive(Debug)]
#[must_use]
pub struct Message {
    envelope: Envelope,
    arrival: Arrival,
}

impl Message {
    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        Status::of(self.envelope, self.arrival.len())
    }
}

/// A word needs no call.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    #[inline(never)]
    unsafe fn copy_any(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the promise of `copy_run`'s caller.
        unsafe { Buffer::bytes(to, len).unpack(0, from, len) }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8 | 4 => copy_short(from, to, len),
            0 => {}
            _ => copy_any(from, to, len),
        }
    }
}

impl Protocol {
    /// Sends a message as one packet, if it is short and nothing stands in its way.
    ///
    /// # Safety
    /// The buffer is valid for reading.
    #[inline(always)]
    pub unsafe fn send_now(
        &mut self,
        channels: &mut Channels,
        route: Route,
        buffer: Buffer,
        urgency: Urgency,
    ) -> Acceptance {
        if self.peers.known(route.peer).is_none_or(|peer| !peer.backlog.is_empty())
            || self.bereaved && self.bars.against(route.envelope.space()).is_some()
        {
            return Acceptance::Refused;
        }
        // SAFETY: as the caller promises.
        unsafe { self.send_eager(channels, route, buffer, urgency) }
    }

    /// As [`Self::send_now`], without regard to the backlog.
    #[inline(always)]
    pub(super) unsafe fn send_eager(
        &mut self,
        channels: &mut Channels,
        route: Route,
        buffer: Buffer,
        urgency: Urgency,
    ) -> Acceptance {
        let len = buffer.len();
        let fitting = self.peers.known(route.peer).filter(|peer| len <= peer.limits.packet && cost(len) <= peer.credit);
        let Some(peer) = fitting else { return Acceptance::Refused };
        // SAFETY: the caller vouches for the buffer, and the channel for `len` bytes at `to`.
        let fill = move |to| unsafe { buffer.pack(0, to, len) };
        let acceptance =
            channels.try_send(peer.path, route.peer, Packet::Eager(route.envelope).encode(), len, urgency, fill);
        if acceptance != Acceptance::Refused {
            peer.credit -= cost(len);
            self.tally.eager_messages += 1;
            self.tally.eager_bytes += len as u64;
        }
        acceptance
    }

    /// [`Self::send_now`] for one run of bytes, if a ring to the peer has room.
    ///
    /// # Safety
    /// The bytes are valid for reading.
    #[inline(always)]
    pub unsafe fn send_by_ring(&mut self, shm: &mut Shm, route: Route, from: *const u8, len: usize) -> Option<()> {
        let peer = self.peers.known(route.peer).filter(|peer| peer.backlog.is_empty() && !self.bereaved)?;
        let credit = peer.credit.checked_sub(cost(len))?;
        shm.send_by_ring(
            route.peer,
            Packet::Eager(route.envelope).encode(),
            len,
            #[inline(always)]
            // SAFETY: the caller vouches for the bytes, and the ring for as many at `to`.
            |to| unsafe { copy_run(from, to, len) },
        )?;
        peer.credit = credit;
        self.tally.eager_messages += 1;
        self.tally.eager_bytes += len as u64;
        Some(())
    }

    /// Receives the next packet of the peer's ring, with no request and no matching, if that is a whole message which fits and
    /// nothing is ahead of either. If the ring is empty, and the caller `may_watch` with the present need, it waits a moment.
    /// It declines while a send is unfinished, and leaves the message that earns the peer new credit.
    ///
    /// # Safety
    /// `room` bytes at `to` are valid for writing.
    #[inline(always)]
    pub unsafe fn receive_from_ring(
        &mut self,
        shm: &mut Shm,
        pattern: Pattern,
        to: *mut u8,
        room: usize,
        may_watch: impl FnOnce(Need) -> bool,
    ) -> Option<Status> {
        let from =
            pattern.peer.filter(|_| self.posted.is_empty() && self.sends.is_empty() && self.has_nothing_to_match())?;
        let mut inlet = shm.inlet(from)?;
        if !inlet.is_ready() && room <= self.peers.known(from)?.limits.packet && may_watch(self.need()) {
            inlet.watch();
        }
        let peer = self.peers.known(from)?;
        inlet.take(
            #[inline(always)]
            |header, payload| {
                let envelope =
                    Packet::eager(header).filter(|&it| pattern.selector.accepts(it) && payload.len() <= room)?;
                peer.owed = Some(peer.owed + cost(payload.len())).filter(|&owed| !is_due(owed, peer.window))?;
                // SAFETY: the caller vouches for the room, which is enough.
                unsafe { copy_run(payload.as_ptr(), to, payload.len()) };
                Some(Status::of(envelope, payload.len()))
            },
        )
    }

    /// Sends a message as one packet by `ud`, if that reaches the peer and has room. It may overtake earlier messages.
    ///
    /// # Safety
    /// The buffer is valid for reading.
    pub unsafe fn send_datagram(&mut self, channels: &mut Channels, route: Route, buffer: Buffer) -> bool {
        let (len, peer) = (buffer.len(), self.peers.get(route.peer));
        let Some(ud) = channels.datagrams_to(peer.path, route.peer) else { return false };
        // SAFETY: the caller vouches for the buffer, and the channel for `len` bytes at `to`.
        let fill = move |to| unsafe { buffer.pack(0, to, len) };
        let is_sent = len <= ud.limits().packet
            && cost(len) <= peer.credit
            && ud.try_send(route.peer, Packet::Eager(route.envelope).encode(), len, Urgency::Now, fill)
                != Acceptance::Refused;
        if is_sent {
            peer.credit -= cost(len);
            self.tally.eager_messages += 1;
            self.tally.eager_bytes += len as u64;
        }
        is_sent
    }

    #[inline(always)]
    pub(super) fn on_eager(&mut self, from: PeerId, envelope: Envelope, payload: &[u8]) {
        match self.posted.take(envelope) {
            Some(ticket) => {
                ticket.fill(0, payload);
                ticket.received(envelope, payload.len(), Stamp::NONE);
            }
            None => self.store(envelope, payload),
        }
        self.charge(from, payload.len());
    }

    #[inline(never)]
    fn store(&mut self, envelope: Envelope, payload: &[u8]) {
        self.ledger.store(cost(payload.len()));
        self.tally.unexpected_messages += 1;
        self.unexpected.push(envelope, Arrival::Stored(SmallVec::from_slice(payload)));
    }

    /// Posts a receive, and says whether that had any other effect than to queue it.
    #[inline(always)]
    pub fn post(&mut self, pattern: Pattern, ticket: Ticket) -> bool {
        if !self.has_nothing_to_match() {
            return self.search_then_post(pattern, ticket);
        }
        self.queue(pattern, ticket);
        false
    }

    /// Whether a new receive can meet neither a message nor a failure.
    #[inline(always)]
    pub fn has_nothing_to_match(&self) -> bool {
        self.unexpected.is_empty() && !self.bereaved
    }

    /// Posts a receive that has nothing to match.
    #[inline(always)]
    pub fn queue(&mut self, pattern: Pattern, ticket: Ticket) {
        self.posted.push(pattern.selector, ticket);
    }

    #[inline(never)]
    fn search_then_post(&mut self, pattern: Pattern, ticket: Ticket) -> bool {
        let is_barred = self.bereaved && self.bars.against(pattern.selector.space()).is_some();
        if !is_barred && let Some(message) = self.claim(pattern) {
            self.receive_claimed(message, ticket);
        } else if let Some(error) = self.bereaved.then(|| self.hindrance(pattern)).flatten() {
            ticket.fail(error);
        } else {
            self.queue(pattern, ticket);
            return false;
        }
        true
    }

    /// Why no further message will fit the pattern, if none will.
    #[cold]
    pub fn hindrance(&mut self, pattern: Pattern) -> Option<Box<Error>> {
        let barred = self.bars.against(pattern.selector.space()).map(|error| Box::new(error.clone()));
        let failure =
            |id| if self.peers.is_closed() { Some(self.peers.get(id)) } else { self.peers.known(id) }?.failure.clone();
        barred
            .or_else(|| pattern.peer.and_then(failure))
            .or_else(|| self.peers.is_closed().then(|| Error::setup(CLOSED)))
    }

    pub fn probe(&mut self, pattern: Pattern) -> Option<Status> {
        self.unexpected.peek(pattern.selector).map(|(envelope, arrival)| Status::of(envelope, arrival.len()))
    }

    pub fn claim(&mut self, pattern: Pattern) -> Option<Message> {
        self.unexpected.take(pattern.selector).map(|(envelope, arrival)| Message { envelope, arrival })
    }

    pub fn receive_claimed(&mut self, message: Message, ticket: Ticket) {
        match message.arrival {
            Arrival::Stored(bytes) => {
                ticket.fill(0, &bytes);
                ticket.received(message.envelope, bytes.len(), Stamp::NONE);
                self.unstore(cost(bytes.len()));
            }
            Arrival::Transfer { id, .. } => self.adopt(id, ticket),
        }
    }
}
