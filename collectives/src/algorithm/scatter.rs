//! Scatters.

use super::{Seat, tree};
use crate::schedule::{Part, Place, Schedule};

/// Straight from the root's blocks: each byte moves once, and only the root needs to know the sizes.
///
/// ```text
///                      ┌─► 1
/// 0: │ 0 │ 1 │ 2 │ 3 │ ┼─► 2
///                      └─► 3
/// ```
pub(super) fn direct(steps: &mut Schedule, seat: Seat, root: u32) {
    if seat.me == root {
        seat.others().for_each(|rank| steps.send(rank, Place::Input(Part::Block(rank))));
        steps.copy(Place::Input(Part::Block(root)), Place::OUTPUT);
    } else {
        steps.receive(root, Place::OUTPUT);
    }
}

/// Down the [`tree`], for short and equal blocks: the root sends ⌈log₂ p⌉ messages.
pub(super) fn binomial(steps: &mut Schedule, seat: Seat, root: u32) {
    let node = tree::node(seat, root, 2);
    let place = |ranks| tree::staged(seat, root, Place::INPUT, ranks);
    match node.parent {
        Some(parent) if node.children.is_empty() => return steps.receive(parent, Place::OUTPUT),
        Some(parent) => steps.receive(parent, place(node.ranks)),
        None => {}
    }
    steps.wait();
    node.children.into_iter().for_each(|child| steps.send(child.start, place(child)));
    steps.copy(place(seat.me..seat.me + 1), Place::OUTPUT);
}
