//! Copies of what has been sent and is not known to have arrived.
//!
//! ```text
//!   entries   0 1 2 │ 3 4 5 6 │            numbered from the first that there ever was
//!           trimmed │  kept   │ next
//! ```

use std::collections::VecDeque;
use std::ops::Range;

/// A journal takes no more once it weighs this much.
const LIMIT: usize = 512 << 10;

/// So much weight is worth an acknowledgement.
pub(super) const BATCH: usize = LIMIT / 8;

/// What an entry with so many bytes counts for. Both ends must agree.
#[inline]
pub(super) const fn weight(len: usize) -> usize {
    len + 64
}

pub(super) struct Journal<T> {
    /// Each with the place of its first byte among all that there have ever been.
    entries: VecDeque<(T, u64)>,
    first: u64,
    /// Ends with the bytes of `entries`.
    bytes: Vec<u8>,
    /// The place of `bytes[0]`.
    origin: u64,
    weight: usize,
}

impl<T> Default for Journal<T> {
    fn default() -> Self {
        Journal { entries: VecDeque::new(), first: 0, bytes: Vec::new(), origin: 0, weight: 0 }
    }
}

impl<T> Journal<T> {
    /// The numbers of the entries that are kept.
    #[inline]
    pub fn kept(&self) -> Range<u64> {
        self.first..self.first + self.entries.len() as u64
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.weight >= LIMIT
    }

    #[inline]
    pub fn push(&mut self, label: T, bytes: &[u8]) {
        self.entries.push_back((label, self.origin + self.bytes.len() as u64));
        self.bytes.extend_from_slice(bytes);
        self.weight += weight(bytes.len());
    }

    /// Where the bytes of the entry at `index` start, or would.
    fn offset(&self, index: usize) -> usize {
        self.entries.get(index).map_or(self.bytes.len(), |(_, place)| (place - self.origin) as usize)
    }

    pub fn get(&self, number: u64) -> Option<(&T, &[u8])> {
        let index = usize::try_from(number.checked_sub(self.first)?).ok()?;
        let (label, _) = self.entries.get(index)?;
        Some((label, &self.bytes[self.offset(index)..self.offset(index + 1)]))
    }

    /// Drops the entries before `number`, and gives their labels.
    pub fn trim(&mut self, number: u64) -> impl Iterator<Item = T> {
        let count = (number.saturating_sub(self.first)).min(self.entries.len() as u64) as usize;
        let (start, end) = (self.offset(0), self.offset(count));
        self.weight -= end - start + count * weight(0);
        self.first += count as u64;
        // A byte is moved only once more have been dropped than are kept.
        if end >= self.bytes.len() - end {
            self.bytes.drain(..end);
            self.origin += end as u64;
        }
        self.entries.drain(..count).map(|(label, _)| label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_exactly_what_was_not_trimmed_in_bounded_room() {
        for seed in 0..20 {
            let (mut random, mut journal) = (fastrand::Rng::with_seed(seed), Journal::default());
            let (mut all, mut first) = (Vec::<Vec<u8>>::new(), 0);
            for _ in 0..2000 {
                if random.u8(..40) != 0 && !journal.is_full() {
                    let mut bytes = vec![0; [0, 5, random.usize(..8192)][random.usize(..3)]];
                    random.fill(&mut bytes);
                    journal.push(all.len(), &bytes);
                    all.push(bytes);
                } else {
                    let number = random.usize(..all.len() + 3);
                    let dropped = first..number.clamp(first, all.len());
                    first = dropped.end;
                    assert!(journal.trim(number as u64).eq(dropped));
                    assert_eq!(journal.weight, all[first..].iter().map(|bytes| weight(bytes.len())).sum());
                }
                assert_eq!(journal.kept(), first as u64..all.len() as u64);
                let number = random.usize(..=all.len());
                let expected = all.get(number).filter(|_| number >= first).map(|bytes| (&number, &bytes[..]));
                assert_eq!(journal.get(number as u64), expected);
                assert!(journal.bytes.len() <= 2 * (LIMIT + 8192));
            }
        }
    }
}
