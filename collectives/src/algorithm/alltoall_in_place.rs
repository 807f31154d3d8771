//! Alltoall in place, by swapping blocks in pairs: p rounds, and one block of scratch memory.
//!
//! ```text
//! round k, where a + b = k modulo p:     a: block b ─► scratch ─► b: block a
//!                                        b: block a ─► scratch ─► a: block b
//! ```

use super::Seat;
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, Seat { me, size }: Seat) {
    for partner in (0..size).map(|round| (round + size - me) % size).filter(|&partner| partner != me) {
        let block = Part::Block(partner);
        steps.copy(Place::Output(block), Place::Scratch(0, block));
        steps.send(partner, Place::Scratch(0, block));
        steps.receive(partner, Place::Output(block));
        steps.wait();
    }
}
