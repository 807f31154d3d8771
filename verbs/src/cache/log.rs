//! The ranges that have changed, written by the monitor and replayed by every cache.
//!
//! Whoever frees watched memory waits for the monitor, so the monitor waits for nobody: readers take no lock, and read
//! again if it has written meanwhile. Nor can one cache's thread hold up another's.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicU64, AtomicUsize, fence};

/// A cache that falls this far behind must forget everything.
const CAPACITY: usize = if cfg!(loom) { 2 } else { 1024 };
/// How many ranges a reader copies out at a time.
const BATCH: usize = if cfg!(loom) { 1 } else { 32 };

pub(super) struct Log {
    /// Counts the starts and ends of `record`, so it is odd during one. It changes before the kernel is read, so a reader
    /// that finds it unchanged has missed nothing.
    round: AtomicU64,
    ring: Ring,
}

pub(super) struct Ring {
    /// The ends of range number `n` are at `n % CAPACITY`.
    ranges: Box<[[AtomicUsize; 2]]>,
    written: AtomicU64,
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
    pub(super) fn push(&self, range: Range<usize>) {
        let written = self.written.load(Relaxed);
        let [start, end] = &self.ranges[written as usize % CAPACITY];
        start.store(range.start, Relaxed);
        end.store(range.end, Relaxed);
        self.written.store(written + 1, Relaxed);
    }

    fn get(&self, number: usize) -> Range<usize> {
        let [start, end] = &self.ranges[number % CAPACITY];
        start.load(Relaxed)..end.load(Relaxed)
    }
}

impl Log {
    pub(super) fn new() -> Self {
        let ranges = (0..CAPACITY).map(|_| Default::default()).collect();
        Self { round: AtomicU64::new(0), ring: Ring { ranges, written: AtomicU64::new(0) } }
    }

    /// Runs `collect`, which reads reports and pushes their ranges. Reading a report resumes the thread that caused it,
    /// and anything replayed after that includes the range. Only one thread calls this.
    pub(super) fn record<T>(&self, collect: impl FnOnce(&Ring) -> T) -> T {
        self.round.fetch_add(1, Relaxed);
        fence(Release);
        let collected = collect(&self.ring);
        self.round.fetch_add(1, Release);
        collected
    }

    /// The place after every change so far.
    pub(super) fn end(&self) -> Cursor {
        let mut cursor = Cursor::default();
        self.replay(&mut cursor, drop);
        cursor
    }

    /// Whether a change after `cursor` may have touched `pages`.
    pub(super) fn has_touched(&self, pages: &Range<usize>, mut cursor: Cursor) -> bool {
        let mut touched = false;
        self.replay(&mut cursor, |change| {
            touched |= !matches!(change, Change::Range(range) if range.end <= pages.start || pages.end <= range.start);
        });
        touched
    }

    /// Calls `apply` for each change after `cursor`.
    #[inline]
    pub(super) fn replay(&self, cursor: &mut Cursor, apply: impl FnMut(Change)) {
        if self.round.load(Acquire) != cursor.round {
            self.replay_backlog(cursor, apply);
        }
    }

    #[cold]
    fn replay_backlog(&self, cursor: &mut Cursor, mut apply: impl FnMut(Change)) {
        let mut attempts = 0;
        loop {
            let (round, written) = (self.round.load(Acquire), self.ring.written.load(Relaxed));
            let batch: [_; BATCH] = std::array::from_fn(|n| self.ring.get(cursor.read as usize + n));
            fence(Acquire);
            if round % 2 == 1 || self.round.load(Relaxed) != round {
                attempts += 1;
                let_the_monitor_run(attempts);
                continue;
            }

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

/// Yielding is not enough for a real-time thread that shares the monitor's core.
#[cfg(not(all(test, loom)))]
fn let_the_monitor_run(attempts: u64) {
    if attempts < 16 { std::thread::yield_now() } else { std::thread::sleep(std::time::Duration::from_micros(20)) }
}

#[cfg(all(test, loom))]
fn let_the_monitor_run(_: u64) {
    loom::thread::yield_now();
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

    use super::*;

    /// `resumed` stands for the kernel, which lets `munmap` return as soon as its report is read.
    #[test]
    fn a_change_is_replayed_once_its_author_has_resumed() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(|| {
            let (log, resumed) = (Arc::new(Log::new()), Arc::new(AtomicUsize::new(0)));
            let monitor = loom::thread::spawn({
                let (log, resumed) = (log.clone(), resumed.clone());
                move || {
                    for n in 0..=CAPACITY {
                        log.record(|ring| {
                            resumed.store(n + 1, Release);
                            ring.push(n..n + 1);
                        });
                    }
                }
            });
            let (mut cursor, mut seen) = (Cursor::default(), Vec::new());
            for _ in 0..2 {
                let due = resumed.load(Acquire);
                log.replay(&mut cursor, |change| seen.push(change));
                assert!(seen.contains(&Change::Unknown) || (0..due).all(|n| seen.contains(&Change::Range(n..n + 1))));
            }
            monitor.join().unwrap();
        });
    }
}
