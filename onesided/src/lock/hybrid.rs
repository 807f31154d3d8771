//! Moves a rank's lock between the word that its host's CPUs change and the word that its adapter does.
//!
//! ```text
//!             Invite, from a rank of this host that keeps going through the adapter
//!   Adapter ──► the adapter adds `moved` to its word ──► the CPU stores what that held in its own ──► Cpus
//!      ▲                                                                                               │
//!      └── Applied ◄── the adapter swaps that into its word ◄── the CPU sets `moved` in its own ◄──────┘
//!             Apply, from a remote rank whose operation found the adapter's word moved
//! ```
//!
//! The value carries the holders and the queue, so they never learn of a move. An operation that meets a moved word has
//! no effect, and is repeated. The keeper applies the one that takes the lock from the CPUs itself, so that it cannot miss
//! the lock again.

use std::collections::VecDeque;

use ironrail_transport::Rank;
use ironrail_transport::remote::{Atomic, Order};

use super::note::Note;
use super::word::{MOVED, Word};
use super::words::Words;
use super::words_of;
use crate::agent::{Context, Part};

/// The token of the keeper's operations. It is above every rank.
pub(super) const TOKEN: u64 = 1 << 32;

#[derive(Clone, Copy, Debug)]
enum Place {
    Adapter,
    ToCpus,
    Cpus {
        /// What the adapter's word held when the lock left it.
        left: Word,
    },
    ToAdapter {
        state: Word,
        expected: Word,
        /// The rank that asked, and what its operation found.
        answer: (Rank, Word),
    },
    Lost,
}

/// Keeps this rank's own lock. It hears nothing unless the lock began at the adapter.
pub(super) struct Keeper {
    place: Place,
    /// Operations that found neither word, and wait for the move to end.
    parked: VecDeque<(Rank, Atomic)>,
    is_closed: bool,
}

impl Keeper {
    pub fn new() -> Keeper {
        Keeper { place: Place::Adapter, parked: VecDeque::new(), is_closed: false }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn is_moving(&self) -> bool {
        matches!(self.place, Place::ToCpus | Place::ToAdapter { .. })
    }

    pub fn on_invite(&mut self, cx: &mut Context) {
        if matches!(self.place, Place::Adapter) && !self.is_closed {
            self.place = Place::ToCpus;
            post(cx, Atomic::FetchAdd(MOVED));
        }
    }

    pub fn on_apply(&mut self, cx: &mut Context, from: Rank, atomic: Atomic) {
        let (site, me) = (cx.site, cx.site.me());
        match self.place {
            Place::ToCpus | Place::ToAdapter { .. } => self.parked.push_back((from, atomic)),
            Place::Lost => Note::Lost.send(cx, from, me),
            Place::Adapter => Note::Applied(Word(MOVED)).send(cx, from, me),
            Place::Cpus { left } => {
                let words = words_of(site, me).expect("a rank maps its own control block");
                let found = words.apply(atomic);
                match words_of(site, from) {
                    Some(_) => Note::Applied(found).send(cx, from, me),
                    // The answer waits for the move, so that a rank that has it needs nothing more of this CPU.
                    None => self.hand_to_adapter(cx, words.evict(), left, (from, found)),
                }
            }
        }
    }

    /// The keeper's operation found `old` in the adapter's word, or failed.
    pub fn on_complete(&mut self, cx: &mut Context, old: Option<Word>) {
        let me = cx.site.me();
        match (self.place, old) {
            (Place::ToCpus, Some(state)) => {
                words_of(cx.site, me).expect("a rank maps its own control block").install(state);
                cx.port.count("lock.moves_to_cpus", 1);
                self.place = Place::Cpus { left: state.plus(MOVED) };
            }
            // Each rank adds to a moved word once, and then waits for the keeper, so this ends.
            (Place::ToAdapter { state, expected, answer }, Some(old)) if old != expected => {
                return self.hand_to_adapter(cx, state, old, answer);
            }
            (Place::ToAdapter { answer: (to, found), .. }, old) => {
                cx.port.count("lock.moves_to_adapter", 1);
                old.map_or(Note::Lost, |_| Note::Applied(found)).send(cx, to, me);
                self.place = old.map_or(Place::Lost, |_| Place::Adapter);
            }
            _ => self.place = Place::Lost,
        }
        while !self.is_moving()
            && let Some((from, atomic)) = self.parked.pop_front()
        {
            self.on_apply(cx, from, atomic);
        }
    }

    fn hand_to_adapter(&mut self, cx: &mut Context, state: Word, expected: Word, answer: (Rank, Word)) {
        self.place = Place::ToAdapter { state, expected, answer };
        post(cx, Atomic::CompareSwap { expected: expected.0, new: state.0 });
    }
}

fn post(cx: &mut Context, atomic: Atomic) {
    let own = cx.site.seat(cx.site.me()).control_target();
    cx.port.atomic(own, own.handle.base() + Words::ADAPTER, atomic, Order::Relaxed, Some(Part::Lock.token(TOKEN)));
}
