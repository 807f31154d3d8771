//! The memory of a message, seen as a stream of packed bytes.

use std::mem::MaybeUninit;
use std::ptr;

use crate::layout::Layout;
use crate::{Datatype, Error};

/// Where a message's bytes lie.
///
/// Like a raw pointer, a buffer owns neither its memory nor its datatype, and only using it is unsafe.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
    /// `None` when the bytes are one run.
    gaps: Option<&'static Layout>,
}

// SAFETY: a buffer is only an address; each access to the memory is an unsafe call, whose caller rules out races.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

const _: () = assert!(size_of::<Buffer>() == 3 * size_of::<usize>());

impl Buffer {
    /// No bytes.
    pub const EMPTY: Buffer = Buffer::bytes(ptr::dangling_mut(), 0);

    /// `len` bytes in one run.
    #[inline]
    pub const fn bytes(base: *mut u8, len: usize) -> Buffer {
        Buffer { base, len, gaps: None }
    }

    /// `count` elements of `datatype`, the first at `base`. Fails if they would span more than `isize::MAX` bytes.
    #[inline]
    pub fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Result<Buffer, Error> {
        let layout = datatype.layout();
        if count > layout.max_count {
            return Err(Error::Overflow { count, extent: datatype.extent() });
        }
        Ok(Buffer { base, len: count * layout.size, gaps: (!layout.is_contiguous()).then_some(layout) })
    }

    /// The number of packed bytes.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte's address, if the bytes are one run. It may be null if the buffer is empty.
    #[inline]
    pub const fn contiguous(&self) -> Option<*mut u8> {
        if self.gaps.is_none() { Some(self.base) } else { None }
    }

    /// Copies the `len` packed bytes that begin at `offset` to `to`.
    ///
    /// # Safety
    /// `offset + len <= self.len()`, the buffer is readable, and `to` is `len` writable bytes outside it.
    #[inline]
    pub unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        debug_assert!(offset + len <= self.len);
        // SAFETY: the caller's promise.
        unsafe {
            match self.gaps {
                None => ptr::copy_nonoverlapping(self.base.add(offset), to, len),
                Some(layout) => gather(layout, self.base, offset, to, len),
            }
        }
    }

    /// Copies `len` bytes at `from` over the packed bytes that begin at `offset`. Gaps are not written.
    ///
    /// # Safety
    /// `offset + len <= self.len()`, the buffer is writable, and `from` is `len` readable bytes outside it.
    #[inline]
    pub unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        debug_assert!(offset + len <= self.len);
        // SAFETY: the caller's promise.
        unsafe {
            match self.gaps {
                None => ptr::copy_nonoverlapping(from, self.base.add(offset), len),
                Some(layout) => scatter(layout, self.base, offset, from, len),
            }
        }
    }

    /// Copies as many packed bytes as both buffers have. Gaps are not written.
    ///
    /// # Safety
    /// This buffer is writable, `source` is readable, and they do not overlap.
    #[inline]
    pub unsafe fn copy_from(&self, source: &Buffer) {
        let len = self.len.min(source.len);
        // SAFETY: the caller's promise; `len` is within both.
        unsafe {
            match (self.contiguous(), source.contiguous()) {
                (_, Some(from)) => self.unpack(0, from, len),
                (Some(to), None) => source.pack(0, to, len),
                (None, None) => self.repack(source, len),
            }
        }
    }

    /// Copies between two layouts with gaps, through a stage that stays in the first-level cache.
    #[inline(never)]
    unsafe fn repack(&self, source: &Buffer, len: usize) {
        const STAGE: usize = 4096;
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        for offset in (0..len).step_by(STAGE) {
            let piece = STAGE.min(len - offset);
            // SAFETY: the piece is within both buffers, as `copy_from` checked, and within the stage.
            unsafe {
                source.pack(offset, stage.as_mut_ptr().cast(), piece);
                self.unpack(offset, stage.as_ptr().cast(), piece);
            }
        }
    }
}

#[inline(never)]
unsafe fn gather(layout: &Layout, base: *const u8, offset: usize, to: *mut u8, len: usize) {
    // SAFETY: the runs lie within the range that `pack`'s caller vouched for.
    layout.for_each_run(offset, len, |memory, packed, run| unsafe { copy_run(base.add(memory), to.add(packed), run) });
}

#[inline(never)]
unsafe fn scatter(layout: &Layout, base: *mut u8, offset: usize, from: *const u8, len: usize) {
    // SAFETY: the runs lie within the range that `unpack`'s caller vouched for.
    layout
        .for_each_run(offset, len, |memory, packed, run| unsafe { copy_run(from.add(packed), base.add(memory), run) });
}

/// A whole member becomes one move, not a call to `memcpy`.
#[inline(always)]
unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every arm copies the `len` bytes that the caller vouched for.
    unsafe {
        match len {
            2 => ptr::copy_nonoverlapping(from, to, 2),
            4 => ptr::copy_nonoverlapping(from, to, 4),
            8 => ptr::copy_nonoverlapping(from, to, 8),
            16 => ptr::copy_nonoverlapping(from, to, 16),
            _ => ptr::copy_nonoverlapping(from, to, len),
        }
    }
}
