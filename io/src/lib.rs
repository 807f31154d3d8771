//! MPI-IO: files that the ranks of a job read and write together.
//!
//! ```
//! use ironrail_io::{File, Layout, Mode};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("matrix");
//! # ironrail::run(|world| {
//! // Each rank has two columns of a matrix with three rows.
//! let (rank, size) = (world.rank(), world.size());
//! let columns = [rank as f64; 6];
//!
//! let mut file = File::open(world, &path, Mode::WRITE_ONLY | Mode::CREATE)?;
//! file.set_layout(&Layout::block([3, 2 * size], [0..3, 2 * rank..2 * rank + 2]))?;
//! file.write_together(0, &columns)?;
//! file.close()?;
//! # Ok(()) }).unwrap();
//! ```

/// Builds an error of the named class from a format string.
macro_rules! error {
    ($class:ident, $($format:tt)*) => {
        ironrail::Error::new(ironrail::ErrorClass::$class, format_args!($($format)*))
    };
}

mod file;
mod layout;
pub mod raw;

pub use self::file::{File, Position, delete};
pub use self::layout::Layout;
pub use self::raw::Mode;
