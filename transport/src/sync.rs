//! The primitives that lock-free code here is written with. Under `--cfg loom` they are loom's, so that the real code is
//! what gets checked.

#[cfg(loom)]
pub(crate) use self::model::*;
#[cfg(not(loom))]
pub(crate) use self::real::*;

#[cfg(not(loom))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
    use std::sync::atomic::{Ordering, compiler_fence};
    pub(crate) use std::thread::yield_now;

    pub(crate) use crossbeam_queue::SegQueue;
    use rustix::thread::{MembarrierCommand, membarrier};

    /// `std`'s cell, with loom's interface.
    #[derive(Debug)]
    #[repr(transparent)]
    pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        #[inline(always)]
        pub fn new(value: T) -> Self {
            Self(std::cell::UnsafeCell::new(value))
        }

        #[inline(always)]
        pub fn with<R>(&self, f: impl FnOnce(*const T) -> R) -> R {
            f(self.0.get())
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
            f(self.0.get())
        }
    }

    /// Lends a run of cells for writing, by a pointer that covers them all.
    #[inline(always)]
    pub(crate) fn write_run<T>(cells: &[UnsafeCell<T>], f: impl FnOnce(*mut T)) {
        f(cells.as_ptr().cast_mut().cast());
    }

    /// Lends a run of cells for reading, by a pointer that covers them all.
    #[inline(always)]
    pub(crate) fn read_run<T>(cells: &[UnsafeCell<T>], f: impl FnOnce(*const T)) {
        f(cells.as_ptr().cast());
    }

    /// The free half of an asymmetric fence: a full fence, but only against [`heavy_fence`].
    #[inline(always)]
    pub(crate) fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }

    /// Makes every running thread of this process execute a full fence. `false` if the kernel refuses.
    pub(crate) fn heavy_fence() -> bool {
        membarrier(MembarrierCommand::PrivateExpedited).is_ok()
    }

    /// Whether [`heavy_fence`] can be used from now on.
    pub(crate) fn enable_heavy_fence() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    /// A number above 0 that no other live thread has. A thread-local would cost a call in a shared library.
    #[inline(always)]
    pub(crate) fn thread_identity() -> usize {
        let identity: usize;
        // SAFETY: each reads the thread pointer, where the platform's ABI keeps it, and changes nothing.
        unsafe {
            std::cfg_select! {
                target_arch = "x86_64" => {
                    std::arch::asm!("mov {}, fs:0", out(reg) identity, options(nostack, preserves_flags, pure, readonly));
                }
                target_arch = "aarch64" => {
                    std::arch::asm!("mrs {}, tpidr_el0", out(reg) identity, options(nostack, preserves_flags, pure, nomem));
                }
                _ => {
                    identity = libc::pthread_self() as usize;
                }
            }
        }
        identity
    }
}

#[cfg(loom)]
mod model {
    use std::collections::VecDeque;

    pub(crate) use loom::cell::UnsafeCell;
    use loom::sync::atomic::Ordering;
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
    pub(crate) use loom::thread::yield_now;

    pub(crate) struct SegQueue<T>(loom::sync::Mutex<VecDeque<T>>);

    impl<T> SegQueue<T> {
        pub fn new() -> Self {
            Self(loom::sync::Mutex::new(VecDeque::new()))
        }

        pub fn push(&self, value: T) {
            self.0.lock().unwrap().push_back(value);
        }

        pub fn pop(&self) -> Option<T> {
            self.0.lock().unwrap().pop_front()
        }
    }

    /// Loom's cells are not contiguous, so models keep to runs of one.
    pub(crate) fn write_run<T>(cells: &[UnsafeCell<T>], f: impl FnOnce(*mut T)) {
        let [cell] = cells else { panic!("a run of {} cells", cells.len()) };
        cell.with_mut(f);
    }

    pub(crate) fn read_run<T>(cells: &[UnsafeCell<T>], f: impl FnOnce(*const T)) {
        let [cell] = cells else { panic!("a run of {} cells", cells.len()) };
        cell.with(f);
    }

    pub(crate) fn light_fence() {
        fence(Ordering::SeqCst);
    }

    pub(crate) fn heavy_fence() -> bool {
        fence(Ordering::SeqCst);
        true
    }

    pub(crate) fn enable_heavy_fence() -> bool {
        true
    }

    pub(crate) fn thread_identity() -> usize {
        loom::thread_local!(static MARK: Box<u8> = Box::new(0));
        MARK.with(|mark| &raw const **mark as usize)
    }
}
