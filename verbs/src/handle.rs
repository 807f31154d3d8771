//! Ownership of rdma-core's objects.

use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::{fmt, io};

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::fork::Birthplace;

/// Names a completion queue or a shared receive queue in events, for as long as the queue lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId(usize);

impl QueueId {
    pub(crate) fn of<T>(queue: *mut T) -> Self {
        Self(queue.addr())
    }
}

/// An object and its destructor. A wrapper declares its handle before its parents, so that it is dropped first.
pub(crate) struct Handle<T, Status = c_int> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> Status,
    birthplace: Birthplace,
}

// SAFETY: libibverbs's objects may be used from any thread, and from several at once.
unsafe impl<T, Status> Send for Handle<T, Status> {}
// SAFETY: as above.
unsafe impl<T, Status> Sync for Handle<T, Status> {}

impl<T, Status> Handle<T, Status> {
    /// Takes the result of a constructor that has just returned, reading `errno` if it failed.
    ///
    /// # Safety
    /// `object` is null, or has no other owner and is one that `destroy` releases.
    pub(crate) unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T) -> Status) -> io::Result<Self> {
        let object = NonNull::new(object).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { object, destroy, birthplace: Birthplace::here() })
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T, Status> Drop for Handle<T, Status> {
    fn drop(&mut self) {
        if self.birthplace.is_here() {
            // SAFETY: the object is ours, and its children kept us alive until they were gone. Destruction can then
            // fail only if the device was removed, in which case the kernel has released the object.
            unsafe { (self.destroy)(self.as_ptr()) };
        }
    }
}

impl<T, Status> fmt::Debug for Handle<T, Status> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// Makes a descriptor that delivers events non-blocking and close-on-exec.
pub(crate) fn prepare_for_polling(descriptor: BorrowedFd<'_>) -> io::Result<()> {
    fcntl_setfl(descriptor, fcntl_getfl(descriptor)? | OFlags::NONBLOCK)?;
    Ok(fcntl_setfd(descriptor, FdFlags::CLOEXEC)?)
}
