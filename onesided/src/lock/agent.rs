//! Runs this rank's claims inside the engine, and finds the word for each of their operations.
//!
//! ```text
//! mapped here? ─ yes ─► the CPUs' word ─ moved ─► the adapter's word ─ moved ─► the keeper ─ moved ─► begin again
//!      └─ no ─► has the target's adapter atomics? ─ yes ──┘
//!                     └─ no ─► the CPUs' word, by the target's engine
//! ```

use std::sync::atomic::{Ordering, fence};

use ironrail_transport::remote::{Atomic, Flush, Order};
use ironrail_transport::{Error, Rank, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::claim::{Claim, Next, Signal};
use super::hybrid::{self, Keeper};
use super::note::Note;
use super::word::Word;
use super::words::Words;
use super::{Mode, Rest, words_of};
use crate::agent::{Context, Part};

/// Marks the token of a flush that a release waits for. A claim's other tokens are its lock's rank alone.
const FLUSHED: u64 = hybrid::TOKEN << 1;

/// The engine's side of a window's locks. It takes one request for each rank at a time.
pub(crate) struct LockAgent {
    claims: FxHashMap<Rank, Claim>,
    /// The ranks whose keepers owe a claim an answer.
    recalled: FxHashSet<Rank>,
    keeper: Keeper,
    /// A member has died, perhaps holding any lock, or a word is in doubt, so no wait is sure to end.
    failure: Option<Error>,
}

impl LockAgent {
    pub(super) fn new() -> LockAgent {
        LockAgent { claims: FxHashMap::default(), recalled: FxHashSet::default(), keeper: Keeper::new(), failure: None }
    }

    /// Ends in one call of [`Context::granted`].
    pub fn acquire(&mut self, cx: &mut Context, rank: Rank, mode: Mode) {
        match words_of(cx.site, rank) {
            Some(words) if words.is_with_cpus() => words.note_use(),
            Some(words) if cx.site.settings.lock_migration && words.note_detour() => Note::Invite.send(cx, rank, rank),
            _ => {}
        }
        self.begin(cx, rank, Claim::acquire(cx.site.me(), mode));
    }

    /// Follows and flushes all that the port has been given for `rank`, and ends in one call of [`Context::released`].
    pub fn release(&mut self, cx: &mut Context, rank: Rank, mode: Mode) {
        let (claim, mut next) = Claim::release(cx.site.me(), mode);
        let peer = cx.site.seat(rank).peer;
        // The port orders its own atomics behind its puts, but this CPU's would pass them.
        if words_of(cx.site, rank).is_some() && !cx.port.is_settled(peer) {
            cx.port.flush(peer, Flush::Remote, Part::Lock.token(FLUSHED | u64::from(rank.0)));
            next = Next::Wait;
        }
        self.begin(cx, rank, (claim, next));
    }

    /// Does what [`super::try_unlock`] left, and ends as [`release`](Self::release) does.
    pub fn finish_release(&mut self, cx: &mut Context, rank: Rank, Rest { found, mode }: Rest) {
        if found.is_moved() {
            return self.release(cx, rank, mode);
        }
        let left = found.minus(mode.weight());
        if let Some(head) = found.calls(left) {
            tell(cx, head, rank, Signal::Call(left));
        }
        cx.released(rank, Ok(()));
    }

    pub fn on_packet(&mut self, cx: &mut Context, from: Rank, word: u64, payload: &[u8]) {
        let rank = Rank(word as u32);
        let note = Note::parse(payload, cx.site.size()).filter(|note| match note {
            _ if word >= cx.site.size().into() => false,
            Note::Signal(_) | Note::Spoilt => true,
            Note::Invite | Note::Apply(_) => rank == cx.site.me(),
            Note::Applied(_) | Note::Lost => rank == from && self.recalled.remove(&rank),
        });
        let Some(note) = note else { return cx.port.reject("a malformed lock packet") };
        match note {
            Note::Invite => self.keeper.on_invite(cx),
            Note::Apply(atomic) => self.keeper.on_apply(cx, from, atomic),
            Note::Signal(signal) => self.resume(cx, rank, |_, claim| claim.on_signal(from, signal)),
            Note::Applied(old) => self.resume(cx, rank, |cx, claim| match claim.flying() {
                Some(atomic) if old.is_moved() => Next::Try(atomic),
                _ => advance(cx, rank, claim, old),
            }),
            Note::Lost => {
                let text = format!("the adapter of rank {} failed while the lock of its window was moving", rank.0);
                self.fail(cx, rank, Box::new(Error::Remote(text)));
            }
            Note::Spoilt => {
                let (from, rank) = (from.0, rank.0);
                let text = format!(
                    "a rail failed under rank {from}'s operation on the lock of rank {rank}, and its outcome is unknown; \
                     free the window"
                );
                self.give_up_waits(cx, None, &Error::Remote(text));
            }
        }
    }

    pub fn on_complete(&mut self, cx: &mut Context, token: u64, outcome: Result<u64>) {
        if token == hybrid::TOKEN {
            return self.keeper.on_complete(cx, outcome.ok().map(Word));
        }
        let rank = Rank(token as u32);
        let old = match outcome {
            Ok(old) => Word(old),
            Err(error) => {
                // The others hear of a failed peer by themselves.
                if matches!(*error, Error::Remote(_)) {
                    (0..cx.site.size()).for_each(|member| Note::Spoilt.send(cx, Rank(member), rank));
                }
                return self.fail(cx, rank, error);
            }
        };
        let mut has_recalled = false;
        self.resume(cx, rank, |cx, claim| match claim.flying() {
            Some(atomic) if token & FLUSHED != 0 => Next::Try(atomic),
            Some(atomic) if old.is_moved() => match apply_here(cx, rank, atomic) {
                Some(old) => advance(cx, rank, claim, old),
                None => {
                    cx.port.count("lock.recalls", 1);
                    Note::Apply(atomic).send(cx, rank, rank);
                    has_recalled = true;
                    Next::Wait
                }
            },
            _ => advance(cx, rank, claim, old),
        });
        self.recalled.extend(has_recalled.then_some(rank));
    }

    pub fn on_peer_failed(&mut self, cx: &mut Context, failed: Rank, error: &Error) {
        self.give_up_waits(cx, Some(failed), error);
    }

    /// Fails the claims that wait for another rank, now or later, and the one on a failed rank's lock.
    #[cold]
    fn give_up_waits(&mut self, cx: &mut Context, failed: Option<Rank>, error: &Error) {
        self.failure = Some(error.clone());
        let stranded = self.claims.iter().filter(|&(&rank, claim)| Some(rank) == failed || claim.flying().is_none());
        for rank in stranded.map(|(&rank, _)| rank).collect::<SmallVec<[_; 4]>>() {
            self.fail(cx, rank, Box::new(error.clone()));
        }
    }

    /// Begins no more moves of this rank's lock.
    pub fn close(&mut self) {
        self.keeper.close();
    }

    /// Whether the control block may be withdrawn.
    pub fn is_idle(&self) -> bool {
        !self.keeper.is_moving()
    }

    fn begin(&mut self, cx: &mut Context, rank: Rank, (claim, next): (Claim, Next)) {
        let earlier = self.claims.insert(rank, claim);
        debug_assert!(earlier.is_none(), "two requests for one lock");
        self.resume(cx, rank, |_, _| next);
    }

    /// Runs the claim on `rank`'s lock from `event` until it must wait. A call may come after the claim has ended.
    fn resume(&mut self, cx: &mut Context, rank: Rank, event: impl FnOnce(&mut Context, &mut Claim) -> Next) {
        let Some(claim) = self.claims.get_mut(&rank) else { return };
        let mut next = event(cx, claim);
        loop {
            match next {
                Next::Try(atomic) => match apply_here(cx, rank, atomic) {
                    Some(old) => next = advance(cx, rank, claim, old),
                    None => return post(cx, rank, atomic, claim.is_release()),
                },
                Next::Wait => {
                    if let (Some(error), None) = (&self.failure, claim.flying()) {
                        self.fail(cx, rank, Box::new(error.clone()));
                    }
                    return;
                }
                Next::Granted(grant) => break cx.granted(rank, Ok(grant)),
                Next::Released => break cx.released(rank, Ok(())),
            }
        }
        self.claims.remove(&rank);
    }

    #[cold]
    fn fail(&mut self, cx: &mut Context, rank: Rank, error: Box<Error>) {
        match self.claims.remove(&rank) {
            Some(claim) if claim.is_release() => cx.released(rank, Err(error)),
            Some(_) => cx.granted(rank, Err(error)),
            None => {}
        }
    }
}

fn advance(cx: &mut Context, rank: Rank, claim: &mut Claim, old: Word) -> Next {
    let was_queued = claim.is_queued();
    let next = claim.on_result(old, |to, signal| tell(cx, to, rank, signal));
    if claim.is_queued() && !was_queued {
        cx.port.count("lock.waits", 1);
    }
    next
}

fn tell(cx: &mut Context, to: Rank, lock: Rank, signal: Signal) {
    cx.port.count("lock.signals", 1);
    Note::Signal(signal).send(cx, to, lock);
}

/// What the word held, if the lock is with this host's CPUs.
fn apply_here(cx: &mut Context, rank: Rank, atomic: Atomic) -> Option<Word> {
    let old = Some(words_of(cx.site, rank)?.apply(atomic)).filter(|old| !old.is_moved())?;
    cx.port.count("lock.cpu_atomics", 1);
    Some(old)
}

fn post(cx: &mut Context, rank: Rank, atomic: Atomic, is_release: bool) {
    let target = cx.site.seat(rank).control_target();
    let (offset, counter) = match target.handle.has_adapter_atomics() {
        true => (Words::ADAPTER, "lock.adapter_atomics"),
        false => (Words::CPU, "lock.served_atomics"),
    };
    cx.port.count(counter, 1);
    // A neighbour's stores to the window must not be passed by the adapter.
    fence(Ordering::SeqCst);
    let order = if is_release { Order::Release } else { Order::Relaxed };
    cx.port.atomic(target, target.handle.base() + offset, atomic, order, Some(Part::Lock.token(rank.0.into())));
}
