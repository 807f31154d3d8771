//! Allreduce of long vectors: each rank reduces one block, and all gather the results.
//!
//! For any p, each rank sends 2(p − 1)/p vectors and combines (p − 1)/p, which is the least possible.
//!
//! ```text
//! 0: a₀ b₀ c₀                      A · ·                 A B C
//! 1: a₁ b₁ c₁  ─ reduce-scatter ─► · B ·  ─ allgather ─► A B C
//! 2: a₂ b₂ c₂                      · · C                 A B C
//! ```

use super::{Seat, allgather, reduce_scatter};
use crate::schedule::{Part, Place, Schedule};

pub(super) fn build(steps: &mut Schedule, seat: Seat) {
    reduce_scatter::build(steps, seat);
    allgather::spread(steps, seat, Place::Output(Part::Block(seat.me)));
}
