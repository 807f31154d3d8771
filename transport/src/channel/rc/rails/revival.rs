//! Keeping every lane connected, so that there is one to move to, and bringing back those that have failed.
//!
//! ```text
//!   Calling ── the peer's driver answers ──▶ Connected
//!    ▲   │ the peer answers only elsewhere       │ it fails
//!    │   └──────────────▶ Closing ◀──────────────┘
//!    └── its port works ── Resting ◀── its driver has let go
//! ```
//! A call that nobody answers proves nothing, for the peer may be computing. It counts against a lane only while the peer
//! keeps answering on another.

use std::time::Duration;

use super::Rails;
use super::failover::Stage;
use crate::fabric::Fabric;
use crate::team::PeerId;

/// Polls between looks at the clock. A sleeper also looks before each nap.
pub(super) const ROUND_POLLS: u32 = 1024;

/// The time between rounds, in which a driver calls again at least once.
const ROUND: Duration = Duration::from_millis(256);

/// A lane fails if it is still calling after so many rounds in which the peer has answered on another.
const IGNORED_ROUNDS: u32 = 20;

/// How long a bond whose lane has failed may wait for any other to connect. Until one does, nothing tests the peer.
const PATIENCE: Duration = Duration::from_secs(10);

/// A lane rests for a round, and for twice as long each time that it fails within this time of its last trial's start.
const LONGEST_REST: Duration = Duration::from_secs(32);

/// The state of a lane's connection, whether the lane serves or is on trial.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Line {
    Calling {
        rounds: u32,
    },
    Connected,
    /// Its driver has been told to stop, and may still report work.
    Closing,
    Resting {
        until: Duration,
    },
}

pub(super) struct Health {
    pub line: Line,
    /// Why it does not serve.
    pub cause: Option<String>,
    /// Whether its work is part of the move that is under way.
    pub has_fallen: bool,
    /// Its last rest, and when that ended.
    rest: Duration,
    pub tried: Duration,
}

impl Default for Health {
    fn default() -> Self {
        let line = Line::Calling { rounds: 0 };
        Health { line, cause: None, has_fallen: false, rest: Duration::ZERO, tried: Duration::ZERO }
    }
}

impl<F: Fabric> Rails<F> {
    pub(super) fn now(&self) -> Duration {
        self.fabrics().map(F::now).max().expect("there is a rail")
    }

    /// Has a lane's driver forget a connection that it has given up.
    pub(super) fn rest(&mut self, peer: PeerId, lane: usize) {
        let (now, lane) = (self.now(), &mut self.bonds.get(peer).lanes[lane]);
        self.drivers[lane.rail].forget(peer);
        let health = &mut lane.health;
        if !matches!(health.line, Line::Resting { .. }) {
            let is_relapse = now < health.tried + LONGEST_REST;
            health.rest = if is_relapse { (health.rest * 2).clamp(ROUND, LONGEST_REST) } else { ROUND };
            health.line = Line::Resting { until: now + health.rest };
        }
        self.bonds.tended.insert(peer);
    }

    /// Sees to the lanes that are not connected, and the ports that have stopped.
    #[cold]
    pub(super) fn make_round(&mut self) {
        let now = self.now();
        if now < self.next_round {
            return;
        }
        self.next_round = now + ROUND;
        self.drivers.iter_mut().for_each(|driver| driver.mend());
        for peer in std::mem::take(&mut self.bonds.tended) {
            let bond = self.bonds.get(peer);
            if bond.is_redundant() && bond.doom.is_none() && !self.tend(peer, now) {
                self.bonds.tended.insert(peer);
            }
        }
    }

    /// Says whether the bond needs no more rounds.
    fn tend(&mut self, peer: PeerId, now: Duration) -> bool {
        let bond = self.bonds.get(peer);
        for (at, lane) in bond.lanes.iter_mut().enumerate() {
            if matches!(lane.health.line, Line::Resting { until } if until <= now)
                && self.drivers[lane.rail].welcome(peer, bond.custody.accord.incarnation(at))
            {
                (lane.health.line, lane.health.tried) = (Line::Calling { rounds: 0 }, now);
            }
        }
        self.try_lanes(peer);
        let bond = self.bonds.get(peer);
        let connected = bond.lanes.iter().filter(|lane| lane.health.line == Line::Connected).count();
        match bond.custody.stage {
            _ if connected == bond.lanes.len() => return true,
            Stage::Fencing { since } if connected == 0 && now >= since + PATIENCE => {
                let calling = bond.lanes.iter().filter(|lane| lane.health.cause.is_none());
                let names = calling.map(|lane| self.drivers[lane.rail].name()).collect::<Vec<_>>().join(" or ");
                let cause = format!("{}; and it has not answered on another rail ({names})", bond.causes());
                self.doom(peer, cause);
            }
            _ if connected > 0 && peer != self.me && bond.custody.is_answered() => self.count_round(peer),
            _ => {}
        }
        false
    }

    /// Calls on the lanes that are not connected, and puts those that now are into service.
    pub(super) fn try_lanes(&mut self, peer: PeerId) {
        for at in 0..self.bonds.get(peer).lanes.len() {
            let bond = self.bonds.get(peer);
            let lane = &mut bond.lanes[at];
            if matches!(lane.health.line, Line::Calling { .. }) && self.drivers[lane.rail].connect(peer) {
                lane.health.line = Line::Connected;
                let turn = bond.custody.accord.pass(at);
                self.take_turn(peer, at, turn, String::new());
            }
        }
    }

    /// Counts a round against the lanes that should serve, and are still calling.
    fn count_round(&mut self, peer: PeerId) {
        for at in 0..self.bonds.get(peer).lanes.len() {
            let bond = self.bonds.get(peer);
            let lane = &mut bond.lanes[at];
            let Line::Calling { rounds } = &mut lane.health.line else { continue };
            *rounds += u32::from(bond.custody.accord.serves(at));
            if *rounds >= IGNORED_ROUNDS {
                let device = self.drivers[lane.rail].name();
                let cause = format!("it answers on another rail, but not on {device}; check `rdma link` on both hosts");
                self.fail_lane(peer, at, cause);
            } else if *rounds > 1 && bond.custody.accord.serves(at) {
                bond.custody.ask();
                self.list(peer);
            }
        }
    }
}
