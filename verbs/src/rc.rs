//! Reliable connections.
//!
//! ```text
//! rc_queue_pair ─▶ PreparedQueuePair ── connect(peer's RcAddress) ─▶ RcQueuePair ── shut_down, or a failure ─▶ flushing
//!                  (INIT: post receives)                             (RTR, then RTS)
//! ```

use std::ops::Deref;

use ibverbs_sys::{ibv_qp_attr, ibv_qp_attr_mask as Mask, ibv_qp_state, ibv_qp_type};

use crate::error::check_range;
use crate::queue_pair::attributes;
use crate::{
    Access, Atomicity, LocalPort, PostError, ProtectionDomain, QueuePair, QueuePairOptions, RcAddress, Result,
    SendRequest, Transport,
};

/// Adapters set aside memory in each queue pair for this many reads in flight, and gain little from more.
pub(crate) const MOST_READS: u32 = 16;

/// How long a connection persists before a request fails.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RetryOptions {
    /// A packet is sent again after 4.096 µs × 2^`timeout`; from 1 to 31. Default 18, about a second.
    pub timeout: u8,
    /// How often it is sent again; up to 6, because soft-RoCE takes 7 to mean for ever. Default 6.
    pub retries: u8,
    /// The code, up to 31, of how long a peer should wait when it finds no receive here. Default 12, which is 0.64 ms.
    pub receiver_delay: u8,
    /// How often a send that found no receive is tried again; 7 means for ever. Default 7.
    pub receiver_retries: u8,
}

impl Default for RetryOptions {
    fn default() -> Self {
        Self { timeout: 18, retries: 6, receiver_delay: 12, receiver_retries: 7 }
    }
}

/// A reliable queue pair that is not yet connected. Receives can be posted to it, and sends cannot:
///
/// ```compile_fail,E0599
/// fn too_early(queue_pair: &ironrail_verbs::PreparedQueuePair) {
///     unsafe { queue_pair.post(&mut []) };
/// }
/// ```
#[derive(Debug)]
pub struct PreparedQueuePair {
    queue_pair: QueuePair,
    port: LocalPort,
    address: RcAddress,
}

/// A connected reliable queue pair.
#[derive(Debug)]
pub struct RcQueuePair {
    queue_pair: QueuePair,
}

impl ProtectionDomain {
    /// Creates a reliable queue pair on `port`. Its peer may read, write and use atomics, where a region allows it.
    pub fn rc_queue_pair(&self, port: &LocalPort, options: &QueuePairOptions<'_>) -> Result<PreparedQueuePair> {
        let context = self.context();
        let transport = context.device().transport();
        if transport == Transport::Other {
            return Err(context.unsupported("reliable connections: it is not InfiniBand, RoCE or iWARP"));
        }
        let queue_pair = QueuePair::create(self, port, ibv_qp_type::IBV_QPT_RC, options)?;
        let mut access = Access::REMOTE_READ | Access::REMOTE_WRITE;
        access.set(Access::REMOTE_ATOMIC, context.limits().atomicity != Atomicity::None);
        let initial = ibv_qp_attr {
            pkey_index: port.pkey_index,
            port_num: port.port().number,
            qp_access_flags: access.bits(),
            ..attributes(ibv_qp_state::IBV_QPS_INIT)
        };
        // An iWARP queue pair takes receives from the start, and rdma_cm gives it the rest.
        if transport == Transport::InfiniBand {
            queue_pair
                .modify(initial, Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS)
                .map_err(|cause| context.refused("initialise a queue pair", cause))?;
        }
        let address = RcAddress {
            port: port.address(),
            queue_pair: queue_pair.number(),
            // At random, so that a stray packet for an earlier holder of this number is not accepted.
            first_packet: fastrand::u32(..1 << 24),
            incoming_reads: context.limits().max_incoming_reads.min(MOST_READS) as u8,
        };
        Ok(PreparedQueuePair { queue_pair, port: port.clone(), address })
    }
}

impl PreparedQueuePair {
    /// What the peer passes to its own [`connect`](Self::connect).
    pub fn address(&self) -> RcAddress {
        self.address
    }

    /// Connects to `peer`, with the MTU and the number of reads in flight that both ends can take.
    ///
    /// Nothing is sent. Packets that reach the peer before it has connected too are lost, and sent again after
    /// [`RetryOptions::timeout`].
    pub fn connect(self, peer: &RcAddress, retry: &RetryOptions) -> Result<RcQueuePair> {
        check_range("the retransmission time-out's exponent", retry.timeout, 1, 31)?;
        check_range("the number of retransmissions", retry.retries, 0, 6)?;
        check_range("the code of the receiver-not-ready delay", retry.receiver_delay, 0, 31)?;
        check_range("the number of receiver-not-ready retries", retry.receiver_retries, 0, 7)?;
        let Self { queue_pair, port, address } = self;
        let context = queue_pair.context();
        if context.device().transport() == Transport::Iwarp {
            return Err(context.unsupported("connecting by address: it is iWARP, which needs rdma_cm"));
        }
        let refused =
            |cause| context.refused(format!("connect to queue pair {} at {}", peer.queue_pair, peer.port), cause);

        let receiving = ibv_qp_attr {
            ah_attr: port.path_to(&peer.port)?,
            path_mtu: address.port.mtu().min(peer.port.mtu()) as u32,
            dest_qp_num: peer.queue_pair.0,
            rq_psn: peer.first_packet,
            max_dest_rd_atomic: address.incoming_reads,
            min_rnr_timer: retry.receiver_delay,
            ..attributes(ibv_qp_state::IBV_QPS_RTR)
        };
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN | Mask::IBV_QP_RQ_PSN;
        queue_pair
            .modify(receiving, path | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER)
            .map_err(refused)?;

        let sending = ibv_qp_attr {
            sq_psn: address.first_packet,
            max_rd_atomic: context.limits().max_outgoing_reads.min(peer.incoming_reads.into()) as u8,
            timeout: retry.timeout,
            retry_cnt: retry.retries,
            rnr_retry: retry.receiver_retries,
            ..attributes(ibv_qp_state::IBV_QPS_RTS)
        };
        let retries = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY;
        queue_pair.modify(sending, retries | Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_MAX_QP_RD_ATOMIC).map_err(refused)?;
        Ok(RcQueuePair { queue_pair })
    }

    /// Leaves the connecting to rdma_cm.
    pub(crate) fn entrust(self) -> RcQueuePair {
        RcQueuePair { queue_pair: self.queue_pair }
    }
}

impl RcQueuePair {
    /// Posts requests, in order, with one doorbell.
    ///
    /// # Safety
    /// The buffers of an inline request must be readable during the call. All others must stay registered until that
    /// request or a later one completes, or the queue pair is dropped; until then, nothing else may write those that
    /// the adapter reads, or use those that it writes. The same holds for remote memory that lies in this process.
    #[inline]
    pub unsafe fn post(&self, requests: &mut [SendRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: every `SendRequest` suits a reliable queue pair, and the caller vouches for the buffers.
        unsafe { self.queue_pair.post_send(requests) }
    }
}

impl Deref for PreparedQueuePair {
    type Target = QueuePair;

    #[inline]
    fn deref(&self) -> &QueuePair {
        &self.queue_pair
    }
}

impl Deref for RcQueuePair {
    type Target = QueuePair;

    #[inline]
    fn deref(&self) -> &QueuePair {
        &self.queue_pair
    }
}
