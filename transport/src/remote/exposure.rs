//! Memory that peers may reach, and how they name it.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ironrail_bootstrap::settings::Emulation;
use rustc_hash::FxHashMap;

use crate::channel::rc::{Registrar, Registration};
use crate::channel::{Path, RailKeys, Spot};
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::team::PeerId;

const REGISTERED: u32 = 1;
const ADAPTER_ATOMICS: u32 = 2;
/// The rest of the flags is the [era](super::renewal).
const ERA_SHIFT: u32 = 2;

/// Whether exposed memory is registered with this rank's adapter, if it has one open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pinning {
    /// Yes, and a failure is an error.
    Required,
    /// Yes, and after a failure this rank's engine serves the memory instead.
    Preferred,
    /// No.
    Never,
}

/// The channel that carries a peer's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The peer is this rank.
    Itself,
    /// It is on this host, and `shm` is open.
    SharedMemory,
    /// Any other.
    Network,
}

/// What a peer needs to reach an [`Exposure`]. The default names no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Handle {
    base: u64,
    len: u64,
    keys: RailKeys,
    /// Its name in the owner's [`Exposed`].
    pub(super) id: u32,
    flags: u32,
}

impl Handle {
    /// The address of the first byte, in the owner's process.
    #[inline]
    pub fn base(&self) -> u64 {
        self.base
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether all these addresses are exposed.
    #[inline]
    pub fn contains(&self, addresses: Range<u64>) -> bool {
        self.base <= addresses.start && addresses.start <= addresses.end && addresses.end - self.base <= self.len
    }

    /// Whether puts and gets that come through an adapter need nothing of the owner's CPU.
    #[inline]
    pub fn is_registered(&self) -> bool {
        self.flags & REGISTERED != 0
    }

    /// Whether the [atomics](super::Port::atomic) of every origin, the owner included, go through the owner's adapter,
    /// where its engine forwards those of origins that cannot reach it. They are then not atomic against any CPU.
    /// Otherwise the owner's engine applies them with atomic instructions.
    #[inline]
    pub fn has_adapter_atomics(&self) -> bool {
        self.flags & ADAPTER_ATOMICS != 0
    }

    pub(super) fn era(&self) -> u32 {
        self.flags >> ERA_SHIFT
    }

    /// With no keys it is not registered any more.
    pub(super) fn renewed(self, era: u32, keys: Option<RailKeys>) -> Handle {
        let flags = keys.map_or(0, |_| self.flags & (REGISTERED | ADAPTER_ATOMICS));
        Handle { keys: keys.unwrap_or_default(), flags: flags | era << ERA_SHIFT, ..self }
    }

    pub(super) fn at(&self, address: u64) -> Spot {
        Spot { address, keys: self.keys }
    }
}

/// A peer's exposed memory.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Its owner.
    pub peer: PeerId,
    /// What the owner's [`Exposure::handle`] gave.
    pub handle: Handle,
}

/// Lets peers reach memory until it is dropped. Dropping it takes the engine, so a service must not do that.
pub struct Exposure {
    endpoint: Arc<Endpoint>,
    handle: Handle,
}

impl Exposure {
    /// What peers need.
    #[inline]
    pub fn handle(&self) -> Handle {
        self.handle
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        let removed = self.endpoint.engine().own().protocol.remote.exposed.handles.remove(&self.handle.id);
        // Its registration ends outside the engine.
        drop(removed);
    }
}

