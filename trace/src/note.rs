//! The names of a trace's files, and the notes file: a line with the version, and then notes. Each is in `postcard`, and
//! in COBS, so that a zero ends it.

use std::net::IpAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::clock::Reading;

/// The first line is this and the version, which is of the notes and the events together.
pub(crate) const HEADING: &str = "ironrail-trace ";
pub(crate) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    Identity(Identity),
    /// The first is where the gaps of each events file start from.
    Clock(Reading),
    /// They are numbered in their order.
    Habit(Habit),
    /// A thread's events stop early, for this reason.
    Cut(String),
    /// The rank has finalized, and its events files have these lengths.
    End(Vec<u64>),
}

/// Whose trace it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// In `MPI_COMM_WORLD`.
    pub rank: u32,
    /// The size of the job.
    pub ranks: u32,
    /// The name of its host.
    pub host: String,
    /// Those by which other hosts reach it.
    pub addresses: Vec<IpAddr>,
    /// What it was started as.
    pub program: String,
}

/// All of a collective call that tends to stay the same from one to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Habit {
    /// Tells the communicator, or one persistent collective on it, from all others. It is the same on all the members.
    pub context: u64,
    /// The communicator's name on this rank.
    pub name: String,
    /// Runs of ranks of the job. Members from other jobs come after the last of those.
    pub members: Vec<Range<u32>>,
    /// As in `broadcast`. It is empty for a rank that has no part in a call between two groups.
    pub kind: String,
    /// A built-in algorithm, or a component.
    pub algorithm: String,
    /// How it is called.
    pub form: Form,
    /// Whether a component that bids highest for communicators of several hosts is offered the call.
    pub is_offered: bool,
    /// Whether the messages do not follow from the rest, so that they are recorded one by one.
    pub has_flows: bool,
}

/// One of the three forms of a collective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// As `MPI_Bcast`.
    #[default]
    Blocking,
    /// As `MPI_Ibcast`.
    NonBlocking,
    /// As `MPI_Start` after `MPI_Bcast_init`.
    Persistent,
}

pub(crate) fn notes_path(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("rank-{rank}.notes"))
}

pub(crate) fn events_path(folder: &Path, rank: u32, thread: u32) -> PathBuf {
    folder.join(format!("rank-{rank}.{thread}.events"))
}

/// The rank whose notes have this file name.
pub(crate) fn rank_of(name: &str) -> Option<u32> {
    let number = name.strip_prefix("rank-")?.strip_suffix(".notes")?;
    number.parse().ok().filter(|rank: &u32| rank.to_string() == number)
}

/// Whether a file of this name is part of a trace.
pub fn is_trace_file(name: &str) -> bool {
    rank_of(name).is_some() || name.starts_with("rank-") && name.ends_with(".events")
}
