//! The two ways in which an array of any rank is passed.

use std::slice;

use super::sentinel;

/// How many elements lie along an axis, and how many bytes apart.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub len: usize,
    pub stride: isize,
}

/// The head of a descriptor, which three words for each axis follow.
pub(crate) trait Array: Sized {
    /// Of its first element, or C's sentinel.
    fn address(&self) -> *mut u8;

    fn element_len(&self) -> usize;

    fn rank(&self) -> u8;

    /// The last axis of an array of assumed size has a negative length, which becomes 0. Such an array is contiguous.
    fn axis(&self, words: [isize; 3]) -> Axis;

    /// Its axes, the fastest first, if it has gaps.
    #[inline]
    unsafe fn gapped(this: *const Self) -> Option<Vec<Axis>> {
        // SAFETY: the module's contract.
        let (head, dimensions) = unsafe { (&*this, slice::from_raw_parts(this.add(1).cast(), (*this).rank().into())) };
        let axes = || dimensions.iter().map(|&words| head.axis(words));
        let extend =
            |dense: isize, axis: Axis| (axis.len == 1 || axis.stride == dense).then(|| dense * axis.len as isize);
        let is_empty = || head.element_len() == 0 || axes().any(|axis| axis.len == 0);
        (axes().try_fold(head.element_len() as isize, extend).is_none() && !is_empty()).then(|| axes().collect())
    }
}

/// gfortran's own.
#[repr(C)]
pub(crate) struct Descriptor {
    base: *mut u8,
    offset: usize,
    element_len: usize,
    version: i32,
    rank: u8,
    type_code: u8,
    attribute: u16,
    /// The bytes in a unit of stride.
    span: isize,
}

impl Array for Descriptor {
    #[inline(always)]
    fn address(&self) -> *mut u8 {
        sentinel::buffer(self.base)
    }

    #[inline(always)]
    fn element_len(&self) -> usize {
        self.element_len
    }

    #[inline(always)]
    fn rank(&self) -> u8 {
        self.rank
    }

    #[inline(always)]
    fn axis(&self, [stride, lower, upper]: [isize; 3]) -> Axis {
        Axis { len: (upper - lower + 1).max(0) as usize, stride: stride * self.span }
    }
}

/// `CFI_cdesc_t`, which a procedure with `BIND(C)` gets.
#[allow(dead_code, reason = "MPICH's modules have no such procedure")]
#[repr(C)]
pub(crate) struct StandardDescriptor {
    base: *mut u8,
    element_len: usize,
    version: i32,
    rank: u8,
    attribute: u8,
    type_code: u16,
}

impl Array for StandardDescriptor {
    #[inline(always)]
    fn address(&self) -> *mut u8 {
        sentinel::buffer(self.base)
    }

    #[inline(always)]
    fn element_len(&self) -> usize {
        self.element_len
    }

    #[inline(always)]
    fn rank(&self) -> u8 {
        self.rank
    }

    #[inline(always)]
    fn axis(&self, [_lower, extent, stride]: [isize; 3]) -> Axis {
        Axis { len: extent.max(0) as usize, stride }
    }
}
