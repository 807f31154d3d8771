//! Polling, the chores that are done outside the engine, and waiting.
//!
//! ```text
//!   poll ── nothing for `spin` ──▶ linger ──▶ arm ──▶ poll a little more ──▶ sleep for a nap ─┐
//!    ▲                                         ▲                                              │
//!    └──── something happened ─────────────────┴────────── nothing: double the nap ◀──────────┘
//! ```

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use ironrail_datatype::Buffer;

use super::Endpoint;
use crate::channel::Copying;
use crate::channel::rc::{Access, Registrar, Registration};
use crate::engine::{Engine, Work};
use crate::helper::{Charge, GRACE_POLLS};
use crate::ownership::{Guard, Ownership};
use crate::protocol::Unregistered;
use crate::request::Record;
use crate::team::PeerId;

/// Polls between looks at the clock.
const POLLS_A_TICK: u32 = 256;
/// A waiter that lingers offers its CPU to others after so many.
const POLLS_A_YIELD: u32 = 8 * POLLS_A_TICK;
/// If it is away for longer than this, another program has taken the offer. A sleeper gets the CPU back sooner than one who
/// yields, so the next so many waits do not linger.
const TAKEN: Duration = Duration::from_micros(500);
const ABSTINENCE: u32 = 64;
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(256);

