//! The sender's side of every message that could not leave at once as one packet.
//!
//! ```text
//!        pushed                     rendezvous, read               rendezvous, streamed
//!   │── Announce ──▶│          │── Announce ──▶│              │── Announce ──▶│
//!   │── Data … ────▶│          │◀════ read ════│ once matched │◀──── Pull ────│ once matched or absorbed
//!  done, unless synchronous:   │◀──── Done ────│              │── Data … ────▶│
//!   │◀──── Done ────│         done                           done
//! ```
//!
//! The receiver may also ask the sender to move the bytes itself, which is an [errand](super::errand).

use std::ops::Range;

use ironrail_datatype::{Buffer, Stamp};

use super::Protocol;
use super::credit::cost;
use super::outbox::{Outgoing, Step};
use super::scheme::{Scheme, block_len};
use super::wire::{Announcement, Carriage, Packet, ReceiveId, SendId};
use crate::channel::rc::Registration;
use crate::channel::{Acceptance, Channels, RailKeys, Urgency};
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
    /// One of those, and the receiver's status will have the stamp. The message is not empty, and is copied through packets.
    Stamped {
        /// Which of those.
        is_synchronous: bool,
        /// It is not [`Stamp::NONE`].
        stamp: Stamp,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The receiver knows nothing of it.
    Queued,
    /// An [`Outgoing::Stream`] is in the backlog.
    Streaming,
    /// It is the receiver's turn.
    Waiting,
    /// The receiver has asked for a piece, and will ask for the rest.
    Serving,
}

/// A send in flight.
pub(crate) struct Outbound {
    pub(super) route: Route,
    pub(super) buffer: Buffer,
    is_synchronous: bool,
    stamp: Stamp,
    pub(super) stage: Stage,
    /// How it is announced, unless it is pushed.
    pub(super) offer: Carriage,
    /// How many of the bytes that the receiver wants have yet to leave.
    pub(super) unsent: usize,
    /// How many errands are using the buffer.
    pub(super) errands: u32,
    /// Lets an adapter read the buffer.
    pub(super) registration: Option<Registration>,
    ticket: Ticket,
}

impl Outbound {
    /// The ticket's buffer must be valid for reading, and its datatype alive, until the ticket is completed.
    pub fn new(route: Route, mode: Mode, registration: Option<Registration>, ticket: Ticket) -> Self {
        let (buffer, stage, offer) = (ticket.buffer(), Stage::Queued, Carriage::Offered);
        let (is_synchronous, stamp) = match mode {
            Mode::Stamped { is_synchronous, stamp } => (is_synchronous, stamp),
            mode => (mode == Mode::Synchronous, Stamp::NONE),
        };
        Self {
            route,
            buffer,
            is_synchronous,
            stamp,
            stage,
            offer,
            unsent: buffer.len(),
            errands: 0,
            registration,
            ticket,
        }
    }
}

impl Protocol {
    /// Puts a send in its peer's backlog. Says whether it lacks credit, which a poll may bring.
    pub fn send(&mut self, mut outbound: Outbound) -> bool {
        let (to, len) = (outbound.route.peer, outbound.buffer.len());
        let peer = self.peers.get(to);
        let barred = self.bereaved.then(|| self.bars.against(outbound.route.envelope.space())).flatten();
        if let Some(error) = barred.or(peer.failure.as_deref()) {
            drop(outbound.registration);
            outbound.ticket.fail(Box::new(error.clone()));
            return false;
        }
        let lacks_credit = len <= peer.limits.eager && cost(len) > peer.credit;
        if len > peer.limits.eager && outbound.stamp == Stamp::NONE {
            outbound.offer = self.offer(&outbound).unwrap_or(Carriage::Offered);
        }
        let send = SendId(self.sends.insert(outbound) as u32);
        self.enqueue(to, Outgoing::Start(send));
        lacks_credit
    }

    /// Opens a long send to the schemes that copy nothing, if any of them may suit it.
    fn offer(&mut self, outbound: &Outbound) -> Option<Carriage> {
        let (to, buffer, piece) = (outbound.route.peer, outbound.buffer, self.policy.piece);
        // SAFETY: the datatype is alive until the ticket is completed.
        let (peer, block) = (self.peers.get(to), unsafe { block_len(buffer) });
        let key = match &outbound.registration {
            Some(registration) if block.is_none() => registration.remote_key(),
            // It is never read, and its key would open its gaps.
            Some(_) => RailKeys::default(),
            None if peer.path.needs_registration() => {
                return (block.is_none() && buffer.len() > piece).then_some(Carriage::Piecewise { piece });
            }
            None if self.policy.choose(peer.path, peer.limits, block, buffer.len()) == Scheme::Stream => return None,
            None => RailKeys::default(),
        };
        // SAFETY: as above.
        Some(Carriage::Exposed { place: unsafe { self.describe(to, buffer) }?, key })
    }

