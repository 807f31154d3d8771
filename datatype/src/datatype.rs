//! The description of one element of a message.

use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::layout::Layout;
use crate::signature::Signature;
use crate::{Error, Primitive};

/// How one element lies in memory: MPI's type map.
///
/// A type is in its normal form from the moment it is made, and never changes. Clones share it and are equal; types
/// made apart are not.
#[derive(PartialEq, Eq)]
#[repr(transparent)]
pub struct Datatype {
    /// A primitive's static layout, or one count of an `Arc`.
    layout: NonNull<Layout>,
}

// SAFETY: it is a `&'static Layout` or an `Arc<Layout>`, and a layout is `Send` and `Sync`.
unsafe impl Send for Datatype where Layout: Send + Sync {}
// SAFETY: as for `Send`.
unsafe impl Sync for Datatype where Layout: Send + Sync {}

impl Datatype {
    /// Untyped bytes.
    pub const BYTE: Datatype = Datatype::primitive(Primitive::Byte);

    /// A predefined type. It has no reference count to keep.
    #[inline]
    pub const fn primitive(primitive: Primitive) -> Datatype {
        Datatype { layout: NonNull::from_ref(primitive.layout()) }
    }

    pub(crate) fn derived(layout: Layout) -> Datatype {
        assert!(layout.predefined.is_none());
        Datatype { layout: NonNull::new(Arc::into_raw(Arc::new(layout)).cast_mut()).expect("an Arc is never null") }
    }

    /// The representation, if this is a predefined type.
    #[inline]
    pub const fn as_primitive(&self) -> Option<Primitive> {
        self.layout().predefined
    }

    /// The primitive that all the data is made of, if there is data and only one.
    #[inline]
    pub const fn sole_primitive(&self) -> Option<Primitive> {
        if let Signature::Sole(primitive) = self.layout().signature { Some(primitive) } else { None }
    }

    /// A number that this type and its clones have, and no other type of this process ever has. It is not 0.
    #[inline]
    pub const fn id(&self) -> u64 {
        self.layout().id
    }

    /// The bytes of data in one element, gaps left out.
    #[inline]
    pub const fn size(&self) -> usize {
        self.layout().bounds.size
    }

    /// The distance in bytes from one element to the next.
    #[inline]
    pub const fn extent(&self) -> isize {
        self.layout().extent
    }

    /// Where an element begins, relative to its address.
    #[inline]
    pub const fn lower_bound(&self) -> isize {
        self.layout().lower_bound
    }

    /// Where an element ends, relative to its address.
    #[inline]
    pub const fn upper_bound(&self) -> isize {
        self.lower_bound() + self.extent()
    }

    /// The distance from an element's first byte of data to just past its last.
    #[inline]
    pub const fn true_extent(&self) -> isize {
        self.layout().bounds.high - self.layout().bounds.low
    }

    /// Where an element's first byte of data lies, relative to its address.
    #[inline]
    pub const fn true_lower_bound(&self) -> isize {
        self.layout().bounds.low
    }

    /// The offsets from the first element's address within which the data of `count` elements lies. Fails if they
    /// would hold or span more than `isize::MAX` bytes.
    #[inline]
    pub fn span(&self, count: usize) -> Result<Range<isize>, Error> {
        self.layout().check_count(count)?;
        Ok(self.layout().span(count))
    }

    /// Whether any number of elements form one run of bytes, which begins at the true lower bound.
    #[inline]
    pub const fn is_contiguous(&self) -> bool {
        self.layout().run_counts > self.layout().max_count
    }

    /// The elements in `len` packed bytes (`MPI_Get_count`), or `None` if the bytes end inside one.
    #[inline]
    pub fn count_in(&self, len: usize) -> Option<usize> {
        len.is_multiple_of(self.size()).then(|| len.checked_div(self.size()).unwrap_or(0))
    }

    /// The basic values in `len` packed bytes (`MPI_Get_elements`), or `None` if the bytes end inside one. A pair
    /// holds two, and a complex number is one.
    pub fn basic_elements_in(&self, len: usize) -> Option<usize> {
        match self.size() {
            0 => self.count_in(len),
            _ => Some(self.layout().signature.prefix(len, |tally| tally.len)?.basic_elements),
        }
    }

    /// The digest of the types in the first `len` packed bytes of any number of elements.
    pub fn stamp(&self, len: usize) -> crate::Stamp {
        self.layout().signature.stamp(len)
    }

    /// The packed bytes that `basic_elements` basic values take (`MPI_Status_set_elements`), or `None` on overflow.
    pub fn len_of_basic_elements(&self, basic_elements: usize) -> Option<usize> {
        match self.size() {
            0 => Some(0),
            _ => Some(self.layout().signature.prefix(basic_elements, |tally| tally.basic_elements)?.len),
        }
    }

    #[inline]
    pub(crate) const fn layout(&self) -> &Layout {
        // SAFETY: the layout is static, or this value keeps it alive.
        unsafe { self.layout.as_ref() }
    }

    /// The pointer that this type is made of.
    #[inline]
    pub(crate) const fn as_raw(&self) -> NonNull<Layout> {
        self.layout
    }
}

impl Clone for Datatype {
    #[inline]
    fn clone(&self) -> Datatype {
        if self.as_primitive().is_none() {
            // SAFETY: a derived type's pointer came from `Arc::into_raw`, and `self` owns a count.
            unsafe { Arc::increment_strong_count(self.layout.as_ptr()) };
        }
        Datatype { layout: self.layout }
    }
}

impl Drop for Datatype {
    #[inline]
    fn drop(&mut self) {
        if self.as_primitive().is_none() {
            // SAFETY: a derived type's pointer came from `Arc::into_raw`, and `self` owns a count.
            unsafe { Arc::decrement_strong_count(self.layout.as_ptr()) };
        }
    }
}

impl From<Primitive> for Datatype {
    #[inline]
    fn from(primitive: Primitive) -> Datatype {
        Datatype::primitive(primitive)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_primitive(), self.sole_primitive()) {
            (Some(primitive), _) => primitive.fmt(f),
            (None, Some(primitive)) => write!(f, "derived ({} bytes of {primitive:?})", self.size()),
            (None, None) => write!(f, "derived ({} bytes of several types)", self.size()),
        }
    }
}
