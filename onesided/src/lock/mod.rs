//! The locks of passive-target epochs: fair, shared or exclusive, and taken without the target's CPU.
//!
//! A lock is one [`word`], and a [`claim`] is a series of atomic operations on it, with signals between waiters. The word
//! lives with the CPUs of the target's host ([`words`]) or with its adapter, and moves between them ([`hybrid`]). The
//! [`agent`] takes each operation to it.

mod agent;
mod claim;
mod hybrid;
mod note;
#[cfg(test)]
mod tests;
mod word;
mod words;

use ironrail_transport::Rank;

pub(crate) use self::agent::LockAgent;
pub(crate) use self::word::MOST_RANKS;
use self::word::Word;
use self::words::Words;
use crate::site::Site;

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockKind {
    /// Exclusive holders.
    Shared,
    /// All others.
    Exclusive,
}

/// How a lock is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Exclusive,
    Shared,
    /// Shared, and ahead of the queue. `lock_all` takes locks in the order in which the program touches them, and two
    /// ranks that did so in turn could each wait behind a writer that waits for the other.
    All,
}

impl From<LockKind> for Mode {
    #[inline(always)]
    fn from(kind: LockKind) -> Mode {
        match kind {
            LockKind::Shared => Mode::Shared,
            LockKind::Exclusive => Mode::Exclusive,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Grant {
    /// It went ahead of a waiter. The rank must go through this lock's queue before it does so again.
    pub passed: bool,
}

#[must_use]
pub(crate) enum Unlocked {
    Done,
    /// For [`LockAgent::finish_release`].
    Rest(Rest),
}

/// A waiter to call, or a lock to follow to the adapter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rest {
    found: Word,
    mode: Mode,
}

/// The bytes that the lock takes at the beginning of a control block.
pub(crate) const CONTROL_LEN: usize = size_of::<Words>();

/// Sets up this rank's lock. No peer may touch the window before it returns.
pub(crate) fn open(site: &Site) -> LockAgent {
    if site.seat(site.me()).control.has_adapter_atomics() {
        words_of(site, site.me()).expect("a rank maps its own control block").begin_at_adapter();
    }
    LockAgent::new()
}

/// Takes an uncontended lock on this host with one atomic instruction. If it cannot, [`LockAgent::acquire`] can.
#[inline(always)]
pub(crate) fn try_lock(site: &Site, rank: Rank, mode: Mode) -> bool {
    words_of(site, rank).is_some_and(|words| words.try_lock(mode))
}

/// Leaves a lock on this host, however it was taken, with one atomic instruction. All operations are complete.
#[inline(always)]
pub(crate) fn try_unlock(site: &Site, rank: Rank, mode: Mode) -> Unlocked {
    let found = words_of(site, rank).map_or(Word(word::MOVED), |words| words.unlock(mode));
    if found.is_moved() || found.has_waiters() { Unlocked::Rest(Rest { found, mode }) } else { Unlocked::Done }
}

#[inline(always)]
fn words_of(site: &Site, rank: Rank) -> Option<&Words> {
    // SAFETY: a control block is aligned, begins zeroed, and stays mapped while its site is in use. CPUs touch these
    // bytes only through atomics, and the adapter's word not at all.
    unsafe { site.seat(rank).near_control.cast::<Words>().as_ref() }
}
