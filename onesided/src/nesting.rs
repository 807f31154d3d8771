//! Keeps each thread's locks in the order in which it asked for them, in all windows.
//!
//! Programs avoid deadlock by locking in an agreed order. A lock that does not wait would undo that, since each of two
//! origins could be granted one of two locks. So a thread asks for a lock only once its last has been answered.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ironrail_transport::Endpoint;

/// How many [`Unanswered`] the process has. It keeps the thread-local off the path of an uncontended lock.
static UNANSWERED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static LAST: Cell<Weak<()>> = const { Cell::new(Weak::new()) };
}

/// A request for a lock. The agent drops it when that is granted or refused.
pub(crate) struct Unanswered {
    _life: Arc<()>,
}

impl Unanswered {
    /// Becomes the calling thread's last request.
    pub fn new() -> Unanswered {
        let life = Arc::new(());
        UNANSWERED.fetch_add(1, Relaxed);
        // A thread that is ending may have lost its slot.
        let _ = LAST.try_with(|last| last.set(Arc::downgrade(&life)));
        Unanswered { _life: life }
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        UNANSWERED.fetch_sub(1, Relaxed);
    }
}

/// Whether [`await_last`] is sure to have nothing to wait for.
#[inline(always)]
pub(crate) fn all_answered() -> bool {
    UNANSWERED.load(Relaxed) == 0
}

/// Waits until the calling thread's last request has been answered.
#[inline]
pub(crate) fn await_last(endpoint: &Endpoint) {
    if !all_answered() {
        let last = LAST.try_with(Cell::take).unwrap_or_default();
        endpoint.wait_until(|| last.strong_count() == 0);
    }
}
