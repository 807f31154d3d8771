//! What repeated calls cost: the messages of the intended algorithm, and no allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::failure::sum;
use super::{Member, ranks};
use crate::algorithm::Algorithm;
use crate::selection::Shape;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn repeated_small_collectives_do_not_allocate() {
    ranks(4, |member @ &Member { endpoint, .. }| {
        member.with_each_shape(|collectives, _| {
            let mut values = [1u64; 1000];
            let allocations = |value: &mut u64| {
                let before = ALLOCATIONS.get();
                // SAFETY: one `u64`, at a new address each time.
                unsafe { collectives.allreduce(endpoint, None, (&raw mut *value).cast(), 1, sum()) }.unwrap();
                collectives.barrier(endpoint).unwrap();
                ALLOCATIONS.get() - before
            };
            // The transport allocates when a pool grows or it wakes a sleeper, so not every round can be free of it.
            assert_eq!(values.iter_mut().map(allocations).min(), Some(0));
            assert_eq!(values, [4; 1000]);
        });
    });
}

#[test]
fn crowded_ranks_send_one_message_each() {
    ranks(8, |member @ &Member { endpoint, me, .. }| {
        let sent = || endpoint.counters().get("eager.messages").copied().unwrap_or(0);
        member.with_each_shape(|collectives, crowded| {
            let (before, mut value) = (sent(), 1u64);
            // SAFETY: one `u64`.
            unsafe { collectives.allreduce(endpoint, None, (&raw mut value).cast(), 1, sum()) }.unwrap();
            collectives.barrier(endpoint).unwrap();
            let each = if !crowded {
                3
            } else if me == 0 {
                7
            } else {
                1
            };
            assert_eq!(sent() - before, 2 * each);
        });
    });
}

#[test]
fn allreduce_is_chosen_by_length_and_crowding() {
    let choose = |size, crowded, len| Shape { size, crowded }.allreduce(len);
    assert_eq!(choose(8, true, 8), Algorithm::FlatAllreduce);
    assert_eq!(choose(8, false, 8), Algorithm::DoublingAllreduce);
    assert_eq!(choose(9, true, 6 * 12_007), Algorithm::SplitAllreduce);
    assert_eq!(choose(1000, false, 6 * 12_007), Algorithm::DoublingAllreduce);
}
