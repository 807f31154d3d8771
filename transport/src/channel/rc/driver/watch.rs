//! Finding out that a silent connection is broken. Only work on the wire fails, and a rank that waits for an answer has none.
//!
//! ```text
//! a visit, about once a second ─ anything posted or received since the last? ─ no ─► a signalled write of the flag
//!                              └ Lost? ─► the peer fails                                  └ unanswered ─► Lost
//! ```
//! The adapter of a peer that computes still acknowledges, and the write wakes nobody there. On iWARP the probe is a
//! read, and the watch itself decides [when it has waited long enough](crate::channel::rc::proof).

use std::time::Duration;

use super::Driver;
use crate::channel::rc::peer::Peer;
use crate::channel::rc::proof::PATIENCE;
use crate::channel::rc::rail::Rail;
use crate::channel::rc::tally::Tally;
use crate::fabric::Fabric;
use crate::team::PeerId;

/// Polls between looks at the clock. A sleeper also looks before each nap.
pub(super) const WATCH_POLLS: u64 = 1024;

/// The rest between two rounds of visits.
const REST: Duration = Duration::from_secs(1);

/// A round visits this many peers at a time, with this pause, so that no rank floods the network or its own queues.
const BATCH: usize = 16;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Watch {
    /// Each other rank that has a queue pair, and its [`Peer::pulse`] at the last visit.
    peers: Vec<(PeerId, u64)>,
    next: usize,
    due: Duration,
}

impl Watch {
    pub fn add(&mut self, peer: PeerId) {
        self.peers.push((peer, u64::MAX));
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.peers.retain(|&(watched, _)| watched != peer);
        self.next = self.next.min(self.peers.len());
    }
}

impl<F: Fabric> Driver<F> {
    /// Peers may leave from now on, so a broken connection is an error only if it is used.
    pub fn stop_watching(&mut self) {
        self.watch.due = Duration::MAX;
    }

    #[cold]
    pub(super) fn keep_watch(&mut self) {
        let (now, Watch { peers, next, due }) = (self.rail.fabric.now(), &mut self.watch);
        if now < *due {
            return;
        }
        for (id, pulse) in peers[*next..].iter_mut().take(BATCH) {
            let peer = self.peers.known(*id);
            peer.fail_if_stuck(&mut self.rail);
            peer.fail_if_lost(&mut self.rail);
            if peer.pulse() == *pulse {
                peer.probe(&mut self.rail);
            }
            *pulse = peer.pulse();
        }
        (*next, *due) = if *next + BATCH < peers.len() { (*next + BATCH, now + PAUSE) } else { (0, now + REST) };
    }
}

impl<F: Fabric> Peer<F> {
    /// Changes with whatever tests the link. Work that fails has a completion, signalled or not.
    fn pulse(&self) -> u64 {
        self.frames_received + self.work.posted()
    }

    fn fail_if_stuck(&mut self, rail: &mut Rail<F>) {
        if self.is_up() && self.work.is_stuck(self.frames_received) {
            let device = &rail.fabric.port().name;
            let cause = format!(
                "{device} got no answer from it for {PATIENCE} seconds: its host or the network between the two is \
                 down; check its host, and `rdma link` on both"
            );
            self.fail(rail, cause);
        }
    }

    fn probe(&mut self, rail: &mut Rail<F>) {
        // Only a frame, credit or a call proves that the other end is connected.
        let is_connected = self.frames_sent | self.frames_received != 0 || self.credit.remains() || self.line.is_some();
        if self.can_post(rail) && is_connected {
            // Probes are counted apart, so that the other counters do not depend on how long a run takes.
            let counted = std::mem::take(&mut rail.tally);
            self.vouch(rail);
            rail.tally = Tally { probes: counted.probes + 1, ..counted };
        }
    }
}
