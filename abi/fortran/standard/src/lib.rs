//! The Fortran library of the standard ABI: `libmpi_abi_fortran.so.1`.
//!
//! It leaves the sentinels' common blocks to the program and to `libmpi_modules.a`. If it defined them, the linker
//! would warn whenever a compiler aligned them otherwise.

#[path = "../../bindings/mod.rs"]
mod bindings;

use bindings::sentinel::Sentinel;

/// Where `mpi_f08` has a sentinel: in the same block.
#[inline(always)]
fn f08_address(sentinel: Sentinel) -> *mut u8 {
    sentinel.address()
}
