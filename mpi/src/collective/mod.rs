//! The blocking collectives.
//!
//! Each checks that its buffers' lengths fit one another, so whatever the other ranks do, the raw layer is given only
//! memory that the call has borrowed.

mod each;
mod movement;
mod parts;
mod reduction;

pub use self::parts::Parts;
use crate::error::{Error, Result, error};
use crate::raw::Data;

/// Checks that the buffer called `name` has `expected` elements. `reason` completes "it must have so many, ...".
#[inline]
fn check_len(name: &str, data: Data<'_>, expected: usize, reason: &str) -> Result<()> {
    #[cold]
    #[inline(never)]
    fn wrong(name: &str, len: i64, expected: usize, reason: &str) -> Error {
        error!(Count, "the {name} buffer has {len} elements, but must have {expected}: {reason}")
    }
    if data.count as usize == expected { Ok(()) } else { Err(wrong(name, data.count, expected, reason)) }
}
