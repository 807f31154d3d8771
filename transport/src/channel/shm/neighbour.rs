//! Copies to and from the private memory of another rank of this host, for the layers above.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ironrail_datatype::Buffer;
use libc::iovec;

use super::neighbourhood::{Direction, LIST, List, Neighbourhood};

/// A rank whose memory the kernel lets this one copy. The copies need no engine, and nothing of that rank's CPU.
///
/// In each call, `there` has that rank's addresses. The bytes are in place when it returns.
#[derive(Clone)]
pub struct Neighbour {
    pub(super) neighbourhood: Arc<Neighbourhood>,
    pub(super) number: u16,
}

impl Neighbour {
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
