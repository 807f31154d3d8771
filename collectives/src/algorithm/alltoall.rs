//! Alltoall by direct messages, staggered so that no rank is everybody's first target.
//!
//! ```text
//! r−1 ─┐     ┌─► r+1
//! r−2 ─┼─► r ┼─► r+2      a window of distances in each round
//! r−3 ─┘     └─► r+3
//! ```

use super::Seat;
use crate::schedule::{Part, Place, Schedule};

/// The partners of one round, which bounds the messages in flight.
const WINDOW: u32 = 32;

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    for first in (1..seat.size).step_by(WINDOW as usize) {
        steps.wait();
        let distances = first..seat.size.min(first + WINDOW);
        for from in distances.clone().map(|distance| seat.below(distance)) {
            steps.receive(from, Place::Output(Part::Block(from)));
        }
        for to in distances.map(|distance| seat.above(distance)) {
            steps.send(to, Place::Input(Part::Block(to)));
        }
    }
    steps.copy(Place::Input(Part::Block(seat.me)), Place::Output(Part::Block(seat.me)));
}
