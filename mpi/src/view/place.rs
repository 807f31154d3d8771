//! Where in a window an access goes.

use super::{Lattice, Ranges};
use crate::error::{Result, error};
use crate::raw::Datatype;

/// Elements of a window: a `usize` is the index of the first of a run, and a [`Strided`] picks a column, a face or a
/// block.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a place in a window", note = "give a `usize` or a `Strided`")]
pub trait Place: sealed::Place {}

impl<P: sealed::Place> Place for P {}

pub(crate) mod sealed {
    use super::{Datatype, Result};

    pub trait Place {
        /// Calls `access` with the first index, a count and a datatype that together pick `len` elements.
        fn pick<R>(
            &self,
            element: &Datatype,
            len: usize,
            access: impl FnOnce(usize, usize, &Datatype) -> Result<R>,
        ) -> Result<R>;
    }
}

impl sealed::Place for usize {
    #[inline(always)]
    fn pick<R>(
        &self,
        element: &Datatype,
        len: usize,
        access: impl FnOnce(usize, usize, &Datatype) -> Result<R>,
    ) -> Result<R> {
        access(*self, len, element)
    }
}

/// Elements of a window, seen as an array with `D` axes. It is to a window what a [`View`](crate::View) is to a slice.
///
/// ```
/// use ironrail::{Lock, Strided};
/// # ironrail::run(|world| {
/// let matrix = world.allocate_window::<i32>(2 * 3)?;
/// let column = Strided::block([2, 3], (.., 1))?;
/// matrix.lock(0, Lock::Exclusive, |target| target.put(&[7, 8], column))?;
/// assert_eq!(matrix.local().to_vec(), [0, 7, 0, 0, 8, 0]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Strided<const D: usize> {
    start: usize,
    shape: [usize; D],
    strides: [usize; D],
}

impl<const D: usize> Strided<D> {
    /// Element `[i, j]` has the index `start + i * strides[0] + j * strides[1]`. An access fails if strides overlap or
    /// interleave.
    pub fn new(start: usize, shape: [usize; D], strides: [usize; D]) -> Self {
        Strided { start, shape, strides }
    }

    /// The part that `ranges` names, such as `(1..5, 0)`, of an array of this shape that begins at index 0.
    pub fn block(shape: [usize; D], ranges: impl Ranges<D>) -> Result<Self> {
        let Some(len) = shape.into_iter().try_fold(1, usize::checked_mul) else {
            return Err(error!(Count, "the shape {shape:?} has more elements than a window can hold"));
        };
        let Lattice { start, shape, strides } = Lattice::dense(len, shape)?.block(&ranges.within(shape))?;
        Ok(Strided { start, shape, strides })
    }

    /// The same, `elements` further on.
    pub fn shifted(self, elements: usize) -> Self {
        Strided { start: self.start.saturating_add(elements), ..self }
    }
}

impl<const D: usize> sealed::Place for Strided<D> {
    fn pick<R>(
        &self,
        element: &Datatype,
        len: usize,
        access: impl FnOnce(usize, usize, &Datatype) -> Result<R>,
    ) -> Result<R> {
        let size = element.extent() as usize;
        let lattice = Lattice::strided(isize::MAX as usize / size, size, self.shape, self.strides)?.distinct()?;
        if lattice.len() != len {
            return Err(error!(Count, "the buffer has {len} elements, which do not make the shape {:?}", self.shape));
        }
        match lattice.datatype(element) {
            Some(datatype) => access(self.start, 1, &datatype),
            None => access(self.start, len, element),
        }
    }
}
