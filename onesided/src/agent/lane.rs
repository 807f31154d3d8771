//! One origin's dealings with one rank: the gate that operations wait at, and the calls that wait for them.
//!
//! ```text
//!   operation ──▶ gate: a lock or a post ──▶ schedule ──▶ the port, or this CPU
//!
//!   waiter ──▶ earlier buffers are free ──▶ parcels are in ──▶ accumulates are in ──▶ flush, unlock or Completed
//!                    └── a local flush goes straight on ───────────────────────────────▲
//! ```

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, Release};

use ironrail_bootstrap::hotline::Matter;
use ironrail_datatype::Hold;
use ironrail_transport::remote::{Delivery, Flush, Port};
use ironrail_transport::{Error, PeerId, Rank, Result};

use super::calls::Call;
use super::desk::{Desk, Note, Step};
use super::ledger::{Ledger, Period};
use super::operation::{Issued, Operation};
use super::schedule::Schedule;
use crate::lock::{Mode, Rest};
use crate::nesting::Unanswered;
use crate::site::Site;

/// With this many operations waiting, the program waits too.
const MOST_WAITING: usize = 4096;

/// How far a lane's operations must come, and what follows then.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    /// The origin's memory is free.
    Local,
    /// Everyone sees their effects.
    Remote,
    /// As `Remote`, and the lock is given up.
    Unlock(Mode),
    /// What is left of an unlock that the program's thread began.
    HandOn(Rest),
    /// As `Local`, and the target will hear when they have taken effect.
    Complete,
}

#[derive(Clone, Copy)]
pub(super) struct Waiter {
    goal: Goal,
    call: Call,
}

enum Gate {
    Open,
    /// The wait counts as work of that period, so a flush waits for it too.
    Locking(Period, #[expect(dead_code, reason = "held for its drop")] Unanswered),
    Starting(Period),
    /// It will not open in this epoch, and operations are dropped.
    Refused,
}

/// The state that the parts of a lane report to.
pub(super) struct Books {
    pub rank: Rank,
    pub peer: PeerId,
    /// Work that uses the origin's memory, and that a flush of the port would not wait for.
    pub lent: Ledger<Waiter>,
    /// Puts that have been copied, and are not yet in the port's hands or at the target.
    pub copied: Ledger<Waiter>,
    /// How many accumulates have been started, and still use the origin's memory.
    pub updating: usize,
    /// The first failure that no remote flush has reported.
    error: Option<Box<Error>>,
    /// Why the rank cannot be reached any more.
    pub lost: Option<Box<Error>>,
}

impl Books {
    #[inline]
    pub fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.error.get_or_insert(error);
        }
    }
}

pub(super) struct Lane {
    books: Books,
    gate: Gate,
    deferred: Vec<(Operation, Period, [Hold; 3])>,
    schedule: Schedule,
    /// Waiters for the target's word that it has applied the accumulates.
    confirming: VecDeque<Waiter>,
    /// Waiters that are with the port or the lock.
    concluding: u32,
    unlocking: Option<Waiter>,
    /// Posts of the target that no `start` has used yet.
    posts: u32,
    /// The call that waits for this rank, as an origin, to complete.
    exposure: Option<Call>,
    is_listed: bool,
    is_watched: bool,
}

