//! Buffered sends.
//!
//! The attached buffer is a budget: each message is charged its length until it has left, and is copied to the heap.
//! So the space never fragments, and a send succeeds whenever the standard's model implementation would.

use std::collections::VecDeque;
use std::task::Poll;

use ironrail_datatype::Buffer;
use ironrail_transport::{self as transport, Endpoint, Mode, Route, Task};

use super::data::packed_copy;
use super::{CommId, Request, Runtime};
use crate::error::{Error, Result, error};

/// What a message is charged beyond its length. No binding's `MPI_BSEND_OVERHEAD` may be less.
pub const BSEND_OVERHEAD: usize = 64;

/// The room that a program gives to buffered sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// `MPI_BUFFER_AUTOMATIC`: as much as they need.
    Automatic,
    /// A buffer of the program's.
    Memory {
        /// Where it is. It is only kept to be given back.
        address: usize,
        /// Its length in bytes.
        size: i64,
    },
}

/// The buffered messages that have not left yet.
#[derive(Default)]
pub(super) struct Outbox {
    attachment: Option<Attachment>,
    /// Oldest first.
    parcels: VecDeque<Parcel>,
    /// The sum of the parcels' charges.
    charged: usize,
    /// How many parcels there have ever been.
    posted: u64,
    /// How many parcels the last sweep left.
    survivors: usize,
    /// Kept for the next flush, since the send that met it has long returned.
    failure: Option<Box<transport::Error>>,
}

struct Parcel {
    number: u64,
    bytes: Vec<u8>,
    request: transport::Request,
}

impl Outbox {
    /// Frees every parcel that has left.
    fn sweep(&mut self, endpoint: &Endpoint) {
        for _ in 0..self.parcels.len() {
            let Some(parcel) = self.parcels.pop_front() else { break };
            if parcel.request.is_complete() {
                self.charged -= parcel.bytes.len() + BSEND_OVERHEAD;
                self.failure = self.failure.take().or(endpoint.wait(parcel.request).err());
            } else {
                self.parcels.push_back(parcel);
            }
        }
        self.survivors = self.parcels.len();
    }

    fn check_room(&self, len: usize) -> Result<()> {
        match self.attachment {
            Some(Attachment::Automatic) => Ok(()),
            Some(Attachment::Memory { size, .. }) if self.charged + len + BSEND_OVERHEAD <= size as usize => Ok(()),
            Some(Attachment::Memory { size, .. }) => Err(error!(
                Buffer,
                "a buffered send of {len} bytes does not fit in the attached buffer of {size}, of which {} are in use; \
                 attach a larger one, with MPI_BSEND_OVERHEAD for each message, or MPI_BUFFER_AUTOMATIC",
                self.charged
            )),
            None => Err(error!(Buffer, "a buffered send of {len} bytes needs a buffer; call MPI_Buffer_attach first")),
        }
    }
}

impl Runtime {
    /// `MPI_Buffer_attach`.
    pub fn attach_buffer(&self, attachment: Attachment) -> Result<()> {
        match attachment {
            Attachment::Memory { size, .. } if size < 0 => {
                return Err(error!(Arg, "the buffer's size, {size}, is negative"));
            }
            Attachment::Memory { address: 0, size } if size > 0 => {
                return Err(error!(Buffer, "the buffer is null but its size is {size}"));
            }
            _ => {}
        }
        let mut outbox = self.outbox.lock();
        if outbox.attachment.is_some() {
            return Err(error!(Buffer, "a buffer is already attached; call MPI_Buffer_detach first"));
        }
        outbox.attachment = Some(attachment);
        Ok(())
    }

    /// `MPI_Buffer_detach`: waits for the buffered messages to leave, and gives back what was attached, if anything was.
    pub fn detach_buffer(&self) -> Result<Option<Attachment>> {
        let attachment = self.outbox.lock().attachment.take();
        self.flush_buffer().map(|()| attachment)
    }

    /// `MPI_Buffer_flush`: waits for the messages buffered so far to leave.
    pub fn flush_buffer(&self) -> Result<()> {
        let end = self.outbox.lock().posted;
        self.endpoint.wait_until(|| self.have_left(end));
        self.end_flush().map_err(Error::transport)
    }

    /// `MPI_Buffer_iflush`.
    pub fn start_flush_buffer(&'static self) -> Request {
        let flush = Flush { runtime: self, end: self.outbox.lock().posted };
        Request::of_send(self.endpoint.spawn(Box::new(flush)), CommId::NONE)
    }

    /// Whether the parcels numbered below `end` have left. Never waits for the lock: its holder may be making progress,
    /// and so be the caller.
    fn have_left(&self, end: u64) -> bool {
        self.outbox.try_lock().is_some_and(|outbox| {
            outbox.parcels.iter().take_while(|parcel| parcel.number < end).all(|parcel| parcel.request.is_complete())
        })
    }

    fn end_flush(&self) -> transport::Result<()> {
        let mut outbox = self.outbox.lock();
        outbox.sweep(&self.endpoint);
        outbox.failure.take().map_or(Ok(()), Err)
    }

    /// # Safety
    /// `buffer` is readable.
    #[inline(never)]
    pub(super) unsafe fn send_buffered(&self, route: Route, buffer: Buffer) -> Result<()> {
        let mut outbox = self.outbox.lock();
        if outbox.check_room(buffer.len()).is_err() {
            // The receivers' answers may be waiting to be read.
            while self.endpoint.progress() && !outbox.parcels.iter().all(|parcel| parcel.request.is_complete()) {}
            outbox.sweep(&self.endpoint);
            outbox.check_room(buffer.len())?;
        } else if outbox.parcels.len() >= 2 * outbox.survivors {
            outbox.sweep(&self.endpoint);
        }
        // SAFETY: the caller's promise.
        let mut bytes = unsafe { packed_copy(buffer) }?;
        let copy = Buffer::bytes(bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the parcel keeps the copy until the request is complete.
        let request = unsafe { self.endpoint.start_send(route, copy, Mode::Standard) };
        let number = outbox.posted;
        outbox.posted += 1;
        outbox.charged += bytes.len() + BSEND_OVERHEAD;
        outbox.parcels.push_back(Parcel { number, bytes, request });
        drop(outbox);
        // Nobody will wait for this send, so it must not be left waiting for company.
        self.endpoint.progress();
        Ok(())
    }
}

struct Flush {
    runtime: &'static Runtime,
    end: u64,
}

impl Task for Flush {
    fn advance(&mut self, _: &Endpoint) -> Poll<transport::Result<()>> {
        if self.runtime.have_left(self.end) { Poll::Ready(self.runtime.end_flush()) } else { Poll::Pending }
    }
}
