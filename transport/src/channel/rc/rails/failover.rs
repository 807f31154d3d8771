//! Moving a bond's traffic off a lane that has failed. Meanwhile the bond takes no work.
//!
//! ```text
//!   Steady ── a lane falls ──▶ Fencing ── the peer reports ──▶ Rewriting ──▶ Proving ──▶ Resending ──▶ Steady
//!                               ▲  │ no lane is left               │            │            │
//!                               │  ▼                               │            │            │
//!                               │ the peer fails                   │            │            │
//!                               └────────────── another falls ─────┴────────────┴────────────┘
//! ```
//! After the [fence](super::fence) no old write can land on top of a newer one, and it is known which packets arrived. Short
//! writes come first, because a packet may tell of them. Chunks and reads have gone back to their queues by themselves.
//!
//! An atomic is never repeated. Nor is a write that was ahead of one: the atomic may have released a lock, and another rank
//! may have written there since.

use std::time::Duration;

use super::Rails;
use super::bond::Bond;
use super::custody::{Label, Owed, Report};
use super::fence::Turn;
use super::relay::Errand;
use super::revival::Line;
use crate::channel::{Acceptance, Channel, Fetch, Sink, Urgency, Verb};
use crate::fabric::Fabric;
use crate::team::PeerId;

const DOUBT: &str = "an atomic was under way on a rail that failed, and its outcome is unknown";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Steady,
    Fencing {
        since: Duration,
    },
    /// With the next write to copy, of the lane that is being seen to.
    Rewriting {
        lane: usize,
        next: u64,
    },
    Proving {
        lane: usize,
        errand: u32,
    },
    Resending,
}

impl Bond {
    fn serving(&self) -> impl Iterator<Item = usize> {
        (0..self.lanes.len()).filter(|&lane| self.custody.accord.serves(lane))
    }

    fn is_closing(&self) -> bool {
        self.lanes.iter().any(|lane| lane.health.line == Line::Closing)
    }

    /// The first stage of a move that has something to do.
    fn next_stage(&self) -> Stage {
        let stranded = self.lanes.iter().position(|lane| lane.health.has_fallen && lane.proven < lane.written);
        match stranded {
            Some(lane) => Stage::Rewriting { lane, next: self.lanes[lane].proven },
            None => Stage::Resending,
        }
    }

    /// Why the lanes that are out of service are.
    pub fn causes(&self) -> String {
        let causes = self.lanes.iter().filter_map(|lane| lane.health.cause.as_deref());
        causes.collect::<Vec<_>>().join("; and ")
    }
}

impl<F: Fabric> Rails<F> {
    /// A driver has ended all its work for the peer, and given it up.
    #[cold]
    pub(super) fn lane_failed(&mut self, rail: usize, peer: PeerId, cause: String) {
        let bond = self.bonds.get(peer);
        let Some(lane) = bond.lanes.iter().position(|lane| lane.rail == rail) else { return };
        // Its own atomics cannot go round a rank's first adapter until that has stopped taking everyone else's.
        if peer == self.me && rail == 0 {
            self.drivers[0].stop(&cause);
        }
        match bond.lanes[lane].health.line {
            Line::Resting { .. } => {}
            Line::Closing => self.rest(peer, lane),
            _ if bond.is_redundant() => self.fail_lane(peer, lane, cause),
            _ => self.doom(peer, cause),
        }
        self.list(peer);
    }

    pub(super) fn fail_lane(&mut self, peer: PeerId, lane: usize, cause: String) {
        let turn = self.bonds.get(peer).custody.accord.fail(lane);
        self.take_turn(peer, lane, turn, cause);
    }

    pub(super) fn accept_report(&mut self, peer: PeerId, report: Option<Report>) {
        let bond = self.bonds.get(peer);
        let Some(report) = report.filter(|_| bond.is_redundant()) else {
            return self.doom(peer, "it sent a garbled report; run the same version of Ironrail on every host".into());
        };
        bond.accept_counts(&report);
        for lane in 0..bond.lanes.len() {
            let bond = self.bonds.get(peer);
            if let turn @ Some(_) = bond.custody.accord.hear(lane, report.terms[lane]) {
                let device = self.drivers[bond.lanes[lane].rail].name();
                let cause = format!("it has lost its connection to {device}; check `rdma link` on both hosts");
                self.take_turn(peer, lane, turn, cause);
            }
        }
        self.list(peer);
    }

