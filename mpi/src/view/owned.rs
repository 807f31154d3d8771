//! Views that a request can own.

use std::ops::{Deref, DerefMut};

use super::{Lattice, Ranges, Selection};
use crate::buffer::sealed;
use crate::raw::Data;
use crate::{Buffer, BufferMut, Contiguous, OwnedBuffer, Result};

/// A `Vec` or an `Arc<[T]>`, of which one block is the message: a [`View`](crate::View) for a
/// [`Request`](crate::Request) or a [`Persistent`](crate::Persistent) to own. It dereferences to the whole slice.
///
/// ```
/// use ironrail::OwnedView;
/// # ironrail::run(|world| {
/// let last_column = OwnedView::new(vec![0; 6], [2, 3], (.., 2))?;
/// let request = world.start_receive(last_column, 0, 0)?;
/// world.send(&[7, 8], 0, 0)?;
/// assert_eq!(request.wait()?.0.into_inner(), [0, 0, 7, 0, 0, 8]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct OwnedView<B, const D: usize> {
    /// It is lent out only as a slice, so it keeps its length.
    whole: B,
    selection: Selection<D>,
}

impl<B: OwnedBuffer + Contiguous, const D: usize> OwnedView<B, D> {
    /// The [`block`](crate::View::block) that `ranges` names, in `whole` seen as an array of `shape`.
    pub fn new(whole: B, shape: [usize; D], ranges: impl Ranges<D>) -> Result<Self> {
        let lattice = Lattice::dense(whole.element_count(), shape)?.block(&ranges.within(shape))?;
        Ok(OwnedView { whole, selection: lattice.into() })
    }

    /// Gives back the whole.
    pub fn into_inner(self) -> B {
        self.whole
    }
}

impl<B: Deref, const D: usize> Deref for OwnedView<B, D> {
    type Target = B::Target;

    fn deref(&self) -> &B::Target {
        &self.whole
    }
}

impl<B: DerefMut, const D: usize> DerefMut for OwnedView<B, D> {
    fn deref_mut(&mut self) -> &mut B::Target {
        &mut self.whole
    }
}

impl<B: OwnedBuffer + Contiguous, const D: usize> Buffer for OwnedView<B, D> {
    type Element = B::Element;
}

impl<B: OwnedBuffer + Contiguous + BufferMut, const D: usize> BufferMut for OwnedView<B, D> {}

impl<B: OwnedBuffer + Contiguous, const D: usize> OwnedBuffer for OwnedView<B, D> {}

// SAFETY: the data is part of the whole's, which is one run.
unsafe impl<B: OwnedBuffer + Contiguous, const D: usize> sealed::Buffer for OwnedView<B, D> {
    fn data(&self) -> Data<'_> {
        self.selection.of::<B::Element>(self.whole.data().address.cast())
    }

    fn element_count(&self) -> usize {
        self.selection.lattice.len()
    }
}

// SAFETY: as above, and a block of a dense array picks no element twice.
unsafe impl<B: OwnedBuffer + Contiguous + BufferMut, const D: usize> sealed::BufferMut for OwnedView<B, D> {
    fn data_mut(&mut self) -> Data<'_> {
        self.selection.of::<B::Element>(self.whole.data_mut().address.cast())
    }
}
