//! The facts about a window that are fixed when it is made, which the program's threads and the engine share.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8};

use ironrail_bootstrap::RmaSettings;
use ironrail_datatype::Buffer;
use ironrail_transport::remote::{Handle, Neighbour, SharedMemory, Target};
use ironrail_transport::{Error, PeerId, Rank, Team};
use rustc_hash::FxHashMap;

use crate::Hints;
use crate::control::{Column, Layout};
use crate::habit::Habit;

/// How a window got its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// From the program.
    Created,
    /// From the library.
    Allocated,
    /// From the library, and every rank can load and store all of it.
    Shared,
    /// From the program, a region at a time.
    Dynamic,
}

pub(crate) struct Site {
    pub team: Team,
    pub flavour: Flavour,
    /// Relaxed only as far as all ranks allow.
    pub hints: Hints,
    pub settings: RmaSettings,
    pub seats: Box<[Seat]>,
    /// Whether every rank maps every control block.
    pub all_near: bool,
    pub oversubscribed: bool,
    pub control: Layout,
    pub ranks: FxHashMap<PeerId, Rank>,
    /// Why a rank of this host has failed, if one has. It may hold any range that accumulates lock here.
    pub lost_neighbour: OnceLock<Error>,
    /// What the seats point into.
    pub _mappings: Vec<SharedMemory>,
}

/// One rank's part of the window, as this rank sees it.
pub(crate) struct Seat {
    pub peer: PeerId,
    pub unit: usize,
    /// Its window, which is nothing if that is dynamic.
    pub memory: Handle,
    pub control: Handle,
    /// Its control block, if that is mapped here, and otherwise null.
    pub near_control: *mut u8,
    /// The same for its window.
    pub near_memory: *mut u8,
    /// The way into its private memory, if the kernel allows one.
    pub neighbour: Option<Neighbour>,
    pub habit: Habit,
    /// Whether the agent has anything unfinished for this rank. Only the agent writes it.
    pub busy: AtomicBool,
    /// The program's claim on this rank. See `window::epoch`.
    pub claim: AtomicU8,
}

// SAFETY: the pointers are addresses of memory that outlives the site, and each use of them says why it does not race.
unsafe impl Send for Seat {}
// SAFETY: as for `Send`.
unsafe impl Sync for Seat {}

/// Bytes of a target's window, which have been checked to lie inside it.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub rank: Rank,
    /// In the target's addresses.
    pub there: Buffer,
    /// The same bytes in ours, if they are mapped here.
    pub near: Option<Buffer>,
    /// Covers `there`. It is nothing if that spans several attached regions.
    pub handle: Handle,
}

impl Site {
    #[inline]
    pub fn me(&self) -> Rank {
        self.team.rank()
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.team.size()
    }

    #[inline]
    pub fn seat(&self, rank: Rank) -> &Seat {
        &self.seats[rank.0 as usize]
    }

    pub fn rank_of(&self, peer: PeerId) -> Option<Rank> {
        self.ranks.get(&peer).copied()
    }

    /// The byte for `about` in the control block of `owner`, if that is mapped here, as this rank's own always is.
    pub fn near_byte(&self, owner: Rank, column: Column, about: Rank) -> Option<&AtomicU8> {
        let block = self.seat(owner).near_control;
        assert!(about.0 < self.size());
        // SAFETY: the byte lies in the block, which the site keeps mapped, and is used only atomically.
        (!block.is_null()).then(|| unsafe { AtomicU8::from_ptr(block.add(self.control.byte(column, about.0))) })
    }

    pub fn own_byte(&self, column: Column, about: Rank) -> &AtomicU8 {
        self.near_byte(self.me(), column, about).expect("a rank maps its own control block")
    }

    /// Where `owner` keeps its byte for this rank, in its own addresses.
    pub fn far_byte(&self, owner: Rank, column: Column) -> u64 {
        self.seat(owner).control.base() + self.control.byte(column, self.me().0) as u64
    }
}

impl Seat {
    pub fn control_target(&self) -> Target {
        Target { peer: self.peer, handle: self.control }
    }
}

/// `len` bytes at an address that may be another process's.
#[inline]
pub(crate) fn bytes_at(address: u64, len: usize) -> Buffer {
    Buffer::bytes(std::ptr::with_exposed_provenance_mut(address as usize), len)
}
