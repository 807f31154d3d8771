//! Gathers.

use super::{Seat, tree};
use crate::schedule::{Part, Place, Schedule};

/// Straight into the root's blocks: each byte moves once, and only the root needs to know the sizes.
///
/// ```text
/// 1 ─┐
/// 2 ─┼─► 0: │ 0 │ 1 │ 2 │ 3 │
/// 3 ─┘
/// ```
pub(super) fn direct(steps: &mut Schedule, seat: Seat, root: u32) {
    if seat.me == root {
        seat.others().for_each(|rank| steps.receive(rank, Place::Output(Part::Block(rank))));
        steps.copy(Place::INPUT, Place::Output(Part::Block(root)));
    } else {
        steps.send(root, Place::INPUT);
    }
}

/// Up the [`tree`], for short and equal blocks: the root gets ⌈log₂ p⌉ messages.
pub(super) fn binomial(steps: &mut Schedule, seat: Seat, root: u32) {
    let node = tree::node(seat, root, 2);
    let place = |ranks| tree::staged(seat, root, Place::OUTPUT, ranks);
    let is_leaf = node.children.is_empty() && seat.me != root;
    if !is_leaf {
        steps.copy(Place::INPUT, place(seat.me..seat.me + 1));
        node.children.into_iter().for_each(|child| steps.receive(child.start, place(child)));
        steps.wait();
    }
    if let Some(parent) = node.parent {
        steps.send(parent, if is_leaf { Place::INPUT } else { place(node.ranks) });
    }
}
