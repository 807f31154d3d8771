//! Datatypes, packing and reduction kernels.
//!
//! A [`Primitive`] names the representation of one of MPI's predefined types, a [`Datatype`] says how one element
//! lies in memory, and a [`Buffer`] where the bytes of a whole message lie. [`kernel`] finds the loop that reduces
//! vectors with a predefined [`Operator`].
//!
//! ```
//! use ironrail_datatype::{Operator, Primitive, kernel};
//!
//! let (input, mut total) = ([1, 2, 3], [10, 20, 30]);
//! let sum = kernel(Operator::Sum, Primitive::I32).expect("integers can be added");
//! // SAFETY: both arrays hold three `i32`.
//! unsafe { sum.apply(input.as_ptr().cast(), total.as_mut_ptr().cast(), 3) };
//! assert_eq!(total, [11, 22, 33]);
//! ```

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("the layouts of C's types are known only for Linux on x86-64 and aarch64");

mod blocks;
mod bounds;
mod buffer;
mod construct;
mod datatype;
mod error;
mod external;
mod geometry;
mod layout;
mod primitive;
mod reduction;
mod short;
mod signature;
#[cfg(feature = "testing")]
pub mod testing;
mod wire;

pub use blocks::Blocks;
pub use buffer::{Buffer, Hold};
pub use construct::{Distribution, Order, Slice, Spread};
pub use datatype::Datatype;
pub use error::{Class, Error};
pub use primitive::Primitive;
pub use reduction::{ForeignKernel, Kernel, Operator, Width, kernel};
pub use short::{copy_short, prefetch, prefetch_for_writing};
pub use signature::Stamp;
