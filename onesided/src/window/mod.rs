//! A window, as the program's threads see it.

mod access;
mod active;
mod call;
mod create;
mod epoch;
mod passive;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use ironrail_collectives::Collectives;
use ironrail_transport::remote::{Exposure, Installed};
use ironrail_transport::{Endpoint, Rank, Request, Team};
use parking_lot::Mutex;

pub use self::access::Place;
pub use self::create::Memory;
pub use self::epoch::Assertions;
pub(crate) use self::epoch::lock_on;
use crate::agent::{Agent, Goal};
use crate::dynamic::Attachments;
use crate::site::{Seat, Site};
use crate::{Class, Error, Flavour, Hints, Result};

/// Memory that the ranks of a team have opened to each other.
///
/// Any thread may call any method at any time, but for what MPI forbids: two threads must not open or close the same
/// epoch at once, nor close one while another issues operations in it.
///
/// A call that completes operations returns only when they use the origin's memory no more, even if it fails. Dropping
/// a window is local: do it after a barrier, and before the endpoint closes.
pub struct Window {
    // The fields are dropped in this order: the agent uses the exposed memory, which the site keeps mapped.
    pub(crate) agent: Installed<Agent>,
    pub(crate) attachments: Option<Attachments>,
    _exposures: Vec<Exposure>,
    pub(crate) site: Arc<Site>,
    pub(crate) endpoint: Arc<Endpoint>,
    collectives: Collectives,
    /// An [`epoch::Epoch`].
    epoch: AtomicU8,
    /// The rank that was locked last. It is [`epoch::NOBODY`] only if none is locked.
    last_locked: AtomicU32,
    /// The ranks that `start` or `lock_all` has claimed.
    claimed: Mutex<Vec<Rank>>,
    /// The ranks at which the last `lock_all` went ahead of a waiting writer.
    passed: Mutex<Vec<Rank>>,
    /// Complete when all the origins of `post` are.
    exposure: Mutex<Option<Request>>,
    /// Whether the program may load and store other ranks' memory, so that epochs must really be open when they open.
    is_seen: AtomicBool,
    /// Roughly counts the calls that complete operations.
    ticks: AtomicU32,
}

/// A rank's part of a window, as this process can load and store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its first byte.
    pub base: *mut u8,
    /// Its length, which is 0 if it is not mapped here.
    pub len: usize,
    /// The bytes in a unit of displacement.
    pub unit: usize,
}

impl Window {
    /// Its ranks.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.site.team
    }

    /// How it got its memory.
    pub fn flavour(&self) -> Flavour {
        self.site.flavour
    }

    /// The hints in force.
    pub fn hints(&self) -> Hints {
        self.site.hints
    }

    /// This rank's first byte, which is null in a dynamic window.
    pub fn base(&self) -> *mut u8 {
        self.own_seat().near_memory
    }

    /// How many bytes this rank has in it, which is 0 in a dynamic window.
    #[expect(clippy::len_without_is_empty, reason = "it is a size in MPI's sense")]
    pub fn len(&self) -> usize {
        self.own_seat().memory.len()
    }

    /// The bytes in one of this rank's units of displacement.
    pub fn unit(&self) -> usize {
        self.own_seat().unit
    }

    /// As [`Self::len`], for any rank that the window has.
    pub fn len_of(&self, rank: Rank) -> Option<usize> {
        self.site.seats.get(rank.0 as usize).map(|seat| seat.memory.len())
    }

    /// Where this process can load and store a rank's part. `None` asks for the first that is not empty.
    pub fn shared_query(&self, rank: Option<Rank>) -> Result<Segment> {
        if self.flavour() == Flavour::Dynamic {
            return Err(Error::new(Class::Flavour, "a dynamic window has no shared memory; allocate a shared window"));
        }
        let segment = |seat: &Seat| {
            let len = if seat.near_memory.is_null() { 0 } else { seat.memory.len() };
            // Between contiguous parts, even an empty one has a place.
            let has_place = len != 0 || self.flavour() == Flavour::Shared && !self.hints().noncontiguous;
            Segment { base: if has_place { seat.near_memory } else { std::ptr::null_mut() }, len, unit: seat.unit }
        };
        let seats = &self.site.seats;
        let seat = match rank {
            Some(rank) => self.seat(rank)?,
            None => seats.iter().find(|seat| !seat.memory.is_empty()).unwrap_or(&seats[0]),
        };
        if !std::ptr::eq(seat, self.own_seat()) && !seat.near_memory.is_null() && !self.is_seen.swap(true, Relaxed) {
            self.await_open_epochs()?;
        }
        Ok(segment(seat))
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.collectives.barrier(&self.endpoint).map_err(Error::collective)
    }

    /// Waits for the locks and posts that were asked for when nothing could be loaded or stored yet.
    fn await_open_epochs(&self) -> Result<()> {
        self.claim_mapped_ranks()?;
        self.finish(|agent, port, call| agent.await_all(port, Goal::Local, call))
    }

    fn own_seat(&self) -> &Seat {
        self.site.seat(self.site.me())
    }

    #[inline(always)]
    fn seat(&self, rank: Rank) -> Result<&Seat> {
        self.site.seats.get(rank.0 as usize).ok_or_else(|| self.no_such_rank(rank))
    }

    #[cold]
    #[inline(never)]
    fn no_such_rank(&self, rank: Rank) -> Box<Error> {
        let last = self.site.size() - 1;
        Error::new(Class::Rank, format!("there is no rank {} in the window, whose ranks are 0 to {last}", rank.0))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _attendance = self.endpoint.attend();
        // Nobody is left to hear of a failure.
        let _ = self.finish(|agent, port, call| agent.close(port, call));
        self.endpoint.wait_until(|| self.agent.with(|agent, _| agent.is_closed()));
    }
}
