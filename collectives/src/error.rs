//! How a collective fails.

use ironrail_transport::Rank;

/// The result of a collective. The error is boxed to keep success one word.
pub type Result<T> = std::result::Result<T, Box<Error>>;

/// Why a collective failed on this rank.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The root is not a member. Nothing was sent.
    #[error("the root is {}, but the ranks are 0 to {}", root.0, size - 1)]
    InvalidRoot {
        /// The root that was asked for.
        root: Rank,
        /// The number of ranks.
        size: u32,
    },
    /// A list of blocks or counts does not have one entry for each rank. Nothing was sent.
    #[error("{given} blocks were described, but there must be one for each of the {size} ranks or neighbours")]
    BlockCount {
        /// The length of the list.
        given: usize,
        /// The number of ranks.
        size: u32,
    },
    /// A rank other than the root asked to work in place. Nothing was sent.
    #[error("only the root, rank {}, may work in place; the other ranks must give a buffer", root.0)]
    InPlace {
        /// The root.
        root: Rank,
    },
    /// The call has no meaning between two groups, or needs an operation that it can keep. Nothing was sent.
    #[error("{0}")]
    Unsuitable(&'static str),
    /// A component failed.
    #[error(
        "the component {name} failed with code {code}{cause}; set IRONRAIL_COLL_PRIORITIES={name}=0 to do without it"
    )]
    Component {
        /// Its name.
        name: String,
        /// What it returned.
        code: i32,
        /// Nothing, or a colon and the last error of its own calls.
        cause: String,
    },
    /// The kernel would not copy from or to another rank.
    #[error("cannot reach the buffers of rank {}: {cause}; are they as long as their counts say?", from.0)]
    Unreadable {
        /// That rank.
        from: Rank,
        /// What the kernel said.
        cause: std::io::Error,
    },
    /// The elements do not fit in the address space. Nothing was sent.
    #[error(transparent)]
    Datatype(#[from] ironrail_datatype::Error),
    /// There is no memory for intermediate results. Nothing was sent.
    #[error("cannot allocate {len} bytes for a collective's intermediate results; work on smaller pieces")]
    OutOfMemory {
        /// The bytes needed.
        len: usize,
    },
    /// A block did not have the length that this rank expected. If it was longer, it was truncated.
    #[error(
        "rank {} sent {sent} bytes where {expected} were expected: the ranks' counts or datatypes differ, \
         or the collective had already failed on that rank",
        from.0
    )]
    Mismatch {
        /// The sender, which may be this rank.
        from: Rank,
        /// The bytes that it sent.
        sent: usize,
        /// The bytes that this rank has room for.
        expected: usize,
    },
    /// A message could not be delivered. The team's later blocking collectives fail on this rank too.
    #[error(transparent)]
    Transport(Box<ironrail_transport::Error>),
}

impl Error {
    /// Keeps the allocation off the paths that succeed.
    #[cold]
    #[inline(never)]
    pub(crate) fn boxed(self) -> Box<Error> {
        Box::new(self)
    }
}
