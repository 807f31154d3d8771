//! A window as an array of `u64` on each rank. Every call is complete at both ends when it returns.

use std::collections::BTreeMap;

use ironrail_datatype::{Buffer, Operator, Primitive};
use ironrail_onesided::{Operation, Update};
use ironrail_transport::Rank;

use crate::harness::{Fixture, NONE};

pub const SUM: Operation = Operation::Reduce(Operator::Sum);

pub fn lend(values: &mut [u64]) -> Buffer {
    Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values))
}

/// A counter's sum over some ranks.
pub fn total(counters: &[BTreeMap<String, u64>], name: &str) -> u64 {
    counters.iter().filter_map(|counters| counters.get(name)).sum()
}

impl Fixture {
    pub fn all_locked<R>(&self, epoch: impl FnOnce() -> R) -> R {
        self.lock_all(NONE).unwrap();
        let outcome = epoch();
        self.unlock_all().unwrap();
        outcome
    }

    pub fn cell(&self, rank: u32, cell: usize) -> u64 {
        let mut value = [0];
        // SAFETY: the value outlives the flush.
        unsafe { self.get(lend(&mut value), self.at(rank, 8 * cell, 8)) }.unwrap();
        self.flush(Rank(rank)).unwrap();
        value[0]
    }

    pub fn set_cell(&self, rank: u32, cell: usize, value: u64) {
        let mut value = [value];
        // SAFETY: the value outlives the flush.
        unsafe { self.put(lend(&mut value), self.at(rank, 8 * cell, 8)) }.unwrap();
        self.flush(Rank(rank)).unwrap();
    }

    pub fn accumulate(&self, rank: u32, cell: usize, operation: Operation, values: &mut [u64]) {
        let len = values.len();
        self.apply(rank, cell, len, Update::accumulate(lend(values), Primitive::U64, operation).unwrap());
    }

    pub fn fetch_and_op(&self, rank: u32, cell: usize, operation: Operation, operand: u64) -> u64 {
        let (mut operand, mut old) = ([operand], [0]);
        self.apply(
            rank,
            cell,
            1,
            Update::fetching(lend(&mut operand), lend(&mut old), Primitive::U64, operation).unwrap(),
        );
        old[0]
    }

    pub fn compare_and_swap(&self, rank: u32, cell: usize, expected: u64, new: u64) -> u64 {
        let mut old = 0u64;
        let [new, expected] = [&raw const new, &raw const expected].map(<*const u64>::cast);
        self.apply(
            rank,
            cell,
            1,
            Update::compare_and_swap(new, expected, (&raw mut old).cast(), Primitive::U64).unwrap(),
        );
        old
    }

    /// This rank's own.
    pub fn own_cells(&self) -> Vec<u64> {
        self.bytes().chunks(8).map(|cell| u64::from_ne_bytes(cell.try_into().unwrap())).collect()
    }

    fn apply(&self, rank: u32, cell: usize, cells: usize, update: Update) {
        // SAFETY: each caller's values outlive the flush.
        unsafe { self.update(&update, self.at(rank, 8 * cell, 8 * cells)) }.unwrap();
        self.flush(Rank(rank)).unwrap();
    }
}
