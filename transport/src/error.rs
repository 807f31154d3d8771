//! What can go wrong below MPI.

use crate::request::Status;
use crate::team::PeerId;

/// A result whose error is one word wide.
pub type Result<T, E = Box<Error>> = std::result::Result<T, E>;

/// Why an endpoint could not open, or an operation did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message was longer than the buffer, which holds its beginning.
    #[error(
        "a message of {message_len} bytes from rank {} with tag {} does not fit the receive buffer of {} bytes; \
         post a larger buffer, or probe for the size first",
        status.source.0, status.tag.0, status.len
    )]
    Truncated {
        /// What was received.
        status: Status,
        /// How many bytes were sent.
        message_len: usize,
    },
    /// The operation needed a peer that cannot be reached.
    #[error("{peer} of the job cannot be reached: {cause}")]
    PeerFailed {
        /// Which one.
        peer: PeerId,
        /// What its channel said.
        cause: String,
    },
    /// The operation was given up because of a third process's failure. The text says how.
    #[error("{0}")]
    Bereft(String),
    /// The operation's context has been [revoked](crate::Endpoint::revoke).
    #[error("the communicator has been revoked; shrink it, and go on with the result")]
    Revoked,
    /// Memory could not be exposed or shared, or an access missed what is exposed. The text says which, and why.
    #[error("{0}")]
    Remote(String),
    /// A task failed for a reason of its own, which the text gives.
    #[error("{0}")]
    Task(String),
    /// The endpoint could not open or close. The text names the cause and the cure.
    #[error("{0}")]
    Setup(String),
}

impl Error {
    #[cold]
    pub(crate) fn remote(message: String) -> Box<Self> {
        Box::new(Self::Remote(message))
    }

    #[cold]
    pub(crate) fn setup(message: impl ToString) -> Box<Self> {
        Box::new(Self::Setup(message.to_string()))
    }
}
