//! Ranks that each post something once a turn, in two places by turns.
//!
//! A rank that has posted turn t has finished reading turn t − 1. So once all have, anybody may write turn t + 1 over it.

use std::sync::atomic::Ordering::{Acquire, Release};

#[cfg(all(test, loom))]
pub(super) use loom::sync::atomic::AtomicU32;
#[cfg(not(all(test, loom)))]
pub(super) use std::sync::atomic::AtomicU32;

/// Where the ranks' turn numbers are, and how to wait for one.
pub(super) trait Board {
    /// The last turn that a rank has posted on one of its two sides. It starts at 0.
    fn number(&self, rank: u32, side: usize) -> &AtomicU32;

    fn wait_until(&self, done: impl FnMut() -> bool);
}

/// One rank's progress.
pub(super) struct Turns {
    me: u32,
    size: u32,
    /// The last that this rank has posted.
    turn: u32,
    /// Whether all others are known to have posted it too.
    is_settled: bool,
}

impl Turns {
    pub fn new(me: u32, size: u32) -> Turns {
        Turns { me, size, turn: 0, is_settled: true }
    }

    /// The number of the present turn, which wraps.
    pub fn number(&self) -> u32 {
        self.turn
    }

    /// Whether all are known to have posted the present turn.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// The side on which the present turn lies.
    #[inline]
    pub fn side(&self) -> usize {
        self.turn as usize % 2
    }

    /// Starts the next turn, after which this rank may write on its side. It may read the last turn until it posts.
    #[inline]
    pub fn begin(&mut self, board: &impl Board) {
        self.await_all(board);
        (self.turn, self.is_settled) = (self.turn.wrapping_add(1), false);
    }

    #[inline]
    pub fn post(&self, board: &impl Board) {
        board.number(self.me, self.side()).store(self.turn, Release);
    }

    /// Waits until what a rank has written this turn can be read.
    #[inline]
    pub fn await_one(&self, board: &impl Board, rank: u32) {
        board.wait_until(|| self.has_posted(board, rank));
    }

    #[inline]
    pub fn await_all(&mut self, board: &impl Board) {
        if !std::mem::replace(&mut self.is_settled, true) {
            let mut next = 0;
            board.wait_until(|| {
                while next < self.size && (next == self.me || self.has_posted(board, next)) {
                    next += 1;
                }
                next == self.size
            });
        }
    }

    #[inline]
    fn has_posted(&self, board: &impl Board, rank: u32) -> bool {
        board.number(rank, self.side()).load(Acquire) == self.turn
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    use super::*;

    #[derive(Default)]
    struct Model([[(AtomicU32, UnsafeCell<u32>); 2]; 2]);

    impl Board for Model {
        fn number(&self, rank: u32, side: usize) -> &AtomicU32 {
            &self.0[rank as usize][side].0
        }

        fn wait_until(&self, mut done: impl FnMut() -> bool) {
            while !done() {
                loom::thread::yield_now();
            }
        }
    }

    /// Rank 0 broadcasts three times, running ahead, and then both read each other.
    #[test]
    fn nothing_is_overwritten_while_it_is_read() {
        let play = |board: &Model, me: u32| {
            let mut turns = Turns::new(me, 2);
            for turn in 1..=4 {
                turns.begin(board);
                // SAFETY: loom checks that nobody reads it meanwhile.
                board.0[me as usize][turns.side()].1.with_mut(|value| unsafe { *value = turn });
                turns.post(board);
                if me == 1 || turn == 4 {
                    turns.await_one(board, 1 - me);
                    // SAFETY: loom checks that nobody writes it meanwhile.
                    assert_eq!(board.0[1 - me as usize][turns.side()].1.with(|value| unsafe { *value }), turn);
                }
            }
        };
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let board = Arc::new(Model::default());
            let other = loom::thread::spawn({
                let board = board.clone();
                move || play(&board, 1)
            });
            play(&board, 0);
            other.join().unwrap();
        });
    }
}
