//! What a rank is waiting for. Ranks here are the job's, and one beyond its size is a process of another job.

use serde::{Deserialize, Serialize};

use super::Ranks;

/// A rank's answer to an inquiry.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The last function that it has called, of those that may wait. Rust's calls have no names.
    pub call: Option<String>,
    /// Whether a thread waits in MPI.
    pub is_waiting: bool,
    /// Whether it has been waiting for a while, and nothing has moved.
    pub is_stuck: bool,
    /// Whether it has begun to leave the job, and so will send no more.
    pub is_leaving: bool,
    /// The oldest of each kind.
    pub items: Vec<Item>,
    /// How many more there are.
    pub omitted: usize,
}

/// Something that is unfinished, on a communicator or a window.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The same on every rank that has that object.
    pub context: u64,
    /// What to call the object.
    pub place: String,
    /// Its ranks, if the matter names none.
    pub members: Ranks,
    /// What is unfinished.
    pub matter: Matter,
}

/// What is unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are MPI's")]
pub enum Matter {
    /// A collective call.
    Collective,
    /// A message to or from a peer, which is part of a collective.
    Step { peer: u32 },
    /// A receive that nothing has matched. `None` is a wildcard.
    Receive { from: Option<u32>, tag: Option<u32> },
    /// A send that waits for its receive.
    Send { to: u32, tag: u32, len: usize },
    /// A lock that has been asked for.
    Lock { target: u32 },
    /// A peer's post, or its complete.
    Epoch { peer: u32 },
    /// A lock that is held.
    Holding { target: u32, is_exclusive: bool },
    /// A message that no receive has matched.
    Unmatched { from: u32, tag: u32, len: usize },
}
