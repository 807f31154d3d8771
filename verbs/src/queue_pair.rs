//! What queue pairs of every kind and state have in common.

use std::ptr::null_mut;
use std::{fmt, io};

use ibverbs_sys::{
    ibv_qp, ibv_qp_attr, ibv_qp_attr_mask, ibv_qp_cap, ibv_qp_init_attr, ibv_qp_state, ibv_qp_type, ibv_recv_wr,
    ibv_send_wr,
};

use crate::error::check_range;
use crate::handle::Handle;
use crate::library::status;
use crate::request::{Chained, Post, post_chain};
use crate::{
    CompletionQueue, Context, LocalPort, PostError, PostFailure, ProtectionDomain, ReceiveRequest, Result,
    SharedReceiveQueue,
};

/// Names a queue pair on its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueuePairNumber(pub u32);

impl fmt::Display for QueuePairNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The sizes of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capacity {
    /// Outstanding sends, writes, reads and atomics. Default 64.
    pub send_depth: u32,
    /// Outstanding receives; ignored with a shared receive queue. Default 64.
    pub receive_depth: u32,
    /// Entries in a send's list. Default 1.
    pub send_sges: u32,
    /// Entries in a receive's list; ignored with a shared receive queue. Default 1.
    pub receive_sges: u32,
    /// Bytes in an inline request. This one is a wish: a device that cannot meet it grants fewer. Default 64.
    pub inline_len: u32,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { send_depth: 64, receive_depth: 64, send_sges: 1, receive_sges: 1, inline_len: 64 }
    }
}

/// How to create a queue pair.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct QueuePairOptions<'a> {
    /// Where sends, writes, reads and atomics complete.
    pub send_completions: &'a CompletionQueue,
    /// Where receives complete.
    pub receive_completions: &'a CompletionQueue,
    /// A queue to take receives from, instead of one of its own.
    pub shared_receives: Option<&'a SharedReceiveQueue>,
    /// The least sizes wanted.
    pub capacity: Capacity,
}

impl<'a> QueuePairOptions<'a> {
    /// The default sizes, completing on these queues, which may be the same.
    pub fn new(send_completions: &'a CompletionQueue, receive_completions: &'a CompletionQueue) -> Self {
        Self { send_completions, receive_completions, shared_receives: None, capacity: Capacity::default() }
    }

    /// Checks the options against the device, and gives the sizes to ask for.
    fn validate(&self, context: &Context) -> Result<ibv_qp_cap> {
        let (wanted, limits) = (self.capacity, context.limits());
        context.check_owns(self.send_completions.context())?;
        context.check_owns(self.receive_completions.context())?;
        check_range("the depth of a send queue", wanted.send_depth, 1, limits.max_queue_depth)?;
        check_range("the number of entries in a send", wanted.send_sges, 1, limits.max_sges)?;
        let (max_recv_wr, max_recv_sge) = if let Some(shared) = self.shared_receives {
            context.check_owns(shared.context())?;
            (0, 0)
        } else {
            check_range("the depth of a receive queue", wanted.receive_depth, 0, limits.max_queue_depth)?;
            check_range("the number of entries in a receive", wanted.receive_sges, 1, limits.max_sges)?;
            (wanted.receive_depth, wanted.receive_sges)
        };
        let (max_send_wr, max_send_sge) = (wanted.send_depth, wanted.send_sges);
        Ok(ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data: wanted.inline_len })
    }
}

/// The part common to [`PreparedQueuePair`](crate::PreparedQueuePair), [`RcQueuePair`](crate::RcQueuePair) and
/// [`UdQueuePair`](crate::UdQueuePair), which all dereference to it.
///
/// Dropping a queue pair abandons its outstanding requests: they never complete, and their buffers are free.
#[derive(Debug)]
pub struct QueuePair {
    handle: Handle<ibv_qp>,
    post_send: Post<ibv_qp, ibv_send_wr>,
    post_receive: Post<ibv_qp, ibv_recv_wr>,
    number: QueuePairNumber,
    capacity: Capacity,
    shared_receives: Option<SharedReceiveQueue>,
    _completions: [CompletionQueue; 2],
    domain: ProtectionDomain,
}

impl QueuePair {
    pub(crate) fn create(
        domain: &ProtectionDomain,
        port: &LocalPort,
        qp_type: ibv_qp_type::Type,
        options: &QueuePairOptions<'_>,
    ) -> Result<Self> {
        let context = domain.context();
        let library = context.library();
        context.check_owns(&port.context)?;
        let wanted = options.validate(context)?;
        let post_send = context.operation("posting sends", |operations| operations.post_send)?;
        let post_receive = context.operation("posting receives", |operations| operations.post_recv)?;
        let (handle, granted) = with_most_inline(wanted.max_inline_data, |max_inline_data| {
            let mut attributes = ibv_qp_init_attr {
                qp_context: null_mut(),
                send_cq: options.send_completions.as_ptr(),
                recv_cq: options.receive_completions.as_ptr(),
                srq: options.shared_receives.map_or(null_mut(), SharedReceiveQueue::as_ptr),
                cap: ibv_qp_cap { max_inline_data, ..wanted },
                qp_type,
                sq_sig_all: 0,
            };
            // SAFETY: the domain and the queues are alive and of one context, and the new queue pair is ours.
            unsafe { Handle::new((library.ibv_create_qp)(domain.as_ptr(), &mut attributes), library.ibv_destroy_qp) }
                .map(|handle| (handle, attributes.cap))
        })
        .map_err(|cause| context.refused(format!("create a queue pair with {:?}", options.capacity), cause))?;
        Ok(Self {
            // SAFETY: the queue pair is valid, and its number never changes.
            number: QueuePairNumber(unsafe { (*handle.as_ptr()).qp_num }),
            handle,
            post_send,
            post_receive,
            capacity: Capacity {
                send_depth: granted.max_send_wr,
                receive_depth: granted.max_recv_wr,
                send_sges: granted.max_send_sge,
                receive_sges: granted.max_recv_sge,
                inline_len: granted.max_inline_data,
            },
            shared_receives: options.shared_receives.cloned(),
            _completions: [options.send_completions.clone(), options.receive_completions.clone()],
            domain: domain.clone(),
        })
    }