    /// Acts on a lane's new term.
    #[cold]
    pub(super) fn take_turn(&mut self, peer: PeerId, at: usize, turn: Option<Turn>, cause: String) {
        let (now, bond) = (self.now(), self.bonds.get(peer));
        let Some(turn) = turn.filter(|_| bond.doom.is_none()) else { return };
        let (lane, custody) = (&mut bond.lanes[at], &mut bond.custody);
        if peer == self.me {
            custody.accord.hear(at, custody.accord.terms()[at]);
        } else {
            custody.owe(Owed::Tidings);
        }
        match turn {
            Turn::Rose => {
                (lane.usable, lane.health.cause) = (custody.stage == Stage::Steady, None);
                self.tally.returns += 1;
            }
            Turn::Fell => {
                (lane.health.has_fallen, lane.health.cause) = (true, Some(cause));
                (custody.stage, custody.homeless) =
                    (Stage::Fencing { since: now }, custody.homeless || at == bond.home);
                bond.lanes.iter_mut().for_each(|lane| lane.usable = false);
                self.close(peer, at);
            }
            Turn::Stumbled => {
                // However long the trial took, the next rest is longer.
                lane.health.tried = now;
                self.close(peer, at);
            }
        }
        self.list(peer);
    }

    /// Stops a lane's connection.
    fn close(&mut self, peer: PeerId, at: usize) {
        let lane = &mut self.bonds.get(peer).lanes[at];
        if self.drivers[lane.rail].sever(peer, "") {
            lane.health.line = Line::Closing;
        } else {
            self.rest(peer, at);
        }
    }

    /// Gives the peer up.
    #[cold]
    pub(super) fn doom(&mut self, peer: PeerId, cause: String) {
        let bond = self.bonds.get(peer);
        if bond.doom.is_none() {
            bond.doom = Some(if bond.custody.doubts.is_empty() { cause } else { format!("{DOUBT}; {cause}") });
            bond.lanes.iter_mut().for_each(|lane| lane.usable = false);
            (0..bond.lanes.len()).for_each(|lane| self.close(peer, lane));
            self.list(peer);
        }
    }

    /// Fails the work of a doomed bond and then its peer, once no lane can touch memory. Says whether it did.
    #[cold]
    pub(super) fn wind_up(&mut self, peer: PeerId, sink: &mut impl Sink) -> bool {
        let bond = self.bonds.get(peer);
        if bond.is_closing() {
            return false;
        }
        let stripes = bond.stripes.drain(..).map(|stripe| stripe.transfer.token);
        let fetches = bond.held.drain(..).map(|held| held.token).chain(bond.custody.doubts.drain(..));
        let lists = bond.custody.verdicts.drain(..).map(|verdict| verdict.token);
        stripes.chain(fetches).chain(lists).for_each(|token| sink.transfer_ended(token, false));
        if let Some(cause) = bond.doom.clone().filter(|_| !std::mem::replace(&mut bond.buried, true)) {
            sink.peer_failed(peer, cause);
        }
        true
    }

    /// Reports what is due, and takes a move as far as it will go. Says whether anything happened.
    pub(super) fn keep_custody(&mut self, peer: PeerId, sink: &mut impl Sink) -> bool {
        let bond = self.bonds.get(peer);
        if bond.is_closing() {
            return false;
        }
        let mut happened = bond.send_report(&mut self.drivers, peer) | bond.give_verdicts(sink);
        while let Some(stage) = self.step(peer, sink) {
            (self.bonds.get(peer).custody.stage, happened) = (stage, true);
        }
        happened
    }

