//! Barrier by dissemination: after ⌈log₂ p⌉ rounds, each rank has heard from all, at first or second hand.
//!
//! ```text
//! round 1   r ─► r+1
//! round 2   r ─────► r+2
//! round 3   r ─────────────► r+4      (modulo p)
//! ```

use super::{Seat, doublings};
use crate::schedule::{Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    for distance in doublings(seat.size) {
        steps.send(seat.above(distance), Place::INPUT);
        steps.receive(seat.below(distance), Place::OUTPUT);
        steps.wait();
    }
}
