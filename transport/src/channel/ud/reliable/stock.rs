//! The bounded memory that all peers share, for one direction.
//!
//! A peer has a buffer only while bytes are under way. Any buffer may grow to [`ASSURED`] bytes, which is enough to make
//! progress. Growth beyond that, which only brings speed, comes from one allowance, so peers that hold all of it starve
//! nobody.

use super::format::LONGEST_RECORD;

/// Holds the longest packet, and a segment of the next.
pub(super) const ASSURED: usize = 16 << 10;
/// No buffer is larger, so no sender is further ahead of its receiver.
pub(super) const LARGEST: usize = 512 << 10;
const SMALLEST: usize = 256;

const _: () = assert!(ASSURED >= LONGEST_RECORD + 4096);

/// Something with a buffer, which is kept for the next user.
pub(super) trait Roomy: Default {
    fn capacity(&self) -> usize;
}

pub(super) struct Stock<T> {
    spare: Vec<Box<T>>,
    most: usize,
    /// How many are lent, and count against `most`.
    pub counted: usize,
    /// What is left of the allowance.
    allowance: usize,
}

fn excess(capacity: usize) -> usize {
    capacity.saturating_sub(ASSURED)
}

impl<T: Roomy> Stock<T> {
    pub fn new(most: usize, allowance: usize) -> Self {
        Stock { spare: Vec::new(), most, counted: 0, allowance }
    }

    #[inline]
    pub fn lend(&mut self) -> Option<Box<T>> {
        (self.counted < self.most).then(|| {
            self.counted += 1;
            self.spare.pop().unwrap_or_default()
        })
    }

    /// Takes back one that counts.
    #[inline]
    pub fn restore(&mut self, item: Box<T>) {
        self.counted -= 1;
        if self.counted + self.spare.len() < self.most {
            self.spare.push(item);
        } else {
            self.allowance += excess(item.capacity());
        }
    }

    /// The capacity to which a buffer may grow in order to hold `needed` bytes, if it may. The caller then grows it.
    #[cold]
    pub fn grant(&mut self, capacity: usize, needed: usize) -> Option<usize> {
        let grown = Some(needed.next_power_of_two().max(SMALLEST)).filter(|&grown| grown <= LARGEST)?;
        let cost = excess(grown) - excess(capacity);
        if cost > self.allowance {
            let large = self.spare.extract_if(.., |item| item.capacity() > ASSURED);
            self.allowance += large.map(|item| excess(item.capacity())).sum::<usize>();
        }
        self.allowance = self.allowance.checked_sub(cost)?;
        Some(grown)
    }
}
