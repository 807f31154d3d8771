//! Views that can be received into.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::{Lattice, Ranges, Selection, View, copy};
use crate::buffer::sealed;
use crate::error::{Result, error};
use crate::raw::Data;
use crate::{Buffer, BufferMut, Element};

/// A [`View`] that can be received into and changed. The elements between its own are never touched.
///
/// ```
/// use ironrail::ViewMut;
/// # ironrail::run(|world| {
/// let mut cells = [0; 6];
/// let mut matrix = ViewMut::new(&mut cells, [2, 3])?;
/// world.send(&[7, 8], 0, 0)?;
/// world.receive(&mut matrix.column_mut(2)?, 0, 0)?;
/// matrix[[1, 0]] = 5;
/// assert_eq!(cells, [0, 0, 7, 5, 0, 8]);
/// # Ok(()) }).unwrap();
/// ```
///
/// Each part borrows the whole, so for several at once use [`blocks_mut`](Self::blocks_mut):
///
/// ```compile_fail,E0502
/// # ironrail::run(|world| {
/// # let mut cells = [0; 6];
/// let mut matrix = ironrail::ViewMut::new(&mut cells, [2, 3])?;
/// world.send_receive(&matrix.row(0)?, 0, 0, &mut matrix.column_mut(0)?, 0, 0)?;
/// # Ok(()) });
/// ```
pub struct ViewMut<'a, T, const D: usize> {
    /// The start of the slice, of which only the selected elements are borrowed.
    slice: *mut T,
    /// It picks no element twice.
    selection: Selection<D>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it is an exclusive reference to some `T`s.
unsafe impl<T: Send, const D: usize> Send for ViewMut<'_, T, D> {}
// SAFETY: as above.
unsafe impl<T: Sync, const D: usize> Sync for ViewMut<'_, T, D> {}

impl<'a, T: Element, const D: usize> ViewMut<'a, T, D> {
    /// As [`View::new`].
    pub fn new(slice: &'a mut [T], shape: [usize; D]) -> Result<Self> {
        let selection = Lattice::dense(slice.len(), shape)?.into();
        Ok(ViewMut { slice: slice.as_mut_ptr(), selection, borrow: PhantomData })
    }

    /// As [`View::strided`], but each axis must step over all that those with smaller strides reach, so that no element
    /// is in the view twice.
    pub fn strided(slice: &'a mut [T], shape: [usize; D], strides: [usize; D]) -> Result<Self> {
        let selection = Lattice::strided(slice.len(), size_of::<T>(), shape, strides)?.distinct()?.into();
        Ok(ViewMut { slice: slice.as_mut_ptr(), selection, borrow: PhantomData })
    }

    /// # Safety
    /// The lattice was made from this view's, which is borrowed exclusively for as long as the part lives, and no other
    /// part has any of its elements.
    unsafe fn part<const E: usize>(&self, lattice: Lattice<E>) -> ViewMut<'_, T, E> {
        ViewMut { slice: self.slice, selection: lattice.into(), borrow: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; D] {
        self.selection.lattice.shape
    }

