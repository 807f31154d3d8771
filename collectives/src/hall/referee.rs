//! Chooses between the trays and the kernel's copies, by timing both now and then.
//!
//! ```text
//!   calls of one kind and size │ kernel × 3 │ trays × 3 │ the quicker × 506 │ kernel × 3 │ …
//! ```
//!
//! Which is quicker depends on the processor, the kernel, and which cores the ranks have at the moment, and by up to three
//! times. All ranks count the same calls, and follow rank 0's verdict.

use std::time::Duration;

/// The calls of a trial for each way. The quickest counts, since the first warms the caches and an interrupt may spoil another.
const TIMED: u32 = 3;
const PERIOD: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Kernel,
    Trays,
}

/// For the calls of one kind, whose lengths are within a factor of two.
pub(super) struct Referee {
    calls: u32,
    quickest: [Duration; 2],
    chosen: Way,
}

impl Default for Referee {
    fn default() -> Self {
        Referee { calls: 0, quickest: [Duration::MAX; 2], chosen: Way::Kernel }
    }
}

impl Referee {
    /// The way of the next call.
    pub fn way(&self) -> Way {
        match self.calls / TIMED {
            0 => Way::Kernel,
            1 => Way::Trays,
            _ => self.chosen,
        }
    }

    pub fn is_timing(&self) -> bool {
        self.calls < 2 * TIMED
    }

    /// Notes the time of the call that is being timed, and gives the way that has been quicker so far.
    pub fn time(&mut self, took: Duration) -> Way {
        let quickest = &mut self.quickest[self.way() as usize];
        *quickest = took.min(*quickest);
        if self.quickest[Way::Trays as usize] < self.quickest[Way::Kernel as usize] { Way::Trays } else { Way::Kernel }
    }

    /// Ends a call. One that was timed has a verdict.
    pub fn count(&mut self, verdict: Option<Way>) {
        (self.calls, self.chosen) = (self.calls + 1, verdict.unwrap_or(self.chosen));
        if self.calls == PERIOD {
            *self = Referee::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quicker_way_serves_until_the_next_trial_whatever_one_call_took() {
        let mut referee = Referee::default();
        for (micros_by_trays, calls_by_trays) in [(5, PERIOD - TIMED), (20, TIMED), (5, PERIOD - TIMED)] {
            let is_by_trays = |&call: &u32| {
                let way = referee.way();
                let micros = if call % TIMED == 1 { 900 } else { [10, micros_by_trays][way as usize] };
                let verdict = referee.is_timing().then(|| referee.time(Duration::from_micros(micros)));
                referee.count(verdict);
                way == Way::Trays
            };
            assert_eq!((0..PERIOD).filter(is_by_trays).count(), calls_by_trays as usize);
        }
    }
}
