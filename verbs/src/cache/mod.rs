//! The registration cache.
//!
//! ```text
//! application ── munmap, mremap, madvise, brk ──▶ kernel ── userfaultfd ──▶ monitor thread ──▶ log
//!      │                                            ▲                                           │
//!      └── get ──▶ 1. is a report on its way? ──────┘    2. apply the log ◀─────────────────────┘
//!                  3. look in the index; on a miss, watch the mapping and register
//! ```
//!
//! A hit is never stale, because a change that came before `get` is always in one of three places. Until the monitor
//! has read the report, the kernel says that one is pending (step 1). From before that read until the range is in the
//! log, the log shows that it is being written; and after that the range is in the log (step 2).

mod index;
mod log;
mod mappings;
mod monitor;
mod userfault;

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::sync::Arc;

use parking_lot::Mutex;

use self::index::Index;
use self::log::{Change, Cursor};
use self::monitor::Monitor;
use crate::fork::Birthplace;
use crate::{Access, Error, MemoryRegion, ProtectionDomain, Result};

/// Something that registers memory for a [`RegistrationCache`].
pub trait Registrar {
    /// A registration, which is undone when it is dropped.
    type Region;

    /// Registers `len` bytes at `start`, both multiples of the page size. After an error that
    /// [is exhaustion](Error::is_exhaustion), the cache releases idle regions and tries again.
    ///
    /// # Safety
    /// As for [`ProtectionDomain::register`].
    unsafe fn register(&self, start: *const u8, len: usize, access: Access) -> Result<Self::Region>;
}

impl Registrar for ProtectionDomain {
    type Region = MemoryRegion;

    unsafe fn register(&self, start: *const u8, len: usize, access: Access) -> Result<MemoryRegion> {
        // SAFETY: the contract is the same.
        unsafe { ProtectionDomain::register(self, start, len, access) }
    }
}

/// How much a cache keeps. Beyond either limit it evicts the least recently used registrations.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CacheLimits {
    /// Registered bytes. Default 4 GiB.
    pub bytes: usize,
    /// Registrations; zero turns the cache off. Default 1,024.
    pub entries: usize,
}

impl CacheLimits {
    /// At most `bytes` in at most `entries` registrations.
    pub const fn new(bytes: usize, entries: usize) -> Self {
        Self { bytes, entries }
    }
}

impl Default for CacheLimits {
    fn default() -> Self {
        Self::new((1usize << 30).saturating_mul(4), 1024)
    }
}

/// What a cache has done, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheCounters {
    /// Calls served without registering.
    pub hits: u64,
    /// Calls that registered.
    pub misses: u64,
    /// Those misses whose registration was not kept, because the memory cannot be watched, changed meanwhile or
    /// exceeds the limits.
    pub uncached: u64,
    /// Registrations given up because their memory changed, or may have.
    pub invalidations: u64,
    /// Registrations given up to make room, or for one that covers them.
    pub evictions: u64,
    /// Registrations held now.
    pub entries: usize,
    /// Their total size.
    pub bytes: usize,
}

/// A registration in use. It dereferences to the region, and keeps it registered whatever the cache does meanwhile.
pub struct Registration<T = MemoryRegion>(Arc<Pinned<T>>);

/// A region that only the process that registered it releases.
struct Pinned<T> {
    region: ManuallyDrop<T>,
    birthplace: Birthplace,
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        if self.birthplace.is_here() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.region) }
        }
    }
}

impl<T> Deref for Registration<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.region
    }
}

impl<T> Clone for Registration<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Registration<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

