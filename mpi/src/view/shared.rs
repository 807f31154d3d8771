//! Views that can be sent.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Index;

use super::{Lattice, Ranges, Selection, copy};
use crate::buffer::sealed::{self, BufferMut as _};
use crate::raw::Data;
use crate::{Buffer, Element, Result};

/// Elements of a slice, seen as an array with `D` axes. Sending one sends its elements in order, with the last axis
/// varying fastest; they can be received into any buffer of as many. [`ViewMut`](crate::ViewMut) is for receiving.
///
/// ```
/// use ironrail::View;
/// # ironrail::run(|world| {
/// let cells = [11, 12, 13, 21, 22, 23];
/// let matrix = View::new(&cells, [2, 3])?;
/// world.send(&matrix.column(1)?, 0, 0)?;
/// assert_eq!(world.receive_vec::<i32>(0, 0)?.0, [12, 22]);
///
/// assert_eq!(matrix.block((.., 1..))?.to_vec(), [12, 13, 22, 23]);
/// assert_eq!(matrix.transposed().to_vec(), [11, 21, 12, 22, 13, 23]);
/// assert!(matrix.column(3).is_err());
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct View<'a, T, const D: usize> {
    /// The start of the slice, of which only the selected elements are borrowed.
    slice: *const T,
    selection: Selection<D>,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: it is a shared reference to some `T`s.
unsafe impl<T: Sync, const D: usize> Send for View<'_, T, D> {}
// SAFETY: as above.
unsafe impl<T: Sync, const D: usize> Sync for View<'_, T, D> {}

impl<'a, T: Element, const D: usize> View<'a, T, D> {
    /// All of `slice`, whose length must be the product of `shape`. The last axis varies fastest, as in C.
    pub fn new(slice: &'a [T], shape: [usize; D]) -> Result<Self> {
        // SAFETY: the lattice is checked against the slice.
        Ok(unsafe { View::from_lattice(slice.as_ptr(), Lattice::dense(slice.len(), shape)?) })
    }

    /// The view whose element `[i, j]` is `slice[i * strides[0] + j * strides[1]]`, if all of those exist.
    ///
    /// ```
    /// let identity = [1, 0, 0, 0, 1, 0, 0, 0, 1];
    /// let diagonal = ironrail::View::strided(&identity, [3], [4])?;
    /// assert_eq!(diagonal.to_vec(), [1, 1, 1]);
    /// # ironrail::Result::<()>::Ok(())
    /// ```
    pub fn strided(slice: &'a [T], shape: [usize; D], strides: [usize; D]) -> Result<Self> {
        let lattice = Lattice::strided(slice.len(), size_of::<T>(), shape, strides)?;
        // SAFETY: the lattice was checked against the slice.
        Ok(unsafe { View::from_lattice(slice.as_ptr(), lattice) })
    }

    /// # Safety
    /// The lattice's elements may be read for `'a`.
    pub(super) unsafe fn from_lattice(slice: *const T, lattice: Lattice<D>) -> Self {
        View { slice, selection: lattice.into(), borrow: PhantomData }
    }

    /// The view of a lattice that was made from this one's.
    fn part<const E: usize>(&self, lattice: Lattice<E>) -> View<'a, T, E> {
        // SAFETY: its elements are among this view's.
        unsafe { View::from_lattice(self.slice, lattice) }
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; D] {
        self.selection.lattice.shape
    }

    /// The part that `ranges` names, such as `(1..5, 0)`.
    pub fn block(&self, ranges: impl Ranges<D>) -> Result<Self> {
        Ok(self.part(self.selection.lattice.block(&ranges.within(self.shape()))?))
    }

    /// Cuts the view into a grid of blocks, `counts[axis]` along each axis, and gives them row by row. Where an axis
    /// does not divide evenly, the first blocks are one longer. See
    /// [`scatter_each`](crate::Communicator::scatter_each).
    pub fn tiles(&self, counts: [usize; D]) -> Result<Vec<Self>> {
        Ok(self.selection.lattice.tiles(counts)?.map(|tile| self.part(tile)).collect())
    }

    /// The same elements, with the axes in reverse order.
    pub fn transposed(&self) -> Self {
        self.part(self.selection.lattice.transposed())
    }

    /// Packs the elements into a new vector.
    pub fn to_vec(&self) -> Vec<T> {
        let mut vector = vec![T::zero(); self.selection.lattice.len()];
        // SAFETY: the vector is new, and as long as the view.
        unsafe { copy(self.selection.of(self.slice), vector.data_mut()) };
        vector
    }
}

impl<'a, T: Element> View<'a, T, 2> {
    /// One row of a matrix.
    pub fn row(&self, row: usize) -> Result<View<'a, T, 1>> {
        Ok(self.part(self.selection.lattice.line(0, row)?))
    }

    /// One column of a matrix.
    pub fn column(&self, column: usize) -> Result<View<'a, T, 1>> {
        Ok(self.part(self.selection.lattice.line(1, column)?))
    }
}

/// Panics outside the view, as a slice does.
impl<T: Element, const D: usize> Index<[usize; D]> for View<'_, T, D> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: [usize; D]) -> &T {
        // SAFETY: `place` gives only the lattice's elements.
        unsafe { &*self.slice.add(self.selection.lattice.place(index)) }
    }
}

impl<T: Element + fmt::Debug, const D: usize> fmt::Debug for View<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("shape", &self.shape()).field("elements", &self.to_vec()).finish()
    }
}

impl<T: Element, const D: usize> Buffer for View<'_, T, D> {
    type Element = T;
}

// SAFETY: the data is the elements that the view borrows.
unsafe impl<T: Element, const D: usize> sealed::Buffer for View<'_, T, D> {
    fn data(&self) -> Data<'_> {
        self.selection.of(self.slice)
    }

    fn element_count(&self) -> usize {
        self.selection.lattice.len()
    }
}
