//! Scatter straight from the root's blocks: each byte moves once, and only the root needs to know the sizes.
//!
//! ```text
//!                      ┌─► 1
//! 0: │ 0 │ 1 │ 2 │ 3 │ ┼─► 2
//!                      └─► 3
//! ```

use super::Seat;
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat, root: u32) {
    if seat.me == root {
        seat.others().for_each(|rank| steps.send(rank, Place::Input(Part::Block(rank))));
        steps.copy(Place::Input(Part::Block(root)), Place::OUTPUT);
    } else {
        steps.receive(root, Place::OUTPUT);
    }
}
