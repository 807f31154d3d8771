//! Registered memory.

use std::ops::{Deref, Range};

use ibverbs_sys::ibv_mr;
use memmap2::{MmapOptions, MmapRaw};

use crate::error::check_range;
use crate::handle::Handle;
use crate::{Error, ProtectionDomain, Result, Sge};

bitflags::bitflags! {
    /// What may be done to registered memory. The local adapter may always read it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Access: u32 {
        /// Receives, reads and atomics may put their results there.
        const LOCAL_WRITE = 1;
        /// Peers may write. Implies `LOCAL_WRITE`.
        const REMOTE_WRITE = 2;
        /// Peers may read.
        const REMOTE_READ = 4;
        /// Peers may use atomic operations. Implies `LOCAL_WRITE`.
        const REMOTE_ATOMIC = 8;
    }
}

impl Access {
    /// Adds the local write access without which verbs refuses remote writes.
    #[inline]
    pub(crate) fn completed(self) -> Self {
        if self.intersects(Self::REMOTE_WRITE | Self::REMOTE_ATOMIC) { self | Self::LOCAL_WRITE } else { self }
    }
}

/// Names a region to the local adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LocalKey(pub u32);

/// Names a region in a peer's reads, writes and atomics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RemoteKey(pub u32);

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RemoteAddress {
    /// The address in the peer's process.
    pub address: u64,
    /// The key of the region that holds it.
    pub key: RemoteKey,
}

/// The registration of memory that something else owns. Its pages stay pinned until it is dropped.
#[derive(Debug)]
pub struct MemoryRegion {
    _handle: Handle<ibv_mr>,
    _domain: ProtectionDomain,
    start: usize,
    len: usize,
    local_key: LocalKey,
    remote_key: RemoteKey,
}

impl ProtectionDomain {
    /// Registers `len` bytes at `start`. Read-only memory can be registered if `access` allows no writes.
    ///
    /// # Errors
    /// [`Error::LockedMemory`] if `RLIMIT_MEMLOCK` is too low, and [`Error::BadMemory`] if the range is not mapped with
    /// the access asked for.
    ///
    /// # Safety
    /// Peers that learn the remote key can use the range as `access` allows until the region is dropped. The caller
    /// must see that they do so only while no Rust reference forbids it.
    pub unsafe fn register(&self, start: *const u8, len: usize, access: Access) -> Result<MemoryRegion> {
        let (context, access) = (self.context(), access.completed());
        let library = context.library();
        check_range("the length of a memory region", len as u64, 1, context.limits().max_region_len)?;
        // SAFETY: the domain is alive, the kernel validates the range, and the new region is ours.
        let handle = unsafe {
            let region = (library.ibv_reg_mr)(self.as_ptr(), start.cast_mut().cast(), len, access.bits() as _);
            Handle::new(region, library.ibv_dereg_mr)
        };
        let (start, writable) = (start.expose_provenance(), access.contains(Access::LOCAL_WRITE));
        let handle =
            handle.map_err(|cause| Error::registration(context.device().name(), start, len, writable, cause))?;
        // SAFETY: the region is valid, and its keys never change.
        let ibv_mr { lkey, rkey, .. } = unsafe { *handle.as_ptr() };
        let (local_key, remote_key) = (LocalKey(lkey), RemoteKey(rkey));
        Ok(MemoryRegion { _handle: handle, _domain: self.clone(), start, len, local_key, remote_key })
    }

    /// Maps and registers `len` zeroed, page-aligned bytes.
    pub fn allocate(&self, len: usize, access: Access) -> Result<RegisteredMemory> {
        let mapping = MmapOptions::new().len(len).map_anon();
        let mapping =
            MmapRaw::from(mapping.map_err(|cause| self.context().refused(format!("map {len} bytes"), cause))?);
        // SAFETY: the mapping outlives the region, and no reference to it is ever made.
        let region = unsafe { self.register(mapping.as_ptr(), len, access) }?;
        Ok(RegisteredMemory { region, mapping })
    }
}

#[expect(clippy::len_without_is_empty, reason = "a region is never empty")]
impl MemoryRegion {
    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The key for local scatter/gather entries.
    #[inline]
    pub fn local_key(&self) -> LocalKey {
        self.local_key
    }

    /// The key to give to peers.
    #[inline]
    pub fn remote_key(&self) -> RemoteKey {
        self.remote_key
    }

    /// A scatter/gather entry for the bytes at these offsets.
    ///
    /// # Panics
    /// If the range is not within the region, or spans 4 GiB or more.
    #[inline]
    pub fn sge(&self, range: Range<usize>) -> Sge {
        let len = u32::try_from(range.len()).expect("a scatter/gather entry must be shorter than 4 GiB");
        Sge::new(self.at(range.start, range.len()), len, self.local_key)
    }

    /// How a peer names the byte at `offset`.
    ///
    /// # Panics
    /// If the offset is past the region's end.
    #[inline]
    pub fn remote(&self, offset: usize) -> RemoteAddress {
        RemoteAddress { address: self.at(offset, 0).addr() as u64, key: self.remote_key }
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "{len} bytes at {offset} exceed a region of {}",
            self.len
        );
        self.as_ptr().wrapping_add(offset)
    }
}

/// Memory that is owned together with its registration.
///
/// The adapter may write it at any time, so it offers copies and a raw pointer, and never a reference. A copy that
/// overlaps a transfer in progress sees a mixture of old and new bytes.
#[derive(Debug)]
pub struct RegisteredMemory {
    region: MemoryRegion,
    #[expect(dead_code, reason = "unmapped on drop, after the region")]
    mapping: MmapRaw,
}

impl RegisteredMemory {
    /// Copies `bytes` in, at `offset`.
    ///
    /// # Panics
    /// If they do not fit.
    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: `at` checks the bounds, and no reference points into the mapping.
        unsafe { self.at(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Fills `bytes` from `offset` onwards.
    ///
    /// # Panics
    /// If there are not so many.
    #[inline]
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: `at` checks the bounds, and no reference points into the mapping.
        unsafe { self.at(offset, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }
}

impl Deref for RegisteredMemory {
    type Target = MemoryRegion;

    #[inline]
    fn deref(&self) -> &MemoryRegion {
        &self.region
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: the function has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
