//! One origin's attempt to take or leave one lock. It does no I/O, and does not know where the word lives.
//!
//! ```text
//!             one atomic                          the word admits it
//!  acquire ─────────────► Arriving ─────────────────────────────────────────────► Granted
//!                          │   ▲ loses two races: knocks                             ▲
//!       swaps itself into  ▼───┘                                                     │ swaps itself out, and
//!       the queue, and    Queued ── Call, from whoever opened the lock ──────────────┘ makes its successor head
//!       sends Link to the    ▲
//!       one before it        └── Link, from its successor
//! ```
//!
//! A waiter touches the word again only when it is called. A call is a hint, which the swap checks, so one that is late
//! or repeated does no harm.
//!
//! Adapters have no unconditional swap, so joining the queue is a race that a distant rank could lose for ever. A knock is
//! an addition, and cannot fail. Nobody is granted the lock in turn while it stands, so each rival wins at most once more.

use ironrail_transport::Rank;
use ironrail_transport::remote::Atomic;

use super::word::{KNOCK, Word};
use super::{Grant, Mode};

/// The races that an arrival loses before it knocks.
const PATIENCE: u32 = 2;

/// What one claimant tells another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    /// The sender has queued behind you.
    Link,
    /// You are the head, and the word has just become this.
    Call(Word),
}

/// What a claim needs next.
#[derive(Clone, Copy, Debug)]
pub(super) enum Next {
    /// Apply this to the word, and pass what it held to [`Claim::on_result`].
    Try(Atomic),
    /// Nothing, until a signal or a result comes.
    Wait,
    Granted(Grant),
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// Adds to the word what must be taken out again on queueing.
    Announce,
    Enqueue,
    Take,
    Leave,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Arriving {
        /// What this claim has added to the word: a reader, a knock or both.
        added: u64,
        losses: u32,
    },
    Queued,
}

#[derive(Debug)]
pub(super) struct Claim {
    me: Rank,
    mode: Mode,
    phase: Phase,
    flying: Option<(Purpose, Atomic)>,
    /// Signals can overtake the result of the swap that queued this claim, so both are kept in any phase.
    successor: Option<Rank>,
    call: Option<Word>,
    passed: bool,
}

impl Claim {
    pub fn acquire(me: Rank, mode: Mode) -> (Claim, Next) {
        let mut claim = Claim::new(me, mode);
        let next = match mode {
            Mode::Exclusive => claim.arrive(Word::FREE, 0, 0),
            // Readers add, so that any number can arrive together without a retry.
            Mode::Shared | Mode::All => claim.announce(mode.weight(), 0, 0),
        };
        (claim, next)
    }

    pub fn release(me: Rank, mode: Mode) -> (Claim, Next) {
        let mut claim = Claim::new(me, mode);
        let next = claim.attempt(Purpose::Leave, Atomic::FetchAdd(mode.weight().wrapping_neg()));
        (claim, next)
    }

    fn new(me: Rank, mode: Mode) -> Claim {
        let phase = Phase::Arriving { added: 0, losses: 0 };
        Claim { me, mode, phase, flying: None, successor: None, call: None, passed: false }
    }

    /// The operation whose result is awaited.
    pub fn flying(&self) -> Option<Atomic> {
        self.flying.map(|(_, atomic)| atomic)
    }

    pub fn is_release(&self) -> bool {
        matches!(self.flying, Some((Purpose::Leave, _)))
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Queued)
    }

    /// The operation found `old` in the word, which had not moved.
    pub fn on_result(&mut self, old: Word, mut tell: impl FnMut(Rank, Signal)) -> Next {
        let (purpose, atomic) = self.flying.take().expect("a result follows an attempt");
        let Some(new) = old.after(atomic) else {
            if let Phase::Arriving { losses, .. } = &mut self.phase {
                *losses += 1;
            }
            return self.consider(old);
        };
        if let Some(head) = old.calls(new).filter(|&head| head != self.me) {
            tell(head, Signal::Call(new));
        }
        match purpose {
            Purpose::Leave => Next::Released,
            Purpose::Take => Next::Granted(Grant { passed: self.passed }),
            Purpose::Announce => self.consider(new),
            Purpose::Enqueue => {
                self.phase = Phase::Queued;
                match (self.mode, old.head(), old.tail()) {
                    (Mode::All, Some(head), _) => self.successor = Some(head),
                    (_, _, Some(tail)) => tell(tail, Signal::Link),
                    _ => {}
                }
                self.consider(new)
            }
        }
    }

    pub fn on_signal(&mut self, from: Rank, signal: Signal) -> Next {
        match signal {
            Signal::Link => self.successor = Some(from),
            Signal::Call(word) if word.is_turn_of(self.me, self.mode) => self.call = Some(word),
            Signal::Call(_) => {}
        }
        if self.flying.is_some() { Next::Wait } else { self.answer_call() }
    }

    fn consider(&mut self, word: Word) -> Next {
        match self.phase {
            Phase::Arriving { added, losses } => self.arrive(word, added, losses),
            Phase::Queued => {
                if word.is_turn_of(self.me, self.mode) {
                    self.call = Some(word);
                }
                self.answer_call()
            }
        }
    }

    fn arrive(&mut self, word: Word, added: u64, losses: u32) -> Next {
        let others = word.minus(added);
        let (is_admitted, taken) = (others.admits(self.mode), others.plus(self.mode.weight()));
        self.passed = self.mode == Mode::All && others.has_waiters();
        if is_admitted && taken == word {
            Next::Granted(Grant { passed: self.passed })
        } else if losses >= PATIENCE && added < KNOCK {
            self.announce(KNOCK, added, losses)
        } else if is_admitted {
            self.swap(Purpose::Take, word, taken)
        } else {
            let me = Some(self.me);
            let queued = match self.mode {
                Mode::All => others.with_queue(me, word.tail().or(me)),
                Mode::Exclusive | Mode::Shared => others.with_queue(word.head().or(me), me),
            };
            self.swap(Purpose::Enqueue, word, queued)
        }
    }

    fn answer_call(&mut self) -> Next {
        let Some(word) = self.call else { return Next::Wait };
        let rest = match self.successor {
            _ if word.tail() == Some(self.me) => word.with_queue(None, None),
            Some(successor) => word.with_queue(Some(successor), word.tail()),
            // Its link is on the way.
            None => return Next::Wait,
        };
        self.call = None;
        self.swap(Purpose::Take, word, rest.plus(self.mode.weight()))
    }

    fn announce(&mut self, amount: u64, added: u64, losses: u32) -> Next {
        self.phase = Phase::Arriving { added: added + amount, losses };
        self.attempt(Purpose::Announce, Atomic::FetchAdd(amount))
    }

    fn swap(&mut self, purpose: Purpose, expected: Word, new: Word) -> Next {
        self.attempt(purpose, Atomic::CompareSwap { expected: expected.0, new: new.0 })
    }

    fn attempt(&mut self, purpose: Purpose, atomic: Atomic) -> Next {
        self.flying = Some((purpose, atomic));
        Next::Try(atomic)
    }
}
