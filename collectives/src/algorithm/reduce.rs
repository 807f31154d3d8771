//! Reduce up the [`tree`]. Subtrees are runs of ranks, so rank order is kept, and every root gets the same bits.
//!
//! ```text
//! 1 ─► 0: (0·1) ─┐
//! 3 ─► 2: (2·3) ─┴─► 0: (0·1)·(2·3)
//! ```

use super::{Seat, tree};
use crate::schedule::{Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat, root: u32) {
    let node = tree::node(seat, root);
    let received = Place::scratch(0);
    let total = if seat.me == root { Place::OUTPUT } else { Place::scratch(1) };
    let mut partial = Place::INPUT;
    for &child in node.children.iter().rev() {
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
