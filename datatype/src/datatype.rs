//! The description of one element of a message.

use std::fmt;

use crate::Primitive;
use crate::layout::Layout;

/// How one element lies in memory.
#[derive(Clone, PartialEq, Eq)]
pub struct Datatype {
    layout: &'static Layout,
}

impl Datatype {
    /// Untyped bytes.
    pub const BYTE: Datatype = Datatype::primitive(Primitive::Byte);

    /// A predefined type. It has no reference count: making, cloning and dropping it are free.
    #[inline]
    pub const fn primitive(primitive: Primitive) -> Datatype {
        Datatype { layout: primitive.layout() }
    }

    /// The representation, if this is a predefined type.
    #[inline]
    pub const fn as_primitive(&self) -> Option<Primitive> {
        Some(self.layout.primitive)
    }

    /// The bytes of data in one element, gaps left out.
    #[inline]
    pub const fn size(&self) -> usize {
        self.layout.size
    }

    /// The distance in bytes from one element to the next.
    #[inline]
    pub const fn extent(&self) -> isize {
        self.layout.extent as isize
    }

    /// Where an element begins, relative to its address.
    #[inline]
    pub const fn lower_bound(&self) -> isize {
        0
    }

    /// The distance from an element's first byte of data to just past its last.
    #[inline]
    pub const fn true_extent(&self) -> isize {
        (self.layout.tail_offset + self.layout.size - self.layout.head) as isize
    }

    /// Where an element's first byte of data lies, relative to its address.
    #[inline]
    pub const fn true_lower_bound(&self) -> isize {
        0
    }

    /// Whether any number of elements form one run of bytes.
    #[inline]
    pub const fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The elements in `len` packed bytes (`MPI_Get_count`), or `None` if the bytes end inside one.
    #[inline]
    pub fn count_in(&self, len: usize) -> Option<usize> {
        len.is_multiple_of(self.size()).then(|| len / self.size())
    }

    /// The basic values in `len` packed bytes (`MPI_Get_elements`), or `None` if the bytes end inside one. A pair
    /// holds two, and a complex number is one.
    pub fn basic_elements_in(&self, len: usize) -> Option<usize> {
        let whole = len / self.size() * self.members();
        match len % self.size() {
            0 => Some(whole),
            rest => (rest == self.layout.head).then_some(whole + 1),
        }
    }

    /// The packed bytes that `basic_elements` basic values take (`MPI_Status_set_elements`), or `None` on overflow.
    pub fn len_of_basic_elements(&self, basic_elements: usize) -> Option<usize> {
        let whole = (basic_elements / self.members()).checked_mul(self.size())?;
        whole.checked_add(basic_elements % self.members() * self.layout.head)
    }

    fn members(&self) -> usize {
        if self.layout.head == self.layout.size { 1 } else { 2 }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &'static Layout {
        self.layout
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
        self.layout.primitive.fmt(f)
    }
}
