//! The packets of the lock protocols. A packet's word names the lock's rank, and its payload is three `u64`.

use ironrail_transport::Rank;
use ironrail_transport::remote::{Atomic, Delivery};

use super::Mode;
use super::claim::Signal;
use super::word::{KNOCK, MOVED, Word};
use crate::agent::{Context, Part};

#[derive(Clone, Copy, Debug)]
pub(super) enum Note {
    /// Between claimants.
    Signal(Signal),
    /// To the keeper, from its own host: bring the lock to the CPUs.
    Invite,
    /// To the keeper: this operation found the word moved.
    Apply(Atomic),
    /// The keeper's answer: what the CPUs' word held.
    Applied(Word),
    /// The keeper's answer if its adapter failed in the middle of a move.
    Lost,
    /// To everybody: nobody knows whether an operation on the word took effect.
    Spoilt,
}

impl Note {
    /// Wakes the receiver's helper, since someone waits for the outcome of each note.
    pub fn send(self, cx: &mut Context, to: Rank, lock: Rank) {
        let fields: [u64; 3] = match self {
            Note::Signal(Signal::Link) => [0, 0, 0],
            Note::Signal(Signal::Call(word)) => [1, word.0, 0],
            Note::Invite => [2, 0, 0],
            Note::Apply(Atomic::FetchAdd(addend)) => [3, addend, 0],
            Note::Apply(Atomic::CompareSwap { expected, new }) => [4, expected, new],
            Note::Applied(word) => [5, word.0, 0],
            Note::Lost => [6, 0, 0],
            Note::Spoilt => [7, 0, 0],
        };
        let delivery = Delivery { summons: true, ..Delivery::default() };
        cx.port.send(cx.site.seat(to).peer, Part::Lock.word(lock.0.into()), &[bytemuck::bytes_of(&fields)], delivery);
    }

    /// `None` unless a rank of a window with so many could have sent it.
    pub fn parse(payload: &[u8], ranks: u32) -> Option<Note> {
        let is_state = |word: u64| {
            let word = Word(word);
            !word.is_moved() && [word.head(), word.tail()].into_iter().flatten().all(|waiter| waiter.0 < ranks)
        };
        let is_step = |addend: u64| {
            let weights = [Mode::Exclusive, Mode::Shared].map(Mode::weight);
            addend == KNOCK || weights.contains(&addend) || weights.contains(&addend.wrapping_neg())
        };
        Some(match bytemuck::try_pod_read_unaligned::<[u64; 3]>(payload).ok()? {
            [0, ..] => Note::Signal(Signal::Link),
            [1, word, _] if is_state(word) => Note::Signal(Signal::Call(Word(word))),
            [2, ..] => Note::Invite,
            [3, addend, _] if is_step(addend) => Note::Apply(Atomic::FetchAdd(addend)),
            [4, expected, new] if is_state(new) => Note::Apply(Atomic::CompareSwap { expected, new }),
            [5, word, _] if word == MOVED || is_state(word) => Note::Applied(Word(word)),
            [6, ..] => Note::Lost,
            [7, ..] => Note::Spoilt,
            _ => return None,
        })
    }
}
