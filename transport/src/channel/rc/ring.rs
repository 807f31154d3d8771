//! Rings in the receiver's memory, which one sender fills with RDMA writes.
//!
//! ```text
//!  0                                        LINES
//!  | consumed | frame | frame | free ...      | overhang |
//!             ^ head          ^ tail
//! ```
//! A frame starts on a line. One that would wrap runs on into the overhang instead, so each is one write. Nothing is
//! ever cleared: a frame has arrived when its checksum is right, in whatever order the adapter placed its bytes.

use std::sync::atomic::{Ordering, fence};

use super::credit::advance;
use super::frame::{self, FRAME_HEADER, FrameHeader};
use super::memory::Pinned;
use crate::fabric::{Fabric, Fault, Remote, Rights};

const LINE: usize = 64;
const LINES: u32 = 512;

/// Beyond this, two passes of the checksum cost more than the receive completion that a ring saves.
pub(super) const MAX_RING_FRAME: usize = 2048;

/// The memory that a ring locks.
pub(super) const RING_BYTES: usize = (LINES as usize * LINE + MAX_RING_FRAME).next_multiple_of(4096);

fn lines(len: usize) -> u32 {
    len.div_ceil(LINE) as u32
}

fn offset(position: u32) -> usize {
    (position % LINES) as usize * LINE
}

/// The sender's end.
pub(super) struct RingWriter {
    base: Remote,
    head: u32,
    tail: u32,
}

impl RingWriter {
    pub fn new(base: Remote) -> RingWriter {
        RingWriter { base, head: 0, tail: 0 }
    }

    #[inline]
    pub fn fits(&self, len: usize) -> bool {
        len <= MAX_RING_FRAME && self.tail.wrapping_sub(self.head) + lines(len) <= LINES
    }

    /// Takes the room for a frame that [fits](Self::fits).
    #[inline]
    pub fn claim(&mut self, len: usize) -> Remote {
        let at = self.base.offset(offset(self.tail));
        self.tail = self.tail.wrapping_add(lines(len));
        at
    }

    #[inline]
    pub fn release(&mut self, consumed: u32) {
        advance(&mut self.head, consumed);
    }
}

/// The receiver's end.
pub(super) struct RingReader<F: Fabric> {
    memory: Pinned<F>,
    head: u32,
    /// The last `head` that the sender was told.
    told: u32,
}

impl<F: Fabric> RingReader<F> {
    pub fn new(fabric: &F) -> Result<RingReader<F>, Fault> {
        Ok(RingReader { memory: Pinned::new(fabric, RING_BYTES, Rights::RemoteWrite)?, head: 0, told: 0 })
    }

    pub fn base(&self) -> Remote {
        self.memory.remote()
    }

    /// Consumes the frame with this number, if all of it has arrived.
    ///
    /// # Safety
    /// The frame must not be used after the next [`tell`](Self::tell), nor outlive the ring.
    #[inline]
    pub unsafe fn take<'a>(&mut self, sequence: u64, salt: u64) -> Option<&'a [u8]> {
        // SAFETY: the offset is within the ring.
        let at = unsafe { self.memory.start().add(offset(self.head)) };
        let header = at.cast::<FrameHeader>();
        // SAFETY: a line is aligned and longer than a header. The adapter may be writing, hence volatile.
        if unsafe { (&raw const (*header).sequence).read_volatile() } != sequence as u16 {
            return None;
        }
        // SAFETY: as above.
        let FrameHeader { checksum, len, .. } = unsafe { header.read_volatile() };
        if !(FRAME_HEADER..=MAX_RING_FRAME).contains(&len.into()) {
            return None;
        }
        fence(Ordering::Acquire);
        // SAFETY: the overhang keeps the bytes within the ring. Any that are still changing feed only the checksum, which
        // then fails; once it passes they keep their values until the sender is told.
        let frame = unsafe { std::slice::from_raw_parts(at, len.into()) };
        if frame::checksum(frame, salt ^ sequence) != checksum {
            return None;
        }
        self.head = self.head.wrapping_add(lines(frame.len()));
        Some(frame)
    }

    /// Whether no frame has come, so that the sender may not know of the ring.
    pub fn is_unused(&self) -> bool {
        self.head == 0
    }

    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.head.wrapping_sub(self.told) >= LINES / 2
    }

    /// The count of consumed lines, for a receipt.
    #[inline]
    pub fn tell(&mut self) -> u32 {
        self.told = self.head;
        self.head
    }
}
