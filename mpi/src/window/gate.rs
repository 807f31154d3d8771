//! Keeps two threads from opening one epoch, or two that exclude each other, at the same moment.
//!
//! The layers below leave that to the program, and notice it only when it is not a race. Here each thread first sets
//! its own bits, and then looks at those that it conflicts with, so at least one of two rivals sees the other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Release, SeqCst};

use crate::error::{Error, Result, error};

/// An epoch that may access any rank.
pub(super) const ACCESS: u64 = 1;
/// An epoch in which this rank is a target.
pub(super) const EXPOSURE: u64 = 2;

/// The epochs that this rank's threads have open on one window.
pub(super) struct Gate {
    whole: AtomicU64,
    /// A bit for each rank.
    locked: Box<[AtomicU64]>,
}

/// Bits of a gate, which are cleared when this is dropped.
pub(super) struct Pass<'a> {
    word: &'a AtomicU64,
    bits: u64,
}

impl Gate {
    pub fn new(ranks: usize) -> Gate {
        Gate { whole: AtomicU64::new(0), locked: (0..ranks.div_ceil(64)).map(|_| AtomicU64::new(0)).collect() }
    }

    /// For a lock on `rank`, which exists.
    #[inline]
    pub fn lock(&self, rank: usize) -> Result<Pass<'_>> {
        let (word, bits) = (&self.locked[rank / 64], 1 << (rank % 64));
        if word.fetch_or(bits, SeqCst) & bits != 0 {
            return Err(error!(RmaSync, "this process has already locked rank {rank}; threads can share that epoch"));
        }
        let pass = Pass { word, bits };
        if self.whole.load(SeqCst) & ACCESS == 0 { Ok(pass) } else { Err(taken()) }
    }

    /// For an epoch that is [`ACCESS`], [`EXPOSURE`] or both.
    pub fn open(&self, bits: u64) -> Result<Pass<'_>> {
        self.whole
            .fetch_update(SeqCst, SeqCst, |open| (open & bits == 0).then_some(open | bits))
            .map_err(|_| taken())?;
        let pass = Pass { word: &self.whole, bits };
        if bits & ACCESS == 0 || self.locked.iter().all(|word| word.load(SeqCst) == 0) {
            Ok(pass)
        } else {
            Err(taken())
        }
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        self.word.fetch_and(!self.bits, Release);
    }
}

#[cold]
fn taken() -> Error {
    error!(RmaSync, "this process has an epoch open on the window, which excludes this one; threads can share an epoch")
}
