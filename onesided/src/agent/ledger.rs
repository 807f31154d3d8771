//! Waiting for earlier work only, so that one thread's flush is not held up by another's later operations.
//!
//! ```text
//!   | period 7: 2 unfinished | waiter | period 8: 0 unfinished | waiter | period 9, open: 5 unfinished
//! ```

use std::collections::VecDeque;

/// The stretch between two waiters in which some work began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Period(u64);

pub(super) struct Ledger<W> {
    /// The number of the oldest period.
    first: u64,
    closed: VecDeque<(u32, W)>,
    open: u32,
}

impl<W> Default for Ledger<W> {
    fn default() -> Self {
        Self { first: 0, closed: VecDeque::new(), open: 0 }
    }
}

impl<W> Ledger<W> {
    /// The period that new work belongs to.
    #[inline]
    pub fn now(&self) -> Period {
        Period(self.first + self.closed.len() as u64)
    }

    /// Counts a piece of work. A period other than the present one must still have some.
    #[inline]
    pub fn enter(&mut self, period: Period) -> Period {
        *self.count(period) += 1;
        period
    }

    #[inline]
    pub fn leave(&mut self, period: Period) {
        *self.count(period) -= 1;
    }

    /// Adds a waiter for all the work so far.
    #[inline]
    pub fn close(&mut self, waiter: W) {
        self.closed.push_back((std::mem::take(&mut self.open), waiter));
    }

    #[inline]
    pub fn next_due(&mut self) -> Option<W> {
        let (_, waiter) = self.closed.pop_front_if(|(unfinished, _)| *unfinished == 0)?;
        self.first += 1;
        Some(waiter)
    }

    #[inline]
    pub fn is_awaited(&self) -> bool {
        !self.closed.is_empty()
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.open == 0 && self.closed.is_empty()
    }

    #[inline]
    fn count(&mut self, period: Period) -> &mut u32 {
        self.closed.get_mut((period.0 - self.first) as usize).map_or(&mut self.open, |(unfinished, _)| unfinished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_waits_for_all_earlier_work_and_no_later() {
        let mut ledger = Ledger::default();
        let first = ledger.enter(ledger.now());
        ledger.close('a');
        let second = ledger.enter(ledger.now());
        ledger.close('b');
        let third = ledger.enter(ledger.now());
        ledger.leave(second);
        ledger.enter(first);
        ledger.leave(first);
        assert_eq!(ledger.next_due(), None);
        ledger.leave(first);
        assert_eq!([(); 3].map(|()| ledger.next_due()), [Some('a'), Some('b'), None]);
        assert!(!ledger.is_idle());
        ledger.leave(third);
        assert!(ledger.is_idle());
    }
}
