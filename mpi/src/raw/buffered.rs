//! Buffered sends.
//!
//! The attached buffer is a budget: each message is charged its length until it has left, and is copied to the heap.
//! So the space never fragments, and a send succeeds whenever the standard's model implementation would.

use std::collections::VecDeque;
use std::task::Poll;

use ironrail_datatype::Buffer;
use ironrail_transport::{self as transport, Endpoint, Mode, Route, Task};
use rustc_hash::FxHashMap;

use super::data::packed_copy;
use super::{Comm, CommId, Request, Runtime};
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
    /// By their owner: a communicator, a session's keeper, or none for the process.
    accounts: FxHashMap<CommId, Account>,
    /// Oldest first.
    parcels: VecDeque<Parcel>,
    /// How many parcels there have ever been.
    posted: u64,
    /// How many parcels the last sweep left.
    survivors: usize,
    /// Kept for the next flush, since the send that met it has long returned.
    failure: Option<Box<transport::Error>>,
}

#[derive(Default)]
struct Account {
    attachment: Option<Attachment>,
    /// The sum of its parcels' charges.
    charged: usize,
}

struct Parcel {
    number: u64,
    owner: CommId,
    bytes: Vec<u8>,
    request: transport::Request,
}

impl Outbox {
    /// Frees every parcel that has left.
    fn sweep(&mut self, endpoint: &Endpoint) {
        for _ in 0..self.parcels.len() {
            let Some(parcel) = self.parcels.pop_front() else { break };
            if parcel.request.is_complete() {
                self.accounts.entry(parcel.owner).and_modify(|it| it.charged -= parcel.bytes.len() + BSEND_OVERHEAD);
                self.failure = self.failure.take().or(endpoint.wait(parcel.request).err());
            } else {
                self.parcels.push_back(parcel);
            }
        }
        self.survivors = self.parcels.len();
    }

    /// The first of `owners` that has a buffer, if there is room in that.
    fn payer(&self, owners: [CommId; 3], len: usize) -> Result<CommId> {
        let attached = |owner| self.accounts.get(&owner).and_then(|it| Some((owner, it.attachment?, it.charged)));
        match owners.into_iter().find_map(attached) {
            Some((_, Attachment::Memory { size, .. }, charged)) if charged + len + BSEND_OVERHEAD > size as usize => {
                Err(error!(
                    Buffer,
                    "a buffered send of {len} bytes does not fit in the attached buffer of {size}, of which {charged} are \
                     in use; attach a larger one, with MPI_BSEND_OVERHEAD for each message, or MPI_BUFFER_AUTOMATIC"
                ))
            }
            Some((owner, ..)) => Ok(owner),
            None => Err(error!(Buffer, "a buffered send of {len} bytes needs a buffer; call MPI_Buffer_attach first")),
        }
    }
}

/// The place for the buffer of a communicator, a session or the process. A send uses the first of those that has one.
#[derive(Clone, Copy)]
pub struct Budget {
    runtime: &'static Runtime,
    owner: CommId,
}

impl Budget {
    /// `MPI_Buffer_attach`.
    pub fn attach(self, attachment: Attachment) -> Result<()> {
        match attachment {
            Attachment::Memory { size, .. } if size < 0 => {
                return Err(error!(Arg, "the buffer's size, {size}, is negative"));
            }
            Attachment::Memory { address: 0, size } if size > 0 => {
                return Err(error!(Buffer, "the buffer is null but its size is {size}"));
            }
            _ => {}
        }
        let mut outbox = self.runtime.outbox.lock();
        let place = &mut outbox.accounts.entry(self.owner).or_default().attachment;
        if place.is_some() {
            return Err(error!(Buffer, "a buffer is already attached; detach it first"));
        }
        *place = Some(attachment);
        Ok(())
    }

    /// `MPI_Buffer_detach`: waits for the buffered messages to leave, and gives back what was attached, if anything was.
    pub fn detach(self) -> Result<Option<Attachment>> {
        let attachment = self.runtime.outbox.lock().accounts.get_mut(&self.owner).and_then(|it| it.attachment.take());
        self.flush().map(|()| attachment)
    }

