//! Shared receive queues.

use std::sync::Arc;

use ibverbs_sys::{ibv_recv_wr, ibv_srq, ibv_srq_attr, ibv_srq_init_attr};

use crate::error::check_range;
use crate::handle::Handle;
use crate::library::status;
use crate::request::{Post, post_chain};
use crate::{Context, PostError, ProtectionDomain, QueueId, ReceiveRequest, Result};

/// `IBV_SRQ_LIMIT`.
const LIMIT: i32 = 2;

/// One pool of receives for many queue pairs. Clones share it.
///
/// Each receive completes on the receive completion queue of the queue pair that used it.
#[derive(Clone, Debug)]
pub struct SharedReceiveQueue(Arc<Queue>);

#[derive(Debug)]
struct Queue {
    handle: Handle<ibv_srq>,
    post: Post<ibv_srq, ibv_recv_wr>,
    depth: u32,
    domain: ProtectionDomain,
}

impl ProtectionDomain {
    /// Creates a queue for at least `depth` receives of up to `sges` entries each.
    pub fn shared_receive_queue(&self, depth: u32, sges: u32) -> Result<SharedReceiveQueue> {
        let context = self.context();
        let (library, limits) = (context.library(), context.limits());
        let post = context.operation("shared receive queues", |operations| {
            operations.post_srq_recv.filter(|_| limits.max_srqs > 0)
        })?;
        check_range("the depth of a shared receive queue", depth, 1, limits.max_srq_depth)?;
        check_range("the number of entries in a shared receive", sges, 1, limits.max_srq_sges)?;
        let mut attributes = ibv_srq_init_attr {
            attr: ibv_srq_attr { max_wr: depth, max_sge: sges, srq_limit: 0 },
            ..Default::default()
        };
        // SAFETY: the domain is alive, and the new queue is ours.
        let handle =
            unsafe { Handle::new((library.ibv_create_srq)(self.as_ptr(), &mut attributes), library.ibv_destroy_srq) }
                .map_err(|cause| context.refused(format!("create a shared receive queue of depth {depth}"), cause))?;
        Ok(SharedReceiveQueue(Arc::new(Queue { handle, post, depth: attributes.attr.max_wr, domain: self.clone() })))
    }
}

impl SharedReceiveQueue {
    /// The name by which events refer to this queue.
    pub fn id(&self) -> QueueId {
        QueueId::of(self.as_ptr())
    }

    /// How many receives the queue holds.
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// Posts receives, in order.
    ///
    /// # Safety
    /// Each buffer must stay registered and otherwise unused until its receive completes or the queue is destroyed.
    #[inline]
    pub unsafe fn post_receive(&self, requests: &mut [ReceiveRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the queue is alive, and the caller vouches for the buffers.
        unsafe { post_chain(self.0.post, self.as_ptr(), requests) }
    }

    /// Asks for one [`SrqLow`](crate::EventKind::SrqLow) event when fewer than `limit` receives remain.
    pub fn arm(&self, limit: u32) -> Result<()> {
        check_range("the limit of a shared receive queue", limit, 1, self.depth())?;
        let mut attributes = ibv_srq_attr { srq_limit: limit, ..Default::default() };
        // SAFETY: the queue is alive.
        status(unsafe { (self.context().library().ibv_modify_srq)(self.as_ptr(), &mut attributes, LIMIT) })
            .map_err(|cause| self.context().refused(format!("set a shared receive queue's limit to {limit}"), cause))
    }

    pub(crate) fn context(&self) -> &Context {
        self.0.domain.context()
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut ibv_srq {
        self.0.handle.as_ptr()
    }
}
