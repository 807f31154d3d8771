//! How two ranks agree which of their lanes work. It does no I/O.
//!
//! ```text
//!   term   0 serves ── fails ──▶ 1 on trial ── connects ──▶ 2 serves ── fails ──▶ 3 …
//!                                     └──────────── fails ────────────────────────▲
//!   incarnation of its connection: 0, then 1 for terms 1 and 2, and so on
//! ```
//! Terms only rise, and each rank takes the greater of its own and the other's. So a report may be late, doubled or
//! crossed by another. A rank reports a term only once it has stopped all older connections of that lane. That makes the
//! report a *fence*: nothing more of theirs can land there, and its counts include all that did.

use crate::fabric::face::MAX_RAILS;

/// By lane.
pub(super) type Terms = [u32; MAX_RAILS];

/// What a new term means for a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// It served, and its connection must be stopped.
    Fell,
    /// It was on trial, and its connection must be stopped.
    Stumbled,
    /// Its connection has passed the trial.
    Rose,
}

#[derive(Default)]
pub(super) struct Accord {
    terms: Terms,
    /// The greatest that the peer has reported.
    heard: Terms,
    /// The least that it must report, before the work that a lane had may be done again.
    fences: Terms,
}

impl Accord {
    pub fn terms(&self) -> Terms {
        self.terms
    }

    #[inline]
    pub fn serves(&self, lane: usize) -> bool {
        self.terms[lane].is_multiple_of(2)
    }

    pub fn incarnation(&self, lane: usize) -> u32 {
        self.terms[lane].div_ceil(2)
    }

    /// Whether the peer has stopped every connection that has served and fallen.
    pub fn is_fenced(&self) -> bool {
        self.heard.iter().zip(&self.fences).all(|(heard, fence)| heard >= fence)
    }

    pub fn fail(&mut self, lane: usize) -> Option<Turn> {
        self.raise(lane, self.terms[lane].saturating_add(1) | 1)
    }

    /// Notes that a lane's connection works.
    pub fn pass(&mut self, lane: usize) -> Option<Turn> {
        self.raise(lane, self.incarnation(lane).saturating_mul(2))
    }

    pub fn hear(&mut self, lane: usize, term: u32) -> Option<Turn> {
        self.heard[lane] = self.heard[lane].max(term);
        self.raise(lane, term)
    }

    fn raise(&mut self, lane: usize, term: u32) -> Option<Turn> {
        let (old, served, incarnation) = (self.terms[lane], self.serves(lane), self.incarnation(lane));
        if term <= old {
            return None;
        }
        self.terms[lane] = term;
        if served {
            self.fences[lane] = old + 1;
            return Some(Turn::Fell);
        }
        Some(if self.incarnation(lane) == incarnation { Turn::Rose } else { Turn::Stumbled })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fence_passes_only_once_the_peer_has_stopped_and_reports_in_any_order_end_in_agreement() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut ranks, mut reports): ([Accord; 2], [Vec<u32>; 2]) = Default::default();
            // The last incarnation that has served each rank and fallen.
            let mut fallen = [None; 2];
            for _ in 0..60 {
                let me = random.usize(..2);
                let (incarnation, theirs) = (ranks[me].incarnation(0), ranks[1 - me].incarnation(0));
                let turn = match random.u8(..4) {
                    0 => ranks[me].fail(0),
                    1 if incarnation <= theirs => ranks[me].pass(0),
                    _ => random.choice(&reports[me]).and_then(|&term| ranks[me].hear(0, term)),
                };
                assert_eq!(matches!(turn, Some(Turn::Fell | Turn::Stumbled)), ranks[me].incarnation(0) > incarnation);
                reports[1 - me].extend(turn.map(|_| ranks[me].terms[0]));
                fallen[me] = if turn == Some(Turn::Fell) { Some(incarnation) } else { fallen[me] };
                assert!(!ranks[me].is_fenced() || fallen[me] < Some(theirs), "seed {seed}");
            }
            for me in [0, 1, 0] {
                ranks[me].hear(0, ranks[1 - me].terms[0]);
            }
            assert!(ranks[0].terms == ranks[1].terms && ranks.iter().all(Accord::is_fenced), "seed {seed}");
        }
    }
}
