//! A registrar that pins nothing, but accounts as the kernel does.
#![allow(dead_code, reason = "each test program uses a part")]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ironrail_verbs::{Access, CacheLimits, Error, Registrar, Registration, RegistrationCache, Result};

use crate::process::{Pages, page};

pub type Cache = RegistrationCache<Mock>;

pub struct Mock {
    pub pinned: Arc<AtomicUsize>,
    registered: AtomicUsize,
    limit: usize,
}

#[derive(Debug)]
pub struct Region {
    /// How many registrations came before this one.
    pub serial: usize,
    pub range: Range<usize>,
    pub access: Access,
    pinned: Arc<AtomicUsize>,
}

impl Mock {
    pub fn with_limit(limit: usize) -> Self {
        Self { pinned: Arc::default(), registered: 0.into(), limit }
    }

    pub fn pinned_pages(&self) -> usize {
        self.pinned.load(SeqCst) / page()
    }

    pub fn registered(&self) -> usize {
        self.registered.load(SeqCst)
    }
}

impl Registrar for Mock {
    type Region = Region;

    unsafe fn register(&self, start: *const u8, len: usize, access: Access) -> Result<Region> {
        let pinned = self.pinned.load(SeqCst);
        if pinned + len > self.limit {
            return Err(Error::LockedMemory { needed: len as u64, pinned: pinned as u64, limit: self.limit as u64 });
        }
        self.pinned.fetch_add(len, SeqCst);
        let serial = self.registered.fetch_add(1, SeqCst);
        Ok(Region { serial, range: start.addr()..start.addr() + len, access, pinned: self.pinned.clone() })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.pinned.fetch_sub(self.range.len(), SeqCst);
    }
}

pub fn cache() -> Cache {
    Cache::new(Mock::with_limit(usize::MAX), CacheLimits::default())
}

pub fn try_get(cache: &Cache, start: *const u8, len: usize, access: Access) -> Result<Registration<Region>> {
    // SAFETY: the mock gives nobody access to anything.
    unsafe { cache.get(start, len, access) }
}

pub fn get(cache: &Cache, memory: &Pages, pages: Range<usize>) -> Registration<Region> {
    try_get(cache, memory.at(pages.start), pages.len() * page(), Access::REMOTE_READ).unwrap()
}
