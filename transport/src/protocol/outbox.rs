//! What waits to be handed to the channels.

use std::collections::VecDeque;

use super::Protocol;
use super::wire::{Packet, ReceiveId, SendId};
use crate::channel::{Acceptance, Channels, Read, Sink, Transfer, Urgency};
use crate::request::{Status, Ticket};
use crate::team::PeerId;

/// How many emptied backlogs are kept for use again.
const SPARE_BACKLOGS: usize = 64;

/// An entry in a peer's backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outgoing {
    /// A send, whose protocol is chosen when its turn comes, by the credit that there is then.
    Start(SendId),
    /// Bytes `offset..end` of a send.
    Stream { send: SendId, receive: ReceiveId, offset: usize, end: usize },
    /// The news that those bytes have been written.
    Written { send: SendId, receive: ReceiveId, offset: usize, end: usize },
    /// The request for the piece of a receive that starts at `offset`.
    Ask { receive: ReceiveId, offset: usize },
    /// What is left from `offset` of the oldest layout that waits.
    Layout { offset: usize },
    /// A packet with no payload.
    Control(Packet),
}

/// Bytes that a channel is to move between the two buffers themselves.
pub(super) enum Direct {
    Read(Read),
    Transfer(Box<Transfer>),
}

/// What came of offering the head of a backlog to the channel.
pub(super) enum Step {
    Refused,
    /// A packet went, and this takes the entry's place.
    Then(Outgoing),
    Finished,
}

#[derive(Default)]
pub(super) struct Outbox {
    /// Whether any list below has an entry, so that an idle poll tests one flag.
    occupied: bool,
    /// The peers with a backlog.
    listed: Vec<PeerId>,
    /// A peer has room for a backlog only while it is listed, so that an idle one costs little.
    spare: Vec<VecDeque<Outgoing>>,
    direct: Vec<(PeerId, Direct)>,
    /// Sends that a channel holds until its next poll.
    held: Vec<(PeerId, Ticket)>,
}

impl Outbox {
    pub fn start(&mut self, peer: PeerId, direct: Direct) {
        self.occupied = true;
        self.direct.push((peer, direct));
    }
}

impl Protocol {
    #[inline(always)]
    pub fn has_output(&self) -> bool {
        self.outbox.occupied
    }

    /// Puts the end of this poll on the slow path, which also sees whether the [need](Protocol::need) has grown.
    #[inline]
    pub fn ask_for_flush(&mut self) {
        self.outbox.occupied = true;
    }

    /// Completes a send after the next poll.
    pub fn hold(&mut self, to: PeerId, ticket: Ticket) {
        self.outbox.occupied = true;
        self.outbox.held.push((to, ticket));
    }

    /// Completes the held sends and polls the services, and says whether anything happened. The channels have just been
    /// polled.
    pub fn after_poll(&mut self) -> bool {
        let any = !self.outbox.held.is_empty();
        for (to, ticket) in self.outbox.held.drain(..) {
            match self.bereaved.then(|| self.peers.get(to).failure.clone()).flatten() {
                Some(error) => ticket.fail(error),
                None => ticket.complete(Status::default()),
            }
        }
        any | (self.remote.wants_poll() && self.remote.poll())
    }

    pub(super) fn tell(&mut self, to: PeerId, packet: Packet) {
        self.enqueue(to, Outgoing::Control(packet));
    }

    pub(super) fn enqueue(&mut self, to: PeerId, outgoing: Outgoing) {
        let peer = self.peers.get(to);
        if peer.failure.is_none() {
            if !std::mem::replace(&mut peer.listed, true) {
                self.outbox.listed.push(to);
                peer.backlog = self.outbox.spare.pop().unwrap_or_default();
            }
            peer.backlog.push_back(outgoing);
            self.outbox.occupied = true;
        }
    }

    /// Hands the channels all that they will take, and says whether they took anything.
    pub fn flush(&mut self, channels: &mut Channels) -> bool {
        let mut progressed = false;
        let mut all = std::mem::take(&mut self.outbox.direct);
        for (id, direct) in all.drain(..) {
            progressed = true;
            let peer = self.peers.get(id);
            match (direct, &peer.failure) {
                // SAFETY: the operation that lent the buffer holds its registration and both datatypes, and completes
                // only once the token has been reported.
                (Direct::Read(read), None) => unsafe { channels.read(peer.path, id, read) },
                // SAFETY: as above.
                (Direct::Transfer(transfer), None) => unsafe { channels.transfer(peer.path, id, *transfer) },
                (Direct::Read(read), Some(_)) => self.transfer_ended(read.token, false),
                (Direct::Transfer(transfer), Some(_)) => self.transfer_ended(transfer.token, false),
            }
        }
        self.outbox.direct = all;

        let mut at = 0;
        while let Some(&to) = self.outbox.listed.get(at) {
            progressed |= self.flush_peer(channels, to);
            let peer = self.peers.get(to);
            if peer.backlog.is_empty() {
                peer.listed = false;
                let backlog = std::mem::take(&mut peer.backlog);
                if self.outbox.spare.len() < SPARE_BACKLOGS {
                    self.outbox.spare.push(backlog);
                }
                self.outbox.listed.swap_remove(at);
            } else {
                at += 1;
            }
        }
        if self.remote.has_output() {
            progressed |= self.remote.flush(channels, &mut self.unregistered);
        }
        let has_messages = !(self.outbox.listed.is_empty() && self.outbox.held.is_empty());
        self.outbox.occupied = has_messages || self.remote.has_output() || self.remote.wants_poll();
        progressed
    }

    fn flush_peer(&mut self, channels: &mut Channels, to: PeerId) -> bool {
        let mut progressed = false;
        loop {
            let peer = self.peers.get(to);
            let Some(&head) = peer.backlog.front() else { return progressed };
            // The last packet takes those before it along. If it is refused, they all leave with the next poll.
            let urgency = if peer.backlog.len() > 1 { Urgency::NextPoll } else { Urgency::Now };
            let step = match head {
                Outgoing::Start(send) => self.start(channels, send, urgency),
                Outgoing::Stream { send, receive, offset, end } => self.stream(channels, send, receive, offset..end),
                Outgoing::Written { send, receive, offset, end } => {
                    self.send_written(channels, send, receive, offset..end)
                }
                Outgoing::Ask { receive, offset } => self.send_ask(channels, receive, offset),
                Outgoing::Layout { offset } => self.send_layout(channels, to, offset),
                Outgoing::Control(packet) => {
                    match channels.try_send(peer.path, to, packet.encode(), 0, packet.urgency(), |_| ()) {
                        Acceptance::Refused => Step::Refused,
                        Acceptance::Sent | Acceptance::Held => Step::Finished,
                    }
                }
            };
            let backlog = &mut self.peers.get(to).backlog;
            match step {
                Step::Refused => return progressed,
                Step::Then(next) => backlog[0] = next,
                Step::Finished => drop(backlog.pop_front()),
            }
            progressed = true;
        }
    }
}
