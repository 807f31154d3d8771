//! Locks on byte ranges of one target, which make its elements' updates atomic.
//!
//! ```text
//! address ─► its zone of 64 KiB ─► a row: | range | 0 | range | 0 | 0 | 0 | 0 | 0 |
//! ```
//!
//! An updater swaps its range into an empty slot and then reads the others. Of two that overlap, at least one sees the
//! other, and backs out. Disjoint ranges never wait for each other, unless a row is full. An element belongs to the zone
//! of its first byte.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU64, fence};

#[cfg(loom)]
use loom::sync::atomic::{AtomicU64, fence};

const ZONE: usize = 1 << 16;
const LEN_BITS: u32 = ZONE.trailing_zeros() + 1;
const ROWS: usize = if cfg!(loom) { 1 } else { 32 };
const SLOTS: usize = if cfg!(loom) { 2 } else { 8 };

/// Zeroed, it holds nothing.
#[derive(Default)]
#[repr(C)]
pub(super) struct Ranges([Row; ROWS]);

/// A slot is zero, or an address above a length. Addresses that agree in the 47 bits kept only seem to overlap.
#[derive(Default)]
#[repr(C, align(64))]
struct Row([AtomicU64; SLOTS]);

/// Unlocks its range when dropped.
pub(super) struct Guard<'a>(&'a AtomicU64);

/// Where the zone that holds `address` ends.
#[inline]
pub(super) fn zone_end(address: usize) -> usize {
    (address | (ZONE - 1)) + 1
}

impl Ranges {
    /// Locks some of the target's own addresses, all in one zone, unless any of them is locked.
    pub fn try_lock(&self, range: Range<usize>) -> Option<Guard<'_>> {
        let (row, mine) = self.locate(range);
        let mut empty = None;
        // Those who wait only read, and so keep neither the holder nor each other from getting on.
        for slot in row {
            match slot.load(Relaxed) {
                0 => empty = empty.or(Some(slot)),
                theirs if overlap(mine, theirs) => return None,
                _ => {}
            }
        }
        let guard = Guard::publish(empty?, mine)?;
        row.iter().all(|slot| std::ptr::eq(slot, guard.0) || !overlap(mine, slot.load(SeqCst))).then_some(guard)
    }

    /// The same in fewer steps, if nothing at all is locked in the range's row.
    #[inline(always)]
    pub fn try_lock_alone(&self, range: Range<usize>) -> Option<Guard<'_>> {
        let ([first, others @ ..], mine) = self.locate(range);
        let guard = Guard::publish(first, mine)?;
        (others.iter().fold(0, |any, slot| any | slot.load(SeqCst)) == 0).then_some(guard)
    }

    #[inline(always)]
    fn locate(&self, range: Range<usize>) -> (&[AtomicU64; SLOTS], u64) {
        debug_assert!(!range.is_empty() && range.end <= zone_end(range.start));
        (&self.0[range.start / ZONE % ROWS].0, (range.start as u64) << LEN_BITS | (range.end - range.start) as u64)
    }
}

impl Guard<'_> {
    #[inline(always)]
    fn publish(slot: &AtomicU64, range: u64) -> Option<Guard<'_>> {
        slot.compare_exchange(0, range, SeqCst, Relaxed).ok()?;
        // Loom gives sequential consistency only to fences.
        if cfg!(loom) {
            fence(SeqCst);
        }
        Some(Guard(slot))
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

#[inline]
fn overlap(a: u64, b: u64) -> bool {
    let bounds = |slot: u64| (slot >> LEN_BITS, (slot >> LEN_BITS) + (slot & ((1 << LEN_BITS) - 1)));
    let (a, b) = (bounds(a), bounds(b));
    a.0 < b.1 && b.0 < a.1
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_overlapping_ranges_exclude_each_other() {
        let ranges = Ranges::default();
        let held = ranges.try_lock(ZONE + 8..ZONE + 16).unwrap();
        for apart in [ZONE..ZONE + 8, ZONE + 16..2 * ZONE, 0..ZONE, (ROWS + 1) * ZONE..(ROWS + 2) * ZONE] {
            assert!(ranges.try_lock(apart.clone()).is_some(), "{apart:?}");
        }
        for overlapping in [ZONE..ZONE + 9, ZONE + 15..ZONE + 16, ZONE..2 * ZONE] {
            assert!(ranges.try_lock(overlapping.clone()).is_none(), "{overlapping:?}");
        }
        drop(held);
        assert!(ranges.try_lock(ZONE..2 * ZONE).is_some());
    }

    #[test]
    fn a_full_row_refuses_until_a_slot_is_free() {
        let ranges = Ranges::default();
        let mut held: Vec<_> = (0..SLOTS).map(|byte| ranges.try_lock(byte..byte + 1).unwrap()).collect();
        assert!(ranges.try_lock(100..101).is_none());
        held.pop();
        assert!(ranges.try_lock(100..101).is_some());
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    use super::*;

    /// Loom's cells report any two threads in one byte at once.
    #[test]
    fn overlapping_updates_never_race() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let shared = Arc::new((Ranges::default(), [(); 3].map(|()| UnsafeCell::new(0))));
            let threads = [0..1, 1..3, 0..2].map(|range| {
                let shared = Arc::clone(&shared);
                loom::thread::spawn(move || {
                    let try_lock = if range.len() == 1 { Ranges::try_lock_alone } else { Ranges::try_lock };
                    let Some(_guard) = try_lock(&shared.0, range.clone()) else { return 0 };
                    // SAFETY: the range is locked.
                    shared.1[range.clone()].iter().for_each(|byte| byte.with_mut(|byte| unsafe { *byte += 1 }));
                    range.len()
                })
            });
            let added: usize = threads.map(|thread| thread.join().unwrap()).iter().sum();
            // SAFETY: the threads have ended.
            assert_eq!(shared.1.iter().map(|byte| byte.with(|byte| unsafe { *byte })).sum::<usize>(), added);
        });
    }
}
