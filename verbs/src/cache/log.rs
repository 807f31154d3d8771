//! The ranges that have changed, written by the monitor and replayed by every cache.
//!
//! Whoever frees watched memory waits for the monitor, and the monitor waits for this lock. So nothing allocates or
//! frees while holding it, and it is the standard library's futex, which does neither when contended.

use std::ops::Range;
use std::sync::PoisonError;
#[cfg(not(all(test, loom)))]
use std::sync::{Mutex, atomic::AtomicU64, atomic::Ordering};

#[cfg(all(test, loom))]
use loom::sync::{Mutex, atomic::AtomicU64, atomic::Ordering};

/// A cache that falls this far behind must forget everything.
const CAPACITY: usize = if cfg!(loom) { 2 } else { 1024 };
/// How many ranges a reader copies out each time it takes the lock.
const BATCH: usize = if cfg!(loom) { 1 } else { 32 };

pub(super) struct Log {
    /// Counts calls of `record`. It changes under the lock, before the kernel is read, so a reader that finds it
    /// unchanged has missed nothing and need not lock.
    round: AtomicU64,
    ring: Mutex<Ring>,
}

pub(super) struct Ring {
    /// Range number `n` is at `n % CAPACITY`.
    ranges: Box<[Range<usize>]>,
    written: u64,
}

/// A reader's place in the log.
#[derive(Default)]
pub(super) struct Cursor {
    round: u64,
    read: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Change {
    Range(Range<usize>),
    /// Ranges were overwritten before this reader saw them.
    Unknown,
}

impl Ring {
    pub(super) fn push(&mut self, range: Range<usize>) {
        self.ranges[self.written as usize % CAPACITY] = range;
        self.written += 1;
    }
}

impl Log {
    pub(super) fn new() -> Self {
        Self { round: AtomicU64::new(0), ring: Mutex::new(Ring { ranges: vec![0..0; CAPACITY].into(), written: 0 }) }
    }

    /// Runs `collect`, which reads reports and pushes their ranges. Reading a report resumes the thread that caused it,
    /// and anything replayed after that includes the range.
    pub(super) fn record<T>(&self, collect: impl FnOnce(&mut Ring) -> T) -> T {
        let mut ring = self.ring.lock().unwrap_or_else(PoisonError::into_inner);
        self.round.fetch_add(1, Ordering::Release);
        collect(&mut ring)
    }

    /// Calls `apply`, outside the lock, for each change after `cursor`.
    #[inline]
    pub(super) fn replay(&self, cursor: &mut Cursor, apply: impl FnMut(Change)) {
        if self.round.load(Ordering::Acquire) != cursor.round {
            self.replay_backlog(cursor, apply);
        }
    }

    #[cold]
    fn replay_backlog(&self, cursor: &mut Cursor, mut apply: impl FnMut(Change)) {
        loop {
            let ring = self.ring.lock().unwrap_or_else(PoisonError::into_inner);
            let (round, written) = (self.round.load(Ordering::Relaxed), ring.written);
            let batch: [_; BATCH] = std::array::from_fn(|n| ring.ranges[(cursor.read as usize + n) % CAPACITY].clone());
            drop(ring);

            let backlog = written - cursor.read;
            if backlog > CAPACITY as u64 {
                apply(Change::Unknown);
            } else {
                batch.into_iter().take(backlog as usize).map(Change::Range).for_each(&mut apply);
                if backlog > BATCH as u64 {
                    cursor.read += BATCH as u64;
                    continue;
                }
            }
            *cursor = Cursor { round, read: written };
            return;
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_every_range_once_or_is_told_that_it_cannot() {
        let (log, mut cursor) = (Log::new(), Cursor::default());
        for count in [0, 1, BATCH, BATCH + 1, CAPACITY, CAPACITY + 1, 3] {
            log.record(|ring| (0..count).for_each(|n| ring.push(n..n + 1)));
            let mut seen = Vec::new();
            log.replay(&mut cursor, |change| seen.push(change));
            log.replay(&mut cursor, |change| seen.push(change));
            let all = (0..count).map(|n| Change::Range(n..n + 1)).collect();
            assert_eq!(seen, if count > CAPACITY { vec![Change::Unknown] } else { all });
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicUsize;

    use super::*;

    /// `resumed` stands for the kernel, which lets `munmap` return as soon as its report is read.
    #[test]
    fn a_change_is_replayed_once_its_author_has_resumed() {
        loom::model(|| {
            let (log, resumed) = (Arc::new(Log::new()), Arc::new(AtomicUsize::new(0)));
            let monitor = loom::thread::spawn({
                let (log, resumed) = (log.clone(), resumed.clone());
                move || {
                    for n in 0..=CAPACITY {
                        log.record(|ring| {
                            resumed.store(n + 1, Ordering::Release);
                            ring.push(n..n + 1);
                        });
                    }
                }
            });
            let (mut cursor, mut seen) = (Cursor::default(), Vec::new());
            for _ in 0..2 {
                let due = resumed.load(Ordering::Acquire);
                log.replay(&mut cursor, |change| seen.push(change));
                assert!(seen.contains(&Change::Unknown) || (0..due).all(|n| seen.contains(&Change::Range(n..n + 1))));
            }
            monitor.join().unwrap();
        });
    }
}
