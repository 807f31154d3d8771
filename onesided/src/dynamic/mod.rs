//! Dynamic windows: attaching memory, and finding what other ranks have attached.

mod directory;
mod log;

use std::collections::BTreeMap;
use std::ops::Range;

use ironrail_datatype::Buffer;
use ironrail_transport::Rank;
use ironrail_transport::remote::{Exposure, Handle, Pinning};
use parking_lot::Mutex;

use self::directory::Directory;
use self::log::{Change, Log};
use crate::agent::{Direction, Goal, Issued};
use crate::site::{Site, Spot, bytes_at};
use crate::{Class, Error, Result, Window};

pub(crate) struct Attachments {
    own: Mutex<Own>,
    /// What this rank knows of each rank's regions.
    directories: Box<[Mutex<Directory>]>,
    pinning: Pinning,
}

struct Own {
    regions: BTreeMap<u64, Exposure>,
    /// How often each address is attached with no bytes. Origins need not know.
    empty: BTreeMap<u64, usize>,
    log: Log,
    /// The last notice that each origin was given.
    notices: Box<[u8]>,
}

impl Attachments {
    pub fn new(site: &Site, pinning: Pinning) -> Attachments {
        let notices = vec![0; site.size() as usize].into();
        let own = Own { regions: BTreeMap::new(), empty: BTreeMap::new(), log: Log::default(), notices };
        Attachments { own: own.into(), directories: (0..site.size()).map(|_| Mutex::default()).collect(), pinning }
    }
}

impl Window {
    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// It is valid, and lent to the other ranks, until it is detached or the window is dropped.
    pub unsafe fn attach(&self, base: *mut u8, len: usize) -> Result<()> {
        let Attachments { own, pinning, .. } = self.attachments()?;
        let Own { regions, empty, log, .. } = &mut *own.lock();
        let start = base.expose_provenance() as u64;
        if len == 0 {
            *empty.entry(start).or_default() += 1;
            return Ok(());
        }
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::new(Class::Attach, format!("cannot attach {len} bytes at {start:#x}: {cause}"))
        };
        let end = start.checked_add(len as u64).filter(|&end| end <= i64::MAX as u64);
        let end = end.ok_or_else(|| refuse(&"there are no such addresses"))?;
        let before = regions.range(..end).next_back().map(|(_, exposure)| addresses(&exposure.handle()));
        if let Some(other) = before.filter(|other| other.end > start) {
            return Err(refuse(&format_args!("they overlap the region at {:#x}; detach that first", other.start)));
        }
        log.reserve(self, regions.values().map(Exposure::handle), *pinning).map_err(|cause| refuse(&cause))?;
        // SAFETY: the caller's promise.
        let exposure = unsafe { self.endpoint.expose(base, len, *pinning) }.map_err(|cause| refuse(&cause))?;
        self.agent.with(|agent, _| agent.attach(start..end));
        log.append(&self.site, Change::Attached, exposure.handle());
        regions.insert(start, exposure);
        Ok(())
    }

    /// Takes the memory that was attached at `base` out of a dynamic window. Later accesses to it fail at their origins.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        let Own { regions, empty, log, notices } = &mut *self.attachments()?.own.lock();
        let start = base.addr() as u64;
        let Some(exposure) = regions.remove(&start) else {
            let text = || format!("nothing is attached at {start:#x}; give the address that attach was given");
            let count = empty.remove(&start).ok_or_else(|| Error::new(Class::Attach, text()))?;
            empty.extend((count > 1).then_some((start, count - 1)));
            return Ok(());
        };
        log.append(&self.site, Change::Detached, exposure.handle());
        self.agent.with(|agent, _| agent.detach(start));
        self.give_notice(notices);
        Ok(())
    }

    /// Checks that a rank has attached all of `there`, whose addresses are `span`. Gives the region, or nothing if it
    /// takes several.
    ///
    /// # Safety
    /// The datatype is alive.
    pub(crate) unsafe fn find_regions(&self, rank: Rank, there: &Buffer, span: Range<i128>) -> Result<Handle> {
        let unattached = |start: i128, len: i128| {
            let text = format!(
                "an access of {len} bytes at address {start:#x} lies outside the memory that rank {} has attached; \
                 a displacement in a dynamic window is an address from MPI_Get_address",
                rank.0
            );
            Error::new(Class::Range, text)
        };
        if span.start < 0 || span.end > i64::MAX.into() {
            return Err(unattached(span.start, span.end - span.start));
        }
        let mut directory = self.attachments()?.directories[rank.0 as usize].lock();
        // SAFETY: the caller's promise.
        let find = |directory: &Directory| unsafe { directory.find(there, span.start as u64..span.end as u64) };
        if directory.is_current(&self.site, rank)
            && let Ok(handle) = find(&directory)
        {
            return Ok(handle);
        }
        directory.refresh(self, rank)?;
        find(&directory).map_err(|block| unattached(block.start.into(), (block.end - block.start).into()))
    }

    /// Makes a transfer that spans several regions as one for each of its runs.
    ///
    /// # Safety
    /// As for [`Window::put`].
    #[cold]
    pub(crate) unsafe fn transfer_by_regions(&self, direction: Direction, here: Buffer, spot: &Spot) -> Result<Issued> {
        let mut stage = vec![0; if here.contiguous().is_some() { 0 } else { here.len() }];
        let mut packed = here.contiguous().unwrap_or(stage.as_mut_ptr());
        // SAFETY: the caller's promise. The stage is as long as the transfer, and is not used after the flush.
        unsafe {
            if direction == Direction::Put && !stage.is_empty() {
                here.pack(0, packed, here.len());
            }
            let pieces = self.attachments()?.directories[spot.rank.0 as usize].lock().split(&spot.there);
            let issued = pieces.into_iter().try_for_each(|(handle, run)| {
                let there = bytes_at(run.start, (run.end - run.start) as usize);
                let piece = Buffer::bytes(packed, there.len());
                packed = packed.add(there.len());
                self.carry(direction, piece, &Spot { there, near: spot.near.map(|_| there), handle, ..*spot }).map(drop)
            });
            if stage.is_empty() && issued.is_ok() {
                return Ok(Issued::Lent);
            }
            // The stage is about to go, and a caller that gets an error takes its buffer back.
            issued.and(self.finish(|agent, port, call| agent.await_one(port, spot.rank, Goal::Local, call)))?;
            if direction == Direction::Get {
                here.unpack(0, stage.as_ptr(), here.len());
            }
        }
        Ok(Issued::Done)
    }

    fn attachments(&self) -> Result<&Attachments> {
        let text = "only a dynamic window has memory attached; make one with MPI_Win_create_dynamic";
        self.attachments.as_ref().ok_or_else(|| Error::new(Class::Flavour, text))
    }
}

fn addresses(handle: &Handle) -> Range<u64> {
    handle.base()..handle.base() + handle.len() as u64
}
