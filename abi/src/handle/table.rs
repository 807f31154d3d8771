//! The objects of one kind, found by handle without a lock.
//!
//! ```text
//!  handle:  | tag: 5 bits | generation: 3 | chunk: 16 | slot: 8 |
//! ```
//! The tag tells the kinds apart, and the generation a freed handle from its slot's next seven tenants. Chunks never
//! move, so growing disturbs no reader. Free slots form a Treiber stack, which is changed by plain stores when only
//! one thread at a time uses the table.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use self::sync::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, UnsafeCell};

const INDEX_BITS: u32 = 24;
const TAG_SHIFT: u32 = INDEX_BITS + 3;
const INDEX: u32 = (1 << INDEX_BITS) - 1;
const GENERATION: u32 = (1 << TAG_SHIFT) - 1 - INDEX;
const SLOTS: usize = if cfg!(test) { 2 } else { 256 };
const CHUNKS: usize = if cfg!(test) { 4 } else { (1 << INDEX_BITS) / SLOTS };

/// The most objects that a table holds. Index 0 is never handed out, and ends the stack.
pub(crate) const CAPACITY: usize = CHUNKS * SLOTS - 1;

/// The tag of a handle, or more than five bits if it is wider than a handle.
#[inline(always)]
pub(crate) const fn tag_of(handle: u64) -> u64 {
    handle >> TAG_SHIFT
}

/// The handle that has this tag and is in no table.
pub(crate) const fn reserved(tag: u32) -> u32 {
    tag << TAG_SHIFT
}

/// The type of a table's objects.
pub(crate) trait Tagged: Send {
    /// From 1 to 31.
    const TAG: u32;
}

struct Slot<T> {
    /// The handle while the slot is taken. While it is free, the next one without its tag, which matches no look-up.
    handle: AtomicU32,
    /// The index of the free slot below this one.
    below: AtomicU32,
    object: UnsafeCell<MaybeUninit<T>>,
}

/// All zeros until it is used, so that a static one takes no room in the library's file. It never frees its memory.
pub(crate) struct Table<T> {
    /// The index of the top free slot and, above it, a count of changes, which defeats ABA.
    top: AtomicU64,
    is_exclusive: AtomicBool,
    chunks_claimed: AtomicU32,
    chunks: [AtomicPtr<Slot<T>>; CHUNKS],
    objects: PhantomData<T>,
}

// SAFETY: objects move between threads only through the stack's releases and acquires, and the table hands out only
// pointers to them.
unsafe impl<T: Send> Sync for Table<T> {}

impl<T: Tagged> Table<T> {
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        // SAFETY: every field is an atomic or has no size, and zero is each one's starting value.
        unsafe { std::mem::zeroed() }
    }

    #[cfg(loom)]
    pub fn new() -> Self {
        Table {
            top: AtomicU64::new(0),
            is_exclusive: AtomicBool::new(false),
            chunks_claimed: AtomicU32::new(0),
            chunks: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            objects: PhantomData,
        }
    }

    /// Says whether `insert` and `remove` are spared their atomic read-modify-write.
    ///
    /// # Safety
    /// While they are, each call of those two happens before or after every other.
    pub unsafe fn set_exclusive(&self, is_exclusive: bool) {
        self.is_exclusive.store(is_exclusive, Relaxed);
    }

    /// Stores an object and gives its handle, or gives it back if the table is full.
    #[inline(always)]
    pub fn insert(&self, object: T) -> Result<u32, T> {
        match self.pop() {
            Some(slot) => Ok(Self::fill(slot, object)),
            None => Err(object),
        }
    }

    /// Stores what `make` gives, which is not called if the table is full. The object is built where it will stay.
    #[inline(always)]
    pub fn insert_with(&self, make: impl FnOnce() -> Option<T>) -> Option<u32> {
        let slot = self.pop()?;
        let Some(object) = make() else {
            self.push(slot.handle.load(Relaxed) & INDEX, slot);
            return None;
        };
        Some(Self::fill(slot, object))
    }

    #[inline(always)]
    fn fill(popped: &Slot<T>, object: T) -> u32 {
        // SAFETY: a slot that this thread popped is its own, and empty.
        popped.object.with_mut(|place| unsafe { place.write(MaybeUninit::new(object)) });
        let handle = popped.handle.load(Relaxed) | reserved(T::TAG);
        popped.handle.store(handle, Release);
        handle
    }

    /// The object of a handle, which may be any number. It stays there until it is removed.
    #[inline(always)]
    pub fn get(&self, handle: u64) -> Option<NonNull<T>> {
        let slot = (tag_of(handle) == T::TAG.into()).then(|| self.slot(handle as u32))??;
        (slot.handle.load(Acquire) == handle as u32)
            .then(|| slot.object.with_mut(|place| NonNull::new(place.cast())))?
    }

    /// Takes an object out.
    ///
    /// # Safety
    /// `get` finds this handle, and nothing else is using its object or removing it.
    #[inline(always)]
    pub unsafe fn remove(&self, handle: u32) -> T {
        // SAFETY: by the caller's promise the slot exists, and holds an object that is ours to move.
        let (slot, object) = unsafe {
            let slot = self.slot(handle).unwrap_unchecked();
            (slot, slot.object.with_mut(|place| place.read().assume_init()))
        };
        slot.handle.store(handle.wrapping_add(INDEX + 1) & (GENERATION | INDEX), Relaxed);
        self.push(handle & INDEX, slot);
        object
    }

    #[inline(always)]
    fn slot(&self, handle: u32) -> Option<&Slot<T>> {
        let index = (handle & INDEX) as usize;
        let chunk = NonNull::new(self.chunks.get(index / SLOTS)?.load(Acquire))?;
        // SAFETY: a chunk is published with its `SLOTS` slots initialised, and is never freed.
        Some(unsafe { chunk.add(index % SLOTS).as_ref() })
    }

    #[inline(always)]
    fn pop(&self) -> Option<&Slot<T>> {
        loop {
            let top = self.top.load(Acquire);
            if top as u32 == 0 {
                self.grow()?;
                continue;
            }
            let slot = self.slot(top as u32)?;
            if self.replace_top(top, slot.below.load(Relaxed)) {
                return Some(slot);
            }
        }
    }

    /// Pushes a run of free slots, from the one at index `first` down to `last`.
    #[inline(always)]
    fn push(&self, first: u32, last: &Slot<T>) {
        loop {
            let top = self.top.load(Acquire);
            last.below.store(top as u32, Relaxed);
            if self.replace_top(top, first) {
                return;
            }
        }
    }

    #[inline(always)]
    fn replace_top(&self, top: u64, index: u32) -> bool {
        if self.is_exclusive.load(Relaxed) {
            self.top.store(index.into(), Relaxed);
            return true;
        }
        let changed = (top | u64::from(u32::MAX)).wrapping_add(1) | u64::from(index);
        self.top.compare_exchange(top, changed, AcqRel, Relaxed).is_ok()
    }

    /// Adds a chunk of free slots. Threads that run out together each add one.
    #[cold]
    #[inline(never)]
    fn grow(&self) -> Option<()> {
        let claim = |claimed| (claimed < CHUNKS as u32).then_some(claimed + 1);
        let number = self.chunks_claimed.fetch_update(Relaxed, Relaxed, claim).ok()?;
        let first = number * SLOTS as u32;
        let free = |index| Slot {
            handle: AtomicU32::new(index),
            below: AtomicU32::new(index + 1),
            object: UnsafeCell::new(MaybeUninit::uninit()),
        };
        let chunk: &[Slot<T>] = Vec::leak((first..first + SLOTS as u32).map(free).collect());
        self.chunks[number as usize].store(ptr::from_ref(chunk).cast_mut().cast(), Release);
        self.push(first.max(1), &chunk[SLOTS - 1]);
        Some(())
    }
}

