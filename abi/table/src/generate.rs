//! What is made from the table.

pub mod fortran;
mod header;
mod rust;

pub use header::header;
pub use rust::{constants_trait, library};
