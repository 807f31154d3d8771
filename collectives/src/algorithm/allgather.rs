//! Allgathers. Blocks land in their final places, so nothing is rotated or packed, and they may differ in size.

use super::{Players, Seat, doublings};
use crate::schedule::{Part, Place, Schedule};

fn block(rank: u32) -> Place {
    Place::Output(Part::Block(rank))
}

/// Each rank sends to each, in one round.
pub(super) fn direct(steps: &mut Schedule, seat: Seat) {
    seat.others().for_each(|rank| steps.send(rank, Place::INPUT));
    steps.copy(Place::INPUT, block(seat.me));
    (1..seat.size).map(|distance| seat.below(distance)).for_each(|rank| steps.receive(rank, block(rank)));
}

/// Bruck's pattern: ⌈log₂ p⌉ rounds and partners.
///
/// ```text
///           from   rank r then has blocks (modulo p)
/// round 1   r+1    r  r+1
/// round 2   r+2    r  r+1  r+2  r+3
/// round 3   r+4    r  r+1  r+2  r+3  r+4 ...
/// ```
pub(super) fn bruck(steps: &mut Schedule, seat: Seat) {
    steps.copy(Place::INPUT, block(seat.me));
    spread(steps, seat, Place::OUTPUT, |rank| rank..rank + 1, None);
}

/// Fills all of `whole` by Bruck's pattern, where each rank starts with some of its blocks. A rank that is `sated` has
/// them all, and is sent nothing.
pub(super) fn spread<Blocks: Iterator<Item = u32>>(
    steps: &mut Schedule,
    seat: Seat,
    whole: Place,
    blocks_of: impl Fn(u32) -> Blocks,
    sated: Option<u32>,
) {
    for distance in doublings(seat.size) {
        steps.wait();
        let count = distance.min(seat.size - distance);
        let blocks = |first| (first..first + count).flat_map(|distance| blocks_of(seat.above(distance)));
        if sated != Some(seat.below(distance)) {
            steps.send_blocks(seat.below(distance), whole, blocks(0));
        }
        if sated != Some(seat.me) {
            steps.receive_blocks(seat.above(distance), whole, blocks(distance));
        }
    }
}

/// Each block goes round the ring: p − 1 rounds, between neighbours alone.
pub(super) fn ring(steps: &mut Schedule, seat: Seat) {
    steps.copy(Place::INPUT, block(seat.me));
    circulate(steps, seat);
}

/// The same where each rank's block is in its output already.
pub(super) fn circulate(steps: &mut Schedule, seat: Seat) {
    for round in 1..seat.size {
        steps.wait();
        steps.send(seat.above(1), block(seat.below(round - 1)));
        steps.receive(seat.below(1), block(seat.below(round)));
    }
}

/// Recursive doubling: [`Players`] swap all that they have, log₂ p times.
pub(super) fn doubling(steps: &mut Schedule, seat @ Seat { me, size }: Seat) {
    let players = Players::of(size);
    steps.copy(Place::INPUT, block(me));
    let all_but = |rank| (0..size).filter(move |&other| other != rank);
    let Some(player) = players.player(me) else {
        steps.send(me + 1, block(me));
        return steps.receive_blocks(me + 1, Place::OUTPUT, all_but(me));
    };
    let guest = players.guest(seat.me);
    guest.into_iter().for_each(|guest| steps.receive(guest, block(guest)));
    for distance in doublings(players.count) {
        let held = |player: u32| players.ranks(player & !(distance - 1)..(player | (distance - 1)) + 1);
        steps.wait();
        steps.send_blocks(players.rank(player ^ distance), Place::OUTPUT, held(player));
        steps.receive_blocks(players.rank(player ^ distance), Place::OUTPUT, held(player ^ distance));
    }
    steps.wait();
    guest.into_iter().for_each(|guest| steps.send_blocks(guest, Place::OUTPUT, all_but(guest)));
}
