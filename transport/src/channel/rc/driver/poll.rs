//! What every poll does: it posts what was held, and looks at the rings and the completion queue.

use super::Driver;
use crate::channel::Sink;
use crate::channel::rc::work::Ticket;
use crate::fabric::{Completion, Fabric, Failure};
use crate::team::PeerId;

/// The most peers that one poll tries to send a notice.
const NOTICE_TURN: usize = 32;

/// The most frames that one poll takes from one ring.
const RING_TURN: usize = 16;

impl<F: Fabric> Driver<F> {
    #[inline]
    pub(super) fn poll_rings(&mut self, sink: &mut impl Sink) -> bool {
        let mut found = false;
        let count = self.rail.agenda.rings.len();
        for _ in 0..count {
            self.next_ring = if self.next_ring + 1 < count { self.next_ring + 1 } else { 0 };
            let peer = self.peers.known(self.rail.agenda.rings[self.next_ring]);
            for _ in 0..RING_TURN {
                if !peer.poll_ring(&mut self.rail, sink) {
                    break;
                }
                found = true;
                if !sink.is_hungry() {
                    return true;
                }
            }
        }
        found
    }

    /// False only if the completion queue is empty.
    #[inline]
    pub(super) fn poll_completions(&mut self, sink: &mut impl Sink) -> bool {
        if self.completions.is_empty() {
            let polled = self.rail.fabric.poll(|completion| self.completions.push_back(completion));
            self.rail.check(polled);
            if self.completions.is_empty() {
                return false;
            }
        }
        while let Some(completion) = self.completions.pop_front() {
            if self.handle(completion, sink) && !sink.is_hungry() {
                break;
            }
        }
        true
    }

    /// Says whether it was a frame. It may be the last of a connection that has been forgotten.
    fn handle(&mut self, Completion { id, queue, outcome }: Completion, sink: &mut impl Sink) -> bool {
        let rail = &mut self.rail;
        match (Ticket::from_id(id), outcome) {
            (Ticket::Work(peer, _) | Ticket::Gather(peer) | Ticket::Scatter(peer), _)
                if self.peers.get(peer).is_none() => {}
            (Ticket::Work(peer, count), _) => self.peers.known(peer).complete(rail, count, outcome.err(), sink),
            (Ticket::Gather(peer), _) => self.peers.known(peer).gathered(rail, outcome, sink),
            (Ticket::Scatter(peer), _) => self.peers.known(peer).scattered(rail, outcome, sink),
            (Ticket::Receive(buffer), _) => match (self.by_queue.get(&queue), outcome) {
                (Some(&peer), Ok(len)) => {
                    self.peers.known(peer).receive(rail, buffer, len as usize, sink);
                    return true;
                }
                (Some(&peer), Err(failure)) => {
                    rail.recycle(buffer);
                    // Part of a frame is lost, so this is an error even on an idle connection.
                    self.peers.known(peer).work_failed(rail, failure);
                    self.peers.known(peer).fail_if_lost(rail);
                }
                (None, _) => rail.recycle(buffer),
            },
            (Ticket::Arrival(serial), _) => {
                let peer = self.by_queue.get(&queue);
                return peer.is_some_and(|&peer| self.peers.known(peer).arrive(rail, serial, outcome, sink));
            }
            (Ticket::DatagramOut(buffer), Ok(_)) => rail.datagrams_out.free.push(buffer),
            (Ticket::DatagramIn(buffer), Ok(len)) => {
                if let Some(notice) = rail.take_notice(buffer, len as usize)
                    && let Some(known) = self.peers.0.get(notice.from as usize).map(Option::is_some)
                    && (known || self.admit(PeerId(notice.from), Some(notice.card)))
                {
                    self.peers.known(PeerId(notice.from)).accept_notice(&mut self.rail, &notice);
                }
            }
            (_, Err(Failure::Other(status))) => rail.fail(&format!("its datagram queue reported {status}")),
            (_, Err(_)) => rail.fail("it closed its datagram queue, as it does when its link is taken down"),
        }
        false
    }

    /// Posts what was left for this poll, in the hope of company.
    #[inline(never)]
    pub(super) fn post_deferred(&mut self) {
        while let Some(peer) = self.rail.agenda.holding.pop() {
            self.peers.known(peer).post_held(&mut self.rail);
        }
        // One that cannot be sent yet goes back on the list.
        let mut turns = 0..self.rail.agenda.owed.len().min(NOTICE_TURN);
        while !self.rail.datagrams_out.free.is_empty()
            && let Some(peer) = turns.next().and_then(|_| self.rail.agenda.owed.pop_front())
        {
            let peer = self.peers.known(peer);
            peer.listed.owed = false;
            peer.send_owed_notice(&mut self.rail);
        }
    }
}
