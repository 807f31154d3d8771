//! A queue pair together with the identifier that connects it.

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use ibverbs_sys::ibv_qp_attr_mask;
use ibverbs_sys::ibv_qp_state::{self, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};

use super::id::Id;
use super::library::Parameters;
use crate::library::status;
use crate::queue_pair::attributes;
use crate::rc::MOST_READS;
use crate::{PreparedQueuePair, RcQueuePair, RetryOptions, Transport};

/// A reliable queue pair that rdma_cm connects. Dropping it closes the connection.
///
/// The caller may send once it has been [accepted](super::Outcome::Accepted). The other end may send once it has received
/// something, since iWARP wants the caller to send first.
#[derive(Debug)]
pub struct Connection(pub(super) Arc<Joint>);

#[derive(Debug)]
pub(super) struct Joint {
    pub id: Id,
    pub queue_pair: RcQueuePair,
}

/// How many reads may be in flight each way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reads {
    pub incoming: u8,
    pub outgoing: u8,
}

impl Reads {
    pub const MOST: Self = Self { incoming: MOST_READS as u8, outgoing: MOST_READS as u8 };
}

impl Joint {
    pub fn new(id: Id, queue_pair: PreparedQueuePair) -> Arc<Self> {
        Arc::new(Self { id, queue_pair: queue_pair.entrust() })
    }

    fn is_iwarp(&self) -> bool {
        self.queue_pair.context().device().transport() == Transport::Iwarp
    }

    /// Sends the request, once the route is known. Its outcome is an event.
    pub fn connect(&self, greeting: &[u8]) -> io::Result<()> {
        self.enter(IBV_QPS_INIT, Reads::MOST)?;
        let mut parameters = self.parameters(greeting, Reads::MOST);
        // SAFETY: the identifier is alive, and the greeting is copied.
        status(unsafe { (self.id.channel.library.rdma_connect)(self.id.as_ptr(), &mut parameters) })
    }

    pub fn accept(&self, reply: &[u8], reads: Reads) -> io::Result<()> {
        self.make_ready(reads)?;
        let mut parameters = self.parameters(reply, reads);
        // SAFETY: the identifier is alive, and the reply is copied.
        status(unsafe { (self.id.channel.library.rdma_accept)(self.id.as_ptr(), &mut parameters) })
    }

    /// The caller's last step, on InfiniBand and RoCE.
    pub fn establish(&self) -> io::Result<()> {
        self.make_ready(Reads::MOST)?;
        // SAFETY: the identifier is alive.
        status(unsafe { (self.id.channel.library.rdma_establish)(self.id.as_ptr()) })
    }

    /// On iWARP the kernel takes the queue pair the rest of the way.
    fn make_ready(&self, reads: Reads) -> io::Result<()> {
        let states: &[_] = if self.is_iwarp() { &[IBV_QPS_INIT] } else { &[IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS] };
        states.iter().try_for_each(|&state| self.enter(state, reads))
    }

    /// Moves the queue pair with the attributes that rdma_cm has agreed, and the patience of every other connection.
    fn enter(&self, state: ibv_qp_state::Type, reads: Reads) -> io::Result<()> {
        let (mut agreed, mut mask) = (attributes(state), 0);
        // SAFETY: the identifier is alive, and both results are writable.
        status(unsafe { (self.id.channel.library.rdma_init_qp_attr)(self.id.as_ptr(), &mut agreed, &mut mask) })?;
        let (retry, reads) = (RetryOptions::default(), self.within_limits(reads));
        (agreed.timeout, agreed.min_rnr_timer) = (retry.timeout, retry.receiver_delay);
        agreed.max_dest_rd_atomic = agreed.max_dest_rd_atomic.min(reads.incoming);
        agreed.max_rd_atomic = agreed.max_rd_atomic.min(reads.outgoing);
        self.queue_pair.modify(agreed, ibv_qp_attr_mask(mask as _))
    }

    fn within_limits(&self, Reads { incoming, outgoing }: Reads) -> Reads {
        let limits = self.queue_pair.context().limits();
        let least = |wanted: u8, limit: u32| limit.min(MOST_READS).min(wanted.into()) as u8;
        Reads {
            incoming: least(incoming, limits.max_incoming_reads),
            outgoing: least(outgoing, limits.max_outgoing_reads),
        }
    }

    fn parameters(&self, data: &[u8], reads: Reads) -> Parameters {
        let (retry, reads) = (RetryOptions::default(), self.within_limits(reads));
        Parameters {
            data: data.as_ptr(),
            data_len: data.len() as u8,
            incoming_reads: reads.incoming,
            outgoing_reads: reads.outgoing,
            flow_control: 0,
            retries: retry.retries,
            receiver_retries: retry.receiver_retries,
            shares_receives: self.queue_pair.shares_receives().into(),
            queue_pair: self.queue_pair.number().0,
        }
    }
}

impl Connection {
    /// [Shuts the queue pair down](crate::QueuePair::shut_down), and tells the other end.
    pub fn close(&self) {
        // Either fails only if there is nothing left to close.
        _ = self.shut_down();
        // On iWARP that has ended the TCP stream, and this would wait for a call that is still unanswered.
        if !self.0.is_iwarp() {
            // SAFETY: the identifier is alive.
            unsafe { (self.0.id.channel.library.rdma_disconnect)(self.0.id.as_ptr()) };
        }
    }
}

impl Deref for Connection {
    type Target = RcQueuePair;

    #[inline]
    fn deref(&self) -> &RcQueuePair {
        &self.0.queue_pair
    }
}
