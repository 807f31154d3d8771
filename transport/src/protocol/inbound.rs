//! The receiver's side of every announced message. [`super::outbound`] shows the packets.
//!
//! ```text
//!   Announce, pushed ───────────────────────────────────────┐
//!                      ┌── matched or absorbed: Pull ───────┤
//!   Announce ─▶ Offered┤                         ▲ no       ▼
//!                      └── matched ─▶ Registering ─▶ Reading   Streaming ─▶ complete, once matched and whole
//!                                                       └─▶ complete: Done
//! ```
//!
//! Streamed bytes go to the heap until a receive matches, and straight to its buffer from then on.

use super::Protocol;
use super::credit::cost;
use super::eager::Arrival;
use super::wire::{Announcement, Carriage, Packet, ReceiveId, SendId};
use crate::channel::rc::Registration;
use crate::channel::{Read, RemoteAddress};
use crate::error::Error;
use crate::matching::Envelope;
use crate::request::Ticket;
use crate::team::PeerId;

/// Standard sends up to this long complete without a receive, if the receiver is idle in MPI and has room. Programs that
/// send to each other before they receive are in error, but common.
const ABSORB_LIMIT: usize = 64 << 10;

enum Stage {
    /// The bytes wait in the sender's buffer.
    Offered,
    /// A thread is registering the receive's buffer.
    Registering,
    /// The channel is writing the receive's buffer, and the registration must last until it ends.
    Reading(#[expect(dead_code, reason = "held for its drop")] Option<Registration>),
    /// This many bytes have come or will come in packets.
    Streaming { expected: usize },
}

/// An announced message that has not been received yet.
pub(super) struct Inbound {
    from: PeerId,
    envelope: Envelope,
    announcement: Announcement,
    stage: Stage,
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
    fn wanted(&self) -> usize {
        self.receive.as_ref().map_or(usize::MAX, |ticket| ticket.buffer().len()).min(self.announcement.len)
    }

    /// The two ends of a read, if both are contiguous.
    fn ends(&self) -> Option<(RemoteAddress, *mut u8)> {
        let Carriage::Exposed(from) = self.announcement.carriage else { return None };
        Some((from, self.receive.as_ref()?.buffer().contiguous()?))
    }
}

/// A receive buffer that an adapter is to write. The answer goes to [`Protocol::on_registered`].
pub(crate) struct Unregistered {
    pub id: ReceiveId,
    pub address: usize,
    pub len: usize,
}

impl Protocol {
    pub(super) fn on_announce(&mut self, from: PeerId, envelope: Envelope, announcement: Announcement) {
        let len = announcement.len;
        let pushed = announcement.carriage == Carriage::Pushed;
        let receive = self.posted.take(envelope);
        let matched = receive.is_some();
        let stage = if pushed { Stage::Streaming { expected: len } } else { Stage::Offered };
        let early = Vec::with_capacity(if pushed && !matched { len } else { 0 });
        let inbound = Inbound { from, envelope, announcement, stage, arrived: 0, early, receive };
        if !matched {
            self.absorbable |= inbound.is_absorbable();
            self.ledger.store(cost(inbound.early.capacity()));
            self.tally.unexpected_messages += 1;
        }
        let id = ReceiveId(self.receives.insert(inbound) as u32);
        if pushed {
            self.peers.get(from).pushed = Some(id);
            self.charge(from, len);
        }
        if matched {
            self.moving += 1;
            self.advance(id);
        } else {
            self.unexpected.push(envelope, Arrival::Transfer { id, len });
        }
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
            (_, Some(error)) => {
                let error = error.clone();
                self.take_receive(id).1.fail(error);
            }
            (Stage::Offered, None) if inbound.wanted() == 0 => self.finish(id, true),
            (Stage::Offered, None) => match inbound.ends() {
                Some((_, to)) if peer.path.needs_registration() => {
                    inbound.stage = Stage::Registering;
                    self.unregistered.push_back(Unregistered { id, address: to as usize, len: inbound.wanted() });
                }
                Some(_) => self.read(id, None),
                None => self.pull(id),
            },
            (Stage::Registering | Stage::Reading(_) | Stage::Streaming { .. }, None) => {}
        }
    }

    /// Goes on with a transfer whose buffer could, or could not, be registered.
    pub fn on_registered(&mut self, id: ReceiveId, registration: Option<Registration>) {
        match registration {
            Some(_) => self.read(id, registration),
            None => self.fall_back(id),
        }
    }

    fn read(&mut self, id: ReceiveId, registration: Option<Registration>) {
        let inbound = &mut self.receives[id.0 as usize];
        let (from, to) = inbound.ends().expect("only contiguous transfers are read");
        let local_key = registration.as_ref().map_or(0, Registration::local_key);
        inbound.stage = Stage::Reading(registration);
        self.outbox.read(inbound.from, Read { from, to, local_key, len: inbound.wanted(), token: id.0 });
    }

    pub(super) fn on_read_ended(&mut self, id: ReceiveId, succeeded: bool) {
        if !succeeded {
            return self.fall_back(id);
        }
        self.tally.read_bytes += self.receives[id.0 as usize].wanted() as u64;
        self.finish(id, true);
    }

    /// Streams what could not be read, or fails it if the peer is the reason.
    fn fall_back(&mut self, id: ReceiveId) {
        self.pull(id);
        self.advance(id);
    }

    fn pull(&mut self, id: ReceiveId) {
        let inbound = &mut self.receives[id.0 as usize];
        let (from, send, expected) = (inbound.from, inbound.announcement.send, inbound.wanted());
        inbound.stage = Stage::Streaming { expected };
        self.tally.streamed_bytes += expected as u64;
        self.tell(from, Packet::Pull { send, receive: id, len: expected as u64 });
    }

    pub(super) fn on_data(&mut self, from: PeerId, id: ReceiveId, bytes: &[u8]) -> Option<()> {
        // Only an empty offer that was absorbed is answered with no bytes, and it may have been received meanwhile.
        if bytes.is_empty() {
            return Some(());
        }
        let id = if id == ReceiveId::PUSHED { self.peers.get(from).pushed? } else { id };
        let inbound = self.receives.get_mut(id.0 as usize).filter(|inbound| inbound.from == from)?;
        let Stage::Streaming { expected } = inbound.stage else { return None };
        let offset = inbound.arrived;
        inbound.arrived = Some(offset + bytes.len()).filter(|&end| end <= expected)?;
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
    fn finish(&mut self, id: ReceiveId, awaiting: bool) {
        let (Inbound { from, envelope, announcement, stage, .. }, ticket) = self.take_receive(id);
        drop(stage);
        ticket.received(envelope, announcement.len);
        if awaiting {
            self.tell(from, Packet::Done(announcement.send));
        }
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
    pub(super) fn fail_receives(&mut self, from: PeerId, error: &Error) {
        let doomed = self.receives.iter().filter(|(_, inbound)| {
            inbound.from == from && inbound.receive.is_some() && matches!(inbound.stage, Stage::Streaming { .. })
        });
        for id in doomed.map(|(index, _)| ReceiveId(index as u32)).collect::<Vec<_>>() {
            self.take_receive(id).1.fail(Box::new(error.clone()));
        }
    }
}
