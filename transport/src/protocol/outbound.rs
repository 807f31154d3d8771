//! The sender's side of every message that could not leave at once as one packet.
//!
//! ```text
//!        pushed                     rendezvous, read               rendezvous, streamed
//!   │── Announce ──▶│          │── Announce ──▶│              │── Announce ──▶│
//!   │── Data … ────▶│          │◀════ read ════│ once matched │◀──── Pull ────│ once matched or absorbed
//!  done, unless synchronous:   │◀──── Done ────│              │── Data … ────▶│
//!   │◀──── Done ────│         done                           done
//! ```

use std::ops::Range;

use ironrail_datatype::Buffer;

use super::Protocol;
use super::credit::cost;
use super::outbox::{Outgoing, Step};
use super::wire::{Announcement, Carriage, Encoded, Packet, ReceiveId, SendId};
use crate::channel::rc::Registration;
use crate::channel::{Acceptance, Channels, Path, RemoteAddress, Urgency};
use crate::error::Error;
use crate::request::{Request, Status, Ticket};
use crate::team::{PeerId, Route};

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As soon as its buffer is free.
    Standard,
    /// Once a receive has matched it, too.
    Synchronous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The receiver knows nothing of it.
    Queued,
    /// An [`Outgoing::Stream`] is in the backlog.
    Streaming,
    /// It is the receiver's turn.
    Waiting,
}

/// A send in flight.
pub(crate) struct Outbound {
    route: Route,
    buffer: Buffer,
    mode: Mode,
    stage: Stage,
    /// Lets an adapter read the buffer.
    registration: Option<Registration>,
    ticket: Ticket,
}

impl Outbound {
    /// The ticket's buffer must be valid for reading until the ticket is completed.
    pub fn new(route: Route, mode: Mode, registration: Option<Registration>, ticket: Ticket) -> Self {
        Self { route, buffer: ticket.buffer(), mode, stage: Stage::Queued, registration, ticket }
    }

    /// Where a receiver on `path` can read the message.
    fn exposed(&self, path: Path, eager_limit: usize) -> Option<RemoteAddress> {
        let address = self.buffer.contiguous().filter(|_| self.buffer.len() > eager_limit)? as u64;
        let key = if path.needs_registration() { self.registration.as_ref()?.remote_key() } else { 0 };
        Some(RemoteAddress { address, key })
    }
}

impl Protocol {
    /// Puts a send in its peer's backlog. Says whether it lacks credit, which a poll may bring.
    pub fn send(&mut self, outbound: Outbound) -> bool {
        let (to, len) = (outbound.route.peer, outbound.buffer.len());
        let peer = self.peers.get(to);
        if let Some(error) = &peer.failure {
            outbound.ticket.fail(error.clone());
            return false;
        }
        let lacks_credit = len <= peer.limits.eager && cost(len) > peer.credit;
        let send = SendId(self.sends.insert(outbound) as u32);
        self.enqueue(to, Outgoing::Start(send));
        lacks_credit
    }

