//! The sender's side of an `Ask`: one piece of a message that it is to move itself. [`super::rendezvous`] shows the packets.
//!
//! ```text
//!   Ask ─▶ register the piece, unless the whole is ─▶ write ─▶ Written ─┐
//!    │                     │ no                    └▶ gather ───────────┼─▶ the send ends with its last piece
//!    └─ for packets ───────┴──────── failed ─────────▶ Data … ──────────┘
//! ```

use std::ops::Range;

use super::layouts::Foreign;
use super::outbound::Stage;
use super::outbox::{Direct, Outgoing, Step};
use super::rendezvous::Unregistered;
use super::scheme::Scheme;
use super::wire::{Ask, Packet, ReceiveId, SendId};
use super::{Protocol, Token};
use crate::channel::rc::{Access, Registration};
use crate::channel::{Acceptance, Channels, Keyring, Transfer, Urgency, Verb};
use crate::team::PeerId;

/// A piece that is being registered or moved. Its send lasts at least as long.
pub(super) struct Errand {
    send: SendId,
    receive: ReceiveId,
    verb: Verb,
    range: Range<usize>,
    target: Foreign,
    remote_keys: Keyring,
    /// Of this piece, if the send has none of the whole.
    registration: Option<Registration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ErrandId(pub u32);

impl Protocol {
    pub(super) fn on_ask(&mut self, from: PeerId, send: SendId, receive: ReceiveId, ask: Ask) -> Option<()> {
        let Ask { scheme, range, total, place, keys: remote_keys } = ask;
        let target = self.locate(from, place, total)?;
        let outbound = self.sends.get_mut(send.0 as usize).filter(|outbound| outbound.route.peer == from)?;
        if outbound.stage == Stage::Waiting && self.peers.get(from).path.needs_registration() {
            (outbound.stage, outbound.unsent) = (Stage::Serving, total);
        }
        if outbound.stage != Stage::Serving || total > outbound.buffer.len() || range.len() > outbound.unsent {
            return None;
        }
        let (buffer, registered) = (outbound.buffer, outbound.registration.is_some());
        let verb = match scheme {
            Scheme::Write => Verb::Write,
            Scheme::Sgrs if registered => Verb::Gather,
            Scheme::Sgrs | Scheme::Read => return None,
            Scheme::Stream => {
                self.enqueue(from, Outgoing::Stream { send, receive, offset: range.start, end: range.end });
                return Some(());
            }
        };
        outbound.errands += 1;
        let errand = Errand { send, receive, verb, range: range.clone(), target, remote_keys, registration: None };
        let id = ErrandId(self.errands.insert(errand) as u32);
        if registered {
            self.run_errand(id);
        } else {
            self.unregistered.push_back(Unregistered {
                token: Token::Errand(id),
                peer: from,
                buffer,
                range,
                access: Access::Source,
            });
        }
        Some(())
    }

    pub(super) fn on_errand_registered(&mut self, id: ErrandId, registration: Option<Registration>) {
        if registration.is_none() {
            return self.on_errand_ended(id, false);
        }
        self.errands[id.0 as usize].registration = registration;
        self.run_errand(id);
    }

    fn run_errand(&mut self, id: ErrandId) {
        let errand = &mut self.errands[id.0 as usize];
        let outbound = &self.sends[errand.send.0 as usize];
        let registration = errand.registration.as_ref().or(outbound.registration.as_ref());
        let transfer = Transfer {
            verb: errand.verb,
            here: outbound.buffer,
            local_keys: registration.expect("an errand runs once it is registered").local_keys(),
            there: errand.target.buffer,
            remote_keys: std::mem::take(&mut errand.remote_keys),
            range: errand.range.clone(),
            token: Token::Errand(id).encode(),
        };
        self.outbox.start(outbound.route.peer, Direct::Transfer(Box::new(transfer)));
    }

    pub(super) fn on_errand_ended(&mut self, id: ErrandId, succeeded: bool) {
        let Errand { send, receive, verb, range, .. } = self.errands.remove(id.0 as usize);
        let outbound = &mut self.sends[send.0 as usize];
        let (to, Range { start: offset, end }) = (outbound.route.peer, range);
        outbound.errands -= 1;
        let peer = self.peers.get(to);
        if verb == Verb::Gather && !succeeded {
            peer.limits.lists = 0;
        }
        match peer.failure.clone() {
            Some(error) => self.fail_send(send, error),
            None if !succeeded => self.enqueue(to, Outgoing::Stream { send, receive, offset, end }),
            None if verb == Verb::Write => self.enqueue(to, Outgoing::Written { send, receive, offset, end }),
            None => _ = self.moved(send, end - offset, Acceptance::Sent),
        }
    }

    /// The send ends only once this has left, so that the receiver never waits for a rank that thinks itself finished.
    pub(super) fn send_written(
        &mut self,
        channels: &mut Channels,
        send: SendId,
        receive: ReceiveId,
        range: Range<usize>,
    ) -> Step {
        let to = self.sends[send.0 as usize].route.peer;
        let header = Packet::Written { receive, offset: range.start as u64 }.encode();
        match channels.try_send(self.peers.get(to).path, to, header, 0, Urgency::Now, |_| ()) {
            Acceptance::Refused => Step::Refused,
            acceptance => self.moved(send, range.len(), acceptance),
        }
    }
}
