//! The values that can be sent from and received into.

use std::ops::Deref;
use std::sync::Arc;

use crate::Element;
use crate::error::{Result, error};
use crate::raw::Data;

/// Memory that can be sent: one [`Element`]; an array, slice or vector of them; or a string, as its bytes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "send a number, or an array, slice or vector of numbers"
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
    note = "any bytes may arrive, so receive into a number, or an array, slice or vector of numbers"
)]
pub trait BufferMut: Buffer + sealed::BufferMut {}

/// A buffer that an operation can take and give back, because its elements stay where they are when it moves or is
/// leaked: a `Vec<T>`, or for sending to many ranks at once an `Arc<[T]>`.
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
    /// The data is readable for as long as the buffer is borrowed. It is one run of elements.
    pub unsafe trait Buffer {
        fn data(&self) -> Data<'static>;
    }

    /// # Safety
    /// The data may be overwritten with any bytes for as long as the buffer is borrowed. It is one run of elements.
    pub unsafe trait BufferMut {
        fn data_mut(&mut self) -> Data<'static>;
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

        // SAFETY: the data is the elements that the value holds or points to.
        unsafe impl<$($generics)*> sealed::Buffer for $type {
            #[inline]
            fn data(&self) -> Data<'static> {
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
            fn data_mut(&mut self) -> Data<'static> {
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
