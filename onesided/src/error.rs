//! How a call on a window fails.

use ironrail_transport as transport;

/// A result whose error is one word wide.
pub type Result<T> = std::result::Result<T, Box<Error>>;

/// Which of MPI's error classes an error belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// An access outside the target's window.
    Range,
    /// A call outside its epoch.
    Sync,
    /// A rank that the window does not have.
    Rank,
    /// An assertion that the call does not take.
    Assertion,
    /// Memory that cannot be attached or detached.
    Attach,
    /// A call that this flavour of window does not have.
    Flavour,
    /// Memory that cannot be shared.
    Shared,
    /// Memory that cannot be allocated or registered.
    NoMemory,
    /// A source that is longer than its destination.
    Truncated,
    /// An operation that does not apply.
    Op,
    /// A datatype that does not apply.
    Type,
    /// Any other bad argument.
    Argument,
    /// See [`Error::Transport`].
    Transport,
}

/// Why a call on a window failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call did nothing. The text names the cause and the cure.
    #[error("{1}")]
    Refused(Class, String),
    /// An operation could not be carried out.
    #[error(transparent)]
    Transport(Box<transport::Error>),
}

impl Error {
    /// A refusal.
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, text: impl ToString) -> Box<Error> {
        Box::new(Error::Refused(class, text.to_string()))
    }

    /// Its class.
    pub fn class(&self) -> Class {
        match self {
            Error::Refused(class, _) => *class,
            Error::Transport(_) => Class::Transport,
        }
    }

    #[cold]
    pub(crate) fn transport(error: Box<transport::Error>) -> Box<Error> {
        Box::new(Error::Transport(error))
    }

    #[cold]
    #[expect(clippy::boxed_local, reason = "it is given to `map_err`")]
    pub(crate) fn collective(error: Box<ironrail_collectives::Error>) -> Box<Error> {
        Error::transport(match *error {
            ironrail_collectives::Error::Transport(error) => error,
            other => Box::new(transport::Error::Task(other.to_string())),
        })
    }
}

impl From<Box<transport::Error>> for Box<Error> {
    fn from(error: Box<transport::Error>) -> Self {
        Error::transport(error)
    }
}
