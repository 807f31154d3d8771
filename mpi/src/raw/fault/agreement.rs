//! Decisions that all the survivors of a communicator share. The launcher counts the votes, so they need no channel, work on a
//! revoked communicator, and take one round whoever dies meanwhile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ironrail_bootstrap::hotline::{Matter, Motion, Verdict, Vote, Word};

use crate::buffer::sealed::BufferMut as _;
use crate::error::{Result, error};
use crate::raw::{Activity, Comm, Operation, Operator, Request, Runtime, Status};

struct Agreement {
    runtime: &'static Runtime,
    motion: Motion,
    verdict: OnceLock<Verdict>,
}

impl Activity for Agreement {
    fn is_complete(&self) -> bool {
        if let Some(verdict) = self.runtime.sentry.verdicts.lock().get(&self.motion) {
            _ = self.verdict.set(*verdict);
        }
        self.verdict.get().is_some()
    }

    fn outcome(&self) -> Result<Status> {
        Ok(Status::EMPTY)
    }
}

impl Drop for Agreement {
    fn drop(&mut self) {
        self.runtime.sentry.verdicts.lock().remove(&self.motion);
    }
}

impl Comm {
    /// Whether its agreements go through the launcher.
    pub(in crate::raw) fn has_arbiter(&self) -> bool {
        self.endpoint().survives() && self.whole().size() > 1 && self.is_native()
    }

    /// Gives every rank the bits that all have in each word of `flags`. Collective.
    pub(super) fn decide(&self, mut flags: [u32; 2]) -> Result<Verdict> {
        if self.has_arbiter() {
            let agreement = self.cast_vote(flags)?;
            let _note = self.runtime().note_wait(self.whole().context(), Matter::Collective);
            self.runtime().wait_until(|| agreement.is_complete());
            return Ok(*agreement.verdict.get().expect("it is complete"));
        }
        let own = if self.whole().rank().0 == 0 { self.endpoint().new_context().0 } else { u64::MAX };
        let mut words = [flags[0].into(), flags[1].into(), own];
        // SAFETY: the words are borrowed for the call.
        unsafe {
            self.blocking().among_all().allreduce(None, words.data_mut(), Operation::Predefined(Operator::BitAnd))
        }?;
        flags = [words[0] as u32, words[1] as u32];
        Ok(Verdict { motion: (0, 0), flags, acknowledged: 0, spare_context: words[2], deaths: 0 })
    }

    /// A barrier that the dead do not hold up, for one that [has an arbiter](Self::has_arbiter).
    pub(in crate::raw) fn start_muster(&self) -> Result<Request> {
        Ok(Request::custom(self.cast_vote([0; 2])?, Some(self)))
    }

    /// `outcome` if every rank has succeeded and is alive, and otherwise an error on all. No rank may succeed unless all get
    /// this far. One that has failed does not wait, since others may have failed sooner.
    pub(in crate::raw) fn unanimous<T>(&self, outcome: Result<T>) -> Result<T> {
        if !self.has_arbiter() {
            return outcome;
        }
        let value = outcome.inspect_err(|_| _ = self.cast_vote([0; 2]))?;
        let verdict = self.decide([1; 2])?;
        match self.losses().among(verdict.deaths as usize).first() {
            Some(&rank) => Err(self.bereavement(rank)),
            None if verdict.flags[0] == 0 => Err(error!(Other, "the call has failed on another rank")),
            None => Ok(value),
        }
    }

    fn cast_vote(&self, flags: [u32; 2]) -> Result<Arc<Agreement>> {
        let (runtime, team, losses) = (self.runtime(), self.whole(), self.losses());
        let motion = (team.context().0, losses.motions.fetch_add(1, Relaxed));
        runtime.sentry.say(&Word::Vote(Vote {
            motion,
            members: team.members().iter().map(|peer| peer.0).collect(),
            flags,
            acknowledged: losses.acknowledged.load(Relaxed) as u32,
            spare_context: runtime.endpoint.new_context().0,
        }))?;
        Ok(Arc::new(Agreement { runtime, motion, verdict: OnceLock::new() }))
    }
}
