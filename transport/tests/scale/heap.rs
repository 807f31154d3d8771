//! Counts each thread's heap. A crowd lives on one thread, so tests that run together do not see each other.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static LIVE: Cell<isize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

/// What glibc takes for a block: a word more, in steps of two, and at least four.
fn charge(size: usize) -> isize {
    (size + 8).next_multiple_of(16).max(32) as isize
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.set(LIVE.get() + charge(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.set(LIVE.get() - charge(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Drops a value, and says how much of the heap that has freed.
pub fn freed_by_dropping<T>(value: T) -> usize {
    let before = LIVE.get();
    drop(value);
    (before - LIVE.get()).try_into().expect("dropping frees more than it allocates")
}
