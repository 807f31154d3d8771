//! Gather straight into the root's blocks: each byte moves once, and only the root needs to know the sizes.
//!
//! ```text
//! 1 ─┐
//! 2 ─┼─► 0: │ 0 │ 1 │ 2 │ 3 │
//! 3 ─┘
//! ```

use super::Seat;
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat, root: u32) {
    if seat.me == root {
        seat.others().for_each(|rank| steps.receive(rank, Place::Output(Part::Block(rank))));
        steps.copy(Place::INPUT, Place::Output(Part::Block(root)));
    } else {
        steps.send(root, Place::INPUT);
    }
}
