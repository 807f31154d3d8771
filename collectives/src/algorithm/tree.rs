//! A tree of depth ⌈logₖ p⌉ in which every subtree is a run of consecutive ranks, whichever rank is the root.
//!
//! The ranks are cut into k parts again and again. A range's leader goes on leading the part that it is in, and its
//! children are the first ranks of the other parts. With k = 2, 8 ranks and root 5:
//!
//! ```text
//! 0 1 2 3 4 [5] 6 7
//! [0] 1 2 3 │ 4 [5] 6 7              5 ─ 0
//! [0] 1 │ [2] 3 │ 4 [5] │ [6] 7      0 ─ 2   5 ─ 6
//!                                    0 ─ 1   2 ─ 3   5 ─ 4   6 ─ 7
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use super::Seat;
use crate::schedule::{Part, Place};

pub(crate) struct Node {
    pub parent: Option<u32>,
    /// This rank and those below it.
    pub ranks: Range<u32>,
    /// Each child's subtree, of which it is the first rank. From the last to the first, each touches what came before.
    pub children: Vec<Range<u32>>,
}

pub(crate) fn node(Seat { me, size }: Seat, root: u32, radix: u32) -> Node {
    let mut node = Node { parent: None, ranks: 0..size, children: Vec::new() };
    let (mut range, mut leader) = (0..size, root);
    while range.len() > 1 {
        let count = radix.min(range.len() as u32);
        let cut = |part| range.start + (range.len() as u64 * u64::from(part) / u64::from(count)) as u32;
        let mut parts: Vec<_> = (0..count).map(|part| cut(part)..cut(part + 1)).collect();
        let mine = parts.remove(parts.partition_point(|part| part.end <= me));
        if me == leader {
            parts.sort_by_key(|part| Reverse(part.start.abs_diff(me)));
            node.children.append(&mut parts);
        } else if !mine.contains(&leader) {
            if me == mine.start {
                (node.parent, node.ranks) = (Some(leader), mine.clone());
            }
            leader = mine.start;
        }
        range = mine;
    }
    node
}

/// Where a node holds the blocks of some ranks of its subtree: the root in its own operand, and any other in scratch.
pub(super) fn staged(Seat { me, .. }: Seat, root: u32, roots: Place, ranks: Range<u32>) -> Place {
    if me == root { roots.part(Part::of(ranks)) } else { Place::Scratch(ranks.start - me, Part::of(ranks)) }
}
