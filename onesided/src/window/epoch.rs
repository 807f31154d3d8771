//! Which calls are allowed when.
//!
//! ```text
//!   Started ◀── start ──┐        ┌── fence ──▶ Fenced ── an operation ──▶ Active ── fence ──▶ Fenced
//!      └─── complete ──▶ Closed ◀┴───────────────┘ lock, lock_all, start, or a fence with NO_SUCCEED
//!   All ◀── lock_all ───┘  ▲ └─ lock, unlock: these change only the target's Claim
//!    └───── unlock_all ────┘
//! ```
//!
//! A fence cannot tell whether it opens an epoch, so it has only done so once an operation follows.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::Contiguous;
use ironrail_transport::Rank;

use super::Window;
use crate::lock::Mode;
use crate::site::Seat;
use crate::{Class, Error, Result};

bitflags::bitflags! {
    /// What a program may assert of a synchronisation, as with `MPI_MODE_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Assertions: u8 {
        /// No other rank wants the lock, or the program has itself put `post` before `start`.
        const NO_CHECK = 1;
        /// This rank has not stored into its window since the last synchronisation.
        const NO_STORE = 2;
        /// Nobody will write this rank's window before the next.
        const NO_PUT = 4;
        /// The fence ends no epoch.
        const NO_PRECEDE = 8;
        /// The fence begins no epoch.
        const NO_SUCCEED = 16;
    }
}

impl Assertions {
    pub(super) fn check(self, call: &str, allowed: Assertions) -> Result<()> {
        let Some((name, _)) = self.difference(allowed).iter_names().next() else { return Ok(()) };
        let name = name.replace('_', "");
        Err(Error::new(Class::Assertion, format!("{call} does not take MPI_MODE_{name}; leave it out")))
    }
}

/// The access epoch that concerns more than one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Contiguous)]
#[repr(u8)]
pub(super) enum Epoch {
    Closed,
    Fenced,
    Started,
    All,
    // From here on, every rank is open to operations.
    AllUnchecked,
    Active,
}

/// Why one target is open to operations. If its lock or post is still awaited, its seat is also busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub(super) enum Claim {
    None,
    Exclusive,
    Shared,
    Unchecked,
    /// By `lock_all`, at once.
    All,
    /// By `lock_all`, at the first operation.
    Touched,
    Started,
}

/// The lock that the program holds on a rank, or has asked for.
pub(crate) fn lock_on(seat: &Seat) -> Option<Mode> {
    Claim::of(seat).mode()
}

impl Claim {
    /// The lock that it holds, or has asked for.
    #[inline(always)]
    pub fn mode(self) -> Option<Mode> {
        match self {
            Claim::Exclusive => Some(Mode::Exclusive),
            Claim::Shared | Claim::All => Some(Mode::Shared),
            Claim::Touched => Some(Mode::All),
            Claim::None | Claim::Unchecked | Claim::Started => None,
        }
    }

    /// Whether `lock` made it.
    #[inline(always)]
    pub fn is_lock(self) -> bool {
        matches!(self, Claim::Exclusive | Claim::Shared | Claim::Unchecked)
    }

    #[inline(always)]
    pub fn of(seat: &Seat) -> Claim {
        Claim::from_integer(seat.claim.load(Acquire)).unwrap_or(Claim::None)
    }

    #[inline(always)]
    pub fn stake(self, seat: &Seat) {
        seat.claim.store(self as u8, Release);
    }
}

pub(super) const NOBODY: u32 = u32::MAX;

impl Window {
    /// Fails if an epoch is open, as it must not be when a window is freed.
    pub fn check_closed(&self) -> Result<()> {
        self.check_no_access("free the window")?;
        self.check_not_exposed("free the window")
    }

    /// Fails unless some access epoch, or some passive one, is open: all that an operation with no target needs.
    pub fn check_epoch(&self, passive: bool) -> Result<()> {
        match self.epoch() {
            Epoch::All | Epoch::AllUnchecked => Ok(()),
            Epoch::Fenced | Epoch::Started | Epoch::Active if !passive => Ok(()),
            Epoch::Closed if self.some_locked().is_some() => Ok(()),
            _ if passive => Err(out_of_turn("no rank of the window is locked; call lock or lock_all first")),
            _ => Err(out_of_turn("no epoch is open on the window; call fence, start, lock or lock_all first")),
        }
    }

