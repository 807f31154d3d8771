//! Broadcasts.

use super::{Seat, allgather, tree};
use crate::schedule::{Part, Place, Schedule};

/// Down the [`tree`], in ⌈logₖ p⌉ hops.
///
/// ```text
/// 0 ─┬─► 2 ─► 3
///    └─► 1
/// ```
pub(super) fn tree(steps: &mut Schedule, seat: Seat, root: u32, radix: u32) {
    let node = tree::node(seat, root, radix);
    if let Some(parent) = node.parent {
        steps.receive(parent, Place::OUTPUT);
        steps.wait();
    }
    node.children.iter().for_each(|child| steps.send(child.start, Place::OUTPUT));
}

/// For long messages: a piece for each rank goes down the tree, and the ranks gather them. No rank sends the message more
/// than twice.
pub(super) fn scatter_allgather(steps: &mut Schedule, seat: Seat, root: u32) {
    let (node, packed) = (tree::node(seat, root, 2), Place::Mirror(0, Part::Whole));
    steps.cut_into(seat.size);
    match node.parent {
        Some(parent) => steps.receive_blocks(parent, packed, node.ranks),
        None => steps.copy(Place::OUTPUT, packed),
    }
    steps.wait();
    node.children.into_iter().for_each(|child| steps.send_blocks(child.start, packed, child));
    // The root has every piece, and its buffer may be read-only.
    allgather::spread(steps, seat, packed, |rank| rank..rank + 1, Some(root));
    steps.wait();
    if seat.me != root {
        steps.copy(packed, Place::OUTPUT);
    }
}