    /// Takes one step of a move, if it can, and gives the stage after it.
    #[inline]
    fn step(&mut self, peer: PeerId, sink: &mut impl Sink) -> Option<Stage> {
        let bond = self.bonds.get(peer);
        let home = &mut self.drivers[bond.lanes[bond.home].rail];
        // SAFETY: a driver gives room for the bytes that were asked for.
        let copy = |bytes: &[u8], to: *mut u8| unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        match bond.custody.stage {
            Stage::Steady | Stage::Proving { .. } => None,
            Stage::Fencing { .. } => self.pass_fence(peer, sink),
            Stage::Rewriting { lane, next } => match bond.lanes[lane].copies.get(next) {
                Some((&at, bytes)) => home.try_write(peer, at, bytes.len(), |to| copy(bytes, to)).then(|| {
                    self.tally.rewritten += 1;
                    Stage::Rewriting { lane, next: next + 1 }
                }),
                None => home
                    .try_fetch(peer, Fetch::Flush, self.errands.vacant_key() as u32)
                    .then(|| Stage::Proving { lane, errand: self.errands.insert(Errand::Rewritten(peer)) as u32 }),
            },
            Stage::Resending => {
                let next = bond.custody.unsent;
                let Some((&Label { header, urgency, .. }, bytes)) =
                    next.and_then(|next| bond.custody.packets.get(next))
                else {
                    return Some(self.resume(peer));
                };
                let urgency = if urgency == Urgency::NextPoll { Urgency::Now } else { urgency };
                (home.try_send(peer, header, bytes.len(), urgency, |to| copy(bytes, to)) != Acceptance::Refused).then(
                    || {
                        self.tally.resent += 1;
                        bond.custody.unsent = next.map(|next| next + 1);
                        Stage::Resending
                    },
                )
            }
        }
    }

    #[cold]
    fn pass_fence(&mut self, peer: PeerId, sink: &mut impl Sink) -> Option<Stage> {
        if self.bonds.get(peer).serving().next().is_none() {
            self.try_lanes(peer);
        }
        let bond = self.bonds.get(peer);
        let Some(first) = bond.serving().next() else {
            let cause = format!("every rail to it has failed: {}", bond.causes());
            self.doom(peer, cause);
            return None;
        };
        if !bond.custody.accord.is_fenced() {
            return None;
        }
        if let Some(anchor) = bond.anchor.filter(|_| !bond.custody.doubts.is_empty()).map(|lane| &bond.lanes[lane]) {
            let cause = anchor.health.cause.clone().unwrap_or_default();
            let mut ahead = bond.stripes.iter().take_while(|stripe| stripe.serial < bond.custody.doubted_stripes);
            let has_chunks = ahead.any(|stripe| stripe.transfer.verb == Verb::Write);
            if has_chunks || anchor.proven < bond.custody.doubted_writes {
                self.doom(peer, format!("so is that of the writes before it: {cause}"));
                return None;
            }
            for token in bond.custody.doubts.drain(..) {
                sink.atomic_in_doubt(token, format!("{peer} of the job: {DOUBT}: {cause}"));
            }
        }
        if std::mem::take(&mut bond.custody.homeless) {
            (bond.home, bond.custody.unsent) = (first, Some(bond.custody.packets.kept().start));
        }
        Some(bond.next_stage())
    }

    /// The read behind a lane's writes, which have been made again, is over.
    #[cold]
    pub(super) fn rewritten(&mut self, peer: PeerId, ended: u32, succeeded: bool) {
        let bond = self.bonds.get(peer);
        if let Stage::Proving { lane, errand } = bond.custody.stage
            && errand == ended
            && succeeded
        {
            let lane = &mut bond.lanes[lane];
            lane.note_proven(lane.written);
            bond.custody.stage = bond.next_stage();
        }
    }

    /// Ends a move. Only now is it sure that the rail has failed, and not the peer.
    #[cold]
    fn resume(&mut self, peer: PeerId) -> Stage {
        let bond = self.bonds.get(peer);
        let home = self.drivers[bond.home_rail()].name();
        for (at, lane) in bond.lanes.iter_mut().enumerate() {
            lane.usable = bond.custody.accord.serves(at);
            if !std::mem::take(&mut lane.health.has_fallen) {
                continue;
            }
            self.tally.failovers += 1;
            if let Some(cause) = &lane.health.cause
                && !std::mem::replace(&mut self.warned[lane.rail], true)
            {
                let (me, device) = (self.me, self.drivers[lane.rail].name());
                ironrail_bootstrap::warn(format_args!(
                    "{me} avoids {device} until it works again, and reaches {peer} by {home}: {cause}"
                ));
            }
        }
        (bond.lead, bond.custody.unsent) = (bond.home, None);
        Stage::Steady
    }
}
