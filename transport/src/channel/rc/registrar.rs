//! Registering the program's buffers for transfers. It can take a millisecond, so it happens outside the engine.

use std::ops::Range;
use std::sync::Arc;
#[cfg(feature = "strict")]
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ironrail_datatype::Buffer;
use ironrail_verbs::{MemoryRegion, ProtectionDomain, RegistrationCache};
use smallvec::SmallVec;

use super::footprint;
use super::memory::page_size;
use crate::channel::{Key, Keyring};
use crate::counters::Counters;
#[cfg(feature = "strict")]
use crate::fabric::strict;
use crate::fabric::{Fault, Keys, Rights, verbs};

/// Which end of a transfer a buffer is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    /// Either adapter reads it. It may be read-only memory.
    Source,
    /// Our adapter writes it.
    Destination,
    /// The peer writes it.
    Target,
}

#[derive(Clone)]
pub(crate) enum Registrar {
    /// The cache to use, and the other one. The helper has its own, so that it shares no lock with the program.
    Verbs([Arc<RegistrationCache>; 2], ProtectionDomain),
    /// With a count of registrations. It has no cache, which would hide the use of a key after its release.
    #[cfg(feature = "strict")]
    Strict(strict::Domain, Arc<AtomicU64>),
}

/// Keeps a buffer registered, as one or more regions in the order of their addresses.
pub(crate) struct Registration(SmallVec<[Region; 1]>);

struct Region {
    start: u64,
    keys: Keys,
    _pin: Pin,
}

#[expect(dead_code, reason = "held for its drop")]
enum Pin {
    Verbs(ironrail_verbs::Registration),
    Uncached(Box<MemoryRegion>),
    #[cfg(feature = "strict")]
    Strict(strict::Region),
}

impl Registrar {
    /// The one that the helper uses.
    pub fn for_helper(&self) -> Self {
        match self {
            Registrar::Verbs([ours, helpers], domain) => {
                Registrar::Verbs([helpers.clone(), ours.clone()], domain.clone())
            }
            #[cfg(feature = "strict")]
            Registrar::Strict(..) => self.clone(),
        }
    }

    /// Registers a range of a buffer's packed bytes. `None` if that cannot be done: it may exceed `RLIMIT_MEMLOCK`, or
    /// lie in too many places.
    ///
    /// The adapter touches the buffer only for a [transfer](crate::channel::Transfer), whose starter vouches for it.
    ///
    /// # Safety
    /// The buffer's datatype is alive, and the range is within it and not empty.
    pub unsafe fn register(&self, buffer: Buffer, range: Range<usize>, access: Access) -> Option<Registration> {
        if let Some(start) = buffer.contiguous().map(<*mut u8>::expose_provenance) {
            let region = self.region(start + range.start..start + range.end, access)?;
            return Some(Registration([region].into()));
        }
        // SAFETY: the caller's promise.
        let mut choices = unsafe { footprint::choices(buffer, range, page_size()) }.into_iter();
        choices.find_map(|regions| regions.into_iter().map(|at| self.region(at, access)).collect()).map(Registration)
    }

    /// Registers exactly these bytes for peers to read and write, and with `atomics` to update. A region from the cache
    /// would reach further.
    ///
    /// # Safety
    /// As for [`Fabric::register`](crate::fabric::Fabric::register).
    pub unsafe fn expose(&self, address: *mut u8, len: usize, atomics: bool) -> Result<Registration, Fault> {
        let rights = if atomics { Rights::RemoteAtomic } else { Rights::RemoteReadWrite };
        let (keys, _pin) = match self {
            Registrar::Verbs(caches, domain) => {
                // SAFETY: the caller's promise.
                let register = || unsafe { domain.register(address, len, verbs::access(rights)) };
                // What the caches keep for later messages may be all that stands in the way.
                let region = register().or_else(|error| {
                    if !error.is_exhaustion() {
                        return Err(error);
                    }
                    caches.iter().for_each(|cache| _ = cache.release_idle(usize::MAX));
                    register()
                })?;
                (verbs::keys(&region), Pin::Uncached(Box::new(region)))
            }
            #[cfg(feature = "strict")]
            Registrar::Strict(domain, _) => {
                // SAFETY: the caller's promise.
                let (region, keys) = unsafe { domain.register(address, len, rights) }?;
                (keys, Pin::Strict(region))
            }
        };
        Ok(Registration([Region { start: address.addr() as u64, keys, _pin }].into()))
    }

    fn region(&self, addresses: Range<usize>, access: Access) -> Option<Region> {
        let (address, len) = (std::ptr::with_exposed_provenance_mut(addresses.start), addresses.len());
        let start = addresses.start as u64;
        let rights = match access {
            Access::Source => Rights::RemoteRead,
            Access::Destination => Rights::LocalWrite,
            Access::Target => Rights::RemoteWrite,
        };
        match self {
            Registrar::Verbs([cache, _], _) => {
                // SAFETY: the kernel checks the range, and only the job's own ranks learn the key.
                let region = unsafe { cache.get(address, len, verbs::access(rights)) }.ok()?;
                Some(Region { start, keys: verbs::keys(&region), _pin: Pin::Verbs(region) })
            }
            #[cfg(feature = "strict")]
            Registrar::Strict(domain, count) => {
                // SAFETY: the protocols drop a registration before they give its buffer back.
                let (region, keys) = unsafe { domain.register(address, len, rights) }.ok()?;
                count.fetch_add(1, Relaxed);
                Some(Region { start, keys, _pin: Pin::Strict(region) })
            }
        }
    }

    /// Unpins memory that the program has freed since it last registered any. That includes the helper's, which may
    /// never wake again, and which stays away while the caller waits.
    pub fn sweep(&self) {
        match self {
            Registrar::Verbs(caches, _) => caches.iter().for_each(|cache| cache.sweep()),
            #[cfg(feature = "strict")]
            Registrar::Strict(..) => {}
        }
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        let (registrations, hits) = match self {
            Registrar::Verbs(caches, _) => {
                let [ours, other] = caches.each_ref().map(|cache| cache.counters());
                (ours.misses + other.misses, ours.hits + other.hits)
            }
            #[cfg(feature = "strict")]
            Registrar::Strict(_, count) => (count.load(Relaxed), 0),
        };
        counters.add("rc.registrations", registrations);
        counters.add("rc.cache_hits", hits);
    }
}

impl Registration {
    /// The keys of a buffer with no gaps.
    pub fn keys(&self) -> Keys {
        self.0[0].keys
    }

    pub fn local_keys(&self) -> Keyring {
        Keyring(self.0.iter().map(|region| Key { start: region.start, key: region.keys.local }).collect())
    }

    pub fn remote_keys(&self) -> Keyring {
        Keyring(self.0.iter().map(|region| Key { start: region.start, key: region.keys.remote }).collect())
    }
}
