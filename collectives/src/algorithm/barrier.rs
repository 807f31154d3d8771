//! Barriers.

use super::{Seat, broadcast, doublings, tree};
use crate::schedule::{Place, Schedule};

/// After ⌈log₂ p⌉ rounds, each rank has heard from all, at first or second hand.
///
/// ```text
/// round 1   r ─► r+1
/// round 2   r ─────► r+2
/// round 3   r ─────────────► r+4      (modulo p)
/// ```
pub(super) fn dissemination(steps: &mut Schedule, seat: Seat) {
    for distance in doublings(seat.size) {
        steps.send(seat.above(distance), Place::INPUT);
        steps.receive(seat.below(distance), Place::OUTPUT);
        steps.wait();
    }
}

/// Up a tree, and down again. A flat one suits ranks that share cores: each waits once, and so is scheduled once.
pub(super) fn tree(steps: &mut Schedule, seat: Seat, radix: u32) {
    arrive(steps, seat, radix);
    broadcast::tree(steps, seat, 0, radix);
}

/// Rank 0 hears that all have come.
pub(super) fn arrive(steps: &mut Schedule, seat: Seat, radix: u32) {
    let node = tree::node(seat, 0, radix);
    node.children.iter().for_each(|child| steps.receive(child.start, Place::OUTPUT));
    steps.wait();
    node.parent.into_iter().for_each(|parent| steps.send(parent, Place::INPUT));
}
