//! What few polls have to do: timers, transfers that waited for room, loans, and failures.

use std::time::Duration;

use super::Driver;
use crate::channel::Sink;
use crate::fabric::{Event, Fabric};
use crate::team::PeerId;

impl<F: Fabric> Driver<F> {
    #[inline]
    pub(super) fn has_chores(&self) -> bool {
        let agenda = &self.rail.agenda;
        let waiting = !(agenda.transferring.is_empty() && agenda.borrowers.is_empty() && agenda.timed.is_empty());
        let failed = !(agenda.failing.is_empty() && agenda.outage.is_none() && agenda.stillborn.is_empty());
        waiting || failed || self.flush_wanted.get()
    }

    /// Says whether the sink was told of a failure.
    #[inline(never)]
    pub(super) fn do_chores(&mut self, sink: &mut impl Sink) -> bool {
        self.check_timers();
        let mut transferring = std::mem::take(&mut self.rail.agenda.transferring);
        transferring.retain(|&peer| {
            let peer = self.peers.known(peer);
            peer.listed.transferring = !peer.post_transfers(&mut self.rail);
            peer.listed.transferring
        });
        self.rail.agenda.transferring = transferring;
        let failed = self.report_failures(sink);
        while self.rail.ledger.can_lend()
            && let Some(peer) = self.rail.agenda.borrowers.pop_front()
        {
            self.peers.known(peer).lend(&mut self.rail);
        }
        if self.flush_wanted.take() {
            for &peer in self.by_queue.values() {
                let peer = self.peers.known(peer);
                if peer.work.has_unsignalled_cargo() {
                    peer.vouch(&mut self.rail);
                }
            }
        }
        failed
    }

    fn check_timers(&mut self) {
        if self.rail.agenda.timed.is_empty() {
            return;
        }
        let now = self.rail.fabric.now();
        if now < self.rail.agenda.next_timer {
            return;
        }
        let (mut timed, mut next) = (std::mem::take(&mut self.rail.agenda.timed), Duration::MAX);
        timed.retain(|&peer| {
            let peer = self.peers.known(peer);
            peer.check_timer(&mut self.rail, now);
            next = peer.timer.map_or(next, |timer| timer.due.min(next));
            peer.listed.timed = peer.timer.is_some();
            peer.listed.timed
        });
        (self.rail.agenda.timed, self.rail.agenda.next_timer) = (timed, next);
        // A rank that never sleeps would otherwise never look.
        self.check_events();
    }

    pub(super) fn check_events(&mut self) {
        while let Some(event) = self.rail.fabric.next_event() {
            match event {
                Event::QueueFailed(queue, why) if let Some(peer) = self.owner_of(queue) => {
                    let cause = format!("{} broke the connection to it: {why}", self.rail.fabric.port().name);
                    self.peers.known(peer).fail(&mut self.rail, cause);
                }
                // A device that has been removed says so every time that it is asked, and its descriptors stay ready.
                Event::QueueFailed(_, why) | Event::AdapterFailed(why) => {
                    self.rail.fabric.hush();
                    self.is_removed = true;
                    return self.rail.fail(&why);
                }
            }
        }
    }

    fn owner_of(&self, queue: u32) -> Option<PeerId> {
        self.peers.0.iter().flatten().find(|peer| peer.has_queue(queue)).map(|peer| peer.id)
    }

    fn report_failures(&mut self, sink: &mut impl Sink) -> bool {
        if let Some(cause) = self.rail.agenda.outage.take() {
            let cause = self.outage.get_or_insert(cause);
            for &peer in self.by_queue.values() {
                self.peers.known(peer).fail(&mut self.rail, cause.clone());
            }
        }
        let (failing, stillborn) =
            (std::mem::take(&mut self.rail.agenda.failing), std::mem::take(&mut self.rail.agenda.stillborn));
        let any = !(failing.is_empty() && stillborn.is_empty());
        // What these peers sent is delivered first, which also frees every buffer that was promised to them.
        while !failing.is_empty() && self.poll_completions(sink) {}
        for (id, cause) in failing {
            if let Some(peer) = self.peers.get(id) {
                peer.bury(&mut self.rail, sink);
            }
            sink.peer_failed(id, cause);
        }
        stillborn.into_iter().for_each(|token| sink.transfer_ended(token, false));
        any
    }
}
