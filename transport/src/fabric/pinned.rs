//! A channel's own registered memory.

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::{Fabric, Fault, Keys, Receive, Remote, Rights, Span};

pub(crate) fn page_size() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeroed, registered pages.
pub(crate) struct Pinned<F: Fabric> {
    /// Ends before the pages are unmapped.
    _region: F::Region,
    map: MmapRaw,
    keys: Keys,
}

impl<F: Fabric> Pinned<F> {
    pub fn new(fabric: &F, len: usize, rights: Rights) -> Result<Pinned<F>, Fault> {
        let refused = |error| Fault { message: format!("cannot map {len} bytes: {error}"), out_of_memory: true };
        let map = MmapRaw::from(MmapOptions::new().len(len).map_anon().map_err(refused)?);
        // `fork` would otherwise copy every pinned page, for a child that cannot use them.
        map.advise(Advice::DontFork).map_err(refused)?;
        // SAFETY: the mapping outlives the region, and is reached only through raw pointers.
        let (_region, keys) = unsafe { fabric.register(map.as_mut_ptr(), len, rights) }?;
        Ok(Pinned { _region, map, keys })
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    pub fn remote(&self) -> Remote {
        Remote { address: self.start().expose_provenance() as u64, key: self.keys.remote }
    }

    /// Divides the start of the memory into arrays of buffers, each given by its count and their size.
    pub fn carve<const N: usize>(&self, arrays: [(u32, usize); N]) -> [Buffers; N] {
        let mut used = 0;
        arrays.map(|(count, size)| {
            let first = Span { address: self.remote().address + used as u64, len: size as u32, key: self.keys.local };
            used += count as usize * size;
            assert!(used <= self.map.len());
            Buffers { first, count }
        })
    }
}

/// An array of equal buffers within a [`Pinned`].
#[derive(Clone, Copy)]
pub(crate) struct Buffers {
    first: Span,
    pub count: u32,
}

impl Buffers {
    /// The first `len` bytes of a buffer.
    #[inline]
    pub fn span(&self, index: u32, len: usize) -> Span {
        debug_assert!(index < self.count && len <= self.first.len as usize);
        Span { address: self.first.address + u64::from(index * self.first.len), len: len as u32, key: self.first.key }
    }

    #[inline]
    pub fn start(&self, index: u32) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.span(index, 0).address as usize)
    }

    #[inline]
    pub fn receive(&self, index: u32, id: u64) -> Receive {
        Receive { id, buffer: self.span(index, self.first.len as usize) }
    }
}
