//! A tree of depth ⌈log₂ p⌉ in which every subtree is a run of consecutive ranks, whichever rank is the root.
//!
//! The ranks are halved again and again. A range's leader goes on leading the half that it is in, and its child is
//! the first rank of the other half. With 8 ranks and root 5:
//!
//! ```text
//! 0 1 2 3 4 [5] 6 7
//! [0] 1 2 3 │ 4 [5] 6 7              5 ─ 0
//! [0] 1 │ [2] 3 │ 4 [5] │ [6] 7      0 ─ 2   5 ─ 6
//!                                    0 ─ 1   2 ─ 3   5 ─ 4   6 ─ 7
//! ```

use super::Seat;

pub(super) struct Node {
    pub parent: Option<u32>,
    /// The one with the largest subtree comes first.
    pub children: Vec<u32>,
}

pub(super) fn node(Seat { me, size }: Seat, root: u32) -> Node {
    let mut node = Node { parent: None, children: Vec::new() };
    let (mut range, mut leader) = (0..size, root);
    while range.len() > 1 {
        let middle = range.start.midpoint(range.end);
        let (lower, upper) = (range.start..middle, middle..range.end);
        let (kept, given) = if lower.contains(&leader) { (lower, upper) } else { (upper, lower) };
        if me == leader {
            node.children.push(given.start);
        } else if me == given.start {
            node.parent = Some(leader);
        }
        (leader, range) = if given.contains(&me) { (given.start, given) } else { (leader, kept) };
    }
    node
}
