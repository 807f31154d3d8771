//! The registration cache, with a mock registrar and the kernel's real userfaultfd.

mod mock;
mod process;

use std::fs::File;
use std::io::Read;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use ironrail_verbs::{Access, CacheLimits, Error, Registrar, RegistrationCache};
use mock::{Cache, Mock, cache, get, try_get};
use process::{Pages, alone, in_forked_child, page};

#[test]
fn a_covered_range_with_no_more_rights_hits() {
    alone(|| {
        let (cache, memory) = (cache(), Pages::new(4));
        let first = try_get(&cache, memory.at(0).wrapping_add(5), 2 * page(), Access::REMOTE_READ).unwrap();
        assert_eq!(first.range, memory.at(0).addr()..memory.at(3).addr());
        assert_eq!(try_get(&cache, memory.at(2), 1, Access::empty()).unwrap().serial, first.serial);
        assert_ne!(get(&cache, &memory, 2..4).serial, first.serial);
        let writable = try_get(&cache, memory.at(1), 1, Access::REMOTE_WRITE).unwrap();
        assert_eq!(writable.access, Access::REMOTE_WRITE | Access::LOCAL_WRITE);
        let counters = cache.counters();
        assert_eq!((counters.hits, counters.misses, counters.uncached), (1, 3, 0));
        assert_eq!((counters.entries, counters.bytes), (3, 6 * page()));
    });
}

#[test]
fn every_kind_of_change_invalidates_in_every_cache() {
    alone(|| {
        let elsewhere = Pages::new(1);
        let changes: [&dyn Fn(&Pages); 7] = [
            &|memory| memory.unmap_and_map(1..2),
            &|memory| memory.overlay(1..2),
            &|memory| memory.advise(1..2, libc::MADV_DONTNEED),
            &|memory| memory.advise(1..2, libc::MADV_FREE),
            &|memory| memory.move_to(1..2, elsewhere.at(0)),
            &|memory| elsewhere.move_to(0..1, memory.at(1)),
            &|memory| {
                // SAFETY: the pages are ours.
                let shrunk = unsafe { libc::mremap(memory.at(0).cast(), 2 * page(), page(), 0) };
                assert!(shrunk == memory.at(0).cast() && memory.fill_hole(1..2));
            },
        ];
        for (number, change) in changes.into_iter().enumerate() {
            let (caches, memory) = ([cache(), cache()], Pages::new(4));
            let before = caches.each_ref().map(|cache| [0..2, 2..4].map(|pages| get(cache, &memory, pages).serial));
            change(&memory);
            for (cache, [changed, untouched]) in caches.iter().zip(before) {
                assert_ne!(get(cache, &memory, 0..2).serial, changed, "change {number}");
                assert_eq!(get(cache, &memory, 2..4).serial, untouched, "change {number}");
                assert_eq!((cache.counters().invalidations, cache.registrar().pinned_pages()), (1, 4));
            }
        }
    });
}

#[test]
fn shrinking_the_heap_invalidates() {
    alone(|| {
        let (cache, len) = (cache(), 8 * page());
        // SAFETY: no other thread moves the break, and only what was added here is taken away.
        let grow = |by: isize| unsafe { libc::sbrk(by) }.cast::<u8>();
        let start = grow(len as isize);
        let serial = || try_get(&cache, start.wrapping_add(2 * page()), page(), Access::empty()).unwrap().serial;
        assert_eq!((serial(), serial()), (0, 0));
        grow(-(len as isize));
        assert_eq!(grow(len as isize), start);
        assert_eq!(serial(), 1);
    });
}

/// `munmap` frees the address before its report is read, so a second thread can get there first.
#[test]
fn an_address_reused_while_munmap_is_still_running_misses() {
    alone(|| {
        let (cache, memory) = (cache(), Pages::new(1));
        let (order, orders) = std::sync::mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(|| orders.into_iter().for_each(|()| memory.unmap(0..1)));
            for _ in 0..300 {
                let old = get(&cache, &memory, 0..1).serial;
                order.send(()).unwrap();
                while !memory.fill_hole(0..1) {
                    thread::yield_now();
                }
                assert_ne!(get(&cache, &memory, 0..1).serial, old);
            }
            drop(order);
        });
    });
}

#[test]
fn threads_that_free_and_allocate_never_get_an_older_registration() {
    alone(|| {
        let cache = cache();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        let memory = memmap2::MmapMut::map_anon(3 * page()).unwrap();
                        let earliest = cache.registrar().registered();
                        for _ in 0..2 {
                            assert!(try_get(&cache, memory.as_ptr(), 100, Access::empty()).unwrap().serial >= earliest);
                        }
                        // Heap memory too, which the allocator trims while it holds its own locks.
                        let heap = vec![1u8; 100_000];
                        try_get(&cache, heap.as_ptr(), heap.len(), Access::empty()).unwrap();
                    }
                });
            }
        });
        let counters = cache.counters();
        assert_eq!((counters.hits + counters.misses, counters.uncached), (2400, 0));
        assert_eq!(cache.registrar().pinned.load(SeqCst), counters.bytes);
    });
}

#[test]
fn a_cache_that_falls_too_far_behind_forgets_everything() {
    alone(|| {
        let (cache, memory) = (cache(), Pages::new(3));
        let before = [0..1, 1..2].map(|pages| get(&cache, &memory, pages).serial);
        memory.advise(0..1, libc::MADV_DONTNEED);
        (0..1100).for_each(|_| memory.advise(2..3, libc::MADV_DONTNEED));
        assert_eq!((cache.counters().invalidations, cache.counters().entries), (2, 0));
        assert!(!before.contains(&get(&cache, &memory, 0..1).serial));
    });
}

