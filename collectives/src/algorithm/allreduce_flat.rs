//! Allreduce through rank 0, for short vectors on ranks that share cores: each waits once, and so is scheduled once.
//!
//! ```text
//! 1 ─┐                   ┌─► 1
//! 2 ─┼─► 0: 0·(1·(2·3)) ─┼─► 2
//! 3 ─┘                   └─► 3
//! ```

use super::Seat;
use crate::schedule::{Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    if seat.me != 0 {
        steps.send(0, Place::INPUT);
        // In place, the input is also the output.
        steps.wait();
        steps.receive(0, Place::OUTPUT);
    } else if seat.size == 1 {
        steps.copy(Place::INPUT, Place::OUTPUT);
    } else {
        seat.others().for_each(|rank| steps.receive(rank, Place::scratch(rank - 1)));
        let last = seat.size - 2;
        for slot in (0..last).rev() {
            steps.reduce(Place::scratch(slot), Place::scratch(last), Place::scratch(last));
        }
        steps.reduce(Place::INPUT, Place::scratch(last), Place::OUTPUT);
        seat.others().for_each(|rank| steps.send(rank, Place::OUTPUT));
    }
}
