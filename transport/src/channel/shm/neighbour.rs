//! Copies to and from the private memory of another rank of this host, for the layers above.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ironrail_datatype::Buffer;
use libc::iovec;

use super::hatch::{self, Outcome};
use super::neighbourhood::{Direction, LIST, List, Neighbourhood};
use super::patience::{Backoff, Patience};

/// A rank whose memory the kernel lets this one copy. The copies need no engine, and nothing of that rank's CPU.
///
/// In each call, `there` has that rank's addresses. The bytes are in place when it returns.
pub struct Neighbour {
    neighbourhood: Arc<Neighbourhood>,
    number: u16,
    /// `None` if it is never asked to make a copy itself.
    backoff: Option<Backoff>,
}

impl Neighbour {
    /// The longest run that [`Self::write_run`] and [`Self::read_run`] can copy with no system call.
    pub const SHORT: usize = hatch::ROOM;

    pub(super) fn new(neighbourhood: Arc<Neighbourhood>, number: u16) -> Self {
        Self { neighbourhood, number, backoff: Some(Backoff::default()) }
    }

    /// For a rank that may be waiting for this one's CPU, and so cannot answer while this one waits.
    pub(crate) fn sharing_a_cpu(self) -> Self {
        Self { backoff: None, ..self }
    }

    /// Copies `len` bytes from `here` to the address `there`. If they are [few](Self::SHORT) and that rank is polling,
    /// it copies them itself, which is several times quicker than the kernel.
    ///
    /// # Safety
    /// Both places are mapped and have `len` bytes, and the destination's owner lets it be written.
    #[inline]
    pub unsafe fn write_run(&self, there: usize, here: *const u8, len: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_run(Direction::ToPeer, there, here.cast_mut(), len) }
    }

    /// As [`Self::write_run`], from `there` to `here`.
    ///
    /// # Safety
    /// As for [`Self::write_run`].
    #[inline]
    pub unsafe fn read_run(&self, there: usize, here: *mut u8, len: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_run(Direction::FromPeer, there, here, len) }
    }

    /// Copies `here` to `there`.
    ///
    /// # Safety
    /// Both datatypes are alive, the two are equally long, and the destination's owner lets it be written.
    pub unsafe fn write(&self, there: &Buffer, here: &Buffer) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(Direction::ToPeer, there, here) }
    }

    /// Copies `there` to `here`.
    ///
    /// # Safety
    /// As for [`Self::write`].
    pub unsafe fn read(&self, there: &Buffer, here: &Buffer) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(Direction::FromPeer, there, here) }
    }

    /// As [`Self::write`], for lists of any length.
    ///
    /// # Safety
    /// As for [`Self::write`].
    pub unsafe fn write_list(&self, there: &[iovec], here: &[iovec]) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_lists(Direction::ToPeer, there, here) }
    }

    /// As [`Self::read`], for lists of any length.
    ///
    /// # Safety
    /// As for [`Self::write`].
    pub unsafe fn read_list(&self, there: &[iovec], here: &[iovec]) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_lists(Direction::FromPeer, there, here) }
    }

    unsafe fn copy_run(&self, direction: Direction, there: usize, here: *mut u8, len: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_hatch(direction, there, here, len) {
                return Ok(());
            }
            self.copy(
                direction,
                &Buffer::bytes(std::ptr::without_provenance_mut(there), len),
                &Buffer::bytes(here, len),
            )
        }
    }

    #[inline(always)]
    unsafe fn try_hatch(&self, direction: Direction, there: usize, here: *mut u8, len: usize) -> bool {
        let Some(backoff) = self.backoff.as_ref().filter(|backoff| len <= Self::SHORT && !backoff.skips()) else {
            return false;
        };
        let neighbourhood = &*self.neighbourhood;
        let [ours, theirs] = [neighbourhood.me, self.number].map(|number| neighbourhood.segment.mailbox(number));
        let mut patience = Patience::default();
        // SAFETY: the caller's promise, and the length was checked. The hatch that is served is this rank's own.
        let outcome = unsafe {
            theirs.hatch.order(
                direction,
                here,
                there,
                len,
                || neighbourhood.is_gone(self.number),
                || {
                    // The neighbour may be waiting for this rank in the same way.
                    ours.hatch.serve();
                    patience.lasts()
                },
            )
        };
        match outcome {
            Outcome::Copied => {
                backoff.on_answer();
                neighbourhood.hatch_copies.fetch_add(1, Relaxed);
                return true;
            }
            Outcome::Missed => {
                backoff.on_miss();
                neighbourhood.hatch_misses.fetch_add(1, Relaxed);
                // One that sleeps in a wait has nothing better to do than to serve the next.
                neighbourhood.rouse(theirs, self.number);
            }
            Outcome::Shut => {}
        }
        false
    }

    unsafe fn copy(&self, direction: Direction, there: &Buffer, here: &Buffer) -> io::Result<()> {
        let len = here.len().min(there.len());
        self.count(direction, len);
        // SAFETY: the caller's promise.
        unsafe { self.neighbourhood.copy(self.number, direction, here, there, 0..len) }
    }

    unsafe fn copy_lists(&self, direction: Direction, there: &[iovec], here: &[iovec]) -> io::Result<()> {
        let len = here.iter().map(|entry| entry.iov_len).sum();
        self.count(direction, len);
        let [mut here, mut there] = [here, there].map(|rest| Cursor { rest, start: 0 });
        let list = |left: std::ops::Range<usize>, ours: &mut List, theirs: &mut List| {
            let len = here.list(ours, left.start, left.len());
            there.list(theirs, left.start, len);
        };
        // SAFETY: the caller's promise.
        unsafe { self.neighbourhood.copy_listed(self.number, direction, 0..len, list) }
    }

    fn count(&self, direction: Direction, len: usize) {
        self.neighbourhood.window_bytes[direction as usize].fetch_add(len as u64, Relaxed);
    }
}

/// The entries of a list that lie from its byte `start` on.
struct Cursor<'a> {
    rest: &'a [iovec],
    start: usize,
}

impl Cursor<'_> {
    /// Lists as many as it can of the `most` bytes at `offset`, which never falls, and says how many that is.
    fn list(&mut self, list: &mut List, offset: usize, most: usize) -> usize {
        while let Some((first, rest)) = self.rest.split_first()
            && self.start + first.iov_len <= offset
        {
            (self.rest, self.start) = (rest, self.start + first.iov_len);
        }
        list.clear();
        let (mut skip, mut listed) = (offset - self.start, 0);
        for entry in self.rest.iter().take(LIST) {
            let iov_len = (entry.iov_len - skip).min(most - listed);
            list.push(iovec { iov_base: entry.iov_base.wrapping_byte_add(std::mem::take(&mut skip)), iov_len });
            listed += iov_len;
            if listed == most {
                break;
            }
        }
        listed
    }
}
