//! Keeping a forked child and its parent out of each other's way.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use ibverbs_sys::IBV_FORK_UNNEEDED;

use crate::library::Library;

/// How registered memory survives `fork`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ForkSafety {
    /// The kernel gives the child a copy of pinned pages.
    Copied,
    /// libibverbs hides registered pages from children: a child that touches one crashes, and the parent is safe.
    Hidden,
    /// Other code registered memory before libibverbs could be told. The parent's registrations may go stale.
    Unprotected,
}

impl ForkSafety {
    /// Must precede the first registration.
    pub(crate) fn arrange(library: &Library) -> Self {
        // SAFETY: the function has no preconditions.
        let status = library.ibv_is_fork_initialized.map(|query| unsafe { query() });
        if status == Some(IBV_FORK_UNNEEDED) {
            return Self::Copied;
        }
        static INITIALISED: OnceLock<bool> = OnceLock::new();
        // SAFETY: the function is not thread-safe, and is called once.
        if *INITIALISED.get_or_init(|| unsafe { (library.ibv_fork_init)() } == 0) {
            Self::Hidden
        } else {
            Self::Unprotected
        }
    }
}

/// How many forks separate this process from the first that used the crate.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which an object was made. A child shares its parent's device descriptors, so destroying an inherited
/// object would destroy the parent's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Birthplace(u32);

impl Birthplace {
    pub(crate) fn here() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static HOOK: Once = Once::new();
        // SAFETY: the handler is async-signal-safe.
        HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_here(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}
