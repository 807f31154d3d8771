//! The C interface, generic over the ABI. It converts, and leaves MPI's rules to `ironrail::raw`.
//!
//! ```text
//!  MPI_Send, PMPI_Send      written by `export!`, from the table in `ironrail-abi-table`
//!    │ Argument::convert    each C argument becomes the type that the method asks for, or an error that names it
//!  Calls::<A>::send         one method for both the plain and the large-count form
//!    │
//!  ironrail::raw            an error comes back to `entry`, which calls the handler and makes the error code
//! ```
//!
//! A library for one ABI implements [`Abi`] and includes the generated exports, as `abi/standard` and `abi/mpich` do.

/// Builds an error of the named class from a format string.
macro_rules! error {
    ($class:ident, $($format:tt)*) => {
        ironrail::Error::new(ironrail::ErrorClass::$class, format_args!($($format)*))
    };
}

mod argument;
#[expect(clippy::too_many_arguments, reason = "the standard chooses the parameters")]
mod calls;
mod code;
pub mod entry;
mod handle;
mod recipe;
#[expect(clippy::too_many_arguments, reason = "the standard chooses the parameters")]
mod shortcuts;
mod status;

pub use self::argument::Argument;
pub use self::calls::Calls;
pub use self::handle::{Handle, HandleBits, WideHandle};
pub use self::shortcuts::Shortcuts;
pub use self::status::{StatusFields, StatusLayout};

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

/// What sets one binary interface apart from another, beside its [`Constants`].
pub trait Abi: Constants + Sized + 'static {
    /// The integer as wide as a handle that is not a [`WideHandle`].
    type Bits: HandleBits;
    /// `MPI_Status`.
    type Status: StatusLayout;

    /// `MPI_LB` and `MPI_UB`, if it has them.
    const BOUND_MARKERS: Option<[u32; 2]> = None;
}
