//! Making any number of ranks a power of two: the first few even ranks let their odd neighbours play for them.
//!
//! ```text
//! ranks     0 ─► 1   2 ─► 3   4   5
//! players        0        1   2   3
//! ```
//!
//! Reducing each pair and then halves of the players, lower ranks on the left, is the *canonical order*. All algorithms
//! that keep to it give the same bits.

use std::ops::Range;

use super::Seat;
use crate::schedule::{Place, Schedule};

#[derive(Clone, Copy)]
pub(crate) struct Players {
    pub count: u32,
    pairs: u32,
}

impl Players {
    #[inline]
    pub fn of(size: u32) -> Players {
        let count = 1 << size.ilog2();
        Players { count, pairs: size - count }
    }

    /// The ranks that these players stand for.
    #[inline]
    pub fn ranks(self, players: Range<u32>) -> Range<u32> {
        let first = |player: u32| player + player.min(self.pairs);
        first(players.start)..first(players.end)
    }

    /// The rank that plays.
    pub(super) fn rank(self, player: u32) -> u32 {
        self.ranks(player..player + 1).end - 1
    }

    /// `None` for a rank that sits out.
    pub(super) fn player(self, rank: u32) -> Option<u32> {
        if rank < 2 * self.pairs { (rank % 2 == 1).then_some(rank / 2) } else { Some(rank - self.pairs) }
    }

    /// The rank that this one plays for.
    pub(super) fn guest(self, rank: u32) -> Option<u32> {
        (rank < 2 * self.pairs && rank % 2 == 1).then(|| rank - 1)
    }

    /// Reduces each pair's vectors into `work`, with scratch slot 0. Gives the player and its vector, unless it sits out.
    pub(super) fn fold(self, steps: &mut Schedule, seat: Seat, input: Place, work: Place) -> Option<(u32, Place)> {
        let Some(player) = self.player(seat.me) else {
            steps.send(seat.me + 1, input);
            // In place, the input is also the output.
            steps.wait();
            return None;
        };
        let Some(guest) = self.guest(seat.me) else { return Some((player, input)) };
        steps.receive(guest, Place::scratch(0));
        steps.reduce(Place::scratch(0), input, work);
        Some((player, work))
    }

    /// Passes the output on to the ranks that sat out.
    pub(super) fn unfold(self, steps: &mut Schedule, Seat { me, .. }: Seat) {
        steps.wait();
        if let Some(guest) = self.guest(me) {
            steps.send(guest, Place::OUTPUT);
        } else if self.player(me).is_none() {
            steps.receive(me + 1, Place::OUTPUT);
        }
    }
}
