//! The memory of a dynamic window.
//!
//! ```text
//!   allocator ──▶ attached ── detach: the pages go to the kernel ──▶ spare ── the window has gone ──▶ allocator
//!                    ▲───────────────────── attach ────────────────────┘
//! ```
//!
//! An access that races with a detach may land after it, and no rank can know when the last one has. So the addresses
//! stay the window's own, where such an access is only one more that conflicts.

use rustc_hash::FxHashMap;

use super::{Memory, Window, bytes_of};
use crate::error::{Result, error};
use crate::{Element, raw};

/// How many sizes of block there are from one power of two to the next. Few sizes let a spare block fit again.
const SIZES_PER_DOUBLING: usize = 8;

/// The blocks of one rank.
#[derive(Default)]
pub(super) struct Heap {
    /// By the address of the first element.
    attached: FxHashMap<usize, Block>,
    /// By size.
    spare: FxHashMap<usize, Vec<Block>>,
}

/// Bytes that are touched only through pointers.
struct Block {
    /// Empty, with a capacity of `size` or more.
    room: Vec<u8>,
    size: usize,
}

impl Heap {
    /// A block of at least so many bytes, if there is memory for one.
    fn take(&mut self, bytes: usize) -> Option<Block> {
        let size = bytes.checked_next_multiple_of((1usize << bytes.ilog2()).div_ceil(SIZES_PER_DOUBLING))?;
        self.spare.get_mut(&size).and_then(Vec::pop).or_else(|| {
            let mut room = Vec::new();
            room.try_reserve_exact(size).ok().map(|()| Block { room, size })
        })
    }

    /// Keeps a block's addresses for the next use, and gives its whole pages back.
    fn retire(&mut self, mut block: Block) {
        // SAFETY: it has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = block.room.as_mut_ptr();
        let skipped = start.addr().wrapping_neg() % page;
        let len = block.size.saturating_sub(skipped) / page * page;
        if len != 0 {
            // SAFETY: the pages lie in the block and stay mapped, and nothing refers to them. If the kernel refuses, as
            // it does for locked memory, they just stay resident.
            unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_DONTNEED) };
        }
        self.spare.entry(block.size).or_default().push(block);
    }
}

impl<T: Element> Window<'_, T> {
    /// Adds `len` zeroed elements to this rank's part of a [dynamic](crate::Communicator::dynamic_window) window, until
    /// they are [detached](Self::detach) or the window ends. Tell other ranks their [`start`](Memory::start).
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let heap = world.dynamic_window::<f64>()?;
    /// let node = heap.attach(4)?;
    /// let starts = world.all_gather_vec(&node.start())?;
    /// heap.fence(|epoch| epoch.target(0).put(&2.5, starts[0] + 3))?;
    /// assert_eq!(heap.detach_into_vec(node)?, [0.0, 0.0, 0.0, 2.5]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn attach(&self, len: usize) -> Result<Memory<'_, T>> {
        let (bytes, size, heap) = (bytes_of::<T>(len)? as usize, size_of::<T>(), &mut *self.parts.attached.lock());
        // An index is an address divided by the size, so one more element leaves room to start at a multiple of that.
        let Some(mut block) = heap.take(bytes + size) else {
            return Err(error!(NoMem, "there is no memory for {len} elements of {size} bytes"));
        };
        let base = block.room.as_mut_ptr().map_addr(|address| address.next_multiple_of(size));
        // SAFETY: the bytes lie in the block. The window keeps it until every rank has let go, and lends no reference.
        unsafe {
            base.write_bytes(0, bytes);
            if let Err(error) = self.parts.raw.attach(base, bytes as i64) {
                heap.retire(block);
                return Err(error);
            }
            heap.attached.insert(base.addr(), block);
            Ok(Memory::new(raw::Segment { base, len: bytes, unit: size }, base.addr() / size))
        }
    }

    /// Takes [attached](Self::attach) elements out of the window, so that later accesses to them fail at their origins.
    /// Their whole pages go back to the kernel, and their indices may be those of a later attachment.
    ///
    /// Complete all accesses to them first. One that is still under way may fail, break its connection, or land in that
    /// later attachment, and so may a copy of `memory`; neither can reach anything outside the window.
    pub fn detach(&self, memory: Memory<'_, T>) -> Result<()> {
        self.detach_after(memory, || ())
    }

    /// [`detach`](Self::detach), and gives a copy of the elements.
    pub fn detach_into_vec(&self, memory: Memory<'_, T>) -> Result<Vec<T>> {
        self.detach_after(memory, || memory.to_vec())
    }

    fn detach_after<R>(&self, memory: Memory<'_, T>, look: impl FnOnce() -> R) -> Result<R> {
        let (base, heap) = (memory.as_ptr(), &mut *self.parts.attached.lock());
        self.parts.raw.detach(base.cast())?;
        let seen = look();
        let block = heap.attached.remove(&base.addr()).expect("only `attach` attaches");
        heap.retire(block);
        Ok(seen)
    }
}
