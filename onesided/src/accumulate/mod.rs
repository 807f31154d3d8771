//! Accumulates and the other atomic calls. Each element's update is atomic against every other in the window.
//!
//! | The target's memory | Who updates it |
//! |---|---|
//! | Is mapped here | The origin, in place ([`apply`]) |
//! | Is a neighbour's own | The origin, by copying it out and in, unless it has many short blocks |
//! | Is elsewhere | The [`target`]'s engine or helper, from the [`origin`]'s packets |
//!
//! All three hold the same locks on [`ranges`]. A hint can send every update through the target's [`adapter`] instead.
//! One origin's updates to one target keep their order, which is the strictest that MPI can ask.

mod action;
mod adapter;
mod agent;
mod apply;
mod origin;
mod packet;
mod ranges;
mod target;
#[cfg(all(test, not(loom)))]
mod tests;
mod update;

use std::io;

use ironrail_datatype::Buffer;
use ironrail_transport::{self as transport, Endpoint, Rank};

pub(crate) use self::agent::AccumulateAgent;
use self::apply::{Memory, Way};
use self::ranges::Ranges;
pub use self::update::{Operation, Update};
use crate::agent::Receipt;
use crate::site::{Site, Spot};
use crate::{Class, Error, Result};

/// The bytes that the range locks take in a control block.
pub(crate) const CONTROL_LEN: usize = size_of::<Ranges>();

/// An update in the engine's hands. Its buffers and datatypes are lent until its receipt is returned.
struct Job {
    rank: Rank,
    there: Buffer,
    near: Option<Buffer>,
    update: Update,
    receipt: Receipt,
    /// In packed bytes.
    done: usize,
}

impl Job {
    fn is_done(&self) -> bool {
        self.done == self.there.len()
    }

    fn runs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        // SAFETY: the datatype outlives the job, and the runs are used at once.
        unsafe { runs_of(self.there, self.done) }
    }
}

/// Refuses an update that breaks the promise of the adapter hint, on any channel.
///
/// # Safety
/// The spot's datatype is alive.
#[inline]
pub(crate) unsafe fn check(site: &Site, spot: &Spot, update: &Update) -> Result<()> {
    // SAFETY: the caller's promise.
    if site.hints.adapter_atomics { unsafe { check_words(spot, update) } } else { Ok(()) }
}

#[inline(never)]
unsafe fn check_words(spot: &Spot, update: &Update) -> Result<()> {
    let primitive = update.action.primitive;
    // SAFETY: the promise of `check`'s caller.
    let fault = match unsafe { runs_of(spot.there, 0) }.find(|run| !run.0.is_multiple_of(adapter::WORD)) {
        _ if primitive.size() != adapter::WORD => format!("{primitive:?} has {} bytes", primitive.size()),
        Some((address, _)) => format!("one lies at address {address:#x} of rank {}", spot.rank.0),
        None => return Ok(()),
    };
    let text = format!(
        "the window's hint ironrail_accumulate=adapter allows only aligned 8-byte elements, but {fault}; drop the hint"
    );
    Err(Error::new(Class::Type, text))
}

/// Applies an update on the calling thread, if this CPU reaches the target. Otherwise it is for
/// [`AccumulateAgent::start`].
///
/// # Safety
/// The update's buffers are usable, the spot's datatype is alive, and the agent has no update for that target.
#[inline(always)]
pub(crate) unsafe fn try_apply(endpoint: &Endpoint, site: &Site, spot: &Spot, update: &Update) -> Result<bool> {
    let way = way_to(site, spot.rank, spot.there, spot.near).filter(|_| !is_by_adapter(site, spot.rank));
    // SAFETY: the caller's promise.
    let Some(way) = way.filter(|_| !unsafe { is_too_scattered(spot) }) else { return Ok(false) };
    let run = spot.there.contiguous().map(|start| start.addr()..start.addr() + spot.there.len());
    // SAFETY: the caller's promise, and a spot is within its window.
    unsafe {
        if !run.is_some_and(|run| way.try_at_once(update, run)) {
            apply_in_pieces(endpoint, site, &way, spot, update)?;
        }
    }
    Ok(true)
}

