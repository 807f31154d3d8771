//! Rabenseifner's reductions, for long vectors. Partners swap halves of what they are working on, log₂ p times, until each
//! has one piece of the result. Neighbours go first, which keeps the [canonical order](Players).
//!
//! ```text
//!            0          1          2          3
//! round 1    a b · ·    · · c d    a b · ·    · · c d      0 ◄► 1   2 ◄► 3
//! round 2    A · · ·    · · C ·    · B · ·    · · · D      0 ◄► 2   1 ◄► 3
//! ```

use std::ops::Range;

use super::{Players, Seat, doublings};
use crate::schedule::{Part, Place, Schedule};

/// The pieces that a player is left with by the round at this distance.
fn share(players: Players, player: u32, distance: u32) -> Range<u32> {
    let (rounds, len) = (distance.ilog2() + 1, players.count / distance / 2);
    let first = (player.reverse_bits() >> (u32::BITS - rounds)) * len;
    first..first + len
}

/// Leaves each player's piece in `work`, and gives the player.
fn scatter(steps: &mut Schedule, seat: Seat, input: Place, work: Place) -> Option<u32> {
    let players = Players::of(seat.size);
    steps.cut_into(players.count);
    let (player, mut partial) = players.fold(steps, seat, input, work)?;
    for distance in doublings(players.count) {
        let [kept, given] = [player, player ^ distance].map(|player| Part::of(share(players, player, distance)));
        let (partner, received, own) = (players.rank(player ^ distance), Place::Scratch(0, kept), partial.part(kept));
        steps.send(partner, partial.part(given));
        steps.receive(partner, received);
        let (left, right) = if partner < seat.me { (received, own) } else { (own, received) };
        steps.reduce(left, right, work.part(kept));
        partial = work;
    }
    steps.copy(partial, work);
    Some(player)
}

/// The pieces go back the way that they came.
pub(super) fn allreduce(steps: &mut Schedule, seat: Seat, input: Place) {
    let players = Players::of(seat.size);
    if let Some(player) = scatter(steps, seat, input, Place::OUTPUT) {
        for distance in (0..players.count.ilog2()).rev().map(|bit| 1 << bit) {
            let partner = players.rank(player ^ distance);
            steps.send_blocks(partner, Place::OUTPUT, share(players, player, distance));
            steps.receive_blocks(partner, Place::OUTPUT, share(players, player ^ distance, distance));
            steps.wait();
        }
    }
    players.unfold(steps, seat);
}

/// The pieces go straight to the root.
pub(super) fn reduce(steps: &mut Schedule, seat: Seat, root: u32) {
    let players = Players::of(seat.size);
    let piece = |player| if players.count == 1 { 0..1 } else { share(players, player, players.count / 2) };
    let work = if seat.me == root { Place::OUTPUT } else { Place::Mirror(1, Part::Whole) };
    let own = scatter(steps, seat, Place::INPUT, work);
    if seat.me == root {
        for player in (0..players.count).filter(|&player| Some(player) != own) {
            steps.receive_blocks(players.rank(player), work, piece(player));
        }
    } else if let Some(player) = own {
        steps.send_blocks(root, work, piece(player));
    }
}