#[test]
fn a_registration_in_use_outlives_invalidation_eviction_and_the_cache() {
    alone(|| {
        let (cache, memory) =
            (Cache::new(Mock::with_limit(usize::MAX), CacheLimits::new(usize::MAX, 1)), Pages::new(4));
        let pinned = cache.registrar().pinned.clone();
        let (evicted, invalidated) = (get(&cache, &memory, 0..1), get(&cache, &memory, 1..3));
        memory.overlay(1..2);
        assert_eq!((cache.counters().evictions, cache.counters().invalidations), (1, 1));
        drop(cache);
        assert_eq!(pinned.load(SeqCst), 3 * page());
        drop(evicted);
        assert_eq!(pinned.load(SeqCst), 2 * page());
        drop(invalidated);
        assert_eq!(pinned.load(SeqCst), 0);
    });
}

#[test]
fn the_locked_memory_limit_evicts_only_what_is_idle() {
    alone(|| {
        let (cache, memory) = (Cache::new(Mock::with_limit(4 * page()), CacheLimits::default()), Pages::new(16));
        let busy = get(&cache, &memory, 0..2);
        let [_, young] = [2..3, 3..4].map(|pages| get(&cache, &memory, pages).serial);
        get(&cache, &memory, 4..5);
        assert_eq!(cache.counters().evictions, 1);
        assert_eq!((get(&cache, &memory, 3..4).serial, get(&cache, &memory, 0..2).serial), (young, busy.serial));
        let refused = try_get(&cache, memory.at(8), 3 * page(), Access::empty());
        assert!(matches!(refused, Err(Error::LockedMemory { .. })), "{refused:?}");
        drop(busy);
        get(&cache, &memory, 8..12);
    });
}

#[test]
fn what_cannot_be_watched_is_not_cached() {
    static CONSTANT: [u8; 64] = [7; 64];
    let file = File::from(rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.set_len(page() as u64).unwrap();
    let shared = memmap2::MmapRaw::map_raw(&file).unwrap();
    let cache = cache();
    for start in [CONSTANT.as_ptr(), shared.as_ptr()].repeat(2) {
        try_get(&cache, start, 64, Access::empty()).unwrap();
        assert_eq!(cache.registrar().pinned_pages(), 0);
    }
    assert_eq!((cache.counters().uncached, cache.counters().hits), (4, 0));
}

#[test]
fn without_userfaultfd_nothing_is_cached() {
    alone(|| {
        let (cache, memory) = (cache(), Pages::new(1));
        let no_descriptors = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
        rustix::process::setrlimit(rustix::process::Resource::Nofile, no_descriptors).unwrap();
        assert_ne!(get(&cache, &memory, 0..1).serial, get(&cache, &memory, 0..1).serial);
        assert_eq!(cache.counters().uncached, 2);
    });
}

#[test]
fn empty_and_impossible_ranges_are_refused() {
    let (cache, byte) = (cache(), 0u8);
    for len in [0, usize::MAX] {
        assert!(matches!(try_get(&cache, &byte, len, Access::empty()), Err(Error::OutOfRange { .. })));
    }
}

#[test]
fn watched_memory_behaves_as_before() {
    alone(|| {
        let (cache, memory) = (cache(), Pages::new(8));
        get(&cache, &memory, 2..4);
        // SAFETY: the page is ours.
        let untouched = unsafe { std::slice::from_raw_parts_mut(memory.at(2), page()) };
        File::open("/dev/zero").unwrap().read_exact(untouched).unwrap();
        // SAFETY: the pages are ours. Growing works only on a mapping that has not been split.
        let grown = unsafe { libc::mremap(memory.at(0).cast(), 8 * page(), 64 * page(), libc::MREMAP_MAYMOVE) };
        assert_ne!(grown, libc::MAP_FAILED);
        assert_eq!(cache.counters().invalidations, 1);
    });
}

/// A region over a buffer with gaps takes in pages that another thread is free to give up.
#[test]
fn a_region_whose_pages_changed_while_it_was_made_is_not_kept() {
    struct Disturbed<'a>(&'a Pages);

    impl Registrar for Disturbed<'_> {
        type Region = ();

        unsafe fn register(&self, _: *const u8, _: usize, _: Access) -> Result<(), Error> {
            self.0.overlay(1..2);
            Ok(())
        }
    }

    alone(|| {
        let memory = Pages::new(3);
        let cache = RegistrationCache::new(Disturbed(&memory), CacheLimits::default());
        let entries_after = |pages: std::ops::Range<usize>| {
            // SAFETY: the registrar gives nobody access to anything.
            unsafe { cache.get(memory.at(pages.start), pages.len() * page(), Access::empty()) }.unwrap();
            cache.counters().entries
        };
        assert_eq!([entries_after(0..3), entries_after(0..1), entries_after(2..3)], [0, 1, 2]);
    });
}

#[test]
fn a_forked_child_is_unharmed_and_releases_nothing() {
    alone(|| {
        let (mut inherited, memory) = (Some(cache()), Pages::new(2));
        let serial = get(inherited.as_ref().unwrap(), &memory, 0..1).serial;
        in_forked_child(|| {
            let inherited = inherited.take().unwrap();
            memory.unmap_and_map(0..2);
            assert!(matches!(try_get(&inherited, memory.at(0), 1, Access::empty()), Err(Error::Forked)));
            let pinned = inherited.registrar().pinned.clone();
            drop(inherited);
            assert_eq!(pinned.load(SeqCst), page());
            let own = cache();
            assert_ne!(get(&own, &memory, 0..1).serial, get(&own, &memory, 0..1).serial);
        });
        let cache = inherited.unwrap();
        assert_eq!(get(&cache, &memory, 0..1).serial, serial);
        memory.overlay(0..1);
        assert_ne!(get(&cache, &memory, 0..1).serial, serial);
    });
}