/// Applies an update whose origin is one run to as many bytes at `offset` in a window that is mapped here, if that takes
/// one step. A lone update runs on cold caches, so its time is the length of this path.
///
/// # Safety
/// As for [`try_apply`], and the bytes lie in the window.
#[inline(always)]
pub(crate) unsafe fn try_run(site: &Site, rank: Rank, offset: usize, update: &Update) -> bool {
    let Some(ranges) = ranges_of(site, rank).filter(|_| !site.hints.adapter_atomics) else { return false };
    let seat = site.seat(rank);
    let base = seat.memory.base() as usize;
    let way = Way { ranges, memory: Memory::Mapped { shift: seat.near_memory.expose_provenance().wrapping_sub(base) } };
    // SAFETY: the caller's promise.
    unsafe { way.try_at_once(update, base + offset..base + offset + update.origin.len()) }
}

#[inline(never)]
unsafe fn apply_in_pieces(
    endpoint: &Endpoint,
    site: &Site,
    way: &Way,
    spot: &Spot,
    update: &Update,
) -> transport::Result<()> {
    let mut done = 0;
    loop {
        // SAFETY: the promise of `try_apply`'s caller.
        match unsafe { way.advance(update, runs_of(spot.there, done), &mut done) } {
            Ok(true) => return Ok(()),
            Ok(false) if let Some(error) = site.lost_neighbour.get() => return Err(Box::new(error.clone())),
            // Only a poll finds out that the range's holder has failed. If it has not, it may need this CPU.
            Ok(false) => {
                endpoint.progress();
                std::thread::yield_now();
            }
            Err(cause) => return Err(copy_failed(spot.rank, &cause)),
        }
    }
}

/// The kernel pins a neighbour's blocks one at a time, which for many short ones costs more than waking its helper.
///
/// # Safety
/// The spot's datatype is alive.
#[inline(always)]
unsafe fn is_too_scattered(spot: &Spot) -> bool {
    // SAFETY: the caller's promise.
    spot.near.is_none() && unsafe { spot.there.block_count() > 16 && spot.there.mean_block_len() < 2048 }
}

/// The same for every origin.
#[inline]
fn is_by_adapter(site: &Site, rank: Rank) -> bool {
    site.hints.adapter_atomics && site.seat(rank).memory.has_adapter_atomics()
}

#[inline(always)]
fn way_to(site: &Site, rank: Rank, there: Buffer, near: Option<Buffer>) -> Option<Way<'_>> {
    let memory = match near {
        Some(near) => Memory::Mapped { shift: near.base().expose_provenance().wrapping_sub(there.base().addr()) },
        None => Memory::Copied(site.seat(rank).neighbour.as_ref()?),
    };
    Some(Way { ranges: ranges_of(site, rank)?, memory })
}

#[inline]
fn ranges_of(site: &Site, rank: Rank) -> Option<&Ranges> {
    let control = site.seat(rank).near_control;
    // SAFETY: this part of a control block is aligned, begins zeroed, is touched only through atomics, and stays mapped
    // while its site is in use.
    (!control.is_null()).then(|| unsafe { &*control.add(crate::lock::CONTROL_LEN).cast() })
}

/// The address and length of each run from a packed offset on.
///
/// # Safety
/// The buffer's datatype outlives the iterator.
unsafe fn runs_of(buffer: Buffer, offset: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
    // SAFETY: the caller's promise.
    unsafe { buffer.blocks(offset) }.map(|(address, len)| (address.addr(), len))
}

#[cold]
fn copy_failed(rank: Rank, cause: &io::Error) -> Box<transport::Error> {
    if cause.raw_os_error() == Some(libc::ESRCH) {
        return Box::new(transport::Error::Bereft(format!("the process of rank {} has ended", rank.0)));
    }
    Box::new(transport::Error::Remote(format!(
        "the memory of rank {}'s window could not be updated: {cause}; it must stay mapped and writable until the \
         window is freed",
        rank.0
    )))
}
