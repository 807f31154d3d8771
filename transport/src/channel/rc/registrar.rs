//! Registering the program's buffers for reads. It can take a millisecond, so it happens outside the engine.

use std::sync::Arc;
#[cfg(feature = "strict")]
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ironrail_verbs::RegistrationCache;

use crate::counters::Counters;
#[cfg(feature = "strict")]
use crate::fabric::strict;
use crate::fabric::{Keys, Rights, verbs};

/// Which end of a read a buffer is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    /// The peer reads it. It may be read-only memory.
    Source,
    Destination,
}

#[derive(Clone)]
pub(crate) enum Registrar {
    /// The cache to use, and the other one. The helper has its own, so that it shares no lock with the program.
    Verbs([Arc<RegistrationCache>; 2]),
    /// With a count of registrations. It has no cache, which would hide the use of a key after its release.
    #[cfg(feature = "strict")]
    Strict(strict::Domain, Arc<AtomicU64>),
}

/// Keeps a buffer registered.
pub(crate) struct Registration {
    keys: Keys,
    _region: Region,
}

#[expect(dead_code, reason = "held for its drop")]
enum Region {
    Verbs(ironrail_verbs::Registration),
    #[cfg(feature = "strict")]
    Strict(strict::Region),
}

impl Registrar {
    /// The one that the helper uses.
    pub fn for_helper(&self) -> Self {
        match self {
            Registrar::Verbs([ours, helpers]) => Registrar::Verbs([helpers.clone(), ours.clone()]),
            #[cfg(feature = "strict")]
            Registrar::Strict(..) => self.clone(),
        }
    }

    /// `None` if the memory cannot be registered, for example because it would exceed `RLIMIT_MEMLOCK`.
    ///
    /// The adapter touches the buffer only for a [read](crate::channel::Channel::read), whose caller vouches for it.
    pub fn register(&self, address: *mut u8, len: usize, access: Access) -> Option<Registration> {
        let rights = match access {
            Access::Source => Rights::RemoteRead,
            Access::Destination => Rights::LocalWrite,
        };
        match self {
            Registrar::Verbs([cache, _]) => {
                // SAFETY: the kernel checks the range, and peers are given no right to write it.
                let region = unsafe { cache.get(address, len, verbs::access(rights)) }.ok()?;
                Some(Registration { keys: verbs::keys(&region), _region: Region::Verbs(region) })
            }
            #[cfg(feature = "strict")]
            Registrar::Strict(domain, count) => {
                // SAFETY: the protocols drop a registration before they give its buffer back.
                let (region, keys) = unsafe { domain.register(address, len, rights) }.ok()?;
                count.fetch_add(1, Relaxed);
                Some(Registration { keys, _region: Region::Strict(region) })
            }
        }
    }

    /// Unpins memory that the program has freed since it last registered any.
    pub fn sweep(&self) {
        match self {
            Registrar::Verbs([cache, _]) => cache.sweep(),
            #[cfg(feature = "strict")]
            Registrar::Strict(..) => {}
        }
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        let (registrations, hits) = match self {
            Registrar::Verbs(caches) => {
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
    pub fn local_key(&self) -> u32 {
        self.keys.local
    }

    pub fn remote_key(&self) -> u32 {
        self.keys.remote
    }
}
