//! Allreduce by recursive doubling: log₂ p exchanges of the whole vector, for short vectors.
//!
//! Where p is not a power of two, the first few even ranks let their odd neighbours play for them. Partners compute
//! the same expression, with the lower ranks on the left, so they get the same bits.
//!
//! ```text
//! 0 ─► 1    2    3    4
//!      1 ◄► 2    3 ◄► 4
//!      1 ◄─────► 3
//!           2 ◄─────► 4
//! 0 ◄─ 1
//! ```

use super::{Seat, doublings};
use crate::schedule::{Place, Schedule};

pub(super) fn build(steps: &mut Schedule, Seat { me, size }: Seat) {
    let players = 1 << size.ilog2();
    let pairs = size - players;
    let paired = me < 2 * pairs;
    if paired && me.is_multiple_of(2) {
        steps.send(me + 1, Place::INPUT);
        // In place, the input is also the output.
        steps.wait();
        steps.receive(me + 1, Place::OUTPUT);
        return;
    }

    let received = Place::scratch(0);
    let mut partial = Place::INPUT;
    if paired {
        steps.receive(me - 1, received);
        steps.reduce(received, partial, Place::OUTPUT);
        partial = Place::OUTPUT;
    }
    let player = if paired { me / 2 } else { me - pairs };
    for other in doublings(players).map(|distance| player ^ distance) {
        let partner = if other < pairs { 2 * other + 1 } else { other + pairs };
        steps.send(partner, partial);
        steps.receive(partner, received);
        let (left, right) = if partner < me { (received, partial) } else { (partial, received) };
        steps.reduce(left, right, Place::OUTPUT);
        partial = Place::OUTPUT;
    }
    steps.copy(partial, Place::OUTPUT);
    if paired {
        steps.send(me - 1, Place::OUTPUT);
    }
}