/// Keeps registrations for reuse, and forgets them when their memory is unmapped, moved or discarded.
///
/// It learns of changes from userfaultfd, through one thread for the whole process that starts at the first miss.
/// Only private anonymous memory (the heap, stacks, `MAP_ANONYMOUS`) is cached. Anything else, and everything where
/// userfaultfd is not allowed, is registered afresh for each use.
///
/// ```no_run
/// use ironrail_verbs::{Access, CacheLimits, RegistrationCache, Sge};
///
/// # fn main() -> ironrail_verbs::Result<()> {
/// # let domain = ironrail_verbs::devices()?[0].open()?.protection_domain()?;
/// let cache = RegistrationCache::new(domain, CacheLimits::default());
/// let message = vec![7u8; 1 << 20];
/// // SAFETY: peers get no access.
/// let region = unsafe { cache.get(message.as_ptr(), message.len(), Access::empty())? };
/// let entry = Sge::new(message.as_ptr(), 1 << 20, region.local_key());
/// // Post `entry`, and drop `region` when the request has completed.
/// # Ok(())
/// # }
/// ```
pub struct RegistrationCache<R: Registrar = ProtectionDomain> {
    /// Never held while registering or deregistering, so a miss does not delay another thread's hits.
    state: Mutex<State<R::Region>>,
    registrar: R,
    limits: CacheLimits,
    page_size: usize,
    birthplace: Birthplace,
}

struct State<T> {
    index: Index<Registration<T>>,
    /// How much of the monitor's log the index reflects.
    cursor: Cursor,
    /// `entries` and `bytes` are filled in on request.
    counters: CacheCounters,
}

impl<R: Registrar> RegistrationCache<R> {
    /// An empty cache.
    pub fn new(registrar: R, limits: CacheLimits) -> Self {
        let state = State { index: Index::new(), cursor: Cursor::default(), counters: CacheCounters::default() };
        let (page_size, birthplace) = (crate::memory::page_size(), Birthplace::here());
        Self { state: Mutex::new(state), registrar, limits, page_size, birthplace }
    }

    /// What the cache registers with.
    pub fn registrar(&self) -> &R {
        &self.registrar
    }

    /// A registration that covers `len` bytes at `start` with at least `access`.
    ///
    /// The region is made of whole pages and may begin well before `start`: take its keys, and keep your own address.
    ///
    /// # Errors
    /// The registrar's, such as [`Error::LockedMemory`] once there is nothing idle left to evict. An empty range is
    /// [`Error::OutOfRange`].
    ///
    /// # Safety
    /// The pages that the caller will use must stay mapped during the call. If others change, the region is not kept.
    /// As for [`ProtectionDomain::register`], peers that learn the remote key must be trusted with it: it opens the
    /// whole region, for as long as the cache keeps it.
    pub unsafe fn get(&self, start: *const u8, len: usize, access: Access) -> Result<Registration<R::Region>> {
        if !self.birthplace.is_here() {
            return Err(Error::Forked);
        }
        let (pages, access) = (self.pages(start.addr(), len)?, access.completed());
        if let Some(monitor) = Monitor::running() {
            let settled = monitor.settle();
            // Declared before the guard, so dropped after it.
            let mut released = Vec::new();
            let mut state = self.state.lock();
            state.catch_up(monitor, &mut released);
            if settled && let Some(found) = state.index.find(&pages, access).cloned() {
                state.counters.hits += 1;
                return Ok(found);
            }
        }
        // SAFETY: the caller's promise covers the whole region.
        unsafe { self.miss(start.with_addr(pages.start), pages, access) }
    }

    /// Releases registrations whose memory has gone. [`get`](Self::get) does so too; call this now and then if it may
    /// not be called for long, because those registrations keep freed pages pinned.
    pub fn sweep(&self) {
        if let Some(monitor) = Monitor::running() {
            let mut released = Vec::new();
            self.state.lock().catch_up(monitor, &mut released);
        }
    }

    /// Releases registrations that are not in use, oldest first, until `bytes` are free or none is left, and returns how
    /// many bytes that freed. This makes room under `RLIMIT_MEMLOCK` for memory that is registered elsewhere.
    pub fn release_idle(&self, bytes: usize) -> usize {
        if !self.birthplace.is_here() {
            return 0;
        }
        let mut released = Vec::new();
        let mut state = self.state.lock();
        let before = state.index.bytes();
        let is_idle = |registration: &Registration<_>| Arc::strong_count(&registration.0) == 1;
        while before - state.index.bytes() < bytes
            && let Some(oldest) = state.index.remove_oldest(is_idle)
        {
            released.push(oldest);
        }
        state.counters.evictions += released.len() as u64;
        before - state.index.bytes()
    }

