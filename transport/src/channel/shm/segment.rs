//! The memory that the ranks of one host share: a lobby, and a mailbox for each.
//!
//! It is anonymous, so it cannot outlive the job, and sparse, so a ring costs nothing until it is used.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};

use super::board::Board;
use super::hatch::Hatch;
use super::ring::Ring;
use super::summons::Summons;

/// The most ranks on one host.
pub(crate) const MAX_NEIGHBOURS: usize = 4096;
/// How many senders get a ring of their own at each receiver, which bounds the cost of a poll.
pub(super) const RINGS: usize = 16;
/// How many of a rank's reads can be under way at once.
pub(super) const BOARDS: usize = 16;

/// What the ranks tell each other once, on arrival.
#[repr(C, align(4096))]
pub(crate) struct Lobby {
    /// A futex that counts the ranks that have written here.
    pub arrived: AtomicU32,
    /// How many of them use the `shm` channel.
    pub using_shm: AtomicU32,
    /// The union of their affinity masks.
    pub cpus: [AtomicU64; 64],
}

/// Lets a peer check that it can reach the right process's memory: `value` lies at `address` of `pid`, and nowhere else.
#[repr(C)]
pub(super) struct Proof {
    pub pid: AtomicU32,
    pub address: AtomicU64,
    pub value: AtomicU64,
}

/// All that peers write to reach one rank.
#[repr(C, align(4096))]
pub(super) struct Mailbox {
    /// Whether the owner wants its doorbell rung. Every send reads it, so it has a line to itself.
    pub asleep: CachePadded<AtomicU32>,
    /// The same, for the packets that need an answer.
    pub summons: CachePadded<Summons>,
    /// Whether any bit of `starving` is set.
    pub starved: CachePadded<AtomicU32>,
    /// The senders that sleep until the owner makes room.
    pub starving: [AtomicU64; MAX_NEIGHBOURS / 64],
    /// The mailbox to whose queue the owner is writing, counted from 1, or 0. If it dies, that queue may have a hole.
    pub writing: CachePadded<AtomicU32>,
    pub rings_taken: AtomicU32,
    pub proof: Proof,
    pub boards: [CachePadded<Board>; BOARDS],
    /// Every poll reads it.
    pub hatch: CachePadded<Hatch>,
    /// For the senders that have no ring.
    pub queue: Ring,
    pub rings: [Ring; RINGS],
}

/// A mapping of the shared memory.
pub(crate) struct Segment {
    map: MmapRaw,
    ranks: usize,
}

impl Segment {
    /// Makes the memory for `ranks` ranks.
    pub fn create(ranks: usize) -> io::Result<OwnedFd> {
        crate::handover::memory(Self::len(ranks))
    }

    /// Maps what [`Self::create`] made for the same number of ranks.
    pub fn map(memory: impl AsFd, ranks: usize) -> io::Result<Self> {
        if rustix::fs::fstat(&memory)?.st_size as usize != Self::len(ranks) {
            return Err(io::Error::other("its layout differs; run the same version of Ironrail in every rank"));
        }
        Ok(Self { map: MmapOptions::new().len(Self::len(ranks)).map_raw(memory.as_fd().as_raw_fd())?, ranks })
    }

    pub fn lobby(&self) -> &Lobby {
        // SAFETY: the mapping starts with a lobby, which is valid as zeros and changed only by atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub(super) fn mailbox(&self, index: u16) -> &Mailbox {
        assert!(usize::from(index) < self.ranks);
        // SAFETY: the mailboxes follow the lobby, are valid as zeros, and are changed only through cells and atomics.
        unsafe { &*self.map.as_ptr().add(size_of::<Lobby>()).cast::<Mailbox>().add(index.into()) }
    }

    /// Maps a ring's pages in one call, which is far quicker than a fault for each during its first lap.
    pub(super) fn populate(&self, ring: &Ring) {
        let offset = std::ptr::from_ref(ring).addr() - self.map.as_ptr().addr();
        // An older kernel refuses, and the faults do the job.
        let _ = self.map.advise_range(memmap2::Advice::PopulateWrite, offset, size_of::<Ring>());
    }

    fn len(ranks: usize) -> usize {
        size_of::<Lobby>() + ranks * size_of::<Mailbox>()
    }
}
