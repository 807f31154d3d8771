//! The manners of the registration cache's thread.

mod mock;
mod process;

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use mock::{cache, get};
use process::{Pages, alone};

static MONITOR_USED_THE_HEAP: AtomicBool = AtomicBool::new(false);

struct Spy;

fn note_caller() {
    let mut name = [0u8; 16];
    // SAFETY: the buffer has the size that the call fills.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    MONITOR_USED_THE_HEAP.fetch_or(name.starts_with(b"ironrail-unmap"), SeqCst);
}

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Spy {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note_caller();
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note_caller();
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Spy = Spy;

#[test]
fn the_monitor_neither_allocates_nor_frees() {
    let (cache, memory) = (cache(), Pages::new(1));
    for _ in 0..100 {
        get(&cache, &memory, 0..1);
        memory.overlay(0..1);
    }
    assert_eq!(cache.counters().invalidations, 100);
    assert!(!MONITOR_USED_THE_HEAP.load(SeqCst));
}

#[test]
fn one_monitor_starts_at_the_first_miss_with_signals_blocked() {
    let monitors = || -> Vec<String> {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let statuses = tasks.map(|task| fs::read_to_string(task.unwrap().path().join("status")).unwrap());
        statuses.filter(|status| status.contains("ironrail-unmap")).collect()
    };
    alone(|| {
        let (caches, memory) = ([cache(), cache()], Pages::new(1));
        assert_eq!(monitors().len(), 0);
        caches.iter().for_each(|cache| drop(get(cache, &memory, 0..1)));
        // A report proves that the thread is past its start-up, during which libc blocks signals anyway.
        memory.overlay(0..1);
        let [status] = &monitors()[..] else { panic!("there should be one monitor") };
        let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
        let blocked = u64::from_str_radix(blocked, 16).unwrap();
        for signal in (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
            assert!(blocked >> (signal - 1) & 1 == 1 || [libc::SIGKILL, libc::SIGSTOP].contains(&signal), "{signal}");
        }
    });
}
