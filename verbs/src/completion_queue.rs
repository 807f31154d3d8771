//! Completion queues, and the channels that wake a sleeper when one fills.

use std::ffi::c_int;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use ibverbs_sys::{ibv_comp_channel, ibv_cq, ibv_wc};

use crate::error::check_range;
use crate::handle::{Handle, prepare_for_polling};
use crate::library::status;
use crate::{Completion, Context, Error, QueueId, Result};

/// A descriptor ([`AsFd`], non-blocking and close-on-exec) that becomes readable when an armed queue gains a
/// completion. Clones share it.
///
/// To sleep without missing one: [`arm`](CompletionQueue::arm), poll once more, wait for the descriptor, then call
/// [`next_event`](Self::next_event) until it returns `None`.
#[derive(Clone, Debug)]
pub struct CompletionChannel(Arc<Channel>);

#[derive(Debug)]
struct Channel {
    handle: Handle<ibv_comp_channel>,
    context: Context,
}

/// Where requests report their outcomes. Clones share it.
///
/// A queue that overflows is dead, so give it room for every request that can be outstanding: even unsignalled ones
/// complete when they fail.
#[derive(Clone, Debug)]
pub struct CompletionQueue(Arc<Queue>);

#[derive(Debug)]
struct Queue {
    handle: Handle<ibv_cq>,
    poll: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    notify: unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int,
    channel: Option<CompletionChannel>,
    context: Context,
}

impl Context {
    /// Creates a completion channel.
    pub fn completion_channel(&self) -> Result<CompletionChannel> {
        let library = self.library();
        let refused = |cause| self.refused("create a completion channel", cause);
        // SAFETY: the context is open, and the new channel is ours.
        let handle =
            unsafe { Handle::new((library.ibv_create_comp_channel)(self.as_ptr()), library.ibv_destroy_comp_channel) };
        let channel = CompletionChannel(Arc::new(Channel { handle: handle.map_err(refused)?, context: self.clone() }));
        prepare_for_polling(channel.as_fd()).map_err(refused)?;
        Ok(channel)
    }

    /// Creates a queue with room for at least `capacity` completions, which can wake a sleeper through `channel`.
    pub fn completion_queue(&self, capacity: u32, channel: Option<&CompletionChannel>) -> Result<CompletionQueue> {
        check_range("the capacity of a completion queue", capacity, 1, self.limits().max_completions)?;
        channel.map_or(Ok(()), |channel| self.check_owns(&channel.0.context))?;
        let poll = self.operation("polling for completions", |operations| operations.poll_cq)?;
        let notify = self.operation("completion events", |operations| operations.req_notify_cq)?;
        let library = self.library();
        let raw_channel = channel.map_or(null_mut(), |channel| channel.0.handle.as_ptr());
        // SAFETY: the context is open, the channel is null or one of its own, and the new queue is ours.
        let handle = unsafe {
            let queue = (library.ibv_create_cq)(self.as_ptr(), capacity as c_int, null_mut(), raw_channel, 0);
            Handle::new(queue, library.ibv_destroy_cq)
        }
        .map_err(|cause| self.refused(format!("create a completion queue of {capacity} entries"), cause))?;
        Ok(CompletionQueue(Arc::new(Queue { handle, poll, notify, channel: channel.cloned(), context: self.clone() })))
    }
}

impl CompletionChannel {
    /// Takes one event without blocking, and names the queue that raised it, which is no longer armed.
    pub fn next_event(&self) -> Result<Option<QueueId>> {
        let library = self.0.context.library();
        let (mut queue, mut tag) = (null_mut(), null_mut());
        // SAFETY: the channel is alive and both results are writable.
        match status(unsafe { (library.ibv_get_cq_event)(self.0.handle.as_ptr(), &mut queue, &mut tag) }) {
            Ok(()) => {
                // SAFETY: destroying the queue waits for this acknowledgement, so the queue still exists.
                unsafe { (library.ibv_ack_cq_events)(queue, 1) };
                Ok(Some(QueueId::of(queue)))
            }
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(cause) => Err(self.0.context.refused("read a completion event", cause)),
        }
    }
}

impl AsFd for CompletionChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the channel.
        unsafe { BorrowedFd::borrow_raw((*self.0.handle.as_ptr()).fd) }
    }
}

impl CompletionQueue {
    /// The name by which events refer to this queue.
    pub fn id(&self) -> QueueId {
        QueueId::of(self.as_ptr())
    }

    /// How many completions the queue holds.
    pub fn capacity(&self) -> u32 {
        // SAFETY: the queue is alive, and is never resized.
        unsafe { (*self.as_ptr()).cqe as u32 }
    }

    /// Moves as many completions as are ready and fit into `room`, and returns those.
    #[inline]
    pub fn poll<'a>(&self, room: &'a mut [Completion]) -> Result<&'a [Completion]> {
        let most = c_int::try_from(room.len()).unwrap_or(c_int::MAX);
        // SAFETY: the queue is alive, and `room` is an array of at least `most` `ibv_wc`s, which hold only integers.
        let count = unsafe { (self.0.poll)(self.as_ptr(), most, room.as_mut_ptr().cast()) };
        room.get(..count as usize).ok_or_else(|| self.poll_failed(count))
    }

    #[cold]
    fn poll_failed(&self, code: c_int) -> Error {
        self.0.context.refused("poll a completion queue", io::Error::other(format!("the provider returned {code}")))
    }

    /// Asks for one event on the channel when the next completion arrives. Those already queued raise none.
    pub fn arm(&self) -> Result<()> {
        self.notify(false)
    }

    /// Like [`arm`](Self::arm), but only for a failure or the receipt of a [solicited](crate::SendRequest::solicited)
    /// message. Soft-iWARP never raises these events for receives.
    pub fn arm_solicited(&self) -> Result<()> {
        self.notify(true)
    }

    fn notify(&self, solicited_only: bool) -> Result<()> {
        if self.0.channel.is_none() {
            return Err(self.0.context.unsupported("arming a completion queue that was created without a channel"));
        }
        // SAFETY: the queue is alive.
        status(unsafe { (self.0.notify)(self.as_ptr(), solicited_only.into()) })
            .map_err(|cause| self.0.context.refused("arm a completion queue", cause))
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut ibv_cq {
        self.0.handle.as_ptr()
    }
}
