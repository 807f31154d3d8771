//! The table of MPI's functions, types and constants, and the generators that read it.
//!
//! The table is the text in `data/`. `functions/` has one file for each chapter of the standard, and in it one entry
//! for each function:
//!
//! ```text
//! Send(buf: buffer, count, datatype, dest: rank, tag, comm)
//! Isend(..Send, out request)
//! Comm_toint(comm) -> int anytime as toint
//! ```
//!
//! A parameter is `[large] [out | inout] [NAME:] KIND[[]]`, where `types.txt` lists the kinds, the name defaults to the
//! kind, and `large` keeps it out of all but the `_c` form. `..Send` stands for the parameters of an earlier entry.
//! After the parameters may come:
//!
//! | | |
//! |---|---|
//! | `-> KIND` | what it returns, if not an error code |
//! | `anytime` | it may be called before `MPI_Init` and after `MPI_Finalize` |
//! | `as NAME` | it shares the implementation `NAME` |
//!
//! The name of a function or a constant that begins with `X_` is an extension's, and in C begins with `MPIX_`.
//! Each function needs a method of its name in `ironrail_abi::Calls`, or the library does not compile.

mod constants;
mod functions;
pub mod generate;
mod kinds;
mod text;

pub use constants::{Abi, Constant, Value};
pub use functions::{Chapter, Direction, Form, Function, Parameter, callbacks, chapters, functions};
pub use kinds::{Kind, Passing, kinds};

/// What C and Fortran call a function or a constant of the table.
fn public_name(name: &str) -> String {
    name.strip_prefix("X_").map_or_else(|| format!("MPI_{name}"), |rest| format!("MPIX_{rest}"))
}
