//! Strided views of slices: columns, faces and blocks that travel without being copied out first.

mod exclusive;
mod lattice;
mod owned;
mod place;
mod ranges;
mod shared;

use std::sync::OnceLock;

pub use self::exclusive::ViewMut;
use self::lattice::Lattice;
pub use self::owned::OwnedView;
pub use self::place::{Place, Strided};
pub use self::ranges::Ranges;
pub use self::shared::View;
use crate::Element;
use crate::buffer::elements;
use crate::raw::{Data, Datatype};

/// A lattice, and its datatype once a message has needed that. It is used with one type of element only.
#[derive(Clone, Debug)]
struct Selection<const D: usize> {
    lattice: Lattice<D>,
    datatype: OnceLock<Option<Datatype>>,
}

impl<const D: usize> From<Lattice<D>> for Selection<D> {
    fn from(lattice: Lattice<D>) -> Self {
        Selection { lattice, datatype: OnceLock::new() }
    }
}

impl<const D: usize> Selection<D> {
    /// What it picks of the slice that begins at `slice`.
    fn of<T: Element>(&self, slice: *const T) -> Data<'_> {
        let first = slice.wrapping_add(self.lattice.start);
        match self.datatype.get_or_init(|| self.lattice.datatype(T::datatype())) {
            Some(datatype) => Data::new(first.cast(), 1, datatype),
            None => elements(first, self.lattice.len()),
        }
    }
}

/// Copies between two buffers of as many elements of one type.
///
/// # Safety
/// `from` is readable, `to` is writable, and they have no byte in common.
#[inline]
pub(crate) unsafe fn copy(from: Data<'_>, to: Data<'_>) {
    let [from, to] = [from, to].map(|data| data.buffer().expect("a safe buffer is a valid one"));
    if !from.is_empty() {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from(&from) };
    }
}
