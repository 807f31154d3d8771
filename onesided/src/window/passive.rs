//! Locks and flushes. While a target's seat is not busy, and its lock word is mapped here, none needs the engine.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

use ironrail_transport::Rank;

use super::epoch::{Claim, Epoch, out_of_turn};
use super::{Assertions, Window};
use crate::agent::Goal;
use crate::lock::{self, Mode, Rest, Unlocked};
use crate::nesting::{self, Unanswered};
use crate::site::Seat;
use crate::{Error, LockKind, Result};

impl Window {
    /// Opens an epoch for one target. It waits for the lock only if the program can load and store that rank's memory.
    /// Otherwise the operations wait, and so do a flush and this thread's next lock.
    #[inline(always)]
    pub fn lock(&self, kind: LockKind, rank: Rank, assertions: Assertions) -> Result<()> {
        let seat = self.seat(rank)?;
        let claim = if kind == LockKind::Exclusive { Claim::Exclusive } else { Claim::Shared };
        let is_plain = assertions.is_empty()
            && self.epoch.load(Relaxed) == Epoch::Closed as u8
            && seat.claim.load(Relaxed) == Claim::None as u8
            && nesting::all_answered();
        if is_plain && lock::try_lock(&self.site, rank, kind.into()) {
            self.last_locked.store(rank.0, Relaxed);
            claim.stake(seat);
            return Ok(());
        }
        std::hint::cold_path();
        self.lock_slowly(claim, rank, assertions)
    }

    /// Completes the target's operations, at both ends, and closes its epoch.
    #[inline(always)]
    pub fn unlock(&self, rank: Rank) -> Result<()> {
        let seat = self.seat(rank)?;
        let mode = match seat.claim.load(Relaxed) {
            _ if seat.busy.load(Acquire) || seat.near_control.is_null() => return self.unlock_slowly(rank, seat),
            claim if claim == Claim::Exclusive as u8 => Mode::Exclusive,
            claim if claim == Claim::Shared as u8 => Mode::Shared,
            _ => return self.unlock_slowly(rank, seat),
        };
        let unlocked = lock::try_unlock(&self.site, rank, mode);
        Claim::None.stake(seat);
        match unlocked {
            Unlocked::Done => self.tick(),
            Unlocked::Rest(rest) => return self.hand_on(rank, rest),
        }
        Ok(())
    }

    /// Opens an epoch for every target. Each is locked at its first operation, unless the program can load and store
    /// its memory.
    pub fn lock_all(&self, assertions: Assertions) -> Result<()> {
        assertions.check("lock_all", Assertions::NO_CHECK)?;
        self.check_no_access("lock all ranks")?;
        if assertions.contains(Assertions::NO_CHECK) {
            self.enter(Epoch::AllUnchecked);
            fence(SeqCst);
            return Ok(());
        }
        nesting::await_last(&self.endpoint);
        // A lock taken at the first operation passes waiting writers, since it may be what they wait for. Queueing
        // behind them now, with nothing held, keeps them from starving.
        for rank in std::mem::take(&mut *self.passed.lock()) {
            let seat = self.site.seat(rank);
            self.acquire(rank, Mode::Shared);
            // If the rank has failed, that concerns this epoch only when it touches it.
            let _ = self.release(rank, seat, Claim::Shared);
        }
        self.enter(Epoch::All);
        self.claim_mapped_ranks().inspect_err(|_| drop(self.unlock_all()))
    }