impl Endpoint {
    /// Lets the job's ranks read, write and update exactly these bytes.
    ///
    /// # Safety
    /// Until the exposure is dropped the memory stays mapped and writable, and tolerates those accesses at any time.
    pub unsafe fn expose(self: &Arc<Self>, base: *mut u8, len: usize, pinning: Pinning) -> Result<Exposure> {
        let start = base.expose_provenance() as u64;
        let wraps = || Error::remote(format!("{len} bytes at {start:#x} pass the end of the address space"));
        start.checked_add(len as u64).ok_or_else(wraps)?;
        let mut handle = Handle { base: start, len: len as u64, ..Handle::default() };

        let abilities = self.router().adapter();
        let atomics = abilities.atomics && self.emulation() == Emulation::None;
        let wanted = len > 0 && pinning != Pinning::Never && abilities.copies && self.emulation() != Emulation::All;
        // SAFETY: the caller's promise.
        let registered = self.registrar().filter(|_| wanted).map(|rc| unsafe { rc.expose(base, len, atomics) });
        let registration = match registered.transpose() {
            Err(fault) if pinning == Pinning::Required => return Err(Error::remote(fault.message)),
            outcome => outcome.ok().flatten(),
        };
        if let Some(registration) = &registration {
            handle.keys = registration.remote_key();
            handle.flags = if atomics { REGISTERED | ADAPTER_ATOMICS } else { REGISTERED };
        }

        let mut engine = self.engine().own();
        let handle = engine.protocol.remote.exposed.add(handle, registration);
        engine.note_need();
        self.depart(engine);
        Ok(Exposure { endpoint: self.clone(), handle })
    }

    /// Which channel carries a peer's packets.
    pub fn reach(&self, peer: PeerId) -> Reach {
        match self.router().local_path(peer) {
            Some(Path::Loopback) => Reach::Itself,
            Some(_) => Reach::SharedMemory,
            None => Reach::Network,
        }
    }
}

/// This rank's exposures, for the accesses that its engine serves.
#[derive(Default)]
pub(crate) struct Exposed {
    handles: FxHashMap<u32, (Handle, Option<Registration>)>,
    era: u32,
    /// How many have ever been made. Ids come from it, so that a stale handle names no later exposure.
    pub(super) made: u64,
}

impl Exposed {
    fn add(&mut self, handle: Handle, registration: Option<Registration>) -> Handle {
        loop {
            self.made += 1;
            let id = self.made as u32;
            if id != 0 && !self.handles.contains_key(&id) {
                let handle = Handle { id, ..handle }.renewed(self.era, Some(handle.keys));
                self.handles.insert(id, (handle, registration));
                return handle;
            }
        }
    }

    /// Gives up the registrations.
    pub fn unregister(&mut self) -> Vec<Registration> {
        self.handles.values_mut().filter_map(|(_, registration)| registration.take()).collect()
    }

    /// Registers once more what was registered. Nothing else uses the engine meanwhile.
    pub fn register_again(&self, registrar: &Registrar) -> Result<Vec<(u32, Registration)>, String> {
        let register = |(handle, _): &(Handle, _)| {
            let base = std::ptr::with_exposed_provenance_mut(handle.base as usize);
            // SAFETY: the promise that `expose` was given still holds.
            let registration = unsafe { registrar.expose(base, handle.len(), handle.has_adapter_atomics()) };
            Ok((handle.id, registration.map_err(|fault| fault.message)?))
        };
        self.handles.values().filter(|(handle, _)| handle.is_registered()).map(register).collect()
    }

    pub(super) fn renew(&mut self, era: u32, registrations: Vec<(u32, Registration)>) {
        self.era = era;
        for (id, registration) in registrations {
            if let Some((handle, kept)) = self.handles.get_mut(&id) {
                (*handle, *kept) = (handle.renewed(era, Some(registration.remote_key())), Some(registration));
            }
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    pub(super) fn handle(&self, id: u32) -> Option<&Handle> {
        self.handles.get(&id).map(|(handle, _)| handle)
    }

    /// Whether the exposure exists, and holds each of these addresses and lengths.
    pub(super) fn holds(&self, id: u32, mut runs: impl Iterator<Item = (u64, usize)>) -> bool {
        self.handle(id).is_some_and(|handle| {
            let range = handle.base..handle.base + handle.len;
            runs.all(|(address, len)| range.contains(&address) && len as u64 <= range.end - address)
        })
    }
}