#[cfg(loom)]
mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
}

#[cfg(not(loom))]
mod sync {
    pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

    /// The standard library's cell, with loom's interface.
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub fn new(value: T) -> Self {
            UnsafeCell(std::cell::UnsafeCell::new(value))
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
            access(self.0.get())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Tagged for usize {
        const TAG: u32 = 31;
    }

    fn read(table: &Table<usize>, handle: u32) -> Option<usize> {
        // SAFETY: each thread of these tests reads and removes only its own objects.
        table.get(handle.into()).map(|object| unsafe { object.read() })
    }

    fn take(table: &Table<usize>, handle: u32) -> Option<usize> {
        // SAFETY: as in `read`.
        table.get(handle.into()).map(|_| unsafe { table.remove(handle) })
    }

    #[cfg(not(loom))]
    #[test]
    fn a_full_table_gives_the_object_back_until_there_is_room() {
        for is_exclusive in [false, true] {
            let table = Table::new();
            table.is_exclusive.store(is_exclusive, Relaxed);
            let handles: Vec<_> = (0..CAPACITY).map(|number| table.insert(number).unwrap()).collect();
            assert_eq!(table.insert(99), Err(99));
            assert!(handles.iter().enumerate().all(|(number, &handle)| read(&table, handle) == Some(number)));
            assert_eq!(take(&table, handles[2]), Some(2));
            assert_eq!(read(&table, table.insert(99).unwrap()), Some(99));
        }
    }

    #[cfg(not(loom))]
    #[test]
    fn stale_and_foreign_handles_find_nothing() {
        let table = Table::new();
        let stale = table.insert(0).unwrap();
        take(&table, stale);
        for tenant in 1..=20 {
            let handle = table.insert(tenant).unwrap();
            assert_eq!(read(&table, stale).is_some(), tenant % 8 == 0);
            assert_eq!(table.get(u64::from(handle) | 1 << 32), None);
            assert_eq!(take(&table, handle), Some(tenant));
            assert_eq!(read(&table, handle), None);
        }
        for foreign in [0, 1, 2, reserved(31), reserved(30) | 1, u32::MAX] {
            assert_eq!(read(&table, foreign), None);
        }
    }

    /// One thread takes two slots and returns the first, which is the ABA pattern, while the other pops.
    #[cfg(loom)]
    #[test]
    fn loom_no_slot_is_handed_out_twice() {
        for free_slots in [0, 3] {
            let mut model = loom::model::Builder::new();
            model.preemption_bound = Some(3);
            model.check(move || {
                let table = loom::sync::Arc::new(Table::new());
                let handles: Vec<_> = (0..free_slots).map(|number| table.insert(number).unwrap()).collect();
                handles.into_iter().for_each(|handle| assert!(take(&table, handle).is_some()));
                let other = loom::thread::spawn({
                    let table = table.clone();
                    move || {
                        let (first, second) = (table.insert(10).unwrap(), table.insert(11).unwrap());
                        assert_eq!(take(&table, first), Some(10));
                        second
                    }
                });
                let mine = table.insert(20).unwrap();
                let (theirs, last) = (other.join().unwrap(), table.insert(21).unwrap());
                assert_eq!([mine, theirs, last].map(|handle| read(&table, handle)), [Some(20), Some(11), Some(21)]);
            });
        }
    }
}