    /// Completes all operations, at both ends, and closes the epoch of [`Self::lock_all`].
    pub fn unlock_all(&self) -> Result<()> {
        let epoch = self.epoch();
        if !matches!(epoch, Epoch::All | Epoch::AllUnchecked) {
            return Err(out_of_turn("unlock_all has no epoch to close; call lock_all first"));
        }
        self.enter(Epoch::Closed);
        if epoch == Epoch::AllUnchecked {
            return self.complete_all(Goal::Remote);
        }
        let mut unfinished = Vec::new();
        for rank in self.claimed.lock().drain(..) {
            let seat = self.site.seat(rank);
            let claim = Claim::of(seat);
            Claim::None.stake(seat);
            unfinished.extend(self.try_release(rank, seat, claim).map(|goal| (rank, goal)));
        }
        if unfinished.is_empty() {
            self.tick();
            return Ok(());
        }
        let outcome = self.finish(|agent, port, call| {
            unfinished.into_iter().for_each(|(rank, goal)| agent.await_one(port, rank, goal, call));
        });
        self.passed.lock().extend(self.agent.with(|agent, _| agent.take_passed()));
        outcome
    }

    /// Completes the target's operations at both ends: every origin, and the target's CPU, sees their effects.
    #[inline(always)]
    pub fn flush(&self, rank: Rank) -> Result<()> {
        let outcome = self.flush_to(rank, Goal::Remote);
        fence(SeqCst);
        outcome
    }

    /// Completes the target's operations at this end: their buffers are free, or hold their results.
    #[inline(always)]
    pub fn flush_local(&self, rank: Rank) -> Result<()> {
        let outcome = self.flush_to(rank, Goal::Local);
        // A get from mapped memory was a plain load, which later ones must not pass.
        fence(Acquire);
        outcome
    }

    /// [`Self::flush`] for every target.
    pub fn flush_all(&self) -> Result<()> {
        self.check_epoch(true)?;
        self.complete_all(Goal::Remote)
    }

    /// [`Self::flush_local`] for every target.
    pub fn flush_local_all(&self) -> Result<()> {
        self.check_epoch(true)?;
        self.complete_all(Goal::Local)
    }

    /// Orders this thread's loads and stores of the window, and makes progress, since a program may poll with it.
    pub fn sync(&self) {
        self.endpoint.progress();
        fence(SeqCst);
    }

    pub(super) fn complete_all(&self, goal: Goal) -> Result<()> {
        let outcome = self.finish(|agent, port, call| agent.await_all(port, goal, call));
        fence(SeqCst);
        outcome
    }

    /// Asks for a rank's lock, for the first operation on it under `lock_all`.
    #[cold]
    pub(super) fn touch(&self, rank: Rank, seat: &Seat) {
        self.claim_for_all(rank, seat, Claim::Touched);
    }

    /// Under `lock_all`, locks the ranks whose memory the program can load and store, in an order that all share.
    pub(super) fn claim_mapped_ranks(&self) -> Result<()> {
        if self.epoch() != Epoch::All {
            return Ok(());
        }
        let me = self.site.me().0;
        let candidates = if self.is_seen.load(Relaxed) { 0..self.site.size() } else { me..me + 1 };
        candidates.map(Rank).filter(|&rank| self.can_load_and_store(rank)).try_for_each(|rank| {
            let seat = self.site.seat(rank);
            self.claim_for_all(rank, seat, Claim::All);
            self.await_opening(rank, seat)
        })
    }

    pub(super) fn can_load_and_store(&self, rank: Rank) -> bool {
        rank == self.site.me() || self.is_seen.load(Relaxed) && !self.site.seat(rank).near_memory.is_null()
    }

    /// Waits for a rank's lock, or its post.
    pub(super) fn await_opening(&self, rank: Rank, seat: &Seat) -> Result<()> {
        if seat.busy.load(Acquire) { self.await_one(rank, Goal::Local) } else { Ok(()) }
    }

    fn claim_for_all(&self, rank: Rank, seat: &Seat, claim: Claim) {
        let mut claimed = self.claimed.lock();
        // Another thread may have closed the epoch while `shared_query` waited for an earlier rank.
        if let (Epoch::All, Claim::None, Some(mode)) = (self.epoch(), Claim::of(seat), claim.mode()) {
            self.acquire(rank, mode);
            claim.stake(seat);
            claimed.push(rank);
        }
    }

