//! Shares out the chunks of one long copy between two processes, so that neither waits for the other to turn up.
//!
//! ```text
//!   the reader claims ──▶ │ 0 │ 1 │ 2 │ … │ n-1 │ ◀── the owner of the data claims, if it is in MPI
//! ```
//!
//! Working from opposite ends gives each core the same bytes when a transfer is repeated, so they stay in its cache.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicU32, AtomicU64};

/// Added to the count of finished chunks by each that failed.
const FAILURE: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Front,
    Back,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Board {
    /// From the top: the edition (32 bits), and the range of chunks left (16 and 16). The edition keeps a latecomer out
    /// of the board's next copy.
    left: AtomicU64,
    finished: AtomicU32,
}

impl Board {
    /// Starts a copy, once the previous one has its outcome. Gives its edition.
    pub fn open(&self, chunks: u16) -> u32 {
        let edition = ((self.left.load(Relaxed) >> 32) as u32).wrapping_add(1);
        self.finished.store(0, Relaxed);
        self.left.store(u64::from(edition) << 32 | u64::from(chunks), Release);
        edition
    }

    /// Takes a chunk, which the caller must copy and [`finish`](Self::finish).
    pub fn claim(&self, edition: u32, end: End) -> Option<u16> {
        let range = |left: u64| (left >> 16) as u16..left as u16;
        let shrink = |left: u64| {
            let open = (left >> 32) as u32 == edition && !range(left).is_empty();
            open.then(|| if end == End::Front { left + (1 << 16) } else { left - 1 })
        };
        let before = range(self.left.fetch_update(Acquire, Relaxed, shrink).ok()?);
        Some(if end == End::Front { before.start } else { before.end - 1 })
    }

    /// Gives the number of chunks that are now finished.
    pub fn finish(&self, succeeded: bool) -> u16 {
        self.finished.fetch_add(if succeeded { 1 } else { 1 + FAILURE }, SeqCst) as u16 + 1
    }

    /// Whether, a moment ago, somebody was copying one of the `chunks`.
    pub fn is_attended(&self, chunks: u16) -> bool {
        let left = self.left.load(Relaxed);
        let unclaimed = left as u16 - (left >> 16) as u16;
        (self.finished.load(Relaxed) as u16) < chunks - unclaimed
    }

    /// Once all `chunks` are finished, whether they all succeeded.
    pub fn outcome(&self, chunks: u16) -> Option<bool> {
        let finished = self.finished.load(Acquire);
        (finished as u16 == chunks).then_some(finished < FAILURE)
    }
}

#[cfg(all(test, loom))]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::sync::UnsafeCell;

    struct Shared(Board, [UnsafeCell<u32>; 2]);
    // SAFETY: what the test checks.
    unsafe impl Sync for Shared {}

    fn work(shared: &Shared, edition: u32, end: End) {
        while let Some(chunk) = shared.0.claim(edition, end) {
            // SAFETY: loom checks that the claim is exclusive.
            shared.1[usize::from(chunk)].with_mut(|cell| unsafe { *cell += edition });
            shared.0.finish(true);
        }
    }

    #[test]
    fn loom_each_chunk_is_copied_once_and_a_latecomer_copies_none() {
        loom::model(|| {
            let shared = Arc::new(Shared(Board::default(), [UnsafeCell::new(0), UnsafeCell::new(0)]));
            let mut edition = shared.0.open(2);
            let theirs = shared.clone();
            let helper = loom::thread::spawn(move || work(&theirs, edition, End::Back));
            for total in [1, 3] {
                work(&shared, edition, End::Front);
                while shared.0.outcome(2).is_none() {
                    loom::thread::yield_now();
                }
                // SAFETY: loom checks that the outcome hands the chunks back.
                assert!(shared.1.iter().all(|chunk| chunk.with(|cell| unsafe { *cell }) == total));
                edition = shared.0.open(2);
            }
            helper.join().unwrap();
        });
    }
}
