//! What is made from the table.

mod header;
mod manual;
mod rust;

pub use header::standard_header;
pub use manual::missing_functions;
pub use rust::{constants_impl, constants_trait, exports};
