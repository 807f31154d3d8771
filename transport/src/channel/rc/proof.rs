//! What a completion proves on iWARP, where that of a send or write means only that TCP has the bytes.
//!
//! ```text
//!   posted      write 1   read 2   send 3   write 4
//!   completed     ✓                  ✓                 slots are free up to 1, and nothing is known to have arrived
//!   completed     ✓         ✓        ✓                 slots are free up to 3, and 1 has arrived
//! ```
//! TCP tries for many minutes, so a dead link fails nothing. It shows as work that stays where it is.

use std::collections::VecDeque;

/// How many visits of the watch, each a second or more after the last, may find a connection stuck. They are counted, and
/// not timed, so that a process that has been suspended blames nobody.
pub(super) const PATIENCE: u32 = 15;

/// One connection's work, by its count.
#[derive(Default)]
pub(super) struct Proof {
    /// Those that have not completed, oldest first. They complete in order.
    reads: VecDeque<u64>,
    /// The last read that has. The peer's adapter has all that came before it.
    pub arrived: u64,
    /// The latest work of any kind that has.
    completed: u64,
    /// The progress that the watch last saw, and at how many visits in a row.
    stuck: (u64, u32),
}

impl Proof {
    pub fn note_read(&mut self, count: u64) {
        self.reads.push_back(count);
    }

    /// The last work that is proved to have arrived, or will be.
    pub fn covered(&self) -> u64 {
        self.reads.back().copied().unwrap_or(self.arrived)
    }

    /// Notes a success, and gives the count up to which all work is over.
    pub fn complete(&mut self, count: u64) -> u64 {
        if self.reads.pop_front_if(|read| *read == count).is_some() {
            self.arrived = count;
        }
        self.completed = self.completed.max(count);
        self.reads.front().map_or(self.completed, |read| self.completed.min(read - 1))
    }

    /// Notes a visit, with a measure of progress if a completion is due. Says whether the link counts as dead.
    pub fn visit(&mut self, progress: Option<u64>) -> bool {
        self.stuck = match progress {
            Some(progress) if progress == self.stuck.0 => (progress, self.stuck.1 + 1),
            _ => (progress.unwrap_or(u64::MAX), 0),
        };
        self.stuck.1 >= PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_passes_a_read_waits_for_it() {
        let mut proof = Proof::default();
        [2, 5].into_iter().for_each(|read| proof.note_read(read));
        let steps = [1, 3, 7, 2, 5].map(|count| (proof.complete(count), proof.arrived));
        assert_eq!(steps, [(1, 0), (1, 0), (1, 0), (4, 2), (7, 5)]);
    }

    #[test]
    fn any_progress_renews_the_patience() {
        let mut proof = Proof::default();
        for progress in [Some(3), Some(4), None, Some(4)] {
            assert!((0..PATIENCE).all(|_| !proof.visit(progress)));
        }
        assert!(proof.visit(Some(4)));
    }
}