impl Lane {
    #[cold]
    pub fn new(site: &Site, rank: Rank) -> Box<Lane> {
        let (peer, lent, copied) = (site.seat(rank).peer, Ledger::default(), Ledger::default());
        Box::new(Lane {
            books: Books { rank, peer, lent, copied, updating: 0, error: None, lost: None },
            gate: Gate::Open,
            deferred: Vec::new(),
            schedule: Schedule::default(),
            confirming: VecDeque::new(),
            concluding: 0,
            unlocking: None,
            posts: 0,
            exposure: None,
            is_listed: false,
            is_watched: false,
        })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.gate, Gate::Open)
    }

    /// A flush waits until no accumulate at all is on its way, so other threads must pause for it.
    #[inline]
    pub fn is_full(&self, port: &Port<'_>) -> bool {
        !self.confirming.is_empty()
            || self.deferred.len() + self.books.updating >= MOST_WAITING
            || self.schedule.is_full(&self.books, port)
    }

    /// Says whether it is busy, and otherwise expects to be taken off the desk's list.
    pub fn stay_listed(&mut self, site: &Site) -> bool {
        self.is_listed = site.seat(self.books.rank).busy.load(Relaxed);
        self.is_listed
    }

    /// # Safety
    /// As for [`Agent::issue`](super::Agent::issue).
    #[inline]
    pub unsafe fn issue(&mut self, desk: &mut Desk, port: &mut Port<'_>, operation: &Operation) -> Issued {
        let now = self.books.lent.now();
        // SAFETY: the caller's promise.
        unsafe {
            match self.gate {
                Gate::Open => return self.schedule.start(&mut self.books, desk, port, operation, now),
                Gate::Refused => {}
                Gate::Locking(..) | Gate::Starting(_) => {
                    self.deferred.push((*operation, self.books.lent.enter(now), operation.hold()));
                }
            }
        }
        Issued::Lent
    }

    /// # Safety
    /// As for [`Agent::put_short`](super::Agent::put_short).
    #[inline(always)]
    pub unsafe fn try_put_short(&mut self, offset: usize, from: *const u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        self.is_open() && unsafe { self.schedule.parcels.try_add(offset as u64, from, len) }
    }

    pub fn expect_grant(&mut self, request: Unanswered) {
        self.gate = Gate::Locking(self.books.lent.enter(self.books.lent.now()), request);
    }

    pub fn expect_post(&mut self) {
        match self.posts.checked_sub(1) {
            _ if self.books.lost.is_some() => self.gate = Gate::Refused,
            Some(posts) => self.posts = posts,
            None => self.gate = Gate::Starting(self.books.lent.enter(self.books.lent.now())),
        }
    }

    pub fn post(&mut self, desk: &mut Desk, port: &mut Port<'_>, announce: bool, call: Call) {
        desk.calls.add_part(call);
        if let Some(error) = &self.books.lost {
            return desk.calls.end_part(port, call, Err(error.clone()));
        }
        self.exposure = Some(call);
        if announce {
            // The origin may be computing, with operations that wait for this.
            desk.send(port, self.books.rank, Note::Posted, &[], Delivery { summons: true, ..Delivery::default() });
        }
    }

    pub fn await_goal(&mut self, desk: &mut Desk, goal: Goal, call: Call) {
        desk.calls.add_part(call);
        self.books.lent.close(Waiter { goal, call });
    }

    pub fn on_granted(&mut self, desk: &mut Desk, port: &mut Port<'_>, outcome: Result<()>) {
        if let Gate::Locking(period, _) = self.gate {
            self.pass_gate(desk, port, period, outcome);
        }
    }

    pub fn on_released(&mut self, desk: &mut Desk, port: &mut Port<'_>, outcome: Result<()>) {
        let Some(waiter) = self.unlocking.take() else { return };
        if outcome.is_ok() {
            return self.end(desk, port, waiter);
        }
        self.books.note(outcome);
        self.flush(desk, port, Flush::Local, waiter);
    }

    pub fn on_updated(&mut self, period: Period, outcome: Result<()>) {
        self.books.note(outcome);
        self.books.updating -= 1;
        self.books.lent.leave(period);
    }

    pub fn on_refused(&mut self, error: Box<Error>) {
        self.books.note(Err(error));
    }

    pub fn on_note(&mut self, desk: &mut Desk, port: &mut Port<'_>, note: Note) {
        match (note, &self.gate) {
            (Note::Posted, &Gate::Starting(period)) => self.pass_gate(desk, port, period, Ok(())),
            (Note::Posted, _) => self.posts += 1,
            (Note::Completed, _) => self.end_exposure(desk, port, Ok(())),
            (answer, _) => self.schedule.parcels.on_answer(&mut self.books, desk, port, answer == Note::Unpacked),
        }
    }

    pub fn on_step(&mut self, desk: &mut Desk, port: &mut Port<'_>, step: Step, outcome: Result<()>) {
        let (books, succeeded) = (&mut self.books, outcome.is_ok());
        books.note(outcome);
        match step {
            Step::Flush(waiter) => self.end(desk, port, waiter),
            Step::Paced => self.schedule.on_paced(books, desk, port),
            Step::Read(key) => self.schedule.gets.on_read(books, desk, key, succeeded),
            Step::Revoked => self.schedule.parcels.inspect(books, desk, port),
            Step::Inspected => self.schedule.parcels.on_inspected(books, desk, port, succeeded),
        }
    }

    /// Says whether anything happened.
    pub fn on_poll(&mut self, desk: &mut Desk, port: &mut Port<'_>) -> bool {
        self.is_watched = false;
        self.schedule.on_poll(&mut self.books, desk, port)
    }

    pub fn on_lost(&mut self, desk: &mut Desk, port: &mut Port<'_>, error: &Error) {
        self.books.lost = Some(Box::new(error.clone()));
        self.schedule.parcels.on_lost(&mut self.books);
        self.abandon(desk, port, error);
    }

    /// Stops waiting for the other rank.
    pub fn abandon(&mut self, desk: &mut Desk, port: &mut Port<'_>, error: &Error) {
        self.on_granted(desk, port, Err(Box::new(error.clone())));
        self.abandon_active(desk, port, error);
    }

    /// Stops waiting for its post and its complete.
    pub fn abandon_active(&mut self, desk: &mut Desk, port: &mut Port<'_>, error: &Error) {
        if let Gate::Starting(period) = self.gate {
            self.pass_gate(desk, port, period, Err(Box::new(error.clone())));
        }
        self.end_exposure(desk, port, Err(Box::new(error.clone())));
    }

    /// What it needs the other rank's program for.
    pub fn awaited(&self) -> Option<Matter> {
        let peer = self.books.peer.0;
        match self.gate {
            Gate::Locking(..) => Some(Matter::Lock { target: peer }),
            Gate::Starting(_) => Some(Matter::Epoch { peer }),
            Gate::Open | Gate::Refused => self.exposure.map(|_| Matter::Epoch { peer }),
        }
    }

    /// Does what the latest change allows, and tells the program's threads whether anything is left.
    #[inline]
    pub fn advance(&mut self, desk: &mut Desk, port: &mut Port<'_>) {
        if self.books.lent.is_awaited() || self.books.copied.is_awaited() || !self.confirming.is_empty() {
            self.serve_waiters(desk, port);
        }
        let rank = self.books.rank;
        if !self.is_watched && (self.schedule.needs_poll() || !self.confirming.is_empty()) {
            self.is_watched = true;
            desk.watched.push(rank);
        }
        // Waiters that are confirming are woken by the accumulates.
        if self.schedule.take_poll_wish() {
            port.poll_again();
        }
        let is_busy = !self.is_idle(desk, port);
        desk.site.seat(rank).busy.store(is_busy, Release);
        if is_busy && !std::mem::replace(&mut self.is_listed, true) {
            desk.listed.push(rank);
        }
    }

    #[inline]
    fn is_idle(&self, desk: &Desk, port: &Port<'_>) -> bool {
        let Books { rank, peer, lent, copied, error, lost, .. } = &self.books;
        copied.is_idle()
            && lent.is_idle()
            && self.is_open()
            && self.confirming.is_empty()
            && self.concluding == 0
            && error.is_none()
            && lost.is_none()
            && desk.accumulates.is_issued(*rank)
            && port.is_settled(*peer)
    }

    fn pass_gate(&mut self, desk: &mut Desk, port: &mut Port<'_>, period: Period, outcome: Result<()>) {
        self.gate = if outcome.is_ok() { Gate::Open } else { Gate::Refused };
        self.books.note(outcome);
        let mut deferred = std::mem::take(&mut self.deferred);
        if self.is_open() && !deferred.is_empty() {
            port.count("rma.deferred", deferred.len() as u64);
            let operations = deferred.iter().map(|(operation, period, _)| (operation, *period));
            // SAFETY: their datatypes are held, and their memory is lent until they leave their periods.
            unsafe { self.schedule.start_all(&mut self.books, desk, port, operations) };
        }
        deferred.drain(..).for_each(|(_, period, _)| self.books.lent.leave(period));
        self.deferred = deferred;
        self.books.lent.leave(period);
    }

    fn end_exposure(&mut self, desk: &mut Desk, port: &mut Port<'_>, outcome: Result<()>) {
        if let Some(call) = self.exposure.take() {
            desk.calls.end_part(port, call, outcome);
        }
    }

    fn serve_waiters(&mut self, desk: &mut Desk, port: &mut Port<'_>) {
        let rank = self.books.rank;
        if self.books.lent.is_awaited() {
            self.schedule.hasten(&mut self.books, desk, port);
        }
        while let Some(waiter) = self.books.lent.next_due() {
            if let Goal::Local = waiter.goal {
                self.conclude(desk, port, waiter);
            } else {
                self.schedule.parcels.dispatch(&mut self.books, desk, port);
                self.books.copied.close(waiter);
            }
        }
        while let Some(waiter) = self.books.copied.next_due() {
            self.confirming.push_back(waiter);
        }
        if !self.confirming.is_empty() && !desk.accumulates.is_issued(rank) {
            return desk.with_accumulates(port, |accumulates, cx| accumulates.send_held(cx, rank));
        }
        while let Some(waiter) = self.confirming.pop_front() {
            self.conclude(desk, port, waiter);
        }
    }

    /// All that the waiter waits for is now done, or in the port's hands.
    fn conclude(&mut self, desk: &mut Desk, port: &mut Port<'_>, waiter: Waiter) {
        let rank = self.books.rank;
        self.concluding += 1;
        match waiter.goal {
            Goal::Local => self.flush(desk, port, Flush::Local, waiter),
            Goal::Remote => self.flush(desk, port, Flush::Remote, waiter),
            Goal::Unlock(_) | Goal::Complete if !self.is_open() => self.flush(desk, port, Flush::Local, waiter),
            Goal::Unlock(mode) => {
                self.unlocking = Some(waiter);
                desk.with_locks(port, |locks, cx| locks.release(cx, rank, mode));
            }
            Goal::HandOn(rest) => {
                self.unlocking = Some(waiter);
                desk.with_locks(port, |locks, cx| locks.finish_release(cx, rank, rest));
            }
            Goal::Complete => {
                desk.send(port, rank, Note::Completed, &[], Delivery { release: true, ..Delivery::default() });
                self.flush(desk, port, Flush::Local, waiter);
            }
        }
    }

    fn flush(&mut self, desk: &mut Desk, port: &mut Port<'_>, flush: Flush, waiter: Waiter) {
        match port.is_settled(self.books.peer) {
            true => self.end(desk, port, waiter),
            false => port.flush(self.books.peer, flush, desk.step(self.books.rank, Step::Flush(waiter))),
        }
    }

    fn end(&mut self, desk: &mut Desk, port: &mut Port<'_>, Waiter { goal, call }: Waiter) {
        self.concluding -= 1;
        if let (Gate::Refused, Goal::Unlock(_) | Goal::Complete) = (&self.gate, goal) {
            self.gate = Gate::Open;
        }
        let is_final = self.is_open() && !matches!(goal, Goal::Local);
        let error = if is_final { self.books.error.take() } else { self.books.error.clone() };
        desk.calls.end_part(port, call, error.or_else(|| self.books.lost.clone()).map_or(Ok(()), Err));
    }
}
