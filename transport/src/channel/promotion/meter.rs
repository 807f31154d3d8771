//! Which peers are busy, judged in constant memory.
//!
//! A rank's traffic is cut into *rounds* of so many points. A peer is busy once it has a share of a round that only as
//! many peers as there are connections can have, so traffic that is spread over more than that promotes nobody.

use rustc_hash::FxHashMap;

use crate::team::PeerId;

/// The points in one round that make a peer busy. A packet is one.
pub(super) const BUSY: u32 = 64;

/// A round has room for at least this many busy peers.
const FEWEST_SHARES: u32 = 64;

/// A peer that has been busy in so many rounds running is steady. One burst can straddle two.
const STEADY_ROUNDS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Demand {
    Busy,
    Steady,
}

#[derive(Default)]
struct Score {
    points: u32,
    /// In how many rounds running it was busy before this one.
    rounds: u8,
}

pub(super) struct Meter {
    scores: FxHashMap<PeerId, Score>,
    round: u32,
    spent: u32,
}

impl Meter {
    pub fn new(connections: u32) -> Meter {
        Meter { scores: FxHashMap::default(), round: BUSY * connections.max(FEWEST_SHARES), spent: 0 }
    }

    /// Says so if these points make the peer busy, which happens at most once in a round.
    #[inline]
    pub fn add(&mut self, peer: PeerId, points: u32) -> Option<Demand> {
        if self.spent >= self.round {
            self.end_round();
        }
        self.spent += points;
        let score = self.scores.entry(peer).or_default();
        score.points += points;
        let demand = if score.rounds >= STEADY_ROUNDS - 1 { Demand::Steady } else { Demand::Busy };
        (BUSY..BUSY + points).contains(&score.points).then_some(demand)
    }

    #[cold]
    fn end_round(&mut self) {
        self.spent = 0;
        self.scores.retain(|_, score| {
            score.rounds = score.rounds.saturating_add(1);
            std::mem::take(&mut score.points) >= BUSY
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demands(peers: impl Iterator<Item = u32>) -> Vec<Demand> {
        let mut meter = Meter::new(64);
        let demands = peers.filter_map(|peer| meter.add(PeerId(peer), 1)).collect();
        assert!(meter.scores.len() <= 64 * BUSY as usize + 64);
        demands
    }

    #[test]
    fn traffic_that_is_spread_over_many_peers_makes_none_busy() {
        for peers in [100, 1000, 100_000] {
            assert_eq!(demands((0..peers).cycle().take(300_000)), []);
        }
    }

    #[test]
    fn one_burst_for_each_peer_makes_none_steady() {
        for burst in [64, 200, 4000] {
            let demands = demands((0..100_000).map(|point| point / burst));
            assert!(demands.contains(&Demand::Busy) && !demands.contains(&Demand::Steady));
        }
    }

    #[test]
    fn the_neighbours_in_a_stencil_are_busy_and_then_steady() {
        let expected = [[Demand::Busy; 26], [Demand::Busy; 26], [Demand::Steady; 26]];
        assert_eq!(demands((0..26).cycle().take(3 * 4096)), expected.concat());
    }
}
