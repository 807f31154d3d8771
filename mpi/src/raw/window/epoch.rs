//! A window's synchronisation calls.

use std::sync::atomic::Ordering::Relaxed;

use ironrail_trace::{self as trace, Call};
use ironrail_transport::Rank;

use super::{Assertions, LockKind, Window};
use crate::error::{Error, Result, error};
use crate::raw::{Destination, Group};

impl Window {
    /// `MPI_Win_fence`.
    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        let _span = trace::enter(Call::Win_fence);
        self.inner.fence(assertions).map_err(Error::onesided)
    }

    /// `MPI_Win_post`.
    pub fn post(&self, origins: &Group, assertions: Assertions) -> Result<()> {
        let _span = trace::enter(Call::Win_post);
        self.inner.post(&self.ranks_of(origins)?, assertions).map_err(Error::onesided)
    }

    /// `MPI_Win_start`.
    pub fn start(&self, targets: &Group, assertions: Assertions) -> Result<()> {
        let _span = trace::enter(Call::Win_start);
        self.inner.start(&self.ranks_of(targets)?, assertions).map_err(Error::onesided)
    }

    /// `MPI_Win_complete`.
    pub fn complete(&self) -> Result<()> {
        let _span = trace::enter(Call::Win_complete);
        self.inner.complete().map_err(Error::onesided)
    }

    /// `MPI_Win_wait`.
    pub fn wait(&self) -> Result<()> {
        let _span = trace::enter(Call::Win_wait);
        self.inner.wait().map_err(Error::onesided)
    }

    /// `MPI_Win_test`.
    pub fn test(&self) -> Result<bool> {
        let _span = trace::enter(Call::Win_test);
        self.inner.test().map_err(Error::onesided)
    }

    /// `MPI_Win_lock`.
    #[inline(always)]
    pub fn lock(&self, kind: LockKind, rank: Destination, assertions: Assertions) -> Result<()> {
        let _span = trace::enter(Call::Win_lock);
        let Some(rank) = self.checked(rank)? else {
            self.null_locks.fetch_add(1, Relaxed);
            return Ok(());
        };
        self.inner.lock(kind, rank, assertions).map_err(Error::onesided)
    }

    /// `MPI_Win_unlock`.
    #[inline(always)]
    pub fn unlock(&self, rank: Destination) -> Result<()> {
        let _span = trace::enter(Call::Win_unlock);
        let Some(rank) = self.checked(rank)? else { return self.unlock_null() };
        self.inner.unlock(rank).map_err(Error::onesided)
    }

    /// `MPI_Win_lock_all`.
    pub fn lock_all(&self, assertions: Assertions) -> Result<()> {
        let _span = trace::enter(Call::Win_lock_all);
        self.inner.lock_all(assertions).map_err(Error::onesided)
    }

    /// `MPI_Win_unlock_all`.
    pub fn unlock_all(&self) -> Result<()> {
        let _span = trace::enter(Call::Win_unlock_all);
        self.inner.unlock_all().map_err(Error::onesided)
    }

    /// `MPI_Win_flush`.
    #[inline(always)]
    pub fn flush(&self, rank: Destination) -> Result<()> {
        let _span = trace::enter(Call::Win_flush);
        let Some(rank) = self.checked(rank)? else { return self.check_null_epoch(true) };
        self.inner.flush(rank).map_err(Error::onesided)
    }

    /// `MPI_Win_flush_local`.
    #[inline(always)]
    pub fn flush_local(&self, rank: Destination) -> Result<()> {
        let _span = trace::enter(Call::Win_flush_local);
        let Some(rank) = self.checked(rank)? else { return self.check_null_epoch(true) };
        self.inner.flush_local(rank).map_err(Error::onesided)
    }

    /// `MPI_Win_flush_all`.
    #[inline]
    pub fn flush_all(&self) -> Result<()> {
        let _span = trace::enter(Call::Win_flush_all);
        self.inner.flush_all().or_else(|error| self.unless_only_null_is_locked(Error::onesided(error)))
    }

    /// `MPI_Win_flush_local_all`.
    #[inline]
    pub fn flush_local_all(&self) -> Result<()> {
        let _span = trace::enter(Call::Win_flush_local_all);
        self.inner.flush_local_all().or_else(|error| self.unless_only_null_is_locked(Error::onesided(error)))
    }

    /// `MPI_Win_sync`.
    #[inline]
    pub fn sync(&self) {
        self.inner.sync();
    }

    /// A call on `MPI_PROC_NULL` does nothing, but needs an epoch like any other.
    #[cold]
    #[inline(never)]
    pub(super) fn check_null_epoch(&self, passive: bool) -> Result<()> {
        match self.null_locks.load(Relaxed) {
            0 => self.inner.check_epoch(passive).map_err(Error::onesided),
            _ => Ok(()),
        }
    }

    #[cold]
    fn unless_only_null_is_locked(&self, error: Error) -> Result<()> {
        if self.null_locks.load(Relaxed) > 0 && self.inner.check_epoch(true).is_err() { Ok(()) } else { Err(error) }
    }

    #[cold]
    #[inline(never)]
    fn unlock_null(&self) -> Result<()> {
        let unlocked = self.null_locks.fetch_update(Relaxed, Relaxed, |locks| locks.checked_sub(1));
        unlocked.map(drop).map_err(|_| error!(RmaSync, "MPI_PROC_NULL is not locked; call MPI_Win_lock first"))
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<Rank>> {
        self.comm.ranks_of(group, "the window")
    }
}
