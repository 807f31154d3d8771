//! A buffer's memory as addresses, for those who move it without packing. Nothing here reads the memory, so it may be
//! a peer's.

use std::ops::Range;

use crate::Buffer;
use crate::geometry::{Runs, reach};

/// The (address, length) of each run of a [`Buffer`], in packed order. None is empty, and none begins where the one
/// before ends.
#[derive(Clone)]
pub struct Blocks<'a> {
    base: *mut u8,
    rest: Rest<'a>,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "listing blocks must not allocate")]
enum Rest<'a> {
    /// So many bytes at the base.
    Run(usize),
    Runs(Runs<'a>),
}

// SAFETY: it only computes addresses.
unsafe impl Send for Blocks<'_> {}

impl Iterator for Blocks<'_> {
    type Item = (*mut u8, usize);

    #[inline]
    fn next(&mut self) -> Option<(*mut u8, usize)> {
        match &mut self.rest {
            Rest::Run(0) => None,
            Rest::Run(len) => Some((self.base, std::mem::take(len))),
            Rest::Runs(runs) => runs.next().map(|run| (self.base.wrapping_offset(run.offset), run.len)),
        }
    }
}

impl Buffer {
    /// The runs from a packed offset to the end. There are none if the offset is beyond it.
    ///
    /// # Safety
    /// The datatype is alive for `'a`.
    #[inline]
    pub unsafe fn blocks<'a>(&self, offset: usize) -> Blocks<'a> {
        let len = self.len().saturating_sub(offset);
        // SAFETY: the caller's promise.
        match unsafe { self.layout() } {
            Some(layout) if len != 0 => {
                Blocks { base: self.base(), rest: Rest::Runs(Runs::new(&layout.endless, offset, len)) }
            }
            _ => Blocks { base: self.base().wrapping_add(offset), rest: Rest::Run(len) },
        }
    }

    /// The number of runs, in constant time. An element of which the buffer holds only a part counts in full.
    ///
    /// # Safety
    /// The datatype is alive.
    #[inline]
    pub unsafe fn block_count(&self) -> usize {
        // SAFETY: the caller's promise.
        match unsafe { self.layout() } {
            Some(layout) if !self.is_empty() => layout.runs(self.len().div_ceil(layout.bounds.size)),
            _ => usize::from(!self.is_empty()),
        }
    }

    /// The length over [`block_count`](Self::block_count), or 0 if there are no bytes.
    ///
    /// # Safety
    /// The datatype is alive.
    #[inline]
    pub unsafe fn mean_block_len(&self) -> usize {
        // SAFETY: the caller's promise.
        self.len().checked_div(unsafe { self.block_count() }).unwrap_or(0)
    }

    /// The addresses from the lowest byte of data to just past the highest, in constant time if the buffer holds whole
    /// elements. The gaps among them need not be mapped.
    ///
    /// # Safety
    /// The datatype is alive.
    #[inline]
    pub unsafe fn span(&self) -> Range<usize> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.layout() {
                Some(layout) if self.len().is_multiple_of(layout.bounds.size) => {
                    self.addresses(layout.span(self.len() / layout.bounds.size))
                }
                _ => self.span_of(0, self.len()),
            }
        }
    }

    /// [`span`](Self::span) for the `len` packed bytes at `offset`, in constant time for a vector.
    ///
    /// # Safety
    /// The datatype is alive.
    ///
    /// # Panics
    /// If the bytes are not within the buffer.
    #[inline]
    pub unsafe fn span_of(&self, offset: usize, len: usize) -> Range<usize> {
        assert!(offset <= self.len() && len <= self.len() - offset);
        // SAFETY: the caller's promise.
        self.addresses(match unsafe { self.layout() } {
            None => offset as isize..(offset + len) as isize,
            Some(_) if len == 0 => 0..0,
            Some(layout) => reach(&layout.endless, offset, len),
        })
    }

    #[inline]
    fn addresses(&self, offsets: Range<isize>) -> Range<usize> {
        let base = self.base().expose_provenance();
        base.wrapping_add_signed(offsets.start)..base.wrapping_add_signed(offsets.end)
    }
}
