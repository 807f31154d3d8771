//! Whom a message is for, whom it is from, and what its receiver learns.

use ironrail_transport as transport;

use crate::error::Error;

/// The highest tag (`MPI_TAG_UB`).
pub const MAX_TAG: u32 = i32::MAX as u32;

/// Where a message goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A rank of the communicator.
    Rank(i64),
    /// `MPI_PROC_NULL`.
    Null,
}

/// Where a message comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A rank of the communicator.
    Rank(i64),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendMode {
    /// As soon as its buffer can be used again, which for a long message may be when the receive has begun.
    #[default]
    Standard,
    /// At once, because the message is copied.
    Buffered,
    /// Only once a receive has matched it.
    Synchronous,
    /// The program promises that the receive is already posted. It behaves as `Standard`, promise kept or not.
    Ready,
}

/// The outcome of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender.
    pub source: Source,
    /// The message's tag; `None` is `MPI_ANY_TAG`.
    pub tag: Option<u32>,
    /// The packed bytes that were received, or that a probed message holds.
    pub len: usize,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
}

impl Status {
    /// The standard's empty status: that of a null or inactive request, and of a send.
    pub const EMPTY: Status = Status { source: Source::Any, tag: None, len: 0, cancelled: false };

    /// The status of a receive from `MPI_PROC_NULL`.
    pub const NULL_SOURCE: Status = Status { source: Source::Null, ..Status::EMPTY };

    /// What goes with a failure: the part that was delivered if the message was truncated, and otherwise nothing.
    pub fn of_error(error: &Error) -> Status {
        error.status().unwrap_or(Status::EMPTY)
    }

    #[inline]
    pub(crate) fn of_message(status: transport::Status) -> Status {
        Status {
            source: Source::Rank(status.source.0.into()),
            tag: Some(status.tag.0),
            len: status.len,
            cancelled: false,
        }
    }

    #[inline]
    pub(super) fn of_receive(status: transport::Status) -> Status {
        if status.cancelled { Status::of_send(status) } else { Status::of_message(status) }
    }

    #[inline]
    pub(super) fn of_send(status: transport::Status) -> Status {
        Status { cancelled: status.cancelled, ..Status::EMPTY }
    }
}
