//! The receiver's side of every announced message. [`super::outbound`] and [`super::rendezvous`] show the packets.
//!
//! ```text
//!   Announce, pushed ───────────────────────────────────────┐
//!                      ┌── matched or absorbed: Pull ───────┤
//!   Announce ─▶ Offered┤                         ▲ no       ▼
//!                      ├── matched ─▶ Registering ─▶ Reading   Streaming ─▶ complete, once matched and whole
//!                      │                                └─▶ complete: Done
//!                      └── matched ─▶ Asking ─▶ complete, once every piece has come
//! ```
//!
//! Streamed bytes go to the heap until a receive matches, and straight to its buffer from then on.

use ironrail_datatype::Buffer;

use super::Protocol;
use super::credit::cost;
use super::eager::Arrival;
use super::layouts::Foreign;
use super::rendezvous::Asking;
use super::wire::{Announcement, Carriage, Packet, Place, ReceiveId, SendId};
use crate::channel::rc::Registration;

use crate::error::Error;
use crate::matching::Envelope;
use crate::request::Ticket;
use crate::team::PeerId;

/// Standard sends up to this long complete without a receive, if the receiver is idle in MPI and has room. Programs that
/// send to each other before they receive are in error, but common.
const ABSORB_LIMIT: usize = 64 << 10;

pub(super) enum Stage {
    /// The bytes wait in the sender's buffer.
    Offered,
    /// A thread is registering the receive's buffer.
    Registering,
    /// The channel is writing the receive's buffer, and the registration must last until it ends.
    Reading(#[expect(dead_code, reason = "held for its drop")] Option<Registration>),
    /// The sender moves the bytes, piece by piece.
    Asking(Box<Asking>),
    /// This many bytes have come or will come in packets.
    Streaming { expected: usize },
}

/// An announced message that has not been received yet.
pub(super) struct Inbound {
    pub from: PeerId,
    envelope: Envelope,
    pub announcement: Announcement,
    /// The sender's buffer, unless the bytes can only come in packets.
    pub source: Option<Foreign>,
    pub stage: Stage,
    arrived: usize,
    /// The bytes that arrived before the receive. Its capacity is on the ledger.
    early: Vec<u8>,
    receive: Option<Ticket>,
}

impl Inbound {
    fn is_absorbable(&self) -> bool {
        matches!(self.stage, Stage::Offered) && !self.announcement.synchronous && self.announcement.len <= ABSORB_LIMIT
    }

    /// How many bytes its receive has room for, or all if there is none yet.
    pub fn wanted(&self) -> usize {
        self.receive.as_ref().map_or(usize::MAX, |ticket| ticket.buffer().len()).min(self.announcement.len)
    }

    /// The buffer of the receive that has matched it.
    pub fn buffer(&self) -> Buffer {
        self.receive.as_ref().expect("it has been matched").buffer()
    }
}

impl Protocol {
    pub(super) fn on_announce(&mut self, from: PeerId, envelope: Envelope, announcement: Announcement) -> Option<()> {
        let len = announcement.len;
        let source = match announcement.carriage {
            Carriage::Pushed | Carriage::Offered => None,
            Carriage::Exposed { place, .. } => Some(self.locate(from, place, len)?),
            Carriage::Piecewise { .. } => Some(self.locate(from, Place::default(), len)?),
        };
        let pushed = announcement.carriage == Carriage::Pushed;
        let receive = self.posted.take(envelope);
        let matched = receive.is_some();
        let stage = if pushed { Stage::Streaming { expected: len } } else { Stage::Offered };
        let early = Vec::with_capacity(if pushed && !matched { len } else { 0 });
        let inbound = Inbound { from, envelope, announcement, source, stage, arrived: 0, early, receive };
        if !matched {
            self.absorbable |= inbound.is_absorbable();
            self.ledger.store(cost(inbound.early.capacity()));
            self.tally.unexpected_messages += 1;
        }
        let id = ReceiveId(self.receives.insert(inbound) as u32);
        if pushed {
            self.peers.get(from).pushed = Some(id);
            self.charge(from, len);
        } else if len <= self.peers.get(from).limits.eager {
            self.note_shortage(from);
        }
        if matched {
            self.moving += 1;
            self.advance(id);
        } else {
            self.unexpected.push(envelope, Arrival::Transfer { id, len });
        }
        Some(())
    }

    /// Gives an unexpected transfer its receive.
    pub(super) fn adopt(&mut self, id: ReceiveId, ticket: Ticket) {
        let inbound = &mut self.receives[id.0 as usize];
        let early = std::mem::take(&mut inbound.early);
        ticket.fill(0, &early);
        inbound.receive = Some(ticket);
        self.moving += 1;
        self.unstore(cost(early.capacity()));
        self.advance(id);
    }

    /// Takes the next step of a matched transfer.
    fn advance(&mut self, id: ReceiveId) {
        let inbound = &mut self.receives[id.0 as usize];
        let peer = self.peers.get(inbound.from);
        let Announcement { synchronous, carriage, .. } = inbound.announcement;
        match (&inbound.stage, &peer.failure) {
            (&Stage::Streaming { expected }, _) if inbound.arrived == expected => {
                self.finish(id, synchronous && carriage == Carriage::Pushed);
            }
            (Stage::Asking(_), _) => self.pursue(id),
            (_, Some(error)) => {
                let error = error.clone();
                self.fail_receive(id, error);
            }
            (Stage::Offered, None) if inbound.wanted() == 0 => self.finish(id, true),
            (Stage::Offered, None) => self.take_up(id),
            (Stage::Registering | Stage::Reading(_) | Stage::Streaming { .. }, None) => {}
        }
    }

