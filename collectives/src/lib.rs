//! Collective operations on a team, written as schedules.
//!
//! ```text
//! Collectives::allreduce ─► selection ─► Algorithm ─► cache ─► Schedule ─┐
//!           │                                                            ├─► Run ─► Endpoint
//!           └─────────────► the call's memory, as Operands ──────────────┘
//! ```
//!
//! Each algorithm is a function that writes down one rank's steps. The steps name places, such as "block 3 of the
//! output", and no address, count or datatype, so one cached schedule serves every call. One executor runs it, to
//! the end or as a task.
//!
//! Reductions combine in rank order whether or not the operation commutes, and all ranks get the same bits.

mod algorithm;
mod arguments;
mod cache;
mod error;
mod executor;
mod operands;
mod schedule;
mod scratch;
mod selection;
mod task;
mod team;
#[cfg(test)]
mod tests;

pub use arguments::{Blocks, Operation, Reduction};
pub use error::{Error, Result};
pub use team::Collectives;
