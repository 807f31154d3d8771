//! The memory of a message, seen as a stream of packed bytes.

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use crate::geometry::{copy_run, gather, scatter};
use crate::layout::Layout;
use crate::{Datatype, Error};

/// Where a message's bytes lie.
///
/// Like a raw pointer, a buffer owns neither its memory nor its datatype, and only using it is unsafe. It is
/// *readable* or *writable* if its bytes of data are, and its datatype or a [`Hold`] on it is alive.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
    /// `None` when the bytes are one run. Otherwise the layout holds data.
    gaps: Option<NonNull<Layout>>,
}

/// Keeps a [`Buffer`]'s datatype alive. For a buffer that is one run, it is nothing.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    _datatype: Option<Datatype>,
}

impl Hold {
    /// Holds nothing.
    pub const NONE: Hold = Hold { _datatype: None };
}

// SAFETY: a buffer is only an address; each access to the memory is an unsafe call, whose caller rules out races.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

const _: () = assert!(size_of::<Buffer>() == 3 * size_of::<usize>() && size_of::<Hold>() == size_of::<usize>());

impl Buffer {
    /// No bytes.
    pub const EMPTY: Buffer = Buffer::bytes(ptr::dangling_mut(), 0);

    /// `len` bytes in one run.
    #[inline]
    pub const fn bytes(base: *mut u8, len: usize) -> Buffer {
        Buffer { base, len, gaps: None }
    }

    /// `count` elements of `datatype`, the first at `base`, which is null if the type holds absolute addresses. Fails
    /// if they would hold or span more than `isize::MAX` bytes.
    #[inline]
    pub fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Result<Buffer, Error> {
        let layout = datatype.layout();
        if count < layout.plain_counts {
            return Ok(Buffer::bytes(base, count * layout.bounds.size));
        }
        std::hint::cold_path();
        layout.check_count(count)?;
        let len = count * layout.bounds.size;
        Ok(match count < layout.run_counts {
            true => Buffer::bytes(base.wrapping_offset(layout.bounds.low), len),
            false => Buffer { base, len, gaps: Some(datatype.as_raw()) },
        })
    }

    /// The first `len` packed bytes of elements at `base`: a buffer as a peer describes it. Fails if their addresses
    /// would not exist.
    pub fn with_len(base: *mut u8, len: usize, datatype: &Datatype) -> Result<Buffer, Error> {
        let count = match datatype.size() {
            0 if len != 0 => return Err(Error::Malformed("it holds no data, but its message does")),
            size => len.div_ceil(size.max(1)),
        };
        let span = datatype.span(count)?;
        if [span.start, span.end].iter().any(|&offset| base.addr().checked_add_signed(offset).is_none()) {
            return Err(Error::Wraps { base: base.addr(), len });
        }
        Ok(Buffer::new(base, count, datatype)?.prefix(len))
    }

    /// The first `len` packed bytes, or all if there are fewer.
    #[inline]
    pub fn prefix(&self, len: usize) -> Buffer {
        Buffer { len: self.len.min(len), ..*self }
    }

    /// The same layout, `bytes` further on. The address wraps.
    #[inline]
    pub fn shifted(&self, bytes: usize) -> Buffer {
        Buffer { base: ptr::with_exposed_provenance_mut(self.base.expose_provenance().wrapping_add(bytes)), ..*self }
    }

    /// The address of the first element, or of the first byte if the bytes are one run.
    #[inline]
    pub const fn base(&self) -> *mut u8 {
        self.base
    }

    /// The type of the elements, unless the bytes are one run.
    ///
    /// # Safety
    /// The datatype is alive while the result is.
    #[inline]
    pub unsafe fn datatype(&self) -> Option<&Datatype> {
        // SAFETY: a datatype is nothing but this pointer, and the caller vouches for what it points to.
        self.gaps.as_ref().map(|layout| unsafe { &*ptr::from_ref(layout).cast::<Datatype>() })
    }

    /// Keeps the datatype alive, so that this buffer stays usable after the program has freed it.
    ///
    /// # Safety
    /// The datatype is alive now.
    #[inline]
    pub unsafe fn hold(&self) -> Hold {
        // SAFETY: the caller's promise.
        Hold { _datatype: unsafe { self.datatype() }.cloned() }
    }

    /// # Safety
    /// The datatype is alive for `'a`.
    #[inline]
    pub(crate) unsafe fn layout<'a>(&self) -> Option<&'a Layout> {
        // SAFETY: the caller's promise.
        self.gaps.map(|layout| unsafe { layout.as_ref() })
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
            match self.layout() {
                None => ptr::copy_nonoverlapping(self.base.add(offset), to, len),
                Some(layout) => gather(&layout.endless, self.base, offset, to, len),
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
            match self.layout() {
                None => copy_run(from, self.base.add(offset), len),
                Some(layout) => scatter(&layout.endless, self.base, offset, from, len),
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