    /// `MPI_Buffer_flush`: waits for the messages buffered so far to leave.
    pub fn flush(self) -> Result<()> {
        self.runtime.flush_buffers_of(Some(self.owner))
    }

    /// `MPI_Buffer_iflush`.
    pub fn start_flush(self) -> Request {
        let flush = Flush { budget: self, end: self.runtime.outbox.lock().posted };
        Request::of_send(self.runtime.endpoint.spawn(Box::new(flush)), self.owner)
    }

    /// Its owner is being freed. The messages are copies, so they go on.
    pub(super) fn close(self) {
        self.runtime.outbox.lock().accounts.remove(&self.owner);
    }
}

impl Comm {
    /// The place for this communicator's own buffer.
    pub fn budget(&self) -> Budget {
        Budget { runtime: self.runtime(), owner: self.id }
    }
}

impl Runtime {
    /// The place for the process's buffer.
    pub fn budget(&'static self) -> Budget {
        Budget { runtime: self, owner: CommId::NONE }
    }

    pub(super) fn flush_all_buffers(&self) -> Result<()> {
        self.flush_buffers_of(None)
    }

    fn flush_buffers_of(&self, owner: Option<CommId>) -> Result<()> {
        let end = self.outbox.lock().posted;
        self.endpoint.wait_until(|| self.have_left(owner, end));
        self.end_flush().map_err(Error::transport)
    }

    /// Whether the parcels numbered below `end` have left: one owner's, or everybody's. Never waits for the lock: its
    /// holder may be making progress, and so be the caller.
    fn have_left(&self, owner: Option<CommId>, end: u64) -> bool {
        let is_out = |parcel: &Parcel| owner.is_some_and(|it| it != parcel.owner) || parcel.request.is_complete();
        self.outbox.try_lock().is_some_and(|it| it.parcels.iter().take_while(|parcel| parcel.number < end).all(is_out))
    }

    fn end_flush(&self) -> transport::Result<()> {
        let mut outbox = self.outbox.lock();
        outbox.sweep(&self.endpoint);
        outbox.failure.take().map_or(Ok(()), Err)
    }

    /// # Safety
    /// `buffer` is readable.
    #[inline(never)]
    pub(super) unsafe fn send_buffered(&self, route: Route, buffer: Buffer, origin: CommId) -> Result<()> {
        let owners = [origin, self.find(origin).map_or(CommId::NONE, |comm| comm.session()), CommId::NONE];
        let mut outbox = self.outbox.lock();
        if outbox.payer(owners, buffer.len()).is_err() {
            // The receivers' answers may be waiting to be read.
            while self.endpoint.progress() && !outbox.parcels.iter().all(|parcel| parcel.request.is_complete()) {}
            outbox.sweep(&self.endpoint);
        } else if outbox.parcels.len() >= 2 * outbox.survivors {
            outbox.sweep(&self.endpoint);
        }
        let owner = outbox.payer(owners, buffer.len())?;
        // SAFETY: the caller's promise.
        let mut bytes = unsafe { packed_copy(buffer) }?;
        let copy = Buffer::bytes(bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the parcel keeps the copy until the request is complete.
        let request = unsafe { self.endpoint.start_send(route, copy, Mode::Standard) };
        let number = outbox.posted;
        outbox.posted += 1;
        outbox.accounts.entry(owner).or_default().charged += bytes.len() + BSEND_OVERHEAD;
        outbox.parcels.push_back(Parcel { number, owner, bytes, request });
        drop(outbox);
        // Nobody will wait for this send, so it must not be left waiting for company.
        self.endpoint.progress();
        Ok(())
    }
}

struct Flush {
    budget: Budget,
    end: u64,
}

impl Task for Flush {
    fn advance(&mut self, _: &Endpoint) -> Poll<transport::Result<()>> {
        let Budget { runtime, owner } = self.budget;
        if runtime.have_left(Some(owner), self.end) { Poll::Ready(runtime.end_flush()) } else { Poll::Pending }
    }
}
