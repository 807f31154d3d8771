//! What a sender has learnt of the way to one peer: its round trip, and how much it carries.

use std::time::Duration;

const FIRST_WINDOW: u16 = 16;
/// Enough for the datagrams behind a lost one to show that it is lost.
const SMALLEST_WINDOW: u16 = 4;
pub(super) const LARGEST_WINDOW: u16 = 256;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(1);

/// Windows count datagrams, because a receiver runs out of buffers and not of bytes.
pub(super) struct Pace {
    /// The smoothed round trip and its mean deviation, in microseconds. Both are 0 until one has been measured.
    trip: u32,
    deviation: u32,
    /// Doubles each round trip up to `threshold`, then grows by one, and halves at a loss.
    congestion: u16,
    threshold: u16,
    /// Datagrams acknowledged since `congestion` last grew.
    earned: u16,
    /// Our share of the receiver's buffers.
    pub offered: u16,
}

impl Pace {
    pub const NEW: Pace = Pace {
        trip: 0,
        deviation: 0,
        congestion: FIRST_WINDOW,
        threshold: LARGEST_WINDOW,
        earned: 0,
        offered: FIRST_WINDOW,
    };

    #[inline]
    pub fn window(&self) -> usize {
        self.congestion.min(self.offered).max(1).into()
    }

    pub fn trip(&self) -> Duration {
        Duration::from_micros(self.trip.into())
    }

    /// How long to wait for a receipt, after `strikes` such waits in vain. `floor` allows for a delayed one.
    #[inline]
    pub fn timeout(&self, floor: Duration, strikes: u32) -> Duration {
        let usual = floor + Duration::from_micros((self.trip + 4 * self.deviation).into());
        LONGEST_TIMEOUT.min(usual * (1 << strikes.min(16)))
    }

    /// A sample includes any time that either rank spent computing, so one alone cannot raise the estimate much.
    pub fn measure(&mut self, sample: Duration, floor: Duration) {
        let sample = (sample.min(self.timeout(floor, 0)).as_micros() as u32).max(1);
        (self.trip, self.deviation) = match self.trip {
            0 => (sample, sample / 2),
            trip => ((7 * trip + sample) / 8, (3 * self.deviation + trip.abs_diff(sample)) / 4),
        };
    }

    /// A datagram has arrived.
    #[inline]
    pub fn widen(&mut self) {
        self.earned += 1;
        if self.congestion < self.threshold || self.earned >= self.congestion {
            (self.congestion, self.earned) = (LARGEST_WINDOW.min(self.congestion + 1), 0);
        }
    }

    pub fn back_off(&mut self) {
        self.threshold = SMALLEST_WINDOW.max(self.congestion.min(self.offered) / 2);
        (self.congestion, self.earned) = (self.threshold, 0);
    }
}
