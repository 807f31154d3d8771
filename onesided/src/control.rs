//! A rank's control block: the words of a window that are not the program's.
//!
//! ```text
//!   | lock | accumulates | directory header | a byte for each rank, in each Column |
//! ```
//!
//! The ranks of a host map each other's blocks, and the others reach them through the adapter. A single byte cannot be
//! torn, whoever writes it, so the columns need no atomics.

use crate::{accumulate, lock};

/// Parts start this far apart, so that they share no pair of cache lines.
const GRAIN: usize = 128;

/// Bytes with one writer each. See the modules `agent::parcel` and `dynamic::directory`.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    /// By the owner: the last parcel of each origin that it has begun to unpack.
    Begun,
    /// By each origin: the round of parcels that it has taken back.
    Revoked,
    /// By each origin: the notice that it wants when the owner next detaches memory.
    Interest,
    /// By each target: such a notice.
    Notice,
}

/// The offsets of the parts.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub header: usize,
    column_len: usize,
}

impl Layout {
    pub fn new(ranks: u32) -> Layout {
        let header = (lock::CONTROL_LEN + accumulate::CONTROL_LEN).next_multiple_of(GRAIN);
        Layout { header, column_len: (ranks as usize).next_multiple_of(GRAIN) }
    }

    pub fn byte(&self, column: Column, rank: u32) -> usize {
        self.header + GRAIN + column as usize * self.column_len + rank as usize
    }

    pub fn len(&self) -> usize {
        self.byte(Column::Notice, 0) + self.column_len
    }
}
