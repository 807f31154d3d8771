//! How long a guest waits at a [hatch](super::hatch), and how soon it tries again after waiting in vain.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// With the looks before the clock is first read, this is about what the system call would have cost.
const PATIENCE: Duration = Duration::from_micros(1);
/// An owner that is polling has answered by then, so the usual order never reads the clock.
const LOOKS_A_TICK: u32 = 512;
/// The most copies that pass a hatch by after a miss. They take less time than a rank that was woken goes on polling.
const MOST_SKIPPED: u8 = 31;

/// One wait.
#[derive(Default)]
pub(super) struct Patience {
    looks: u32,
    deadline: Option<Instant>,
    is_spent: bool,
}

impl Patience {
    /// Follows each look.
    #[inline(always)]
    pub fn lasts(&mut self) -> bool {
        self.looks = self.looks.wrapping_add(1);
        if self.looks.is_multiple_of(LOOKS_A_TICK) {
            self.tick();
        }
        !self.is_spent
    }

    #[cold]
    fn tick(&mut self) {
        if self.is_spent {
            // The owner lost its CPU in the middle of the copy, and may need this one.
            return std::thread::yield_now();
        }
        let now = Instant::now();
        self.is_spent = now >= *self.deadline.get_or_insert(now + PATIENCE);
    }
}

/// Spares most copies the wait for a neighbour that is mostly computing. Threads may lose each other's updates, which
/// does no harm.
#[derive(Default)]
pub(super) struct Backoff {
    /// How many copies the last miss sent past the hatch, and how many of those are still to come.
    span: AtomicU8,
    left: AtomicU8,
}

impl Backoff {
    /// Whether this copy passes the hatch by.
    #[inline(always)]
    pub fn skips(&self) -> bool {
        self.left.load(Relaxed).checked_sub(1).map(|left| self.left.store(left, Relaxed)).is_some()
    }

    #[inline(always)]
    pub fn on_answer(&self) {
        self.span.store(0, Relaxed);
    }

    pub fn on_miss(&self) {
        let span = MOST_SKIPPED.min(4 * self.span.load(Relaxed) + 1);
        self.span.store(span, Relaxed);
        self.left.store(span, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn misses_in_a_row_skip_ever_more_copies_and_an_answer_forgives_them() {
        let backoff = Backoff::default();
        let miss = || {
            backoff.on_miss();
            (0..).take_while(|_| backoff.skips()).count()
        };
        assert!(!backoff.skips());
        assert_eq!([(); 5].map(|()| miss()), [1, 5, 21, 31, 31]);
        backoff.on_answer();
        assert_eq!(miss(), 1);
    }
}
