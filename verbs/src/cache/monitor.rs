//! The thread that reads the kernel's reports for all the caches of a process.
//!
//! A thread that frees watched memory waits for this one, perhaps inside the allocator, so this one never allocates or
//! frees. It never ends either: a forked child can keep the descriptor open, and with it the need for a reader.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::log::Log;
use super::mappings::private_anonymous_extent;
use super::userfault::Userfault;
use crate::fork::Birthplace;

/// How long a lookup waits for other threads' changes to be reported, before it registers afresh instead.
const PATIENCE: Duration = Duration::from_millis(5);

static MONITOR: OnceLock<Option<&'static Monitor>> = OnceLock::new();

pub(super) struct Monitor {
    userfault: Userfault,
    log: Log,
    /// Cleared if the application closes our descriptor.
    listening: AtomicBool,
    birthplace: Birthplace,
}

impl Monitor {
    /// The monitor, if it has been started. A forked child has none: its descriptor would act on the parent's memory.
    #[inline]
    pub(super) fn running() -> Option<&'static Self> {
        MONITOR.get()?.filter(|monitor| monitor.birthplace.is_here())
    }

    /// The monitor, unless the kernel or a sandbox denies userfaultfd.
    pub(super) fn start() -> Option<&'static Self> {
        MONITOR.get_or_init(|| {
            let userfault = Userfault::open().ok()?;
            let monitor = Self { userfault, log: Log::new(), listening: true.into(), birthplace: Birthplace::here() };
            Box::new(monitor).spawn()
        });
        Self::running()
    }

    #[inline]
    pub(super) fn log(&self) -> &Log {
        &self.log
    }

    /// Whether changes to `pages` will be reported from now on.
    ///
    /// Whole mappings are watched, until they are unmapped. Watching a part would split the mapping, which makes the
    /// application's `mremap` fail, breaks up huge pages and uses up `vm.max_map_count`.
    pub(super) fn watch(&self, pages: &Range<usize>) -> bool {
        self.listening.load(Relaxed)
            && private_anonymous_extent(pages).is_some_and(|extent| self.userfault.watch(&extent).is_ok())
    }

    /// Waits briefly for pending reports to be read. If it returns true, replaying the log gives every earlier change.
    #[inline]
    pub(super) fn settle(&self) -> bool {
        self.listening.load(Relaxed) && self.userfault.is_settled().is_ok_and(|settled| settled || self.settle_slowly())
    }

    #[cold]
    fn settle_slowly(&self) -> bool {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            std::thread::yield_now();
            if self.userfault.is_settled() == Ok(true) {
                return true;
            }
        }
        false
    }

    /// Starts the thread with every signal blocked. `std::thread` would allocate and free on it.
    fn spawn(self: Box<Self>) -> Option<&'static Self> {
        extern "C" fn run(monitor: *mut c_void) -> *mut c_void {
            // SAFETY: the monitor is never freed once the thread has started.
            unsafe { &*monitor.cast::<Monitor>() }.listen();
            null_mut()
        }
        let monitor = Box::into_raw(self);
        let (mut all, mut previous, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each value is written before it is read. The box is taken back only if no thread has it.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
            let code = libc::pthread_create(thread.as_mut_ptr(), null(), run, monitor.cast());
            libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), null_mut());
            if code != 0 {
                drop(Box::from_raw(monitor));
                return None;
            }
            libc::pthread_setname_np(thread.assume_init(), c"ironrail-unmap".as_ptr());
            Some(&*monitor)
        }
    }

    fn listen(&self) {
        loop {
            self.userfault.wait();
            if self.log.record(|ring| self.userfault.read(|range| ring.push(range))).is_err() {
                self.listening.store(false, Relaxed);
                self.log.record(|ring| ring.push(0..usize::MAX));
                return;
            }
        }
    }
}
