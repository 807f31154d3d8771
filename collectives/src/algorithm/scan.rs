//! Prefix reductions by doubling: each round doubles the run of ranks that a partial result covers.
//!
//! ```text
//!           0     1      2      3
//! round 1   0    0·1    1·2    2·3       from r − 1
//! round 2   0    0·1   0·1·2  0·1·2·3    from r − 2
//! ```

use super::{Seat, doublings};
use crate::schedule::{Place, Schedule};

pub(super) fn build_inclusive(steps: &mut Schedule, seat: Seat) {
    scan_from(steps, seat, 0, Place::INPUT);
}

/// Every input moves up one rank, and ranks 1 and above scan those. Rank 0's output is not touched.
pub(super) fn build_exclusive(steps: &mut Schedule, seat: Seat) {
    if seat.me + 1 < seat.size {
        steps.send(seat.me + 1, Place::INPUT);
    }
    if seat.me > 0 {
        steps.receive(seat.me - 1, Place::scratch(1));
        steps.wait();
        scan_from(steps, seat, 1, Place::scratch(1));
    }
}

fn scan_from(steps: &mut Schedule, Seat { me, size }: Seat, first: u32, mut partial: Place) {
    for distance in doublings(size - first) {
        if me + distance < size {
            steps.send(me + distance, partial);
        }
        if me >= first + distance {
            steps.receive(me - distance, Place::scratch(0));
            steps.reduce(Place::scratch(0), partial, Place::OUTPUT);
            partial = Place::OUTPUT;
        }
    }
    steps.copy(partial, Place::OUTPUT);
}
