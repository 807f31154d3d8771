//! Memory for intermediate results.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::{Error, Result};

/// Fresh memory costs a page fault every 4 KiB and a registration, so a team keeps this much between calls.
const KEPT: usize = 16 << 20;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Only what a call writes is ever touched, so the gaps of a sparse type cost no pages.
#[derive(Default)]
pub(crate) struct Scratch(Vec<MaybeUninit<Line>>);

/// Equal slots of scratch memory, each aligned to a cache line.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    base: *mut u8,
    stride: usize,
}

// SAFETY: it is only an address, and each use of the memory is an unsafe call.
unsafe impl Send for Slots {}

impl Slots {
    pub const NONE: Slots = Slots { base: std::ptr::dangling_mut(), stride: 0 };

    #[inline]
    pub fn stride(self) -> usize {
        self.stride
    }

    #[inline]
    pub fn get(self, slot: u32) -> *mut u8 {
        self.base.wrapping_add(slot as usize * self.stride)
    }
}

impl Scratch {
    /// `count` slots, each with memory at these offsets from its address, valid until the next call of either method.
    #[inline]
    pub fn slots(&mut self, count: usize, offsets: Range<isize>) -> Result<Slots> {
        let start = offsets.start & -(size_of::<Line>() as isize);
        let lines = (offsets.end.wrapping_sub(start) as usize).div_ceil(size_of::<Line>());
        if lines.saturating_mul(count) > self.0.len() {
            self.grow(lines.saturating_mul(count))?;
        }
        let base = self.0.as_mut_ptr().cast::<u8>().wrapping_sub(start as usize);
        Ok(Slots { base, stride: lines.wrapping_mul(size_of::<Line>()) })
    }

    /// `count` slots of `len` bytes with nothing between them.
    #[inline]
    pub fn packed(&mut self, count: usize, len: usize) -> Result<Slots> {
        let whole = count.saturating_mul(len).min(isize::MAX as usize);
        Ok(Slots { stride: len, ..self.slots(1, 0..whole as isize)? })
    }

    /// Frees the memory if there is too much to keep.
    #[inline]
    pub fn trim(&mut self) {
        if self.0.len() > KEPT / size_of::<Line>() {
            self.0 = Vec::new();
        }
    }

    #[cold]
    fn grow(&mut self, lines: usize) -> Result<()> {
        self.0 = Vec::new();
        let len = lines.saturating_mul(size_of::<Line>());
        self.0.try_reserve_exact(lines).map_err(|_| Error::OutOfMemory { len }.boxed())?;
        // SAFETY: the lines were just reserved, and need no value.
        unsafe { self.0.set_len(lines) };
        Ok(())
    }
}
