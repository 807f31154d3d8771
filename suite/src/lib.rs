//! Starts the ranks of a test under the installed `mpiexec`, and reports what they did.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SUITE_PREFIX` | the installed tree under test | `target/stage`, which `make stage` fills |
//! | `SUITE_FABRIC` | the [`Fabric`] of every job | `shm` |

pub mod algorithms;
mod fabric;
mod hosts;
mod job;
mod journal;
mod outcome;
mod programs;
mod rust_ranks;
pub mod traces;

pub use fabric::Fabric;
pub use hosts::HostChange;
pub use job::Job;
pub use outcome::Outcome;
pub use programs::{build_programs, c_program, fortran_program, mpich_program, mpich_stand_in, prefix};
pub use rust_ranks::ranks;
