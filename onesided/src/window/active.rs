//! Epochs in which the target takes part: fence, and post, start, complete and wait.
//!
//! ```text
//!   origin:  start ── operations wait ──┬── operations go ── complete ──┐
//!                                       │ Posted                        │ Completed, behind the operations
//!   target:  ───────────────────── post ┘                          wait ▼
//! ```

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use ironrail_transport::{Rank, Request};

use super::epoch::{Claim, Epoch, out_of_turn};
use super::{Assertions, Window};
use crate::agent::Goal;
use crate::{Class, Error, Result};

impl Window {
    /// Completes every rank's operations, and opens an epoch for all targets. Every rank calls it.
    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        assertions.check("fence", Assertions::NO_CHECK.complement())?;
        if self.epoch() != Epoch::Active {
            self.check_no_access("call fence")?;
        }
        self.check_not_exposed("call fence")?;
        let _attendance = self.endpoint.attend();
        let completed = if self.epoch() == Epoch::Active { self.complete_all(Goal::Remote) } else { Ok(()) };
        self.enter(if assertions.contains(Assertions::NO_SUCCEED) { Epoch::Closed } else { Epoch::Fenced });
        // The other ranks are waiting for this one, even if its operations failed.
        completed.and(self.barrier())
    }

    /// Opens this rank's window to `origins`.
    pub fn post(&self, origins: &[Rank], assertions: Assertions) -> Result<()> {
        assertions.check("post", Assertions::NO_CHECK | Assertions::NO_STORE | Assertions::NO_PUT)?;
        self.check_group(origins)?;
        self.check_not_exposed("call post")?;
        let announce = !assertions.contains(Assertions::NO_CHECK);
        fence(SeqCst);
        let request = self.begin(|agent, port, call| {
            origins.iter().for_each(|&origin| agent.post(port, origin, announce, call));
        })?;
        *self.exposure.lock() = Some(request);
        Ok(())
    }

    /// Opens an epoch for `targets`. It waits only for those whose memory the program has asked to load and store.
    pub fn start(&self, targets: &[Rank], assertions: Assertions) -> Result<()> {
        assertions.check("start", Assertions::NO_CHECK)?;
        self.check_group(targets)?;
        self.check_no_access("call start")?;
        if !assertions.contains(Assertions::NO_CHECK) {
            self.agent.with(|agent, port| targets.iter().for_each(|&target| agent.expect_post(port, target)));
        }
        targets.iter().for_each(|&target| Claim::Started.stake(self.site.seat(target)));
        self.claimed.lock().extend(targets);
        self.enter(Epoch::Started);
        // A rank that is its own target may post later.
        let mut seen = targets.iter().filter(|&&target| target != self.site.me() && self.can_load_and_store(target));
        seen.try_for_each(|&target| self.await_opening(target, self.site.seat(target)))
            .inspect_err(|_| drop(self.complete()))
    }

    /// Completes the operations at this end, and closes the epoch of [`Self::start`].
    pub fn complete(&self) -> Result<()> {
        if self.epoch() != Epoch::Started {
            return Err(out_of_turn("complete has no epoch to close; call start first"));
        }
        let mut targets = self.claimed.lock();
        self.enter(Epoch::Closed);
        fence(SeqCst);
        self.finish(|agent, port, call| {
            for target in targets.drain(..) {
                Claim::None.stake(self.site.seat(target));
                agent.await_one(port, target, Goal::Complete, call);
            }
        })
    }

    /// Waits until the operations of every origin have taken effect, and closes the epoch of [`Self::post`].
    pub fn wait(&self) -> Result<()> {
        let request = self.exposure.lock().take().ok_or_else(|| not_posted("wait"))?;
        self.end_exposure(request)
    }

    /// Does what [`Self::wait`] does if that would return at once, and says whether it did.
    pub fn test(&self) -> Result<bool> {
        self.endpoint.progress();
        let mut exposure = self.exposure.lock();
        if exposure.is_none() {
            return Err(not_posted("test"));
        }
        let Some(request) = exposure.take_if(|request| request.is_complete()) else { return Ok(false) };
        self.end_exposure(request).map(|()| true)
    }

    fn end_exposure(&self, request: Request) -> Result<()> {
        let outcome = self.endpoint.wait(request);
        fence(SeqCst);
        outcome.map(drop).map_err(Error::transport)
    }

    fn check_group(&self, ranks: &[Rank]) -> Result<()> {
        ranks.iter().try_for_each(|&rank| self.seat(rank).map(drop))?;
        if ranks.is_sorted_by(|one, next| one < next) {
            return Ok(());
        }
        let mut sorted = ranks.to_vec();
        sorted.sort_unstable();
        match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::new(Class::Rank, format_args!("rank {} is in the group twice", pair[0].0))),
            None => Ok(()),
        }
    }
}

fn not_posted(call: &str) -> Box<Error> {
    out_of_turn(format_args!("{call} has no epoch to close; call post first"))
}
