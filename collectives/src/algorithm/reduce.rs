//! Reduce up the [`tree`]. Subtrees are runs of ranks, so rank order is kept.
//!
//! ```text
//! 1 ─► 0: (0·1) ─┐
//! 3 ─► 2: (2·3) ─┴─► 0: (0·1)·(2·3)
//! ```

use super::{Seat, tree};
use crate::schedule::{Place, Schedule};

/// Leaves the result in the root's `result`, and uses scratch slots 0 and 1. With radix 2, every root gets the same bits.
pub(super) fn tree(steps: &mut Schedule, seat: Seat, root: u32, radix: u32, input: Place, result: Place) {
    let node = tree::node(seat, root, radix);
    let received = Place::scratch(0);
    let total = if seat.me == root { result } else { Place::scratch(1) };
    let mut partial = input;
    for child in node.children.iter().rev().map(|child| child.start) {
        steps.receive(child, received);
        let (left, right) = if child < seat.me { (received, partial) } else { (partial, received) };
        steps.reduce(left, right, total);
        partial = total;
    }
    match node.parent {
        Some(parent) => steps.send(parent, partial),
        None => steps.copy(partial, total),
    }
}
