//! The clock that events are timed by. Its ticks have no fixed length: readings against the system's clocks give it.

use std::time::{SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// The kernel trusts the processor's counter, which is quicker to read than the kernel's clock.
    #[cfg(target_arch = "x86_64")]
    has_counter: bool,
}

/// One moment by each clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub ticks: u64,
    pub steady_ns: u64,
    pub unix_ns: u64,
}

impl Clock {
    pub fn find() -> Clock {
        Clock {
            #[cfg(target_arch = "x86_64")]
            has_counter: std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource")
                .is_ok_and(|source| source == b"tsc\n"),
        }
    }

    #[inline(always)]
    pub fn ticks(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.has_counter {
            // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        steady_ns()
    }

    /// The closest of a few, since the thread may be interrupted between two clocks.
    pub fn reading(self) -> Reading {
        let attempt = |_| {
            let (before, steady_ns, unix) = (self.ticks(), steady_ns(), SystemTime::now().duration_since(UNIX_EPOCH));
            let unix_ns = unix.unwrap_or_default().as_nanos() as u64;
            (self.ticks().wrapping_sub(before), Reading { ticks: before, steady_ns, unix_ns })
        };
        (0..4).map(attempt).min_by_key(|&(spread, _)| spread).expect("there were attempts").1
    }
}

#[inline(never)]
fn steady_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
