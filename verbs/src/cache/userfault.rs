//! userfaultfd, used only for its reports of changed mappings.
//!
//! Ranges are registered in write-protect mode and nothing is ever protected, so no fault is delivered. In missing
//! mode, the application's own system calls would fail on pages that it has not touched.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};

use linux_raw_sys::general::{
    UFFD_EVENT_REMAP, UFFD_EVENT_REMOVE, UFFD_EVENT_UNMAP, UFFD_FEATURE_EVENT_REMAP, UFFD_FEATURE_EVENT_REMOVE,
    UFFD_FEATURE_EVENT_UNMAP, UFFD_FEATURE_PAGEFAULT_FLAG_WP, UFFD_USER_MODE_ONLY, uffd_msg, uffdio_api, uffdio_range,
    uffdio_register, uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::mm::{UserfaultfdFlags, userfaultfd};

const API: u64 = 0xaa;
const REGISTER_MODE_WP: u64 = 2;

pub(super) struct Userfault(OwnedFd);

impl Userfault {
    pub(super) fn open() -> Result<Self> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK;
        // Unprivileged processes need this flag, and kernels before 5.11 refuse it.
        let user_mode = UserfaultfdFlags::from_bits_retain(UFFD_USER_MODE_ONLY);
        // SAFETY: the descriptor is never used to supply or protect pages.
        let this = Self(unsafe { userfaultfd(flags | user_mode).or_else(|_| userfaultfd(flags)) }?);
        let events = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
        let mut api = uffdio_api { api: API, features: (events | UFFD_FEATURE_PAGEFAULT_FLAG_WP).into(), ioctls: 0 };
        // SAFETY: the argument is the request's.
        unsafe { this.control(UFFDIO_API, &mut api) }?;
        Ok(this)
    }

    /// Asks for reports on `range`. From now on, whoever changes it waits until [`read`](Self::read) takes the report.
    pub(super) fn watch(&self, range: &Range<usize>) -> Result<()> {
        let range = uffdio_range { start: range.start as u64, len: range.len() as u64 };
        // SAFETY: the argument is the request's.
        unsafe { self.control(UFFDIO_REGISTER, &mut uffdio_register { range, mode: REGISTER_MODE_WP, ioctls: 0 }) }
    }

    /// Whether every change made so far has had its report read.
    ///
    /// The kernel frees an address before it reports that, so another thread can map it again first. While such a
    /// report is pending it answers this request with `EAGAIN`, before it finds the empty range invalid.
    #[inline]
    pub(super) fn is_settled(&self) -> Result<bool> {
        let mut nothing = uffdio_writeprotect { range: uffdio_range { start: 0, len: 0 }, mode: 0 };
        // SAFETY: the argument is the request's.
        match unsafe { self.control(UFFDIO_WRITEPROTECT, &mut nothing) } {
            Ok(()) | Err(Errno::INVAL) => Ok(true),
            Err(Errno::AGAIN) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Sleeps until there may be a report.
    pub(super) fn wait(&self) {
        // After a failure, `read` finds either nothing or the same trouble.
        _ = poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None);
    }

    /// Passes on the ranges of some pending reports, without blocking.
    pub(super) fn read(&self, mut changed: impl FnMut(Range<usize>)) -> Result<()> {
        let mut room = [MaybeUninit::<u8>::uninit(); 16 * size_of::<uffd_msg>()];
        let bytes = match rustix::io::read(&self.0, &mut room) {
            Ok((bytes, _)) => bytes,
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Err(error) => return Err(error),
        };
        for bytes in bytes.chunks_exact(size_of::<uffd_msg>()) {
            // SAFETY: the bytes are one whole message, and every member of its union is plain integers.
            let (event, remove, remap) = unsafe {
                let message = bytes.as_ptr().cast::<uffd_msg>().read_unaligned();
                (message.event, message.arg.remove, message.arg.remap)
            };
            match event.into() {
                UFFD_EVENT_UNMAP | UFFD_EVENT_REMOVE => changed(remove.start as usize..remove.end as usize),
                UFFD_EVENT_REMAP => changed(remap.from as usize..(remap.from + remap.len) as usize),
                _ => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// `argument` has the type that `request` takes.
    #[inline]
    unsafe fn control<T>(&self, request: u32, argument: &mut T) -> Result<()> {
        // SAFETY: by the caller's promise.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, std::ptr::from_mut(argument)) } {
            0 => Ok(()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unread_report_shows_as_unsettled() {
        let userfault = Userfault::open().unwrap();
        let mapping = memmap2::MmapMut::map_anon(crate::memory::page_size()).unwrap();
        let range = mapping.as_ptr().addr()..mapping.as_ptr().addr() + mapping.len();
        userfault.watch(&range).unwrap();
        assert_eq!(userfault.is_settled(), Ok(true));

        let unmapper = std::thread::spawn(move || drop(mapping));
        userfault.wait();
        assert_eq!(userfault.is_settled(), Ok(false));
        let mut reports = Vec::new();
        userfault.read(|range| reports.push(range)).unwrap();
        unmapper.join().unwrap();
        assert_eq!(reports, [range]);
        assert_eq!(userfault.is_settled(), Ok(true));
    }
}
