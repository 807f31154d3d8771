//! The registration cache against a model that is a plain list, while real mappings change.

mod mock;
mod process;

use std::ops::Range;

use ironrail_verbs::{Access, CacheLimits};
use mock::{Cache, Mock, try_get};
use process::{Pages, page};
use proptest::prelude::*;

const PAGES: usize = 12;

#[derive(Clone, Debug)]
enum Step {
    Get(Range<usize>, Access),
    Unmap(Range<usize>),
    Overlay(Range<usize>),
    Discard(Range<usize>),
    MoveAway(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let pages = || (0..PAGES, 1..6usize).prop_map(|(start, len)| start..PAGES.min(start + len));
    let access = prop::sample::select(vec![
        Access::empty(),
        Access::REMOTE_READ,
        Access::LOCAL_WRITE,
        Access::LOCAL_WRITE | Access::REMOTE_READ,
    ]);
    prop_oneof![
        16 => (pages(), access).prop_map(|(pages, access)| Step::Get(pages, access)),
        1 => pages().prop_map(Step::Unmap),
        1 => pages().prop_map(Step::Overlay),
        1 => pages().prop_map(Step::Discard),
        1 => (0..PAGES).prop_map(Step::MoveAway),
    ]
}

struct Entry {
    serial: usize,
    pages: Range<usize>,
    access: Access,
}

fn covers(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn size(model: &[Entry]) -> usize {
    model.iter().map(|entry| entry.pages.len()).sum()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: prop::test_runner::RngSeed::Fixed(2),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_cache_agrees_with_a_list(most_pages in 3..24usize, most_entries in 0..8usize, steps in prop::collection::vec(step(), 1..60)) {
        let (memory, elsewhere) = (Pages::new(PAGES), Pages::new(1));
        let cache = Cache::new(Mock::with_limit(usize::MAX), CacheLimits::new(most_pages * page(), most_entries));
        // Least recently used first.
        let mut model = Vec::<Entry>::new();
        for step in steps {
            let changed = match step {
                Step::Unmap(pages) => { memory.unmap_and_map(pages.clone()); pages }
                Step::Overlay(pages) => { memory.overlay(pages.clone()); pages }
                Step::Discard(pages) => { memory.advise(pages.clone(), libc::MADV_DONTNEED); pages }
                Step::MoveAway(index) => { memory.move_to(index..index + 1, elsewhere.at(0)); index..index + 1 }
                Step::Get(pages, access) => {
                    let serves = |entry: &Entry| covers(&entry.pages, &pages) && entry.access.contains(access);
                    let fresh = cache.registrar().registered();
                    let start = memory.at(pages.start).wrapping_add(1);
                    let serial = try_get(&cache, start, pages.len() * page() - 2, access).unwrap().serial;
                    if model.iter().any(serves) {
                        let hit = model.iter().position(|entry| entry.serial == serial && serves(entry));
                        prop_assert!(hit.is_some(), "expected a hit, got registration {serial}");
                        model[hit.unwrap()..].rotate_left(1);
                    } else {
                        prop_assert_eq!(serial, fresh);
                        if pages.len() <= most_pages {
                            model.retain(|entry| !(covers(&pages, &entry.pages) && access.contains(entry.access)));
                            model.push(Entry { serial, pages, access });
                        }
                        while model.len() > most_entries || size(&model) > most_pages {
                            model.remove(0);
                        }
                    }
                    0..0
                }
            };
            model.retain(|entry| entry.pages.end <= changed.start || changed.end <= entry.pages.start);
            // Looking makes the cache catch up, so look only after a `get`, which must have done that itself.
            if changed.is_empty() {
                prop_assert_eq!(cache.registrar().pinned_pages(), size(&model));
                prop_assert_eq!((cache.counters().entries, cache.counters().bytes), (model.len(), size(&model) * page()));
            }
        }
    }
}
