//! Registration and its cache, with an InfiniBand or RoCE device reading the pinned pages.

mod process;
mod rig;

use std::ops::Range;

use ironrail_verbs::*;
use process::{Pages, alone, in_forked_child, page};
use rig::{Rig, contents};
use rustix::process::{Resource, Rlimit, setrlimit};

struct Bench {
    rig: Rig,
    pair: (RcQueuePair, RcQueuePair),
    target: RegisteredMemory,
    cache: RegistrationCache,
}

impl Bench {
    fn new() -> Self {
        let rig = Rig::new();
        let cache = RegistrationCache::new(rig.domain.clone(), CacheLimits::default());
        Self { pair: rig.pair(), target: rig.memory(page(), &[]), cache, rig }
    }

    fn get(&self, memory: &Pages, pages: Range<usize>, access: Access) -> Result<Registration> {
        // SAFETY: the pages are mapped, and no reference points to them.
        unsafe { self.cache.get(memory.at(pages.start), pages.len() * page(), access) }
    }

    /// The byte that the adapter finds at `start`.
    fn seen_through(&self, region: &MemoryRegion, start: *const u8) -> u8 {
        let list = [Sge::new(start, 1, region.local_key())];
        self.rig.run(&self.pair.0, SendRequest::write(&list, self.target.remote(0))).unwrap();
        self.rig.run(&self.pair.0, SendRequest::read(&[self.target.sge(1..2)], self.target.remote(0))).unwrap();
        contents(&self.target, 1..2)[0]
    }

    fn seen(&self, memory: &Pages) -> u8 {
        self.seen_through(&self.get(memory, 0..1, Access::empty()).unwrap(), memory.at(0))
    }
}

#[test]
fn a_remapped_buffer_sends_its_new_contents() {
    alone(|| {
        let (bench, memory, elsewhere) = (Bench::new(), Pages::new(1), Pages::new(1));
        let changes: [&dyn Fn(); 4] = [
            &|| memory.unmap_and_map(0..1),
            &|| memory.overlay(0..1),
            &|| memory.advise(0..1, libc::MADV_DONTNEED),
            &|| memory.move_to(0..1, elsewhere.at(0)),
        ];
        for change in changes {
            memory.fill(0..1, 1);
            let old = bench.get(&memory, 0..1, Access::empty()).unwrap();
            change();
            memory.fill(0..1, 2);
            assert_eq!((bench.seen(&memory), bench.seen_through(&old, memory.at(0))), (2, 1));
        }
        let counters = bench.cache.counters();
        assert_eq!((counters.hits, counters.misses, counters.invalidations, counters.uncached), (3, 5, 4, 0));
    });
}

#[test]
fn read_only_memory_can_be_sent_but_not_received_into() {
    alone(|| {
        static CONSTANT: [u8; 4] = [42; 4];
        let (bench, memory) = (Bench::new(), Pages::new(1));
        // SAFETY: the constant is mapped, and nobody may write it.
        let constant = unsafe { bench.cache.get(CONSTANT.as_ptr(), 4, Access::REMOTE_READ) }.unwrap();
        assert_eq!((bench.seen_through(&constant, CONSTANT.as_ptr()), bench.cache.counters().uncached), (42, 1));

        memory.make_read_only();
        assert_eq!(bench.seen(&memory), 0);
        let refused = bench.get(&memory, 0..1, Access::LOCAL_WRITE);
        assert!(matches!(refused, Err(Error::BadMemory { writable: true, .. })), "{refused:?}");
        // The page was untouched when it was pinned: it must not have been the kernel's shared page of zeros.
        memory.make_writable();
        memory.fill(0..1, 9);
        assert_eq!((bench.seen(&memory), bench.cache.counters().hits), (9, 1));
    });
}

#[test]
fn a_forked_child_that_drops_everything_leaves_the_parent_working() {
    alone(|| {
        let (mut bench, memory) = (Some(Bench::new()), Pages::new(1));
        memory.fill(0..1, 1);
        assert_eq!(bench.as_ref().unwrap().seen(&memory), 1);
        in_forked_child(|| {
            if bench.as_ref().unwrap().rig.context.fork_safety() == ForkSafety::Copied {
                assert_eq!(memory.first_byte(0), 1);
                memory.fill(0..1, 3);
            }
            drop(bench.take());
        });
        let bench = bench.unwrap();
        memory.fill(0..1, 2);
        assert_eq!((bench.seen(&memory), bench.cache.counters().hits), (2, 1));
    });
}

#[test]
fn a_low_locked_memory_limit_evicts_or_explains_itself() {
    alone(|| {
        let set_limit = |pages: usize| {
            let bytes = Some((pages * page()) as u64);
            setrlimit(Resource::Memlock, Rlimit { current: bytes, maximum: bytes }).unwrap();
        };
        set_limit(512);
        // SAFETY: these calls have no preconditions. Root is exempt from the limit, so become nobody.
        assert!(unsafe { libc::geteuid() != 0 || libc::setuid(65534) == 0 });
        let (bench, memory) = (Bench::new(), Pages::new(2048));

        for start in (0..2000).step_by(200) {
            memory.fill(start..start + 1, (start / 200) as u8);
            let region = bench.get(&memory, start..start + 200, Access::LOCAL_WRITE).unwrap();
            assert_eq!(bench.seen_through(&region, memory.at(start)), (start / 200) as u8);
        }
        let counters = bench.cache.counters();
        assert!(counters.evictions >= 8 && counters.uncached == 0, "{counters:?}");

        let error = bench.get(&memory, 0..600, Access::empty()).unwrap_err();
        let Error::LockedMemory { needed, pinned, limit } = error else { panic!("{error}") };
        assert_eq!([needed, limit], [600, 512].map(|pages| pages * page() as u64));
        assert!(pinned > 0 && error.to_string().contains("ulimit -l"), "{error}");

        set_limit(0);
        let refused = bench.rig.domain.allocate(1, Access::empty());
        assert!(matches!(refused, Err(Error::LockedMemory { limit: 0, .. })), "{refused:?}");
    });
}
