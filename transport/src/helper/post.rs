//! The words that the program's threads and the helper share, outside the engine.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use super::alarm::{Alarm, SystemAlarm};
use crate::counters::Counters;
use crate::sync::{self, AtomicBool, AtomicUsize};

/// How often the helper's delay doubles while it keeps finding that it was not needed.
const MOST_DOUBLINGS: u32 = 5;

pub(crate) struct Post<A = SystemAlarm> {
    /// A thread that is in a blocking call and will [depart](Self::depart), or 0. With several such threads it may be 0
    /// too soon, which only makes the helper come when it need not.
    waiter: AtomicUsize,
    /// The engine needs more than has been arranged. Written only by its owner.
    pub(super) unminded: AtomicBool,
    /// The helper has gone to sleep with nothing arranged, whatever the engine believes.
    pub(super) recalled: AtomicBool,
    /// Counts, roughly, the polls that do not wait.
    pub(super) tests: AtomicU32,
    /// The shortest delay before the helper comes.
    pub(super) prompt: Duration,
    doublings: AtomicU32,
    pub alarm: A,
    pub(super) wakeups: AtomicU64,
    pub(super) turns: AtomicU64,
}

impl<A: Alarm> Post<A> {
    pub fn new(alarm: A, prompt: Duration) -> Self {
        Self {
            waiter: AtomicUsize::new(0),
            unminded: AtomicBool::new(false),
            recalled: AtomicBool::new(false),
            tests: 0.into(),
            prompt,
            doublings: 0.into(),
            alarm,
            wakeups: 0.into(),
            turns: 0.into(),
        }
    }

    /// Says that this thread will make progress until it departs. False if it has said so already.
    #[inline(always)]
    pub fn arrive(&self) -> bool {
        let me = sync::thread_identity();
        let outermost = self.waiter.load(Relaxed) != me;
        self.waiter.store(me, Relaxed);
        outermost
    }

    /// Ends an outermost [`arrive`](Self::arrive), and says whether the thread must now [mind](super::Charge::mind).
    #[inline(always)]
    pub fn depart(&self) -> bool {
        self.waiter.store(0, Relaxed);
        sync::light_fence();
        self.is_unminded()
    }

    /// Whether a thread that has used the engine must mind it now. One that is in a blocking call does so at its end.
    #[inline(always)]
    pub fn must_mind(&self) -> bool {
        self.is_unminded() && self.waiter.load(Relaxed) != sync::thread_identity()
    }

    #[inline(always)]
    fn is_unminded(&self) -> bool {
        self.unminded.load(Relaxed) | self.recalled.load(Relaxed)
    }

    #[inline(always)]
    pub fn count_test(&self) {
        self.tests.store(self.tests.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn has_waiter(&self) -> bool {
        self.waiter.load(Relaxed) != 0
    }

    /// Leaves the next arrangement to a thread that is in a blocking call, and says whether there is one. After the
    /// fence, either it is seen to have departed, or it will see the flag when it does.
    pub(super) fn recall(&self) -> bool {
        self.has_waiter() && {
            self.recalled.store(true, Relaxed);
            sync::heavy_fence() && self.has_waiter()
        }
    }

    /// Has the helper come, late enough that it seldom disturbs a program that is busy in MPI.
    pub(super) fn come_later(&self) {
        self.alarm.set_timer(self.prompt * (1 << self.doublings.load(Relaxed)));
    }

    /// Notes whether the helper was of use when it last woke.
    pub(super) fn judge(&self, useful: bool) {
        let doublings = if useful { 0 } else { MOST_DOUBLINGS.min(self.doublings.load(Relaxed) + 1) };
        self.doublings.store(doublings, Relaxed);
        self.turns.fetch_add(useful.into(), Relaxed);
    }

    pub fn report(&self, counters: &mut Counters) {
        counters.add("helper.wakeups", self.wakeups.load(Relaxed));
        counters.add("helper.turns", self.turns.load(Relaxed));
    }
}
