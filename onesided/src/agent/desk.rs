//! What all the lanes of an agent share, and the names of their packets and completions.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use ironrail_datatype::Hold;
use ironrail_transport::Rank;
use ironrail_transport::remote::{Delivery, Port, Token};
use slab::Slab;

use super::calls::{Call, Calls};
use super::context::{Context, Event, Part};
use super::lane::Waiter;
use super::ledger::Period;
use super::parcel::Label;
use crate::accumulate::AccumulateAgent;
use crate::lock::LockAgent;
use crate::site::Site;

/// A packet between lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Note {
    Posted,
    Completed,
    Parcel(Label),
    Unpacked,
    Returned,
}

impl Note {
    fn word(self) -> u64 {
        let [kind, serial, round] = match self {
            Note::Posted => [0; 3],
            Note::Completed => [1, 0, 0],
            Note::Parcel(Label { serial, round }) => [2, serial, round],
            Note::Unpacked => [3, 0, 0],
            Note::Returned => [4, 0, 0],
        };
        Part::Lane.word(u32::from_le_bytes([kind, serial, round, 0]).into())
    }

    pub fn from_word(word: u64) -> Option<Note> {
        let [kind, serial, round, ..] = word.to_le_bytes();
        let notes =
            [Note::Posted, Note::Completed, Note::Parcel(Label { serial, round }), Note::Unpacked, Note::Returned];
        notes.get(usize::from(kind)).copied()
    }
}

/// What a token stands for.
pub(super) enum Pending {
    Errand(Call),
    Step(Rank, Step),
}

/// Something that a lane has started.
pub(super) enum Step {
    Flush(Waiter),
    /// A put that others wait behind.
    Paced,
    /// One of the reads of the gathering with this key.
    Read(usize),
    /// The write that takes parcels back.
    Revoked,
    /// The read of how far the target had come by then.
    Inspected,
}

/// An accumulate that has been started.
pub(super) struct Updating {
    pub rank: Rank,
    pub period: Period,
    pub _layouts: [Hold; 3],
}

pub(super) struct Desk {
    pub site: Arc<Site>,
    pub locks: LockAgent,
    pub accumulates: AccumulateAgent,
    pub events: VecDeque<Event>,
    pub calls: Calls,
    pub pending: Slab<Pending>,
    pub updates: Slab<Updating>,
    /// Every lane that is busy, and some that have been.
    pub listed: Vec<Rank>,
    /// The lanes that want to see the next poll.
    pub watched: Vec<Rank>,
    /// The start and end of each part of this rank's window.
    pub regions: BTreeMap<u64, u64>,
    /// Empty buffers and lists, kept for their allocations.
    pub spares: Vec<Vec<u8>>,
    pub lists: [Vec<libc::iovec>; 2],
}

// SAFETY: the pointers in `lists` are used only by the call that puts them there.
unsafe impl Send for Desk {}

impl Desk {
    const MOST_SPARES: usize = 32;

    pub fn new(site: Arc<Site>, locks: LockAgent, accumulates: AccumulateAgent) -> Desk {
        let memory = site.seat(site.me()).memory;
        Desk {
            regions: (!memory.is_empty())
                .then(|| (memory.base(), memory.base() + memory.len() as u64))
                .into_iter()
                .collect(),
            site,
            locks,
            accumulates,
            events: VecDeque::new(),
            calls: Calls::default(),
            pending: Slab::new(),
            updates: Slab::new(),
            listed: Vec::new(),
            watched: Vec::new(),
            spares: Vec::new(),
            lists: Default::default(),
        }
    }

    pub fn token(&mut self, pending: Pending) -> Token {
        Part::Lane.token(self.pending.insert(pending) as u64)
    }

    pub fn step(&mut self, rank: Rank, step: Step) -> Token {
        self.token(Pending::Step(rank, step))
    }

    pub fn send(&self, port: &mut Port<'_>, to: Rank, note: Note, parts: &[&[u8]], delivery: Delivery) {
        port.send(self.site.seat(to).peer, note.word(), parts, delivery);
    }

    pub fn region_at(&self, base: u64) -> Option<Range<u64>> {
        self.regions.get(&base).map(|&end| base..end)
    }

    pub fn recycle(&mut self, mut buffer: Vec<u8>) {
        if self.spares.len() < Self::MOST_SPARES {
            buffer.clear();
            self.spares.push(buffer);
        }
    }

    pub fn with_locks<R>(&mut self, port: &mut Port<'_>, act: impl FnOnce(&mut LockAgent, &mut Context) -> R) -> R {
        act(&mut self.locks, &mut Context { port, site: &self.site, regions: &self.regions, events: &mut self.events })
    }

    pub fn with_accumulates<R>(
        &mut self,
        port: &mut Port<'_>,
        act: impl FnOnce(&mut AccumulateAgent, &mut Context) -> R,
    ) -> R {
        act(
            &mut self.accumulates,
            &mut Context { port, site: &self.site, regions: &self.regions, events: &mut self.events },
        )
    }
}