    #[inline(always)]
    pub(super) fn epoch(&self) -> Epoch {
        Epoch::from_integer(self.epoch.load(Acquire)).unwrap_or(Epoch::Closed)
    }

    pub(super) fn enter(&self, epoch: Epoch) {
        self.epoch.store(epoch as u8, Release);
    }

    /// Whether an operation on this seat needs nothing of [`Self::admit`].
    #[inline(always)]
    pub(super) fn is_open(&self, seat: &Seat) -> bool {
        seat.claim.load(Acquire) != Claim::None as u8 || self.epoch.load(Acquire) >= Epoch::AllUnchecked as u8
    }

    /// Fails unless an operation on `rank`, whose seat is not open, is allowed now.
    pub(super) fn check_allowed(&self, rank: Rank) -> Result<()> {
        match self.epoch() {
            Epoch::Fenced | Epoch::Active | Epoch::All | Epoch::AllUnchecked => Ok(()),
            Epoch::Started => {
                Err(out_of_turn(format_args!("rank {} is not in the group that start was given", rank.0)))
            }
            Epoch::Closed => Err(out_of_turn(format_args!(
                "no epoch is open for rank {} of the window; call fence, start, lock or lock_all first",
                rank.0
            ))),
        }
    }

    /// Opens what was waiting for an operation. Only one that has passed its checks may.
    pub(super) fn admit(&self, rank: Rank, seat: &Seat) {
        match self.epoch() {
            Epoch::Fenced => self.enter(Epoch::Active),
            Epoch::All => self.touch(rank, seat),
            Epoch::Closed | Epoch::Started | Epoch::AllUnchecked | Epoch::Active => {}
        }
    }

    /// Fails unless `rank` is locked.
    #[inline(always)]
    pub(super) fn check_passive(&self, rank: Rank, seat: &Seat) -> Result<()> {
        if Claim::of(seat).is_lock() || matches!(self.epoch(), Epoch::All | Epoch::AllUnchecked) {
            return Ok(());
        }
        Err(not_locked(rank))
    }

    /// Fails if an access epoch is open.
    pub(super) fn check_no_access(&self, action: &str) -> Result<()> {
        self.check_no_wide_epoch(action)?;
        if let Some(rank) = self.some_locked() {
            return Err(out_of_turn(format_args!("cannot {action} while rank {rank} is locked; unlock it first")));
        }
        self.last_locked.store(NOBODY, Relaxed);
        Ok(())
    }

    pub(super) fn check_no_wide_epoch(&self, action: &str) -> Result<()> {
        let (opener, closer) = match self.epoch() {
            Epoch::Closed | Epoch::Fenced => return Ok(()),
            Epoch::Started => ("start", "complete"),
            Epoch::All | Epoch::AllUnchecked => ("lock_all", "unlock_all"),
            Epoch::Active => ("a fence", "fence"),
        };
        Err(out_of_turn(format_args!("cannot {action} in the epoch that {opener} opened; call {closer} first")))
    }

    pub(super) fn check_not_exposed(&self, action: &str) -> Result<()> {
        match *self.exposure.lock() {
            None => Ok(()),
            Some(_) => Err(out_of_turn(format_args!("cannot {action} in the epoch that post opened; call wait first"))),
        }
    }

    /// Locking keeps no count, which would take an atomic operation, so this may look at every seat.
    fn some_locked(&self) -> Option<u32> {
        let last = self.last_locked.load(Relaxed);
        let is_locked = |&rank: &u32| Claim::of(self.site.seat(Rank(rank))).is_lock();
        if last == NOBODY { None } else { [last].into_iter().chain(0..self.site.size()).find(is_locked) }
    }
}

#[cold]
#[inline(never)]
pub(super) fn out_of_turn(text: impl ToString) -> Box<Error> {
    Error::new(Class::Sync, text)
}

#[cold]
#[inline(never)]
fn not_locked(rank: Rank) -> Box<Error> {
    out_of_turn(format_args!("rank {} of the window is not locked; call lock or lock_all first", rank.0))
}
