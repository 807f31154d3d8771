//! Fortran's procedures, as conversions around C's. Both Fortran libraries are built from this folder.
//!
//! ```text
//!  mpi_send_, mpi_send_f08ts_   ──►  MPI_Send        so a tool that is written in C sees Fortran's calls too
//!  pmpi_send_, …                ──►  PMPI_Send
//! ```
//! The procedures are generated from the table in `ironrail-abi-table`, and these modules are their vocabulary.
//!
//! # Safety
//! Every unsafe function here has the one contract: its arguments are a Fortran call's, which keeps the standard's
//! rules. Pointers are then valid for the lengths that the standard gives, until the call returns.

mod argument;
mod attributes;
mod descriptor;
pub(crate) mod extras;
mod generalized;
mod representations;
mod section;
pub(crate) mod sentinel;
mod staging;
mod state;
mod strings;

pub(crate) use descriptor::{Array, Descriptor};

/// The C library that is loaded beside this one. What is only passed on is declared as bytes.
#[allow(dead_code, non_camel_case_types, clippy::all)]
pub(crate) mod c {
    include!(concat!(env!("OUT_DIR"), "/c.rs"));
}

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated; the module's contract covers it")]
mod procedures {
    use super::argument::*;
    use super::c::*;
    use super::descriptor::*;
    use super::section::{Section, refuse};
    use super::staging::{Purpose, Watch, adopt};
    use super::state::State;
    use super::strings::*;
    use super::{attributes, generalized, representations, sentinel};

    include!(concat!(env!("OUT_DIR"), "/procedures.rs"));
}

const _: () = assert!(cfg!(target_endian = "little"), "a narrow integer is taken to be the start of a wide one");
