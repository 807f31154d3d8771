//! Broadcast down the [`tree`], in ⌈log₂ p⌉ hops.
//!
//! ```text
//! 0 ─┬─► 2 ─► 3
//!    └─► 1
//! ```

use super::{Seat, tree};
use crate::schedule::{Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat, root: u32) {
    let node = tree::node(seat, root);
    if let Some(parent) = node.parent {
        steps.receive(parent, Place::OUTPUT);
        steps.wait();
    }
    for child in node.children {
        steps.send(child, Place::OUTPUT);
    }
}
