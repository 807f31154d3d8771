//! What is made from the table.

mod header;
mod rust;

pub use header::standard_header;
pub use rust::{constants_impl, constants_trait, exports};
