//! What the helper does when it wakes.
//!
//! ```text
//!   woken ──▶ is the program making progress itself? ── no ──▶ take the engine, serve, arrange, sleep
//!                 │ yes
//!                 ├── woken by a peer, or the program tests: come back later, and later each time
//!                 └── woken by the timer, and the program waits: leave the next arrangement to it
//! ```
//!
//! A wake-up costs the waker and the program some microseconds each, so a loop of long messages must cause few.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::alarm::{Alarm, Cause};
use super::duty::{Charge, Need, retire};
use super::post::Post;
use crate::ownership::{Guard, Ownership, Serve};

/// A program that has polled this often since the helper last looked is making its own progress.
const BUSY_TESTS: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(256);

/// How a visit to the engine ended.
enum Visit {
    /// A thread of the program has it, and nothing has been arranged.
    Displaced,
    /// All is arranged, for this need.
    Retired(Need),
}

/// What the helper remembers between wake-ups.
#[derive(Default)]
pub(super) struct Shift {
    /// [`Post::tests`] when it last looked.
    tests: u32,
    /// How long it last slept while watching.
    nap: Duration,
}

impl Shift {
    /// `chore` does one thing outside the engine, or gives the engine back if there is none.
    pub fn wake<'a, C: Charge + Serve, A: Alarm>(
        &mut self,
        post: &Post<A>,
        engine: &'a Ownership<C>,
        cause: Cause,
        chore: impl FnMut(Guard<'a, C>) -> Option<Guard<'a, C>>,
    ) {
        post.wakeups.fetch_add(1, Relaxed);
        let tests = post.tests.load(Relaxed);
        let is_testing = tests.wrapping_sub(std::mem::replace(&mut self.tests, tests)) >= BUSY_TESTS;
        if cause == Cause::Timer && post.recall() {
            return post.judge(false);
        }
        let mut useful = false;
        match if is_testing { Visit::Displaced } else { self.visit(post, engine, &mut useful, chore) } {
            Visit::Displaced => {
                post.come_later();
                post.judge(useful);
            }
            // A nap that ends with no news says nothing about the program.
            Visit::Retired(Need::Everything) if !useful => {}
            Visit::Retired(_) => post.judge(useful),
        }
    }

    fn visit<'a, C: Charge + Serve, A: Alarm>(
        &mut self,
        post: &Post<A>,
        engine: &'a Ownership<C>,
        useful: &mut bool,
        mut chore: impl FnMut(Guard<'a, C>) -> Option<Guard<'a, C>>,
    ) -> Visit {
        let mut acknowledged = false;
        while !post.has_waiter()
            && let Some(mut charge) = engine.try_visit()
        {
            charge.duty().relieve();
            if !std::mem::replace(&mut acknowledged, true) {
                charge.acknowledge();
            }
            let progressed = charge.poll();
            if let Some(mut charge) = chore(charge)
                && !progressed
            {
                let need = charge.need();
                let goes_on = need == Need::Everything && !*useful;
                self.nap = if goes_on { (2 * self.nap).clamp(post.prompt, LONGEST_NAP) } else { post.prompt };
                if retire(&mut *charge, self.nap) {
                    return Visit::Retired(need);
                }
            }
            *useful = true;
        }
        self.nap = Duration::ZERO;
        Visit::Displaced
    }
}
