//! Matched probes: looking at a message that no other receive can then take.

use std::mem;

use crate::buffer::{elements, room_for};
use crate::error::{Result, error};
use crate::raw::{self, Runtime};
use crate::{BufferMut, Communicator, Element, OwnedBuffer, Request, Source, Status, TagFilter};

/// A message that has arrived and is reserved for whoever holds this. Dropping it discards the message.
///
/// ```
/// # ironrail::run(|world| {
/// # world.send(&[1.5f32, 2.5], 0, 2)?;
/// let message = world.matched_probe(ironrail::Any, ironrail::Any)?;
/// match message.status().tag() {
///     Some(2) => assert_eq!(message.receive_vec::<f32>()?.0, [1.5, 2.5]),
///     _ => drop(message),
/// }
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "dropping a message discards it"]
pub struct Message<'mpi> {
    runtime: &'mpi Runtime,
    raw: raw::Message,
}

impl<'mpi> Communicator<'mpi> {
    /// Waits for a message, and reserves it.
    pub fn matched_probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Message<'mpi>> {
        Ok(Message { runtime: self.runtime(), raw: self.raw.claim(from.into().0, tag.into().0)? })
    }

    /// [`matched_probe`](Self::matched_probe), if a message has arrived.
    pub fn try_matched_probe(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Option<Message<'mpi>>> {
        Ok(self.raw.try_claim(from.into().0, tag.into().0)?.map(|raw| Message { runtime: self.runtime(), raw }))
    }
}

impl<'mpi> Message<'mpi> {
    /// The message's source, tag and length.
    pub fn status(&self) -> Status {
        Status(self.raw.status())
    }

    /// Receives it as [`Communicator::receive`] would.
    pub fn receive(mut self, buffer: &mut (impl BufferMut + ?Sized)) -> Result<Status> {
        // SAFETY: the call blocks, so the borrow outlasts the operation.
        unsafe { self.runtime.receive_message(self.take(), buffer.data_mut()) }.map(Status)
    }

    /// Receives it into a new vector. It must hold a whole number of `T`.
    pub fn receive_vec<T: Element>(mut self) -> Result<(Vec<T>, Status)> {
        let Some(count) = self.status().count::<T>() else {
            let (len, name) = (self.status().bytes(), std::any::type_name::<T>());
            return Err(error!(
                Type,
                "a message of {len} bytes is not a whole number of {name}; was it sent as another type?"
            ));
        };
        let mut vector = room_for::<T>(count)?;
        // SAFETY: the vector has room for `count` elements, and the call blocks.
        let status = unsafe { self.runtime.receive_message(self.take(), elements(vector.as_mut_ptr(), count)) }?;
        // SAFETY: so many elements were written, and any bytes make a `T`.
        unsafe { vector.set_len(count.min(status.len / T::datatype().size())) };
        Ok((vector, Status(status)))
    }

    /// Starts to receive it as [`Communicator::start_receive`] would.
    pub fn start_receive<B: OwnedBuffer + BufferMut>(mut self, mut buffer: B) -> Result<Request<'mpi, B>> {
        // SAFETY: the request keeps the buffer to itself until the operation is complete.
        let request = unsafe { self.runtime.start_receive_message(self.take(), buffer.data_mut()) }?;
        Ok(Request::new(self.runtime, request, buffer))
    }

    fn take(&mut self) -> raw::Message {
        mem::replace(&mut self.raw, raw::Message::NO_PROC)
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        self.runtime.discard(self.take());
    }
}