    /// The counters, after a [`sweep`](Self::sweep). In a forked child they are all zero.
    pub fn counters(&self) -> CacheCounters {
        if !self.birthplace.is_here() {
            return CacheCounters::default();
        }
        self.sweep();
        let state = self.state.lock();
        CacheCounters { entries: state.index.len(), bytes: state.index.bytes(), ..state.counters }
    }

    /// The pages that hold a range.
    ///
    /// A registration never takes in more, even to merge with a neighbour: `madvise` reports before it discards, so
    /// pages that the caller is not using could be pinned after their report and then be replaced.
    #[inline]
    fn pages(&self, start: usize, len: usize) -> Result<Range<usize>> {
        let mask = self.page_size - 1;
        let most = (usize::MAX - mask).saturating_sub(start);
        if len == 0 || len > most {
            return Err(Error::OutOfRange {
                what: "the length to register",
                value: len as u64,
                min: 1,
                max: most as u64,
            });
        }
        Ok(start & !mask..(start + len + mask) & !mask)
    }

    /// # Safety
    /// As for [`get`](Self::get); `start` points to the first of `pages`.
    #[cold]
    unsafe fn miss(&self, start: *const u8, pages: Range<usize>, access: Access) -> Result<Registration<R::Region>> {
        let fits = self.limits.entries > 0 && pages.len() <= self.limits.bytes;
        // Watching comes first, so that no change to the pinned pages goes unreported.
        let monitor = fits.then(Monitor::start).flatten();
        let watch = monitor.map(|monitor| (monitor, monitor.log().end())).filter(|(monitor, _)| monitor.watch(&pages));
        let region = loop {
            // SAFETY: by the caller's promise.
            match unsafe { self.registrar.register(start, pages.len(), access) } {
                Err(error) if error.is_exhaustion() && self.release_idle(pages.len()) > 0 => {}
                outcome => break outcome?,
            }
        };
        let pinned = Pinned { region: ManuallyDrop::new(region), birthplace: self.birthplace };
        let registration = Registration(Arc::new(pinned));

        let mut released = Vec::new();
        let mut state = self.state.lock();
        state.counters.misses += 1;
        let is_fresh = watch.is_some_and(|(monitor, since)| {
            // Earlier changes should not cost us the new entry. Later ones than the index has seen will remove it.
            state.catch_up(monitor, &mut released);
            !monitor.log().has_touched(&pages, since)
        });
        if is_fresh {
            state.keep(pages, access, registration.clone(), self.limits, &mut released);
        } else {
            state.counters.uncached += 1;
        }
        Ok(registration)
    }
}

impl<T> State<T> {
    #[inline]
    fn catch_up(&mut self, monitor: &Monitor, released: &mut Vec<Registration<T>>) {
        let Self { index, cursor, counters } = self;
        monitor.log().replay(cursor, |change| {
            let range = match change {
                Change::Range(range) => range,
                Change::Unknown => 0..usize::MAX,
            };
            let before = released.len();
            index.remove_overlapping(&range, released);
            counters.invalidations += (released.len() - before) as u64;
        });
    }

    fn keep(
        &mut self,
        pages: Range<usize>,
        access: Access,
        registration: Registration<T>,
        limits: CacheLimits,
        released: &mut Vec<Registration<T>>,
    ) {
        let before = released.len();
        self.index.insert(pages, access, registration, released);
        while self.index.len() > limits.entries || self.index.bytes() > limits.bytes {
            released.extend(self.index.remove_oldest(|_| true));
        }
        self.counters.evictions += (released.len() - before) as u64;
    }
}

impl<R: Registrar> fmt::Debug for RegistrationCache<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistrationCache").field("limits", &self.limits).finish_non_exhaustive()
    }
}
