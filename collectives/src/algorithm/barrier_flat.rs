//! Barrier through rank 0, for ranks that share cores: each waits once, and so is scheduled once.
//!
//! ```text
//! 1 ─┐     ┌─► 1
//! 2 ─┼─► 0 ┼─► 2
//! 3 ─┘     └─► 3
//! ```

use super::Seat;
use crate::schedule::{Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    if seat.me == 0 {
        seat.others().for_each(|rank| steps.receive(rank, Place::OUTPUT));
        steps.wait();
        seat.others().for_each(|rank| steps.send(rank, Place::INPUT));
    } else {
        steps.send(0, Place::INPUT);
        steps.receive(0, Place::OUTPUT);
    }
}