    /// Streams what could not be read, or fails it if the peer is the reason.
    pub(super) fn fall_back(&mut self, id: ReceiveId) {
        self.pull(id);
        self.advance(id);
    }

    pub(super) fn pull(&mut self, id: ReceiveId) {
        let inbound = &mut self.receives[id.0 as usize];
        let (from, send, expected) = (inbound.from, inbound.announcement.send, inbound.wanted());
        inbound.stage = Stage::Streaming { expected };
        self.tally.streamed_bytes += expected as u64;
        self.tell(from, Packet::Pull { send, receive: id, len: expected as u64 });
    }

    pub(super) fn on_data(&mut self, from: PeerId, id: ReceiveId, offset: usize, bytes: &[u8]) -> Option<()> {
        // Only an empty offer that was absorbed is answered with no bytes, and it may have been received meanwhile.
        if bytes.is_empty() {
            return Some(());
        }
        let id = if id == ReceiveId::PUSHED { self.peers.get(from).pushed? } else { id };
        let inbound = self.receives.get_mut(id.0 as usize).filter(|inbound| inbound.from == from)?;
        match &mut inbound.stage {
            Stage::Streaming { expected } if offset == inbound.arrived => {
                inbound.arrived = Some(offset + bytes.len()).filter(|end| end <= expected)?;
            }
            Stage::Asking(asking) => {
                asking.accept(offset, bytes.len())?;
                self.tally.streamed_bytes += bytes.len() as u64;
            }
            _ => return None,
        }
        match &inbound.receive {
            Some(ticket) => {
                ticket.fill(offset, bytes);
                self.advance(id);
            }
            None => inbound.early.extend_from_slice(bytes),
        }
        Some(())
    }

    /// Completes a transfer's receive, and tells a sender that is `awaiting` the news.
    pub(super) fn finish(&mut self, id: ReceiveId, awaiting: bool) {
        let (Inbound { from, envelope, announcement, stage, .. }, ticket) = self.take_receive(id);
        drop(stage);
        ticket.received(envelope, announcement.len, announcement.stamp);
        if awaiting {
            self.tell(from, Packet::Done(announcement.send));
        }
    }

    /// Its registrations end before its ticket gives the buffer back.
    pub(super) fn fail_receive(&mut self, id: ReceiveId, error: Box<Error>) {
        let (inbound, ticket) = self.take_receive(id);
        drop(inbound);
        ticket.fail(error);
    }

    fn take_receive(&mut self, id: ReceiveId) -> (Inbound, Ticket) {
        let mut inbound = self.receives.remove(id.0 as usize);
        let ticket = inbound.receive.take().expect("only matched transfers end");
        self.moving -= 1;
        (inbound, ticket)
    }

    /// Frees the senders of short unmatched offers, by pulling those into the heap. Called when there is nothing else to
    /// do, so that a receive that comes in good time still gets its bytes with no extra copy.
    pub fn absorb(&mut self) {
        if !self.absorbable || !self.ledger.has_room() {
            return;
        }
        let offers = self.receives.iter().filter(|(_, inbound)| inbound.is_absorbable());
        for id in offers.map(|(index, _)| ReceiveId(index as u32)).collect::<Vec<_>>() {
            if !self.ledger.has_room() {
                return;
            }
            let inbound = &mut self.receives[id.0 as usize];
            inbound.early.reserve_exact(inbound.announcement.len);
            self.ledger.store(inbound.early.capacity());
            self.tally.absorbed += 1;
            self.pull(id);
        }
        self.absorbable = false;
    }

    pub(super) fn on_cancel(&mut self, from: PeerId, send: SendId) {
        // A sender that is not waiting has finished and may have used the number again.
        let sender_waits =
            |inbound: &Inbound| matches!(inbound.stage, Stage::Offered) || inbound.announcement.synchronous;
        let found = self.receives.iter().find(|(_, inbound)| {
            inbound.from == from
                && inbound.announcement.send == send
                && inbound.receive.is_none()
                && sender_waits(inbound)
        });
        let Some((index, &Inbound { envelope, .. })) = found else { return };
        let is_it = |arrival: &Arrival| matches!(arrival, Arrival::Transfer { id, .. } if id.0 as usize == index);
        if self.unexpected.withdraw(envelope, is_it).is_some() {
            let inbound = self.receives.remove(index);
            self.unstore(cost(inbound.early.capacity()));
            self.tell(from, Packet::Cancelled(send));
        }
    }

    /// Fails the matched transfers from a failed peer. Those whose buffer is in use fail when it comes back, and the
    /// unmatched ones when they are matched.
    pub(super) fn fail_receives(&mut self, from: PeerId) {
        let doomed = self.receives.iter().filter(|(_, inbound)| {
            let waits = matches!(inbound.stage, Stage::Streaming { .. } | Stage::Asking(_));
            inbound.from == from && inbound.receive.is_some() && waits
        });
        for id in doomed.map(|(index, _)| ReceiveId(index as u32)).collect::<Vec<_>>() {
            self.advance(id);
        }
    }
}
