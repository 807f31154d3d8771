//! Allgather by Bruck's pattern: ⌈log₂ p⌉ rounds and partners, and p − 1 blocks received by each rank.
//!
//! Each block is a message of its own, which lands in its final place. So nothing is rotated or packed, and the
//! blocks may differ in size.
//!
//! ```text
//!           from   rank r then has blocks (modulo p)
//! round 1   r+1    r  r+1
//! round 2   r+2    r  r+1  r+2  r+3
//! round 3   r+4    r  r+1  r+2  r+3  r+4 ...
//! ```

use super::{Seat, doublings};
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    spread(steps, seat, Place::INPUT);
}

/// Fills every block of the output, given this rank's block in `mine`.
pub(super) fn spread(steps: &mut Schedule, seat: Seat, mine: Place) {
    let block = |distance| Place::Output(Part::Block(seat.above(distance)));
    for distance in doublings(seat.size) {
        steps.wait();
        let blocks = distance.min(seat.size - distance);
        steps.send(seat.below(distance), mine);
        (1..blocks).for_each(|i| steps.send(seat.below(distance), block(i)));
        (0..blocks).for_each(|i| steps.receive(seat.above(distance), block(distance + i)));
    }
    steps.copy(mine, block(0));
}