    /// The same elements, to read.
    pub fn as_view(&self) -> View<'_, T, D> {
        // SAFETY: the result borrows this view.
        unsafe { View::from_lattice(self.slice, self.selection.lattice) }
    }

    /// As [`View::block`].
    pub fn block(&self, ranges: impl Ranges<D>) -> Result<View<'_, T, D>> {
        self.as_view().block(ranges)
    }

    /// As [`View::block`], to write.
    pub fn block_mut(&mut self, ranges: impl Ranges<D>) -> Result<ViewMut<'_, T, D>> {
        self.blocks_mut([ranges]).map(|[block]| block)
    }

    /// Several blocks at once, or an error if two overlap. Some can be in transit while the program works on others.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut cells = [0, 1, 2, 0, 3, 4];
    /// let mut grid = ironrail::ViewMut::new(&mut cells, [2, 3])?;
    /// let [mut halo, edge] = grid.blocks_mut([(.., 0), (.., 2)])?;
    /// world.send_receive(&edge, 0, 0, &mut halo, 0, 0)?;
    ///
    /// assert!(grid.blocks_mut([(.., 0..2), (.., 1..3)]).is_err());
    /// assert_eq!(cells, [2, 1, 2, 4, 3, 4]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn blocks_mut<const N: usize>(&mut self, blocks: [impl Ranges<D>; N]) -> Result<[ViewMut<'_, T, D>; N]> {
        let blocks = self.selection.lattice.disjoint_blocks(&blocks.map(|ranges| ranges.within(self.shape())))?;
        // SAFETY: the blocks share no index, and different indices are different elements.
        Ok(blocks.map(|block| unsafe { self.part(block) }))
    }

    /// As [`View::tiles`], to write. See [`gather_each`](crate::Communicator::gather_each).
    pub fn tiles_mut(&mut self, counts: [usize; D]) -> Result<Vec<ViewMut<'_, T, D>>> {
        // SAFETY: tiles share no index, and different indices are different elements.
        Ok(self.selection.lattice.tiles(counts)?.map(|tile| unsafe { self.part(tile) }).collect())
    }

    /// As [`View::transposed`], to write.
    pub fn transposed_mut(&mut self) -> ViewMut<'_, T, D> {
        // SAFETY: it is the only part.
        unsafe { self.part(self.selection.lattice.transposed()) }
    }

    /// Unpacks `source`, which may be a view of another shape but must have as many elements.
    pub fn copy_from(&mut self, source: &(impl Buffer<Element = T> + ?Sized)) -> Result<()> {
        let (given, shape) = (source.element_count(), self.shape());
        if given != self.selection.lattice.len() {
            return Err(error!(Count, "the source has {given} elements, which do not make the shape {shape:?}"));
        }
        // SAFETY: this view is borrowed exclusively, so the source has none of its elements.
        unsafe { copy(source.data(), self.selection.of(self.slice)) };
        Ok(())
    }
}

impl<T: Element> ViewMut<'_, T, 2> {
    /// One row of a matrix.
    pub fn row(&self, row: usize) -> Result<View<'_, T, 1>> {
        self.as_view().row(row)
    }

    /// One column of a matrix.
    pub fn column(&self, column: usize) -> Result<View<'_, T, 1>> {
        self.as_view().column(column)
    }

    /// One row of a matrix, to write.
    pub fn row_mut(&mut self, row: usize) -> Result<ViewMut<'_, T, 1>> {
        // SAFETY: it is the only part.
        Ok(unsafe { self.part(self.selection.lattice.line(0, row)?) })
    }

    /// One column of a matrix, to write.
    pub fn column_mut(&mut self, column: usize) -> Result<ViewMut<'_, T, 1>> {
        // SAFETY: it is the only part.
        Ok(unsafe { self.part(self.selection.lattice.line(1, column)?) })
    }
}

/// Panics outside the view, as a slice does.
impl<T: Element, const D: usize> Index<[usize; D]> for ViewMut<'_, T, D> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: [usize; D]) -> &T {
        // SAFETY: `place` gives only the lattice's elements.
        unsafe { &*self.slice.add(self.selection.lattice.place(index)) }
    }
}

impl<T: Element, const D: usize> IndexMut<[usize; D]> for ViewMut<'_, T, D> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: [usize; D]) -> &mut T {
        // SAFETY: `place` gives only the lattice's elements.
        unsafe { &mut *self.slice.add(self.selection.lattice.place(index)) }
    }
}

impl<T: Element + fmt::Debug, const D: usize> fmt::Debug for ViewMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_view().fmt(f)
    }
}

impl<T: Element, const D: usize> Buffer for ViewMut<'_, T, D> {
    type Element = T;
}

impl<T: Element, const D: usize> BufferMut for ViewMut<'_, T, D> {}

// SAFETY: the data is the elements that the view borrows.
unsafe impl<T: Element, const D: usize> sealed::Buffer for ViewMut<'_, T, D> {
    fn data(&self) -> Data<'_> {
        self.selection.of(self.slice)
    }

    fn element_count(&self) -> usize {
        self.selection.lattice.len()
    }
}

// SAFETY: as above, borrowed exclusively; and any bytes make an `Element`.
unsafe impl<T: Element, const D: usize> sealed::BufferMut for ViewMut<'_, T, D> {
    fn data_mut(&mut self) -> Data<'_> {
        self.selection.of(self.slice)
    }
}