    #[inline(never)]
    fn lock_slowly(&self, mut claim: Claim, rank: Rank, assertions: Assertions) -> Result<()> {
        assertions.check("lock", Assertions::NO_CHECK)?;
        self.check_no_wide_epoch("lock a rank")?;
        let seat = self.site.seat(rank);
        if Claim::of(seat) != Claim::None {
            return Err(out_of_turn(format_args!("rank {} of the window is locked already; unlock it first", rank.0)));
        }
        self.enter(Epoch::Closed);
        match claim.mode().filter(|_| assertions.is_empty()) {
            Some(mode) => {
                nesting::await_last(&self.endpoint);
                self.acquire(rank, mode);
            }
            None => claim = Claim::Unchecked,
        }
        if self.can_load_and_store(rank) {
            self.await_opening(rank, seat).inspect_err(|_| drop(self.release(rank, seat, claim)))?;
        }
        self.last_locked.store(rank.0, Relaxed);
        claim.stake(seat);
        Ok(())
    }

    #[inline(never)]
    fn unlock_slowly(&self, rank: Rank, seat: &Seat) -> Result<()> {
        let claim = Claim::of(seat);
        if !claim.is_lock() {
            return Err(self.cannot_unlock(rank));
        }
        Claim::None.stake(seat);
        // Once the operations are complete, this thread can leave a lock on its host by itself.
        let is_near = !seat.near_control.is_null();
        let flushed = if is_near && seat.busy.load(Acquire) { self.await_one(rank, Goal::Remote) } else { Ok(()) };
        flushed.and(self.release(rank, seat, claim))
    }

    #[cold]
    #[inline(never)]
    fn hand_on(&self, rank: Rank, rest: Rest) -> Result<()> {
        self.await_one(rank, Goal::HandOn(rest))
    }

    /// Takes a lock, or leaves the seat busy until the agent has.
    fn acquire(&self, rank: Rank, mode: Mode) {
        if !lock::try_lock(&self.site, rank, mode) {
            let request = Unanswered::new();
            self.agent.with(|agent, port| agent.acquire(port, rank, mode, request));
        }
    }

    fn release(&self, rank: Rank, seat: &Seat, claim: Claim) -> Result<()> {
        match self.try_release(rank, seat, claim) {
            Some(goal) => self.await_one(rank, goal),
            None => {
                self.tick();
                Ok(())
            }
        }
    }

    /// Gives up a claim, or says what the agent must do for that.
    fn try_release(&self, rank: Rank, seat: &Seat, claim: Claim) -> Option<Goal> {
        let is_busy = seat.busy.load(Acquire);
        match claim.mode() {
            Some(mode) if is_busy || seat.near_control.is_null() => Some(Goal::Unlock(mode)),
            Some(mode) => match lock::try_unlock(&self.site, rank, mode) {
                Unlocked::Done => None,
                Unlocked::Rest(rest) => Some(Goal::HandOn(rest)),
            },
            None => {
                fence(SeqCst);
                is_busy.then_some(Goal::Remote)
            }
        }
    }

    #[inline(always)]
    fn flush_to(&self, rank: Rank, goal: Goal) -> Result<()> {
        let seat = self.seat(rank)?;
        self.check_passive(rank, seat)?;
        if seat.busy.load(Acquire) {
            return self.await_one(rank, goal);
        }
        self.tick();
        Ok(())
    }

    #[inline(never)]
    pub(super) fn await_one(&self, rank: Rank, goal: Goal) -> Result<()> {
        self.finish(|agent, port, call| agent.await_one(port, rank, goal, call))
    }

    #[cold]
    #[inline(never)]
    fn cannot_unlock(&self, rank: Rank) -> Box<Error> {
        let not_locked = || out_of_turn(format_args!("rank {} of the window is not locked; call lock first", rank.0));
        self.check_no_wide_epoch("unlock a rank").err().unwrap_or_else(not_locked)
    }
}
