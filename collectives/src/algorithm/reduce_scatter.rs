//! Reduce-scatter by pairwise exchange: in round k, rank r gets its block of rank r − k's input, modulo p.
//!
//! Blocks arrive in falling rank order but for one wrap. Two partial results, each growing leftwards, keep the order:
//!
//! ```text
//! rank 2 of 5 receives from 1, 0, 4, 3:     low = 0·(1·2)     high = 3·4     result = low·high
//! ```

use super::Seat;
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    reduce_into(steps, seat, Place::Output(Part::Block(seat.me)));
}

/// The result goes to the start of the input, so it waits in scratch memory until all has been sent.
pub(super) fn build_in_place(steps: &mut Schedule, seat: Seat) {
    let mine = Part::Block(seat.me);
    reduce_into(steps, seat, Place::Scratch(2, mine));
    steps.copy(Place::Scratch(2, mine), Place::Output(mine));
}

fn reduce_into(steps: &mut Schedule, seat: Seat, result: Place) {
    let (mine, last) = (Part::Block(seat.me), seat.size - 1);
    // The lower ranks' blocks have all been used when the first higher one arrives, so they share a slot.
    let (high, next) = (Place::Scratch(0, mine), Place::Scratch(1, mine));
    let mut low = Place::Input(mine);
    for distance in 1..seat.size {
        let (to, from) = (seat.above(distance), seat.below(distance));
        let received = if from < seat.me || from == last { high } else { next };
        steps.send(to, Place::Input(Part::Block(to)));
        steps.receive(from, received);
        steps.wait();
        if from < seat.me {
            steps.reduce(received, low, result);
            low = result;
        } else if from != last {
            steps.reduce(received, high, high);
        }
    }
    if seat.me == last {
        steps.copy(low, result);
    } else {
        steps.reduce(low, high, result);
    }
}
