//! The whole state of a lock, in the 64 bits that one atomic operation changes.
//!
//! ```text
//!  63     56 55      38 37      20 19       2      1         0
//! | knocks  |   tail   |   head   | readers  | exclusive | moved |
//! ```
//!
//! * `readers` counts the shared holders, and readers that have been refused and have not yet joined the queue.
//! * `head` and `tail` are the ends of the queue of waiters: a rank plus one, or both zero.
//! * `knocks` counts arrivals that keep losing the race to join the queue. It holds the lock back until they have, and
//!   plays no part in exclusion, so it lies at the top, where it may wrap.
//! * `moved` says that the lock lives in its other word. It lies at the bottom, where no addition can reach it.
//!
//! A rank has one claim on a lock at a time, so the other fields cannot overflow.

use ironrail_transport::Rank;
use ironrail_transport::remote::Atomic;

use super::Mode;

const FIELD: u64 = (1 << 18) - 1;
const HEAD: u32 = 20;
const TAIL: u32 = 38;

/// The most ranks that a window can have. All of them may hold one lock together.
pub(crate) const MOST_RANKS: u32 = FIELD as u32;

pub(super) const MOVED: u64 = 1;
const EXCLUSIVE: u64 = 1 << 1;
const READER: u64 = 1 << 2;
pub(super) const KNOCK: u64 = 1 << 56;

/// A value of a lock word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word(pub u64);

impl Mode {
    /// What a holder adds to the word.
    #[inline(always)]
    pub(super) const fn weight(self) -> u64 {
        if matches!(self, Mode::Exclusive) { EXCLUSIVE } else { READER }
    }
}

impl Word {
    pub const FREE: Word = Word(0);

    /// An operation that found this value had no effect on the lock, and must be repeated on the other word.
    #[inline(always)]
    pub fn is_moved(self) -> bool {
        self.0 & MOVED != 0
    }

    /// Whether anyone is queued or knocking.
    #[inline(always)]
    pub fn has_waiters(self) -> bool {
        self.0 >> HEAD != 0
    }

    /// Whether the holders leave room for one more.
    #[inline(always)]
    pub fn fits(self, mode: Mode) -> bool {
        !self.is_exclusive() && (mode != Mode::Exclusive || self.readers() == 0)
    }

    /// Whether an arrival may take the lock without queueing.
    pub fn admits(self, mode: Mode) -> bool {
        self.fits(mode) && (mode == Mode::All || !self.has_waiters())
    }

    /// Whether `rank` is first in the queue, and may take the lock.
    pub fn is_turn_of(self, rank: Rank, mode: Mode) -> bool {
        self.head() == Some(rank) && !self.is_knocked() && self.fits(mode)
    }

    /// The waiter that must be told of the change from this value to `new`, because it may now be its turn.
    pub fn calls(self, new: Word) -> Option<Rank> {
        let has_opened = self.is_exclusive()
            || self.is_knocked()
            || self.head() != new.head()
            || (self.readers() != 0 && new.readers() == 0);
        new.head().filter(|_| has_opened && !new.is_exclusive() && !new.is_knocked())
    }

    /// What `atomic` leaves in a word that held this, or `None` if it is a comparison that fails.
    pub fn after(self, atomic: Atomic) -> Option<Word> {
        match atomic {
            Atomic::FetchAdd(addend) => Some(self.plus(addend)),
            Atomic::CompareSwap { expected, new } => (self.0 == expected).then_some(Word(new)),
        }
    }

    #[inline(always)]
    pub fn plus(self, amount: u64) -> Word {
        Word(self.0.wrapping_add(amount))
    }

    pub fn minus(self, amount: u64) -> Word {
        Word(self.0.wrapping_sub(amount))
    }

    pub fn head(self) -> Option<Rank> {
        self.rank_at(HEAD)
    }

    pub fn tail(self) -> Option<Rank> {
        self.rank_at(TAIL)
    }

    pub fn with_queue(self, head: Option<Rank>, tail: Option<Rank>) -> Word {
        let field = |rank: Option<Rank>| rank.map_or(0, |rank| u64::from(rank.0) + 1);
        Word(self.0 & !(FIELD << HEAD | FIELD << TAIL) | field(head) << HEAD | field(tail) << TAIL)
    }

    fn rank_at(self, shift: u32) -> Option<Rank> {
        (self.0 >> shift & FIELD).checked_sub(1).map(|rank| Rank(rank as u32))
    }

    #[inline(always)]
    fn is_exclusive(self) -> bool {
        self.0 & EXCLUSIVE != 0
    }

    #[inline(always)]
    fn readers(self) -> u64 {
        (self.0 / READER) & FIELD
    }

    fn is_knocked(self) -> bool {
        self.0 >= KNOCK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_window_fills_each_field_and_no_other() {
        let last = Some(Rank(MOST_RANKS - 1));
        let word = Word(u64::from(MOST_RANKS) * READER).with_queue(last, last);
        assert_eq!((word.readers(), word.head(), word.tail()), (MOST_RANKS.into(), last, last));
        assert!(!word.is_moved() && !word.is_exclusive() && !word.is_knocked());
        assert_eq!(word.with_queue(None, None).minus(u64::from(MOST_RANKS) * READER), Word::FREE);
    }

    #[test]
    fn knocks_wrap_alone_and_call_the_head_when_they_do() {
        let waiting = Word::FREE.with_queue(Some(Rank(3)), Some(Rank(5)));
        let full = waiting.plus(255 * KNOCK);
        assert_eq!(full.plus(KNOCK), waiting);
        assert_eq!(full.calls(waiting), Some(Rank(3)));
        assert_eq!(waiting.minus(KNOCK), full);
    }

    #[test]
    fn no_step_unmarks_a_moved_word() {
        for amount in [EXCLUSIVE, READER, KNOCK] {
            assert!([MOVED, u64::MAX].into_iter().all(|word| Word(word).plus(amount).is_moved()));
            assert!([MOVED, u64::MAX].into_iter().all(|word| Word(word).minus(amount).is_moved()));
        }
    }
}
