//! An origin's copy of a target's [log](super::log). It is read again when an address is not found, or after a detach.
//!
//! An origin on the target's host sees the count of detachments. Any other asks for notice, once:
//!
//! ```text
//!   origin                                          target, in detach
//!   target's Interest = n; flush; read the log      add to the log; fence
//!   ...                                             where Interest has changed:
//!   the copy is stale once own Notice = n   ◀────     origin's Notice = Interest; flush
//! ```
//!
//! So an access costs one load, neither side needs the other's CPU, and no key is used after its withdrawal.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use bytemuck::Pod;
use ironrail_datatype::Buffer;
use ironrail_transport::Rank;
use ironrail_transport::remote::{Handle, Target};

use super::addresses;
use super::log::{Change, Entry, Header, near_words};
use crate::agent::Direction;
use crate::control::Column;
use crate::site::{Site, Spot, bytes_at};
use crate::{Error, Result, Window};

#[derive(Default)]
pub(super) struct Directory {
    regions: BTreeMap<u64, Handle>,
    /// How much of which edition has been read.
    edition: u64,
    len: u64,
    /// What [`stamp`] gave before that.
    stamp: Option<u64>,
}

/// Changes when a rank has detached something that this one may know of.
fn stamp(site: &Site, rank: Rank) -> u64 {
    match near_words(site, rank) {
        Some((_, detachments)) => detachments.load(SeqCst),
        None => site.own_byte(Column::Notice, rank).load(SeqCst).into(),
    }
}

impl Directory {
    pub fn is_current(&self, site: &Site, rank: Rank) -> bool {
        self.stamp == Some(stamp(site, rank))
    }

    /// The region that holds all of `there`, or nothing if several do, or else the first run that is not attached.
    ///
    /// # Safety
    /// The datatype is alive.
    pub unsafe fn find(&self, there: &Buffer, span: Range<u64>) -> std::result::Result<Handle, Range<u64>> {
        if let Some(handle) = self.region_of(span.start).filter(|handle| handle.contains(span)) {
            return Ok(handle);
        }
        // SAFETY: the caller's promise.
        unsafe { self.for_each_piece(there, |_, _| ()) }.map(|()| Handle::default())
    }

    /// The runs of `there`, cut where regions end, up to the first that is not attached.
    ///
    /// # Safety
    /// The datatype is alive.
    pub unsafe fn split(&self, there: &Buffer) -> Vec<(Handle, Range<u64>)> {
        let mut pieces = Vec::new();
        // SAFETY: the caller's promise.
        let _ = unsafe { self.for_each_piece(there, |handle, run| pieces.push((handle, run))) };
        pieces
    }

    pub fn refresh(&mut self, window: &Window, rank: Rank) -> Result<()> {
        let site = &*window.site;
        let (seat, stamp) = (site.seat(rank), stamp(site, rank));
        if seat.near_control.is_null() && self.stamp != Some(stamp) {
            let (address, interest) = (site.far_byte(rank, Column::Interest), (stamp as u8).wrapping_add(1));
            window.finish(|agent, port, call| agent.poke(port, seat.control_target(), address, interest, call))?;
        }
        while !self.catch_up(window, rank)? {
            std::thread::yield_now();
        }
        self.stamp = Some(stamp);
        Ok(())
    }

    /// `false` if the target was changing what was read.
    fn catch_up(&mut self, window: &Window, rank: Rank) -> Result<bool> {
        let (site, control) = (&*window.site, window.site.seat(rank).control);
        let mut header = [Header::default()];
        match near_words(site, rank) {
            Some((words, _)) => header[0] = bytemuck::cast(words.each_ref().map(|word| word.load(Relaxed))),
            None => window.read(rank, control, site.control.header, &mut header)?,
        }
        let [header] = header;
        if !header.is_whole() {
            return Ok(false);
        }
        let known = if header.edition == self.edition { self.len.min(header.len) } else { 0 };
        let mut entries = vec![Entry::default(); (header.len - known) as usize];
        if !entries.is_empty() {
            window.read(rank, header.page, known as usize * size_of::<Entry>(), &mut entries)?;
        }
        let changes: Option<Vec<_>> = entries.iter().map(|entry| entry.change(header.edition)).collect();
        let Some(changes) = changes else { return Ok(false) };
        if known == 0 {
            self.regions.clear();
        }
        for (Entry { handle, .. }, change) in entries.into_iter().zip(changes) {
            match change {
                Change::Attached => self.regions.insert(handle.base(), handle),
                Change::Detached => self.regions.remove(&handle.base()),
            };
        }
        (self.edition, self.len) = (header.edition, header.len);
        Ok(true)
    }

    fn region_of(&self, address: u64) -> Option<Handle> {
        let (_, &handle) = self.regions.range(..=address).next_back()?;
        addresses(&handle).contains(&address).then_some(handle)
    }

    unsafe fn for_each_piece(
        &self,
        there: &Buffer,
        mut visit: impl FnMut(Handle, Range<u64>),
    ) -> std::result::Result<(), Range<u64>> {
        // SAFETY: the promise of the caller's caller.
        for (start, len) in unsafe { there.blocks(0) } {
            let run = start.addr() as u64..(start.addr() + len) as u64;
            let mut at = run.start;
            while at < run.end {
                let handle = self.region_of(at).ok_or(run.clone())?;
                let end = addresses(&handle).end.min(run.end);
                visit(handle, at..end);
                at = end;
            }
        }
        Ok(())
    }
}

impl Window {
    /// Tells the origins that asked for it that this rank has detached something.
    pub(super) fn give_notice(&self, notices: &mut [u8]) {
        let site = &*self.site;
        if site.all_near {
            return;
        }
        // An origin that cannot be told cannot use its key either.
        let _ = self.finish(|agent, port, call| {
            for (origin, notice) in (0..).map(Rank).zip(notices) {
                let interest = site.own_byte(Column::Interest, origin).load(SeqCst);
                if std::mem::replace(notice, interest) != interest {
                    let address = site.far_byte(origin, Column::Notice);
                    agent.poke(port, site.seat(origin).control_target(), address, interest, call);
                }
            }
        });
    }

    /// Reads memory of the library's own that a rank has exposed.
    fn read<T: Pod>(&self, rank: Rank, handle: Handle, offset: usize, into: &mut [T]) -> Result<()> {
        let seat = self.site.seat(rank);
        let here = Buffer::bytes(into.as_mut_ptr().cast(), size_of_val(into));
        let there = bytes_at(handle.base() + offset as u64, here.len());
        let near = (rank == self.site.me()).then_some(there);
        // SAFETY: any bytes make a `T`, the call waits, and exposed pages of a log live as long as their window.
        unsafe {
            if near.is_some() || seat.neighbour.is_some() {
                // Another thread of this rank must not be writing what this CPU copies.
                let _own = self.attachments.as_ref().filter(|_| near.is_some()).map(|it| it.own.lock());
                return Direction::Get.copy(seat, here, &Spot { rank, there, near, handle }).map_err(Error::transport);
            }
            self.finish(|agent, port, call| agent.peek(port, Target { peer: seat.peer, handle }, there, here, call))
        }
    }
}
