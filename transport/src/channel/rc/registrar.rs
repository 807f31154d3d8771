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
use crate::channel::{Key, Keyring, RailKeys};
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

/// Registers with every rail, in their order.
#[derive(Clone)]
pub(crate) struct Registrar(pub(super) Arc<[Office]>);

/// Registers with one.
#[derive(Clone)]
pub(super) enum Office {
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
    local: RailKeys,
    remote: RailKeys,
    _pins: SmallVec<[Pin; 2]>,
}

impl Region {
    fn new<E>(start: usize, rails: impl Iterator<Item = Result<(Keys, Pin), E>>) -> Result<Region, E> {
        let (mut local, mut remote, mut _pins) = (RailKeys::default(), RailKeys::default(), SmallVec::new());
        for (rail, registered) in rails.enumerate() {
            let (keys, pin) = registered?;
            (local[rail], remote[rail]) = (keys.local, keys.remote);
            _pins.push(pin);
        }
        Ok(Region { start: start as u64, local, remote, _pins })
    }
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
        let mut offices = self.0.to_vec();
        offices.iter_mut().for_each(|office| office.caches_mut().reverse());
        Registrar(offices.into())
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

    /// Registers exactly these bytes for peers to read and write, and with `atomics` to update through the first rail. A
    /// region from a cache would reach further.
    ///
    /// # Safety
    /// As for [`Fabric::register`](crate::fabric::Fabric::register).
    pub unsafe fn expose(&self, address: *mut u8, len: usize, atomics: bool) -> Result<Registration, Fault> {
        let rails = self.0.iter().enumerate().map(|(rail, office)| {
            let rights = if atomics && rail == 0 { Rights::RemoteAtomic } else { Rights::RemoteReadWrite };
            // SAFETY: the caller's promise.
            let register = || unsafe { office.uncached(address, len, rights) };
            // What the caches keep for later messages may be all that stands in the way.
            register().or_else(|fault| {
                if !fault.out_of_memory {
                    return Err(fault);
                }
                self.caches().for_each(|cache| _ = cache.release_idle(usize::MAX));
                register().map_err(|fault| self.blame_rails(fault))
            })
        });
        Ok(Registration([Region::new(address.addr(), rails)?].into()))
    }

    #[cold]
    fn blame_rails(&self, mut fault: Fault) -> Fault {
        if let rails @ 2.. = self.0.len() {
            fault.message +=
                &format!("; it counts once for each of {rails} rails, and IRONRAIL_DEVICES can name fewer");
        }
        fault
    }

    fn region(&self, addresses: Range<usize>, access: Access) -> Option<Region> {
        let (address, len) = (std::ptr::with_exposed_provenance_mut(addresses.start), addresses.len());
        let rights = match access {
            Access::Source => Rights::RemoteRead,
            Access::Destination => Rights::ReadInto,
            Access::Target => Rights::RemoteWrite,
        };
        Region::new(addresses.start, self.0.iter().map(|office| office.cached(address, len, rights).ok_or(()))).ok()
    }

    fn caches(&self) -> impl Iterator<Item = &Arc<RegistrationCache>> {
        self.0.iter().flat_map(Office::caches)
    }

    /// Unpins memory that the program has freed since it last registered any. That includes the helper's, which may
    /// never wake again, and which stays away while the caller waits.
    pub fn sweep(&self) {
        self.caches().for_each(|cache| cache.sweep());
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        let cached = || self.caches().map(|cache| cache.counters());
        counters.add("rc.registrations", cached().map(|counted| counted.misses).sum());
        counters.add("rc.cache_hits", cached().map(|counted| counted.hits).sum());
        #[cfg(feature = "strict")]
        for office in self.0.iter() {
            if let Office::Strict(_, count) = office {
                counters.add("rc.registrations", count.load(Relaxed));
            }
        }
    }
}

impl Office {
    fn caches(&self) -> &[Arc<RegistrationCache>] {
        match self {
            Office::Verbs(caches, _) => caches,
            #[cfg(feature = "strict")]
            Office::Strict(..) => &[],
        }
    }

    fn caches_mut(&mut self) -> &mut [Arc<RegistrationCache>] {
        match self {
            Office::Verbs(caches, _) => caches,
            #[cfg(feature = "strict")]
            Office::Strict(..) => &mut [],
        }
    }

    /// # Safety
    /// As for [`Fabric::register`](crate::fabric::Fabric::register).
    unsafe fn uncached(&self, address: *mut u8, len: usize, rights: Rights) -> Result<(Keys, Pin), Fault> {
        match self {
            Office::Verbs(_, domain) => {
                // SAFETY: the caller's promise.
                let region = unsafe { domain.register(address, len, verbs::access(rights, domain)) }?;
                Ok((verbs::keys(&region), Pin::Uncached(Box::new(region))))
            }
            #[cfg(feature = "strict")]
            Office::Strict(domain, _) => {
                // SAFETY: the caller's promise.
                let (region, keys) = unsafe { domain.register(address, len, rights) }?;
                Ok((keys, Pin::Strict(region)))
            }
        }
    }

    fn cached(&self, address: *mut u8, len: usize, rights: Rights) -> Option<(Keys, Pin)> {
        match self {
            Office::Verbs([cache, _], domain) => {
                // SAFETY: the kernel checks the range, and only the job's own ranks learn the key.
                let region = unsafe { cache.get(address, len, verbs::access(rights, domain)) }.ok()?;
                Some((verbs::keys(&region), Pin::Verbs(region)))
            }
            #[cfg(feature = "strict")]
            Office::Strict(_, count) => {
                // SAFETY: the protocols drop a registration before they give its buffer back.
                unsafe { self.uncached(address, len, rights) }.ok().inspect(|_| _ = count.fetch_add(1, Relaxed))
            }
        }
    }
}

impl Registration {
    /// This and the next are for a buffer with no gaps.
    pub fn local_key(&self) -> RailKeys {
        self.0[0].local
    }

    pub fn remote_key(&self) -> RailKeys {
        self.0[0].remote
    }

    pub fn local_keys(&self) -> Keyring {
        Keyring(self.0.iter().map(|region| Key { start: region.start, keys: region.local }).collect())
    }

    pub fn remote_keys(&self) -> Keyring {
        Keyring(self.0.iter().map(|region| Key { start: region.start, keys: region.remote }).collect())
    }
}
