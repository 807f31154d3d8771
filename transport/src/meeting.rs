//! How the ranks of one host come to share memory.
//!
//! ```text
//!   first rank: makes the memory, listens, publishes the socket's name
//!   ───────────────────────── the job's barrier ─────────────────────────
//!   the others: connect, and are handed the memory (each side checks that the other is the same user)
//!   all: write their CPUs and their choice of channels in the lobby, and wait there for the rest
//! ```

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use ironrail_bootstrap::Job;
use rustix::thread::{CpuSet, futex};

use crate::channel::shm::{MAX_NEIGHBOURS, Segment};
use crate::handover;

const KEY: &str = "host";

/// A rank's part in the meeting, before the barrier.
pub(crate) enum Meeting {
    Chair { name: String, listener: UnixListener, memory: OwnedFd },
    Guest,
}

/// What a meeting yields.
pub(crate) struct Minutes {
    pub segment: Segment,
    /// Unique to the segment.
    pub name: String,
    /// Whether the host's ranks outnumber the CPUs that they may run on.
    pub oversubscribed: bool,
}

impl Meeting {
    /// Comes before the job's barrier.
    pub fn call(job: &dyn Job) -> io::Result<Self> {
        let ranks = job.neighbours();
        if ranks.len() > MAX_NEIGHBOURS {
            let count = ranks.len();
            return Err(io::Error::other(format!(
                "{count} ranks are above the limit of {MAX_NEIGHBOURS} a host; use more hosts"
            )));
        }
        if ranks[0] != job.rank() {
            return Ok(Self::Guest);
        }
        let (name, listener) = handover::listen()?;
        let memory = Segment::create(ranks.len())?;
        job.publish(KEY, name.as_bytes()).map_err(io::Error::other)?;
        Ok(Self::Chair { name, listener, memory })
    }

    /// Comes after the job's barrier, and returns once all the host's ranks have come.
    pub fn attend(self, job: &dyn Job, using_shm: bool) -> io::Result<Minutes> {
        let ranks = job.neighbours().len();
        let (name, memory) = match self {
            Self::Chair { name, listener, memory } => {
                let mut served = 1;
                while served < ranks {
                    let (guest, _) = listener.accept()?;
                    served += usize::from(handover::is_same_user(&guest) && handover::give(&guest, &memory).is_ok());
                }
                (name, memory)
            }
            Self::Guest => {
                let name = job.lookup(job.neighbours()[0], KEY).map_err(io::Error::other)?;
                let name = String::from_utf8_lossy(&name.unwrap_or_default()).into_owned();
                let memory = handover::connect(&name).and_then(|chair| handover::take(&chair)).map_err(|error| {
                    let cure = "ranks on one host must run as one user, in one network namespace";
                    io::Error::other(format!("rank {} did not hand it over ({error}); {cure}", job.neighbours()[0]))
                })?;
                (name, memory)
            }
        };
        let segment = Segment::map(memory, ranks)?;
        let (cpus, votes) = gather(&segment, ranks as u32, using_shm);
        if votes != 0 && votes != ranks {
            let cure = "give IRONRAIL_CHANNELS the same value in every rank";
            return Err(io::Error::other(format!("only {votes} of the host's {ranks} ranks may use it; {cure}")));
        }
        Ok(Minutes { segment, name, oversubscribed: cpus < ranks })
    }
}

/// Gives the number of CPUs that the ranks have between them, and how many ranks use `shm`.
fn gather(segment: &Segment, ranks: u32, using_shm: bool) -> (usize, usize) {
    let lobby = segment.lobby();
    // The call fails on a machine with more CPUs than a set can hold, which is not a crowded one.
    let mine = rustix::thread::sched_getaffinity(None).ok();
    for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| mine.is_none_or(|set| set.is_set(cpu))) {
        lobby.cpus[cpu / 64].fetch_or(1 << (cpu % 64), Relaxed);
    }
    lobby.using_shm.fetch_add(using_shm.into(), Relaxed);
    let mut arrived = lobby.arrived.fetch_add(1, AcqRel) + 1;
    if arrived == ranks {
        let _ = futex::wake(&lobby.arrived, futex::Flags::empty(), i32::MAX as u32);
    }
    while arrived < ranks {
        let _ = futex::wait(&lobby.arrived, futex::Flags::empty(), arrived, None);
        arrived = lobby.arrived.load(Acquire);
    }
    let cpus = lobby.cpus.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum();
    (cpus, lobby.using_shm.load(Relaxed) as usize)
}
