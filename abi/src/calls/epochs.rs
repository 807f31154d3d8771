//! A window's synchronisation calls.

use ironrail::raw::{Assertions, Destination, Group, LockKind};
use ironrail::{Error, Result};

use super::windows::Win;
use crate::argument::Out;
use crate::{Abi, Argument, Calls};

impl<A: Abi> Argument<A, i32> for Assertions {
    #[inline(always)]
    unsafe fn convert(modes: i32, name: &'static str) -> Result<Self> {
        #[cold]
        fn unknown(modes: i32, name: &str) -> Error {
            error!(Assert, "{name} is {modes}; give 0, or the MPI_MODE_ constants of windows")
        }
        let known = [
            (A::MODE_NOCHECK, Assertions::NO_CHECK),
            (A::MODE_NOSTORE, Assertions::NO_STORE),
            (A::MODE_NOPUT, Assertions::NO_PUT),
            (A::MODE_NOPRECEDE, Assertions::NO_PRECEDE),
            (A::MODE_NOSUCCEED, Assertions::NO_SUCCEED),
        ];
        match modes {
            0 => Ok(Assertions::empty()),
            _ if known.iter().fold(modes, |rest, (mode, _)| rest & !mode) != 0 => Err(unknown(modes, name)),
            _ => Ok(known.into_iter().filter(|(mode, _)| modes & mode != 0).map(|(_, flag)| flag).collect()),
        }
    }
}

impl<A: Abi> Argument<A, i32> for LockKind {
    #[inline(always)]
    unsafe fn convert(kind: i32, name: &'static str) -> Result<Self> {
        #[cold]
        fn unknown(kind: i32, name: &str) -> Error {
            error!(LockType, "{name} is {kind}; give MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE")
        }
        match kind {
            _ if kind == A::LOCK_EXCLUSIVE => Ok(LockKind::Exclusive),
            _ if kind == A::LOCK_SHARED => Ok(LockKind::Shared),
            _ => Err(unknown(kind, name)),
        }
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Win_fence`.
    pub fn win_fence(assert: Assertions, win: &Win) -> Result<()> {
        win.fence(assert)
    }

    /// `MPI_Win_post`.
    pub fn win_post(group: &Group, assert: Assertions, win: &Win) -> Result<()> {
        win.post(group, assert)
    }

    /// `MPI_Win_start`.
    pub fn win_start(group: &Group, assert: Assertions, win: &Win) -> Result<()> {
        win.start(group, assert)
    }

    /// `MPI_Win_complete`.
    pub fn win_complete(win: &Win) -> Result<()> {
        win.complete()
    }

    /// `MPI_Win_wait`.
    pub fn win_wait(win: &Win) -> Result<()> {
        win.wait()
    }

    /// `MPI_Win_test`.
    pub fn win_test(win: &Win, flag: Out<i32>) -> Result<()> {
        win.test().map(|is_over| flag.set(is_over.into()))
    }

    /// `MPI_Win_lock`.
    #[inline(always)]
    pub fn win_lock(lock_type: LockKind, rank: Destination, assert: Assertions, win: &Win) -> Result<()> {
        win.lock(lock_type, rank, assert)
    }

    /// `MPI_Win_unlock`.
    #[inline(always)]
    pub fn win_unlock(rank: Destination, win: &Win) -> Result<()> {
        win.unlock(rank)
    }

    /// `MPI_Win_lock_all`.
    pub fn win_lock_all(assert: Assertions, win: &Win) -> Result<()> {
        win.lock_all(assert)
    }

    /// `MPI_Win_unlock_all`.
    pub fn win_unlock_all(win: &Win) -> Result<()> {
        win.unlock_all()
    }

    /// `MPI_Win_flush`.
    #[inline(always)]
    pub fn win_flush(rank: Destination, win: &Win) -> Result<()> {
        win.flush(rank)
    }

    /// `MPI_Win_flush_local`.
    #[inline(always)]
    pub fn win_flush_local(rank: Destination, win: &Win) -> Result<()> {
        win.flush_local(rank)
    }

    /// `MPI_Win_flush_all`.
    pub fn win_flush_all(win: &Win) -> Result<()> {
        win.flush_all()
    }

    /// `MPI_Win_flush_local_all`.
    pub fn win_flush_local_all(win: &Win) -> Result<()> {
        win.flush_local_all()
    }

    /// `MPI_Win_sync`.
    pub fn win_sync(win: &Win) -> Result<()> {
        win.sync();
        Ok(())
    }
}
