//! Allreduces, but for [Rabenseifner's](super::halving).

use super::{Players, Seat, allgather, doublings, reduce_scatter};
use crate::schedule::{Part, Place, Schedule};

/// Recursive doubling, for short vectors: log₂ p exchanges of the whole. Partners compute the same expression, in the
/// [canonical order](Players), so they get the same bits.
///
/// ```text
/// 0 ─► 1    2    3    4
///      1 ◄► 2    3 ◄► 4
///      1 ◄─────► 3
///           2 ◄─────► 4
/// 0 ◄─ 1
/// ```
pub(super) fn doubling(steps: &mut Schedule, seat: Seat, input: Place) {
    let (players, received) = (Players::of(seat.size), Place::scratch(0));
    if let Some((player, mut partial)) = players.fold(steps, seat, input, Place::OUTPUT) {
        for partner in doublings(players.count).map(|distance| players.rank(player ^ distance)) {
            steps.send(partner, partial);
            steps.receive(partner, received);
            let (left, right) = if partner < seat.me { (received, partial) } else { (partial, received) };
            steps.reduce(left, right, Place::OUTPUT);
            partial = Place::OUTPUT;
        }
        steps.copy(partial, Place::OUTPUT);
    }
    players.unfold(steps, seat);
}

/// Through rank 0, in the canonical order, for short vectors on ranks that share cores: each waits once, and so is
/// scheduled once.
///
/// ```text
/// 1 ─┐                   ┌─► 1
/// 2 ─┼─► 0: (0·1)·(2·3) ─┼─► 2
/// 3 ─┘                   └─► 3
/// ```
pub(super) fn flat(steps: &mut Schedule, seat: Seat) {
    if seat.me != 0 {
        steps.send(0, Place::INPUT);
        // In place, the input is also the output.
        steps.wait();
        return steps.receive(0, Place::OUTPUT);
    }
    // What some ranks come to is kept in the place of the last of them.
    let place = |rank| if rank == 0 { Place::INPUT } else { Place::scratch(rank - 1) };
    seat.others().for_each(|rank| steps.receive(rank, place(rank)));
    let players = Players::of(seat.size);
    let pairs = (0..seat.size).filter_map(|rank| Some((players.guest(rank)?, rank)));
    let halves = doublings(players.count).flat_map(|half| {
        let ends = (half - 1..players.count).step_by(2 * half as usize);
        ends.map(move |end| (players.rank(end), players.rank(end + half)))
    });
    pairs.chain(halves).for_each(|(lower, upper)| steps.reduce(place(lower), place(upper), place(upper)));
    steps.copy(place(seat.size - 1), Place::OUTPUT);
    seat.others().for_each(|rank| steps.send(rank, Place::OUTPUT));
}

/// For long vectors: each rank reduces one block, and all gather the results. For any p, each rank sends 2(p − 1)/p
/// vectors and combines (p − 1)/p, which is the least possible.
///
/// ```text
/// 0: a₀ b₀ c₀                      A · ·                 A B C
/// 1: a₁ b₁ c₁  ─ reduce-scatter ─► · B ·  ─ allgather ─► A B C
/// 2: a₂ b₂ c₂                      · · C                 A B C
/// ```
pub(super) fn pairwise(steps: &mut Schedule, seat: Seat) {
    steps.cut_into(seat.size);
    reduce_scatter::build(steps, seat);
    allgather::spread(steps, seat, Place::OUTPUT, |rank| rank..rank + 1, None);
}

/// The same between neighbours alone: each block gathers its sum once round the ring, and then goes round again. The
/// operation must commute.
pub(super) fn ring(steps: &mut Schedule, seat: Seat) {
    steps.cut_into(seat.size);
    let mut partial = Place::Input(Part::Block(seat.below(1)));
    for block in (2..=seat.size).map(|distance| Part::Block(seat.below(distance))) {
        steps.send(seat.above(1), partial);
        steps.receive(seat.below(1), Place::Scratch(0, block));
        partial = Place::Output(block);
        steps.reduce(Place::Scratch(0, block), Place::Input(block), partial);
    }
    steps.copy(partial, Place::Output(Part::Block(seat.me)));
    allgather::circulate(steps, seat);
}
