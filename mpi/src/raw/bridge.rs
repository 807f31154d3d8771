//! From the safe API's types to this layer's, for a crate that adds to the safe API.

use super::{Comm, Data, Datatype, Info, Request};
use crate::buffer::sealed::{Buffer, BufferMut};
use crate::{Communicator, Element, OwnedBuffer};

/// The communicator behind one of the safe API.
///
/// # Safety
/// Nothing that is reached through it is used after `'mpi`.
pub unsafe fn comm<'a>(comm: &'a Communicator<'_>) -> &'a Comm {
    &comm.raw
}

/// The keys and values.
pub fn info(info: &crate::Info) -> &Info {
    &info.0
}

/// How a `T` lies in memory.
pub fn datatype<T: Element>() -> &'static Datatype {
    T::datatype()
}

/// Memory that may be read while it is borrowed.
pub fn data(buffer: &(impl crate::Buffer + ?Sized)) -> Data<'_> {
    Buffer::data(buffer)
}

/// Memory that may be overwritten while it is borrowed.
pub fn data_mut(buffer: &mut (impl crate::BufferMut + ?Sized)) -> Data<'_> {
    BufferMut::data_mut(buffer)
}

/// A request that holds `buffer` until `request` is complete.
///
/// # Safety
/// `request` is of `comm`'s runtime, which lasts for `'mpi`, and uses no memory of the program's but `buffer`'s.
pub unsafe fn request<'mpi, B: OwnedBuffer>(comm: &Comm, request: Request, buffer: B) -> crate::Request<'mpi, B> {
    crate::Request::new(comm.runtime(), request, buffer)
}
