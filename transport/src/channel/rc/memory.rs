//! The channel's own registered memory, and how much of it there is.

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::credit::MAX_WINDOW;
use super::frame::MAX_FRAME;
use super::notice::DATAGRAM_SLOT;
use super::sgrs::LIST_DEPTH;
use super::work::QUEUE_DEPTH;
use crate::fabric::{Depths, Fabric, Fault, Keys, Receive, Remote, Rights, Span};

pub(super) fn page_size() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeroed, registered pages.
pub(super) struct Pinned<F: Fabric> {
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
pub(super) struct Buffers {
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

/// The sizes of the pools and queues, which all follow from the number of receive buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    pub receives: u32,
    ranks: u32,
}

impl Plan {
    const FEWEST_RECEIVES: u32 = 4;
    const MOST_RECEIVES: u32 = 512;

    /// The plans to try, largest first. All but the smallest fit in `budget` bytes.
    pub fn candidates(ranks: u32, budget: usize) -> impl Iterator<Item = Plan> {
        let most = ranks.saturating_mul(MAX_WINDOW).clamp(2 * MAX_WINDOW, Self::MOST_RECEIVES);
        std::iter::successors(Some(most), |receives| Some(receives / 2))
            .take_while(|&receives| receives > Self::FEWEST_RECEIVES)
            .map(move |receives| Plan { receives, ranks })
            .filter(move |plan| plan.locked_bytes() <= budget)
            .chain([Plan::smallest(ranks)])
    }

    pub fn smallest(ranks: u32) -> Plan {
        Plan { receives: Self::FEWEST_RECEIVES, ranks }
    }

    /// How many receives are reposted together.
    pub fn repost_batch(self) -> u32 {
        (self.receives / 8).clamp(1, 16)
    }

    /// How much work all the connections together may have outstanding.
    pub fn work_budget(self) -> u32 {
        self.receives * 4
    }

    /// How many peers may have a queue pair for gather sends and scatter receives.
    pub fn list_queues(self) -> u32 {
        (self.receives / 16).min(self.ranks - 1)
    }

    fn sends(self) -> u32 {
        (self.receives / 2).min(64)
    }

    pub fn depths(self) -> Depths {
        let (datagram_receives, datagram_sends) = (self.receives.clamp(8, 256), (self.receives / 2).clamp(4, 32));
        // Each frame that is being filled may be posted over the budget.
        let work = self.work_budget() + self.sends();
        let lists = self.list_queues() * 2 * LIST_DEPTH;
        let completions = work + lists + self.receives + datagram_receives + datagram_sends;
        Depths {
            completions,
            receives: self.receives,
            work: QUEUE_DEPTH,
            lists: LIST_DEPTH,
            datagram_receives,
            datagram_sends,
        }
    }

    /// Buffers for: frames in, frames out, datagrams in, datagrams out, and the two values of a doze flag.
    pub fn arrays(self) -> [(u32, usize); 5] {
        let Depths { datagram_receives, datagram_sends, .. } = self.depths();
        [
            (self.receives, MAX_FRAME),
            (self.sends(), MAX_FRAME),
            (datagram_receives, DATAGRAM_SLOT),
            (datagram_sends, DATAGRAM_SLOT),
            (2, 1),
        ]
    }

    pub fn buffer_bytes(self) -> usize {
        self.arrays().iter().map(|&(count, size)| count as usize * size).sum()
    }

    /// The buffers, and a doze flag for each rank.
    pub fn locked_bytes(self) -> usize {
        let page = page_size();
        self.buffer_bytes().next_multiple_of(page) + (self.ranks as usize).next_multiple_of(page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pools_stop_growing_with_the_job() {
        let largest = |ranks| Plan::candidates(ranks, usize::MAX).next().unwrap().buffer_bytes();
        assert!(largest(2) < 1 << 20);
        assert!(largest(16) < 5 << 20);
        assert_eq!(largest(1 << 20), largest(16));
    }
}