    /// Chooses a send's protocol, and sends its first packet.
    pub(super) fn start(&mut self, channels: &mut Channels, send: SendId, urgency: Urgency) -> Step {
        let outbound = &mut self.sends[send.0 as usize];
        let (route, buffer, len) = (outbound.route, outbound.buffer, outbound.buffer.len());
        let synchronous = outbound.mode == Mode::Synchronous;
        let peer = self.peers.get(route.peer);
        let pushed = len <= peer.limits.eager && cost(len) <= peer.credit;
        if pushed && !synchronous && len <= peer.limits.packet {
            // SAFETY: the buffer is lent until the ticket is completed.
            let acceptance = unsafe { self.send_eager(channels, route, buffer, urgency) };
            return self.sent(send, acceptance);
        }

        let carriage = match outbound.exposed(peer.path, peer.limits.eager) {
            _ if pushed => Carriage::Pushed,
            Some(address) => Carriage::Exposed(address),
            None => Carriage::Offered,
        };
        let encoded = Announcement { send, len, synchronous, carriage }.encode();
        let header = Packet::Announce(route.envelope).encode();
        let urgency = if pushed && !synchronous { Urgency::NextPoll } else { Urgency::Summons };
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.cast::<Encoded>().write_unaligned(encoded) };
        if channels.try_send(peer.path, route.peer, header, size_of::<Encoded>(), urgency, fill) == Acceptance::Refused
        {
            return Step::Refused;
        }
        if pushed {
            peer.credit -= cost(len);
            self.tally.eager_messages += 1;
            self.tally.eager_bytes += len as u64;
        } else {
            self.tally.rendezvous_messages += 1;
        }
        if pushed && len > 0 {
            outbound.stage = Stage::Streaming;
            return Step::Then(Outgoing::Stream { send, receive: ReceiveId::PUSHED, offset: 0, end: len });
        }
        outbound.stage = Stage::Waiting;
        Step::Finished
    }

    /// Sends the next packet of the bytes that are `left`.
    pub(super) fn stream(
        &mut self,
        channels: &mut Channels,
        send: SendId,
        receive: ReceiveId,
        left: Range<usize>,
    ) -> Step {
        let outbound = &mut self.sends[send.0 as usize];
        let (to, buffer) = (outbound.route.peer, outbound.buffer);
        let peer = self.peers.get(to);
        let len = left.len().min(peer.limits.packet);
        let urgency = if len < left.len() { Urgency::NextPoll } else { Urgency::Now };
        // SAFETY: the buffer is lent until the ticket is completed, and the range lies inside it.
        let fill = |to| unsafe { buffer.pack(left.start, to, len) };
        match channels.try_send(peer.path, to, Packet::Data(receive).encode(), len, urgency, fill) {
            Acceptance::Refused => Step::Refused,
            _ if len < left.len() => {
                Step::Then(Outgoing::Stream { send, receive, offset: left.start + len, end: left.end })
            }
            // A synchronous offer is pulled only once matched, but a pushed one has yet to hear of that.
            _ if outbound.mode == Mode::Synchronous && receive == ReceiveId::PUSHED => {
                outbound.stage = Stage::Waiting;
                Step::Finished
            }
            acceptance => self.sent(send, acceptance),
        }
    }

    /// Ends a send, if the channel took its last packet.
    fn sent(&mut self, send: SendId, acceptance: Acceptance) -> Step {
        if acceptance == Acceptance::Refused {
            return Step::Refused;
        }
        let (to, ticket) = self.take_send(send);
        match acceptance {
            Acceptance::Held => self.hold(to, ticket),
            _ => ticket.complete(Status::default()),
        }
        Step::Finished
    }

    /// Forgets a send. Its registration ends here, before its ticket can give the buffer back.
    fn take_send(&mut self, send: SendId) -> (PeerId, Ticket) {
        let Outbound { route, ticket, .. } = self.sends.remove(send.0 as usize);
        (route.peer, ticket)
    }

    fn waiting_for(&mut self, from: PeerId, send: SendId) -> Option<&mut Outbound> {
        let outbound = self.sends.get_mut(send.0 as usize)?;
        (outbound.route.peer == from && outbound.stage == Stage::Waiting).then_some(outbound)
    }

    pub(super) fn on_pull(&mut self, from: PeerId, send: SendId, receive: ReceiveId, end: usize) -> Option<()> {
        self.waiting_for(from, send).filter(|outbound| end <= outbound.buffer.len())?.stage = Stage::Streaming;
        self.enqueue(from, Outgoing::Stream { send, receive, offset: 0, end });
        Some(())
    }

    /// The receiver has what it wants, or has agreed to cancel.
    pub(super) fn on_answer(&mut self, from: PeerId, send: SendId, status: Status) -> Option<()> {
        self.waiting_for(from, send)?;
        self.take_send(send).1.complete(status);
        Some(())
    }

    pub(super) fn cancel_send(&mut self, request: &Request) {
        let Some((index, outbound)) = self.sends.iter().find(|(_, send)| send.ticket.belongs_to(request)) else {
            return;
        };
        let (send, to) = (SendId(index as u32), outbound.route.peer);
        match outbound.stage {
            Stage::Queued => {
                self.peers.get(to).backlog.retain(|&outgoing| outgoing != Outgoing::Start(send));
                self.take_send(send).1.complete(Status::CANCELLED);
            }
            // It will complete as soon as its bytes have left, so it is too late.
            Stage::Streaming if outbound.mode == Mode::Standard => {}
            Stage::Streaming | Stage::Waiting => self.tell(to, Packet::Cancel(send)),
        }
    }

    pub(super) fn fail_sends(&mut self, to: PeerId, error: &Error) {
        let doomed: Vec<usize> =
            self.sends.iter().filter(|(_, send)| send.route.peer == to).map(|(at, _)| at).collect();
        for index in doomed {
            self.take_send(SendId(index as u32)).1.fail(Box::new(error.clone()));
        }
    }
}
