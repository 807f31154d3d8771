//! What can go wrong before the first message.

use std::io;

use crate::MAX_KEY_LEN;

/// A bad setting, or a failure to find or talk to the job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// An environment variable has a value that it cannot have.
    #[error("{variable}={value:?} is not valid: {}expected {allowed}", with_semicolon(.detail))]
    BadSetting { variable: &'static str, value: String, detail: Option<String>, allowed: String },

    /// The process is one of several that were started together, but it has no way to find the others.
    #[error(
        "this process was started by {launcher} ({variable} is set), which offers neither PMI nor PMIx, one of \
         which Ironrail needs to find the other ranks; {cure}"
    )]
    ForeignLauncher { launcher: &'static str, variable: &'static str, cure: &'static str },

    /// The launcher offers PMIx, and its library is missing or fails. The text names the cause and the cure.
    #[error("{0}")]
    Pmix(String),

    /// `PMI_FD` does not lead to a launcher.
    #[error(
        "PMI_FD={fd} is not a connection to a launcher. Either a wrapper closed the descriptor (keep it open), or this \
         process inherited the variable from a rank (to run as a job of its own, start it with mpiexec, or unset \
         PMI_FD, PMI_RANK and PMI_SIZE)"
    )]
    NotALauncher { fd: i32 },

    /// The process tried to join its job while it was in it.
    #[error("this process has already joined its job")]
    AlreadyJoined,

    /// The process is a forked copy of a rank.
    #[error("this process was forked from rank {rank}, and is not itself a rank of the job")]
    Forked { rank: u32 },

    /// The connection to the launcher broke.
    #[error("lost the connection to the launcher, which has probably ended: {0}")]
    LauncherLost(#[source] io::Error),

    /// The launcher refused a request, or its answer made no sense.
    #[error("the launcher answered the PMI request `{request}` with {answer:?}")]
    Protocol { request: String, answer: String },

    /// A key breaks the rules of [`Job::publish`](crate::Job::publish).
    #[error("{key:?} cannot be a key: use 1 to {MAX_KEY_LEN} letters, digits, `.`, `_` and `-`")]
    BadKey { key: String },

    /// A rank published one key twice.
    #[error("this rank has already published the key {key:?}")]
    DuplicateKey { key: String },

    /// A barrier can never complete.
    #[error("rank {rank} left the job while other ranks wait for it")]
    RankLeft { rank: u32 },
}

fn with_semicolon(detail: &Option<String>) -> String {
    detail.as_ref().map(|detail| format!("{detail}; ")).unwrap_or_default()
}