    /// Chooses a send's protocol, and sends its first packet.
    pub(super) fn start(&mut self, channels: &mut Channels, send: SendId, urgency: Urgency) -> Step {
        let outbound = &mut self.sends[send.0 as usize];
        let (route, buffer, len) = (outbound.route, outbound.buffer, outbound.buffer.len());
        let (synchronous, stamp) = (outbound.is_synchronous, outbound.stamp);
        let peer = self.peers.get(route.peer);
        let pushed = len <= peer.limits.eager && cost(len) <= peer.credit;
        if pushed && !synchronous && stamp == Stamp::NONE && len <= peer.limits.packet {
            // SAFETY: the buffer is lent until the ticket is completed.
            let acceptance = unsafe { self.send_eager(channels, route, buffer, urgency) };
            return self.sent(send, acceptance);
        }

        let carriage = if pushed { Carriage::Pushed } else { outbound.offer };
        let encoded = Announcement { send, len, synchronous, carriage, stamp }.encode();
        let (header, bytes) = (Packet::Announce(route.envelope).encode(), encoded.bytes());
        let urgency = if pushed && !synchronous { Urgency::NextPoll } else { Urgency::Summons };
        // SAFETY: the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        if channels.try_send(peer.path, route.peer, header, bytes.len(), urgency, fill) == Acceptance::Refused {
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
        let header = Packet::Data { receive, offset: left.start as u64 }.encode();
        // SAFETY: the buffer is lent until the ticket is completed, and the range lies inside it.
        let (acceptance, len) =
            unsafe { channels.try_stream(peer.path, peer.limits, to, header, &buffer, left.clone()) };
        match acceptance {
            Acceptance::Refused => Step::Refused,
            _ if len < left.len() => {
                outbound.unsent -= len;
                Step::Then(Outgoing::Stream { send, receive, offset: left.start + len, end: left.end })
            }
            // A synchronous offer is pulled only once matched, but a pushed one has yet to hear of that.
            _ if outbound.is_synchronous && receive == ReceiveId::PUSHED => {
                outbound.stage = Stage::Waiting;
                Step::Finished
            }
            acceptance => self.moved(send, len, acceptance),
        }
    }

    /// Notes that `len` more bytes have left, and ends the send if they were its last.
    pub(super) fn moved(&mut self, send: SendId, len: usize, acceptance: Acceptance) -> Step {
        let outbound = &mut self.sends[send.0 as usize];
        outbound.unsent -= len;
        if outbound.unsent == 0 { self.sent(send, acceptance) } else { Step::Finished }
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
        let outbound = self.waiting_for(from, send).filter(|outbound| end <= outbound.buffer.len())?;
        (outbound.stage, outbound.unsent) = (Stage::Streaming, end);
        self.enqueue(from, Outgoing::Stream { send, receive, offset: 0, end });
        Some(())
    }

    /// The receiver has what it wants, or has agreed to cancel.
    pub(super) fn on_answer(&mut self, from: PeerId, send: SendId, status: Status) -> Option<()> {
        self.waiting_for(from, send)?;
        self.end_send(send, status);
        Some(())
    }

    /// A send that has been cancelled because of a bar fails.
    fn end_send(&mut self, send: SendId, status: Status) {
        let space = self.sends[send.0 as usize].route.envelope.space();
        let (_, ticket) = self.take_send(send);
        match status.cancelled.then(|| self.bars.against(space)).flatten() {
            Some(error) => ticket.fail(Box::new(error.clone())),
            None => ticket.complete(status),
        }
    }

    pub(super) fn cancel_send(&mut self, request: &Request) {
        if let Some((index, _)) = self.sends.iter().find(|(_, send)| send.ticket.belongs_to(request)) {
            self.recall(SendId(index as u32));
        }
    }

    /// Cancels a send, unless it is too late.
    pub(super) fn recall(&mut self, send: SendId) {
        let outbound = &self.sends[send.0 as usize];
        let to = outbound.route.peer;
        match outbound.stage {
            Stage::Queued => {
                self.peers.get(to).backlog.retain(|&outgoing| outgoing != Outgoing::Start(send));
                self.end_send(send, Status::CANCELLED);
            }
            // It will complete as soon as its bytes have left, so it is too late.
            Stage::Streaming if !outbound.is_synchronous => {}
            Stage::Serving => {}
            Stage::Streaming | Stage::Waiting => self.tell(to, Packet::Cancel(send)),
        }
    }

    pub(super) fn fail_sends(&mut self, to: PeerId, error: &Error) {
        let doomed: Vec<usize> =
            self.sends.iter().filter(|(_, send)| send.route.peer == to).map(|(at, _)| at).collect();
        for index in doomed {
            self.fail_send(SendId(index as u32), Box::new(error.clone()));
        }
    }

    /// A send whose buffer is in use fails when its last errand ends.
    pub(super) fn fail_send(&mut self, send: SendId, error: Box<Error>) {
        if self.sends[send.0 as usize].errands == 0 {
            self.take_send(send).1.fail(error);
        }
    }
}
