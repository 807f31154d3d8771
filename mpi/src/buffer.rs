//! The values that can be sent from and received into.

use std::ops::Deref;
use std::sync::Arc;

use crate::Element;
use crate::error::{Result, error};
use crate::raw::Data;

/// Memory that can be sent: one [`Element`]; an array, slice or vector of them; a [`View`](crate::View); or a
/// string, as its bytes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "send a number or a struct that derives `Element`, or an array, slice, vector or view of them"
)]
pub trait Buffer: sealed::Buffer {
    /// What it holds.
    type Element: Element;
}

/// Memory that can be received into. A vector keeps its length: see
/// [`receive_vec`](crate::Communicator::receive_vec) for a message of unknown size.
///
/// A string cannot be, because the bytes may not be UTF-8:
///
/// ```compile_fail,E0277
/// # ironrail::run(|world| {
/// world.receive(&mut String::from("abc"), 0, 0)?;
/// # Ok(()) });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received into",
    note = "receive into a number or a struct that derives `Element`, or an array, slice, vector or `ViewMut` of them"
)]
pub trait BufferMut: Buffer + sealed::BufferMut {}

/// A buffer whose elements follow one another: any but a view. Reductions need one, and so does the side of a
/// collective that is cut into a part for each rank.
///
/// ```compile_fail,E0277
/// # ironrail::run(|world| {
/// let column = ironrail::View::strided(&[1, 2, 3, 4], [2], [2])?;
/// world.all_reduce(&column, &mut [0; 2], ironrail::op::Sum)?;
/// # Ok(()) });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one run of elements",
    note = "pack a view with `to_vec`, or give a view for each rank to this collective's `_each` form"
)]
pub trait Contiguous: Buffer {}

/// A buffer that an operation can take and give back, because its elements stay where they are when it moves or is
/// leaked: a `Vec<T>`; for sending to many ranks at once, an `Arc<[T]>`; or an [`OwnedView`](crate::OwnedView) of one.
///
/// To start an operation on borrowed memory, use a [`Scope`](crate::Scope):
///
/// ```compile_fail,E0277
/// # ironrail::run(|world| {
/// let mut numbers = [0; 8];
/// std::mem::forget(world.start_receive(&mut numbers[..], 0, 0)?);
/// # Ok(()) });
/// ```
#[diagnostic::on_unimplemented(
    message = "a request cannot own `{Self}`",
    note = "give it a `Vec`, or lend the memory inside `Communicator::scope`"
)]
pub trait OwnedBuffer: Buffer + Deref + Send + 'static {}

pub(crate) mod sealed {
    use super::Data;

    /// # Safety
    /// The data is readable for as long as the buffer is borrowed. If the buffer is `Contiguous`, the data's type is
    /// that of one element.
    pub unsafe trait Buffer {
        fn data(&self) -> Data<'_>;

        #[inline]
        fn element_count(&self) -> usize {
            self.data().count as usize
        }
    }

    /// # Safety
    /// The data may be overwritten with any bytes for as long as the buffer is borrowed.
    pub unsafe trait BufferMut {
        fn data_mut(&mut self) -> Data<'_>;
    }
}

#[inline]
pub(crate) fn elements<T: Element>(first: *const T, len: usize) -> Data<'static> {
    Data::new(first.cast(), len as i64, T::datatype())
}

/// An empty vector with room for `len` elements. Another rank chose `len`, so failure is an error and not an abort.
pub(crate) fn room_for<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let no_room = |_| error!(NoMem, "no memory for the {len} elements of {} bytes that were sent", size_of::<T>());
    vector.try_reserve_exact(len).map_err(no_room)?;
    Ok(vector)
}

macro_rules! buffer {
    ([$($generics:tt)*] $type:ty, $element:ty, |$it:ident| $data:expr $(, $data_mut:expr)?) => {
        impl<$($generics)*> Buffer for $type {
            type Element = $element;
        }

        impl<$($generics)*> Contiguous for $type {}

        // SAFETY: the data is the elements that the value holds or points to.
        unsafe impl<$($generics)*> sealed::Buffer for $type {
            #[inline]
            fn data(&self) -> Data<'_> {
                let $it = self;
                $data
            }
        }

        buffer!(@mut [$($generics)*] $type, |$it| $($data_mut)?);
    };
    (@mut $generics:tt $type:ty, |$it:ident|) => {};
    (@mut [$($generics:tt)*] $type:ty, |$it:ident| $data_mut:expr) => {
        impl<$($generics)*> BufferMut for $type {}

        // SAFETY: as above, borrowed exclusively; and any bytes make an `Element`.
        unsafe impl<$($generics)*> sealed::BufferMut for $type {
            #[inline]
            fn data_mut(&mut self) -> Data<'_> {
                let $it = self;
                $data_mut
            }
        }
    };
}

buffer!([T: Element] T, T, |it| elements(it, 1), elements(&raw mut *it, 1));
buffer!([T: Element] [T], T, |it| elements(it.as_ptr(), it.len()), elements(it.as_mut_ptr(), it.len()));
buffer!([T: Element] &[T], T, |it| elements(it.as_ptr(), it.len()));
buffer!([T: Element] &mut [T], T, |it| elements(it.as_ptr(), it.len()), elements(it.as_mut_ptr(), it.len()));
buffer!([T: Element, const N: usize] [T; N], T, |it| elements(it.as_ptr(), N), elements(it.as_mut_ptr(), N));
buffer!([T: Element] Vec<T>, T, |it| elements(it.as_ptr(), it.len()), elements(it.as_mut_ptr(), it.len()));
buffer!([T: Element] Box<[T]>, T, |it| elements(it.as_ptr(), it.len()), elements(it.as_mut_ptr(), it.len()));
buffer!([T: Element] Arc<[T]>, T, |it| elements(it.as_ptr(), it.len()));
buffer!([] str, u8, |it| elements(it.as_ptr(), it.len()));
buffer!([] String, u8, |it| elements(it.as_ptr(), it.len()));

impl<T: Element> OwnedBuffer for Vec<T> {}
impl<T: Element> OwnedBuffer for Arc<[T]> {}
