//! A hash table whose entries keep their order, both overall and under each key.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::iter::successors;

use rustc_hash::FxHasher;
use slab::Slab;

/// Where an entry is, until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place(u32);

/// The two ends of a list that is not empty.
#[derive(Clone, Copy)]
struct Ends {
    oldest: Place,
    newest: Place,
}

struct Node<K, V> {
    key: K,
    value: V,
    serial: u64,
    /// The next newer entry with the same key.
    twin: Option<Place>,
    older: Option<Place>,
    newer: Option<Place>,
}

/// Gives keys whose last words are consecutive, as tags tend to be, runs of adjacent buckets. A table that has outgrown the
/// cache then misses it once for a run, and not for each key.
#[derive(Default)]
struct Neighbourly {
    earlier: FxHasher,
    last: u64,
}

impl Hasher for Neighbourly {
    fn write(&mut self, bytes: &[u8]) {
        self.earlier.write(bytes);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.earlier.write_u64(std::mem::replace(&mut self.last, word));
    }

    #[inline]
    fn finish(&self) -> u64 {
        const RUN: u64 = 16;
        let mut run = self.earlier.clone();
        run.write_u64(self.last / RUN);
        // The map takes a bucket from the low bits, and tells neighbours apart by the top seven.
        run.finish().wrapping_add(self.last % RUN * (1 << 57 | 1))
    }
}

pub(super) struct Table<K, V> {
    nodes: Slab<Node<K, V>>,
    keys: HashMap<K, Ends, BuildHasherDefault<Neighbourly>>,
    oldest: Option<Place>,
    newest: Option<Place>,
    next_serial: u64,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { nodes: Slab::new(), keys: HashMap::default(), oldest: None, newest: None, next_serial: 0 }
    }
}

impl<K: Copy + Eq + Hash, V> Table<K, V> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn push(&mut self, key: K, value: V) {
        let node = Node { key, value, serial: self.next_serial, twin: None, older: self.newest, newer: None };
        let place = Place(u32::try_from(self.nodes.insert(node)).expect("memory ends before 2³² entries"));
        self.next_serial += 1;
        match self.newest.replace(place) {
            Some(older) => self.nodes[older.0 as usize].newer = Some(place),
            None => self.oldest = Some(place),
        }
        self.keys
            .entry(key)
            .and_modify(|ends| self.nodes[std::mem::replace(&mut ends.newest, place).0 as usize].twin = Some(place))
            .or_insert(Ends { oldest: place, newest: place });
    }

    pub fn get(&self, place: Place) -> (K, &V) {
        let node = self.node(place);
        (node.key, &node.value)
    }

    /// The oldest entry under `key`.
    pub fn oldest(&self, key: &K) -> Option<Place> {
        self.keys.get(key).map(|ends| ends.oldest)
    }

    /// Smaller for older entries.
    pub fn age_rank(&self, place: Place) -> u64 {
        self.node(place).serial
    }

    /// Every entry, oldest first.
    pub fn by_age(&self) -> impl Iterator<Item = Place> {
        successors(self.oldest, |&place| self.node(place).newer)
    }

    /// Removes the oldest entry under `key` that `is_it`.
    pub fn remove_under(&mut self, key: &K, is_it: impl Fn(&V) -> bool) -> Option<V> {
        let place = successors(self.oldest(key), |&place| self.node(place).twin).find(|&at| is_it(self.get(at).1))?;
        Some(self.remove(place).1)
    }

    /// Takes constant time for the oldest entry under a key, which is what matching removes.
    pub fn remove(&mut self, place: Place) -> (K, V) {
        let node = self.nodes.remove(place.0 as usize);
        match node.older {
            Some(older) => self.nodes[older.0 as usize].newer = node.newer,
            None => self.oldest = node.newer,
        }
        match node.newer {
            Some(newer) => self.nodes[newer.0 as usize].older = node.older,
            None => self.newest = node.older,
        }
        let Entry::Occupied(mut entry) = self.keys.entry(node.key) else { unreachable!("every node has its key") };
        let ends = entry.get_mut();
        if ends.oldest != place {
            let mut before = ends.oldest;
            while let Some(next) = self.nodes[before.0 as usize].twin.filter(|&next| next != place) {
                before = next;
            }
            self.nodes[before.0 as usize].twin = node.twin;
            if ends.newest == place {
                ends.newest = before;
            }
        } else if let Some(twin) = node.twin {
            ends.oldest = twin;
        } else {
            entry.remove();
        }
        (node.key, node.value)
    }

    fn node(&self, place: Place) -> &Node<K, V> {
        &self.nodes[place.0 as usize]
    }
}
