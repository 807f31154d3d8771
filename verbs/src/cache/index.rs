//! The cache's entries, by address and by age.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Access;

pub(super) struct Index<V> {
    /// One for each combination of rights seen; in practice two or three.
    shelves: Vec<Shelf<V>>,
    /// Each entry's shelf and start, under its `queued` time. A hit only updates `used`; eviction requeues the entries
    /// that it finds out of place, so the order is exact and a hit costs one store.
    by_age: BTreeMap<u64, (usize, usize)>,
    clock: u64,
    bytes: usize,
}

struct Shelf<V> {
    access: Access,
    /// By start. No entry contains another, so they are in order of their ends too, and the only one that can cover a
    /// range is the last that starts at or before it.
    entries: BTreeMap<usize, Entry<V>>,
}

struct Entry<V> {
    end: usize,
    used: u64,
    queued: u64,
    value: V,
}

impl<V> Index<V> {
    pub(super) fn new() -> Self {
        Self { shelves: Vec::new(), by_age: BTreeMap::new(), clock: 0, bytes: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.by_age.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// An entry that covers `range` with at least `access`. It becomes the youngest.
    #[inline]
    pub(super) fn find(&mut self, range: &Range<usize>, access: Access) -> Option<&V> {
        let entry = self.shelves.iter_mut().filter(|shelf| shelf.access.contains(access)).find_map(|shelf| {
            let (_, entry) = shelf.entries.range_mut(..=range.start).next_back()?;
            (entry.end >= range.end).then_some(entry)
        })?;
        self.clock += 1;
        entry.used = self.clock;
        Some(&entry.value)
    }

    /// Adds an entry, displacing those that it makes redundant, and any with the same rights that contain it.
    pub(super) fn insert(&mut self, range: Range<usize>, access: Access, value: V, displaced: &mut Vec<V>) {
        self.remove_where(&range, displaced, |other, rights| {
            let inside = range.start <= other.start && other.end <= range.end;
            let around = other.start <= range.start && range.end <= other.end;
            (inside && access.contains(rights)) || (around && access == rights)
        });
        let shelf = self.shelves.iter().position(|shelf| shelf.access == access).unwrap_or_else(|| {
            self.shelves.push(Shelf { access, entries: BTreeMap::new() });
            self.shelves.len() - 1
        });
        self.clock += 1;
        self.bytes += range.len();
        self.by_age.insert(self.clock, (shelf, range.start));
        let entry = Entry { end: range.end, used: self.clock, queued: self.clock, value };
        self.shelves[shelf].entries.insert(range.start, entry);
    }

    pub(super) fn remove_overlapping(&mut self, range: &Range<usize>, removed: &mut Vec<V>) {
        self.remove_where(range, removed, |_, _| true);
    }

    /// Removes the least recently used of the entries that are `eligible`.
    pub(super) fn remove_oldest(&mut self, eligible: impl Fn(&V) -> bool) -> Option<V> {
        let mut from = 0;
        loop {
            let (&queued, &(shelf, start)) = self.by_age.range(from..).next()?;
            from = queued + 1;
            let entry = self.shelves[shelf].entries.get_mut(&start)?;
            if entry.used != queued {
                entry.queued = entry.used;
                self.by_age.remove(&queued);
                self.by_age.insert(entry.used, (shelf, start));
            } else if eligible(&entry.value) {
                return self.remove(shelf, start);
            }
        }
    }

    /// Removes the entries that overlap `range` and are `doomed`.
    fn remove_where(
        &mut self,
        range: &Range<usize>,
        removed: &mut Vec<V>,
        doomed: impl Fn(Range<usize>, Access) -> bool,
    ) {
        for shelf in 0..self.shelves.len() {
            let mut below = range.end;
            while let Some((&start, entry)) = self.shelves[shelf].entries.range(..below).next_back()
                && entry.end > range.start
            {
                below = start;
                if doomed(start..entry.end, self.shelves[shelf].access) {
                    removed.extend(self.remove(shelf, start));
                }
            }
        }
    }

    fn remove(&mut self, shelf: usize, start: usize) -> Option<V> {
        let entry = self.shelves[shelf].entries.remove(&start)?;
        self.by_age.remove(&entry.queued);
        self.bytes -= entry.end - start;
        Some(entry.value)
    }
}
