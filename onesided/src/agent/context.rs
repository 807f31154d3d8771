//! What the locks and the accumulates are given inside the engine.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use ironrail_transport::remote::{Port, Token};
use ironrail_transport::{Error, Rank, Result};

use crate::lock::Grant;
use crate::site::Site;

/// Whom a packet or a completion is for. It takes the top byte of the word or token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Lane,
    Lock,
    Accumulate,
}

impl Part {
    const SHIFT: u32 = 56;

    #[inline]
    pub fn word(self, rest: u64) -> u64 {
        debug_assert_eq!(rest >> Self::SHIFT, 0);
        (self as u64) << Self::SHIFT | rest
    }

    #[inline]
    pub fn token(self, rest: u64) -> Token {
        Token(self.word(rest))
    }

    pub(super) fn split(word: u64) -> Option<(Part, u64)> {
        let part = *[Part::Lane, Part::Lock, Part::Accumulate].get((word >> Self::SHIFT) as usize)?;
        Some((part, word & ((1 << Self::SHIFT) - 1)))
    }
}

/// Names an accumulate that has been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt(pub(crate) usize);

pub(super) enum Event {
    Granted(Rank, Result<Grant>),
    Released(Rank, Result<()>),
    Updated(Receipt, Result<()>),
    Refused(Rank, Box<Error>),
}

/// What it is told is handled after its borrower has returned.
pub(crate) struct Context<'a, 'p> {
    pub port: &'a mut Port<'p>,
    pub site: &'a Site,
    pub(super) regions: &'a BTreeMap<u64, u64>,
    pub(super) events: &'a mut VecDeque<Event>,
}

impl Context<'_, '_> {
    /// Whether all these addresses are in this rank's window now. Regions may touch.
    pub fn exposes(&self, Range { mut start, end }: Range<u64>) -> bool {
        while start < end {
            match self.regions.range(..=start).next_back() {
                Some((_, &next)) if next > start => start = next,
                _ => return false,
            }
        }
        true
    }

    /// A target has not applied some accumulate, which may be complete at this end. The next flush fails.
    pub fn refused(&mut self, rank: Rank, error: Box<Error>) {
        self.events.push_back(Event::Refused(rank, error));
    }

    /// A lock is held, or never will be.
    pub fn granted(&mut self, rank: Rank, outcome: Result<Grant>) {
        self.events.push_back(Event::Granted(rank, outcome));
    }

    /// A lock has been given up, and the operations before it have taken effect.
    pub fn released(&mut self, rank: Rank, outcome: Result<()>) {
        self.events.push_back(Event::Released(rank, outcome));
    }

    /// An accumulate is complete at this end, and a remote flush would cover it.
    pub fn updated(&mut self, receipt: Receipt, outcome: Result<()>) {
        self.events.push_back(Event::Updated(receipt, outcome));
    }
}