/// The engine holds pointers into the frames of a waiting thread, so that thread must not unwind.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl Endpoint {
    /// Polls once, and says whether anything happened. If nothing did, it lets others that share the CPU run.
    pub fn progress(&self) -> bool {
        let progressed = self.poll();
        self.post.count_test();
        self.leave();
        if !progressed && self.shares_cpu() {
            std::thread::yield_now();
        }
        progressed
    }

    /// Has the threads that wait look again, after a change that the endpoint knows nothing of.
    pub fn nudge(&self) {
        self.engine.submit(Work::Call(Box::new(|_| ())));
        self.leave();
    }

    /// Makes progress until `done`, which may look at requests and probe.
    #[inline]
    pub fn wait_until(&self, done: impl FnMut() -> bool) {
        self.wait_napping(LONGEST_NAP, done);
    }

    /// As [`Self::wait_until`], for something that wakes nobody, such as an adapter's write. It is seen within about a
    /// millisecond.
    #[inline]
    pub fn watch_until(&self, done: impl FnMut() -> bool) {
        self.wait_napping(FIRST_NAP, done);
    }

    #[inline(always)]
    fn wait_napping(&self, longest: Duration, mut done: impl FnMut() -> bool) {
        let _attendance = self.attend();
        while !done() {
            if !self.poll() && self.idle(longest, &mut done) {
                return;
            }
        }
    }

    #[inline(never)]
    pub(super) fn wait_for(&self, record: &Record) {
        let guard = AbortOnUnwind;
        self.wait_until(|| record.is_complete());
        std::mem::forget(guard);
    }

    /// Waits until something happens, or until `done`. Says whether it was the latter.
    #[inline]
    fn idle(&self, longest: Duration, done: &mut impl FnMut() -> bool) -> bool {
        let mut deadline = None;
        loop {
            let shared = self.shares_cpu();
            for _ in 0..if shared { 1 } else { POLLS_A_TICK } {
                if shared {
                    std::thread::yield_now();
                }
                if done() {
                    return true;
                }
                if self.poll() {
                    return false;
                }
            }
            let now = Instant::now();
            if now >= *deadline.get_or_insert(now + self.spin) {
                return self.linger(done).unwrap_or_else(|| self.doze(longest, done));
            }
        }
    }

    /// As [`Self::idle`], for as long as the CPU would otherwise be idle: a core that sleeps wakes late, and with cold caches.
    /// `None` if it is time to sleep.
    #[cold]
    fn linger(&self, done: &mut dyn FnMut() -> bool) -> Option<bool> {
        let abstains = |waits: u32| waits.checked_sub(1);
        if self.linger.is_zero()
            || self.shares_cpu()
            || self.abstinence.fetch_update(Relaxed, Relaxed, abstains).is_ok()
        {
            return None;
        }
        self.registrar().iter().for_each(Registrar::sweep);
        let end = Instant::now() + self.linger;
        loop {
            let offered = Instant::now();
            (offered < end).then_some(())?;
            std::thread::yield_now();
            if offered.elapsed() > TAKEN {
                self.abstinence.store(ABSTINENCE, Relaxed);
                return None;
            }
            for _ in 0..POLLS_A_YIELD {
                if done() {
                    return Some(true);
                }
                if self.poll() {
                    return Some(false);
                }
            }
        }
    }

    /// As [`Self::idle`], without the CPU.
    #[cold]
    fn doze(&self, longest: Duration, done: &mut dyn FnMut() -> bool) -> bool {
        self.registrar().iter().for_each(Registrar::sweep);
        let mut nap = FIRST_NAP;
        loop {
            // The poll comes first, so that what ended a nap is handled before the channels are armed again.
            if self.poll() {
                return false;
            }
            let night = self.engine.own().prepare_to_sleep();
            for _ in 0..GRACE_POLLS {
                if self.poll_owning(self.engine.own()) {
                    return false;
                }
            }
            if done() {
                return true;
            }
            self.bedroom.sleep(night, nap, || self.engine.own().acknowledge());
            if done() {
                return true;
            }
            nap = longest.min(2 * nap);
        }
    }

    /// Whether spinning may keep the rank, thread or software adapter that we wait for off the CPU.
    #[inline]
    fn shares_cpu(&self) -> bool {
        self.is_courteous() || self.engine.is_shared()
    }

    #[inline(always)]
    pub(super) fn is_courteous(&self) -> bool {
        self.courteous.load(Relaxed)
    }

    #[inline(never)]
    pub(super) fn poll(&self) -> bool {
        self.engine.try_own().is_some_and(|engine| self.poll_owning(engine))
    }

    #[inline(always)]
    pub(super) fn poll_owning(&self, mut engine: Guard<'_, Engine>) -> bool {
        let progressed = engine.poll();
        if engine.has_chores() { self.do_chores(engine) | progressed } else { progressed }
    }

    /// Does some of what is too slow, or too foreign, to do inside the engine. Says whether anything came of it.
    #[inline(never)]
    fn do_chores(&self, mut engine: Guard<'_, Engine>) -> bool {
        if !engine.protocol.unregistered.is_empty() {
            self.register_next(engine);
            return true;
        }
        let copying = engine.channels.take_copying();
        let (tasks, seen) = (std::mem::take(&mut engine.tasks), engine.events);
        drop(engine);

        let mut progressed = copying.is_some();
        copying.into_iter().for_each(|copying| self.copy(copying));
        if !tasks.is_empty() {
            progressed |= self.advance(tasks, seen);
        }
        progressed
    }

    pub(crate) fn engine(&self) -> &Ownership<Engine> {
        &self.engine
    }

    /// The helper shares a core with the program, so it copies only what nobody else will. Tasks that call the
    /// program's own code are left to its threads. Gives the engine back if there is nothing to do.
    pub(crate) fn do_helpers_chore<'a>(
        &self,
        mut engine: Guard<'a, Engine>,
        may_copy: bool,
    ) -> Option<Guard<'a, Engine>> {
        if !engine.protocol.unregistered.is_empty() {
            self.register_next(engine);
        } else if may_copy && let Some(copying) = engine.channels.take_neglected_copying() {
            drop(engine);
            self.copy(copying);
        } else {
            let (tasks, seen) = (engine.take_helpers_tasks(), engine.events);
            if tasks.is_empty() {
                return Some(engine);
            }
            drop(engine);
            self.advance(tasks, seen);
        }
        None
    }

    fn copy(&self, copying: Copying) {
        if let Some(token) = copying.run() {
            self.engine.submit(Work::Copied(token));
        }
    }

    #[inline(never)]
    pub(super) fn register_next(&self, mut engine: Guard<'_, Engine>) {
        let Some(Unregistered { token, peer, buffer, range, access }) = engine.protocol.unregistered.pop_front() else {
            return;
        };
        drop(engine);
        // SAFETY: the buffer's operation does not end before it has the answer.
        let registration = unsafe { self.register(peer, buffer, range, access) };
        self.engine.submit(Work::Registered(token, registration));
    }

    /// Registers with the adapters that reach `peer`. The helper has registrars of its own.
    ///
    /// # Safety
    /// As for [`Registrar::register`].
    pub(super) unsafe fn register(
        &self,
        peer: PeerId,
        buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Option<Registration> {
        let (wing, own) = (self.router.wing_of(peer), self.registrars.read());
        let registrars = wing.as_ref().map_or(&*own, |wing| &wing.registrars).as_ref()?;
        // SAFETY: the caller's promise.
        unsafe { registrars[usize::from(self.engine.is_excused())].register(buffer, range, access) }
    }

    /// Says whether any task ended.
    fn advance(&self, mut tasks: crate::engine::Tasks, seen: u64) -> bool {
        let before = tasks.len();
        let mut at = 0;
        while let Some((task, _)) = tasks.get_mut(at) {
            match task.advance(self) {
                Poll::Pending => at += 1,
                Poll::Ready(outcome) => {
                    // What the task owns is released before anybody can see that it has ended.
                    let (task, ticket) = tasks.swap_remove(at);
                    let was_minded = task.suits_helper();
                    drop(task);
                    self.engine.submit(Work::TaskEnded { ticket, outcome, was_minded });
                }
            }
        }
        let ended = tasks.len() < before;
        self.engine.submit(Work::Resume { tasks, seen });
        ended
    }
}
