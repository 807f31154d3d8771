//! Alltoalls.

use super::{Seat, doublings};
use crate::schedule::{Part, Place, Schedule};

/// The partners of one round, which bounds the messages in flight.
pub(super) const WINDOW: u32 = 32;
/// The same for datagrams, which need no buffer for each partner. It is a quarter of the receives that `ud` posts.
pub(super) const DATAGRAM_WINDOW: u32 = 128;

/// By direct messages, staggered so that no rank is everybody's first target. With a window of 1 it is *pairwise*.
///
/// ```text
/// r−1 ─┐     ┌─► r+1
/// r−2 ─┼─► r ┼─► r+2      a window of distances in each round
/// r−3 ─┘     └─► r+3
/// ```
pub(super) fn direct(steps: &mut Schedule, seat: Seat, window: u32) {
    for first in (1..seat.size).step_by(window as usize) {
        steps.wait();
        let distances = first..seat.size.min(first + window);
        for from in distances.clone().map(|distance| seat.below(distance)) {
            steps.receive(from, Place::Output(Part::Block(from)));
        }
        for to in distances.map(|distance| seat.above(distance)) {
            steps.send(to, Place::Input(Part::Block(to)));
        }
    }
    steps.copy(Place::Input(Part::Block(seat.me)), Place::Output(Part::Block(seat.me)));
}

/// In place, by swapping blocks in pairs: p rounds, and one block of scratch memory.
///
/// ```text
/// round k, where a + b = k modulo p:     a: block b ─► scratch ─► b: block a
///                                        b: block a ─► scratch ─► a: block b
/// ```
pub(super) fn swapping(steps: &mut Schedule, Seat { me, size }: Seat) {
    for partner in (0..size).map(|round| (round + size - me) % size).filter(|&partner| partner != me) {
        let block = Part::Block(partner);
        steps.copy(Place::Output(block), Place::Scratch(0, block));
        steps.send(partner, Place::Scratch(0, block));
        steps.receive(partner, Place::Output(block));
        steps.wait();
    }
}

/// Bruck's, for short and equal blocks: ⌈log₂ p⌉ messages, of half the blocks each. A block that must go d ranks up waits
/// in slot d, and makes one hop for each bit of d.
pub(super) fn bruck(steps: &mut Schedule, seat: Seat) {
    let slots = |first, count| Place::Scratch(first, Part::Run(0, count));
    let (leaving, arriving) = (seat.size, seat.size + seat.size / 2);
    (0..seat.size).for_each(|slot| steps.copy(Place::Input(Part::Block(seat.above(slot))), slots(slot, 1)));
    for hop in doublings(seat.size) {
        // The slots with that bit set come in runs: where each starts, where it is packed, and how long it is.
        let runs = (hop..seat.size).step_by(2 * hop as usize).zip((0..).step_by(hop as usize));
        let runs: Vec<_> = runs.map(|(first, packed)| (first, packed, hop.min(seat.size - first))).collect();
        let total = runs.iter().map(|&(.., count)| count).sum();
        runs.iter().for_each(|&(first, packed, count)| steps.copy(slots(first, count), slots(leaving + packed, count)));
        steps.send(seat.above(hop), slots(leaving, total));
        steps.receive(seat.below(hop), slots(arriving, total));
        steps.wait();
        runs.iter()
            .for_each(|&(first, packed, count)| steps.copy(slots(arriving + packed, count), slots(first, count)));
    }
    (0..seat.size).for_each(|slot| steps.copy(slots(slot, 1), Place::Output(Part::Block(seat.below(slot)))));
}
