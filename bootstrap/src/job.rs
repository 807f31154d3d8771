//! What a rank knows about its job.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use crate::Error;
use crate::hotline::Hotline;

/// The most ranks that a job can have.
pub const MAX_RANKS: u32 = 1 << 24;

/// The length in bytes of the longest key that can be published.
pub const MAX_KEY_LEN: usize = 40;

/// How long a barrier sleeps between two calls of its `meanwhile`.
pub(crate) const BARRIER_TICK: Duration = Duration::from_millis(1);

/// One of a job's hosts. Ranks with equal ids can share memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub u32);

impl HostId {
    /// Gives equal keys equal ids, from 0 and in the order in which they first appear.
    pub fn number<K: Eq + Hash>(keys: impl Iterator<Item = K>) -> Vec<HostId> {
        let mut numbers = HashMap::new();
        let number = |key| {
            let next = HostId(numbers.len() as u32);
            *numbers.entry(key).or_insert(next)
        };
        keys.map(number).collect()
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A rank's view of its job: who is where, and a small store through which the ranks exchange addresses.
pub trait Job: Send + Sync {
    /// This rank's number, below [`size`](Job::size).
    fn rank(&self) -> u32;

    /// How many ranks the job has.
    fn size(&self) -> u32;

    /// Which of the launcher's programs this rank runs, counted from 0.
    fn app_number(&self) -> u32;

    /// The host of `rank`. Does no I/O.
    ///
    /// # Panics
    /// If the job has no such rank.
    fn host_of(&self, rank: u32) -> HostId;

    /// The ranks on this rank's host in ascending order, this one included. Does no I/O.
    fn neighbours(&self) -> &[u32];

    /// Makes `value` visible to all ranks after the next barrier.
    ///
    /// A key is 1 to [`MAX_KEY_LEN`] ASCII letters, digits, `.`, `_` and `-`. Each rank can publish it once.
    fn publish(&self, key: &str, value: &[u8]) -> Result<(), Error>;

    /// Waits until all ranks have called it. Calls `meanwhile` about every millisecond, which may call
    /// [`lookup`](Job::lookup).
    fn barrier(&self, meanwhile: &mut dyn FnMut()) -> Result<(), Error>;

    /// What `rank` published under `key` before the last barrier, or `None` if it published no such key.
    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error>;

    /// Flushes this process's output, prints `message` on standard error unless it is empty, and ends every rank.
    /// The job's exit status is [`exit_status(code)`](crate::exit_status).
    fn abort(&self, code: i32, message: &str) -> !;

    /// Tells the launcher that this rank needs the others no longer, so that its exit is not a failure.
    fn finalize(&self) -> Result<(), Error>;

    /// The hotline, if our own launcher has started the job.
    fn hotline(&self) -> Option<Hotline> {
        None
    }
}

pub(crate) fn check_key(key: &str) -> Result<(), Error> {
    let plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if plain && (1..=MAX_KEY_LEN).contains(&key.len()) { Ok(()) } else { Err(Error::BadKey { key: key.to_owned() }) }
}
