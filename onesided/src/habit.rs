//! Whether a short put or get is likely to have company before the next synchronisation.
//!
//! One that has none is quickest alone, and a crowd is quickest in a parcel. Programs repeat themselves, so the guess is
//! that there will be as many as last time. A wrong guess, or an update that one thread loses to another, only costs time.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// So many round trips of their own take less time than one parcel.
const FEW: u32 = 2;

/// An origin's short transfers to one neighbour.
#[derive(Default)]
pub(crate) struct Habit {
    /// The window's count of synchronisations at the last transfer.
    stretch: AtomicU32,
    /// How many that stretch has had, and the one before it.
    now: AtomicU32,
    before: AtomicU32,
}

impl Habit {
    /// Whether a transfer that follows so many synchronisations should go alone.
    #[inline(always)]
    pub fn goes_alone(&self, stretch: u32) -> bool {
        if self.stretch.load(Relaxed) != stretch {
            self.stretch.store(stretch, Relaxed);
            self.before.store(self.now.load(Relaxed), Relaxed);
            self.now.store(0, Relaxed);
        }
        self.now.load(Relaxed) < FEW && self.before.load(Relaxed) <= FEW
    }

    /// Notes a transfer, whichever way it went.
    #[inline(always)]
    pub fn count(&self) {
        self.now.store(self.now.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_few_go_alone_unless_the_last_stretch_had_a_crowd() {
        let habit = Habit::default();
        for (stretch, (transfers, alone)) in (0..).zip([(1, 1), (2, 2), (9, 2), (9, 0), (1, 0), (1, 1)]) {
            let guesses = (0..transfers).map(|_| habit.goes_alone(stretch)).inspect(|_| habit.count());
            assert_eq!(guesses.filter(|&is_alone| is_alone).count(), alone, "stretch {stretch}");
        }
    }
}