    /// The number that completions and peers know the queue pair by.
    #[inline]
    pub fn number(&self) -> QueuePairNumber {
        self.number
    }

    /// The sizes that the device granted.
    #[inline]
    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    /// Posts receives, in order: to the shared receive queue, if the queue pair has one.
    ///
    /// # Safety
    /// Each buffer must stay registered and otherwise unused until its receive completes or its queue is destroyed.
    #[inline]
    pub unsafe fn post_receive(&self, requests: &mut [ReceiveRequest<'_>]) -> Result<(), PostError> {
        match &self.shared_receives {
            // SAFETY: the caller vouches for the buffers.
            Some(shared) => unsafe { shared.post_receive(requests) },
            // Providers may allocate no queue at all for a depth of zero.
            None if self.capacity.receive_depth == 0 && !requests.is_empty() => {
                Err(PostError { accepted: 0, cause: PostFailure::Full })
            }
            // SAFETY: the queue pair is alive and has a receive queue, and the caller vouches for the buffers.
            None => unsafe { post_chain(self.post_receive, self.handle.as_ptr(), requests) },
        }
    }

    /// Moves to the error state, for good. Outstanding requests complete as
    /// [`Flushed`](crate::CompletionStatus::Flushed), except receives in a shared queue.
    pub fn shut_down(&self) -> Result<()> {
        self.modify(attributes(ibv_qp_state::IBV_QPS_ERR), ibv_qp_attr_mask(0))
            .map_err(|cause| self.context().refused(format!("shut down queue pair {}", self.number), cause))
    }

    /// # Safety
    /// The requests suit the queue pair's type, and their buffers may be used until they complete.
    #[inline]
    pub(crate) unsafe fn post_send<R: Chained<Raw = ibv_send_wr>>(&self, requests: &mut [R]) -> Result<(), PostError> {
        // SAFETY: the queue pair is alive, and the caller vouches for the rest.
        unsafe { post_chain(self.post_send, self.handle.as_ptr(), requests) }
    }

    /// Moves to the state in `attributes`, setting those in `mask`.
    pub(crate) fn modify(&self, mut attributes: ibv_qp_attr, mask: ibv_qp_attr_mask) -> io::Result<()> {
        let mask = (mask | ibv_qp_attr_mask::IBV_QP_STATE).0 as _;
        // SAFETY: the queue pair is alive.
        status(unsafe { (self.context().library().ibv_modify_qp)(self.handle.as_ptr(), &mut attributes, mask) })
    }

    pub(crate) fn shares_receives(&self) -> bool {
        self.shared_receives.is_some()
    }

    pub(crate) fn as_ptr(&self) -> *mut ibv_qp {
        self.handle.as_ptr()
    }

    pub(crate) fn domain(&self) -> &ProtectionDomain {
        &self.domain
    }

    pub(crate) fn context(&self) -> &Context {
        self.domain.context()
    }
}

/// Blank attributes for a move to `state`.
pub(crate) fn attributes(state: ibv_qp_state::Type) -> ibv_qp_attr {
    ibv_qp_attr { qp_state: state, ..Default::default() }
}

/// Calls `create` with the largest inline size, up to `wanted`, that it accepts. No attribute gives that limit.
fn with_most_inline<T>(wanted: u32, mut create: impl FnMut(u32) -> io::Result<T>) -> io::Result<T> {
    if let Ok(created) = create(wanted) {
        return Ok(created);
    }
    let (mut best, mut accepted, mut refused) = (create(0)?, 0, wanted);
    while refused - accepted > 1 {
        let middle = accepted.midpoint(refused);
        match create(middle) {
            Ok(created) => (best, accepted) = (created, middle),
            Err(_) => refused = middle,
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inline_limit_is_found_exactly() {
        for limit in [0, 1, 80, 220, 512] {
            for wanted in [0, 1, 64, 512, u32::MAX] {
                let create = |len| if len <= limit { Ok(len) } else { Err(io::ErrorKind::InvalidInput.into()) };
                assert_eq!(with_most_inline(wanted, create).unwrap(), wanted.min(limit));
            }
        }
    }

    #[test]
    fn a_failure_that_is_not_about_inline_data_is_reported() {
        let outcome = with_most_inline::<()>(64, |_| Err(io::ErrorKind::OutOfMemory.into()));
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::OutOfMemory);
    }
}
