//! The outcomes of requests.

use std::fmt;

use ibverbs_sys::{ibv_wc, ibv_wc_opcode};

use crate::QueuePairNumber;

/// The outcome of one request.
///
/// Of a failed request, only [`id`](Self::id), [`queue_pair`](Self::queue_pair) and the error are known.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Completion(ibv_wc);

/// What a successful request did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompletionKind {
    /// A send.
    Send,
    /// An RDMA write.
    Write,
    /// An RDMA read.
    Read,
    /// A compare-and-swap.
    CompareSwap,
    /// A fetch-and-add.
    FetchAdd,
    /// A receive that took a peer's send.
    Receive,
    /// A receive that was consumed by a peer's write with immediate data.
    ReceiveWrite,
    /// An operation that this crate cannot post.
    Other,
}

impl Completion {
    /// The identifier that the request was given.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.wr_id()
    }

    /// The local queue pair.
    #[inline]
    pub fn queue_pair(&self) -> QueuePairNumber {
        QueuePairNumber(self.0.qp_num)
    }

    /// What was done, or why it failed. After a failure the queue pair flushes all its other requests.
    #[inline]
    pub fn result(&self) -> Result<CompletionKind, CompletionError> {
        if let Some((status, vendor_code)) = self.0.error() {
            return Err(CompletionError { status: CompletionStatus::from_raw(status), vendor_code });
        }
        Ok(match self.0.opcode() {
            ibv_wc_opcode::IBV_WC_SEND => CompletionKind::Send,
            ibv_wc_opcode::IBV_WC_RDMA_WRITE => CompletionKind::Write,
            ibv_wc_opcode::IBV_WC_RDMA_READ => CompletionKind::Read,
            ibv_wc_opcode::IBV_WC_COMP_SWAP => CompletionKind::CompareSwap,
            ibv_wc_opcode::IBV_WC_FETCH_ADD => CompletionKind::FetchAdd,
            ibv_wc_opcode::IBV_WC_RECV => CompletionKind::Receive,
            ibv_wc_opcode::IBV_WC_RECV_RDMA_WITH_IMM => CompletionKind::ReceiveWrite,
            _ => CompletionKind::Other,
        })
    }

    /// The number of bytes received. For a datagram it includes [`GRH_LEN`](crate::GRH_LEN).
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.0.len()
    }

    /// The immediate data received, if the sender gave any.
    #[inline]
    pub fn immediate(&self) -> Option<u32> {
        self.0.imm_data().map(u32::from_be)
    }

    /// The queue pair that sent a datagram.
    #[inline]
    pub fn source_queue_pair(&self) -> QueuePairNumber {
        QueuePairNumber(self.0.src_qp)
    }
}

/// A request failed. It may have been carried out wholly, partly or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{status} (vendor code {vendor_code:#x})")]
pub struct CompletionError {
    /// The cause.
    pub status: CompletionStatus,
    /// Detail that only the device's maker can interpret.
    pub vendor_code: u32,
}

macro_rules! statuses {
    ($($raw:ident => $name:ident: $text:literal,)*) => {
        /// Why a request failed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum CompletionStatus {
            $(#[doc = concat!("`", stringify!($raw), "`: ", $text, ".")] $name,)*
            /// Any other value of `ibv_wc_status`.
            Other(u32),
        }

        impl CompletionStatus {
            #[cold]
            fn from_raw(raw: u32) -> Self {
                match raw {
                    $(ibverbs_sys::ibv_wc_status::$raw => Self::$name,)*
                    _ => Self::Other(raw),
                }
            }
        }

        impl fmt::Display for CompletionStatus {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name => f.write_str(concat!(stringify!($raw), ": ", $text)),)*
                    Self::Other(raw) => write!(f, "the request failed with status {raw}"),
                }
            }
        }
    };
}

statuses! {
    IBV_WC_LOC_LEN_ERR => LocalLength: "the message is longer than the receive buffer or the port's limit",
    IBV_WC_LOC_QP_OP_ERR => LocalOperation: "the request does not suit the queue pair",
    IBV_WC_LOC_PROT_ERR => LocalProtection: "a local buffer is not registered with the access needed",
    IBV_WC_WR_FLUSH_ERR => Flushed: "the queue pair had already failed or been shut down",
    IBV_WC_BAD_RESP_ERR => BadResponse: "the peer's adapter gave an unexpected answer",
    IBV_WC_LOC_ACCESS_ERR => LocalAccess: "a peer wrote to memory that is not registered for it",
    IBV_WC_REM_INV_REQ_ERR => RemoteInvalidRequest: "the peer found the request too long, misaligned or not allowed",
    IBV_WC_REM_ACCESS_ERR => RemoteAccess: "the peer's memory is not registered under that key with the access needed",
    IBV_WC_REM_OP_ERR => RemoteOperation: "the peer could not carry out the request",
    IBV_WC_RETRY_EXC_ERR => RetriesExceeded: "the peer does not answer; check that it runs and that the link is up",
    IBV_WC_RNR_RETRY_EXC_ERR => ReceiverNotReady: "the peer posted no receive in time",
    IBV_WC_REM_ABORT_ERR => RemoteAbort: "the peer aborted the operation",
    IBV_WC_FATAL_ERR => Fatal: "the device failed; see the kernel's log",
    IBV_WC_RESP_TIMEOUT_ERR => ResponseTimeout: "the peer's answer did not come in time",
    IBV_WC_GENERAL_ERR => General: "the device gave no reason; see the kernel's log",
}
