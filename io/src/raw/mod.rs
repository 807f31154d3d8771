//! Files without types or lifetimes, under both the C interface and the safe API. Like [`ironrail::raw`], whose rules for
//! memory it shares, it may change in any release.
//!
//! ```text
//!  Access ──► checks, and a place in the view ──► Job ──► by itself (independent.rs) ──► Storage
//!                                                  └────► through aggregators (two_phase.rs) ──┘
//! ```
//! A job runs on the caller's thread if the call blocks, and otherwise on a worker.

mod access;
mod codec;
mod file;
mod hints;
mod independent;
mod job;
mod ledger;
mod mode;
mod pointers;
mod storage;
mod two_phase;
mod view;
mod worker;

pub use self::access::{Access, Direction, Position};
pub use self::codec::{Codec, External32};
pub use self::file::{File, delete};
pub use self::mode::Mode;
pub use self::pointers::Whence;
pub use self::view::Pattern;

use ironrail::Result;

/// `len` zeros. The program chose the length, so running out of memory is an error.
fn zeros(len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len)
        .map_err(|()| error!(NoMem, "no memory for {len} bytes on their way to or from a file"))
}
