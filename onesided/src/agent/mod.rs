//! The part of a window that lives in the engine, and so goes on while the program computes.
//!
//! It has a [`Lane`] for each rank that it has dealt with. The program's threads give it operations, and make *calls*:
//! requests that some lanes reach a [`Goal`].

mod calls;
mod context;
mod desk;
mod gather;
mod lane;
mod ledger;
mod operation;
mod parcel;
mod schedule;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ironrail_bootstrap::hotline::Matter;
use ironrail_datatype::Buffer;
use ironrail_transport::remote::{Flush, Port, Promise, Service, Target, Token};
use ironrail_transport::{Error, PeerId, Rank, Result};

pub(crate) use self::calls::Call;
use self::context::Event;
pub(crate) use self::context::{Context, Part, Receipt};
use self::desk::{Desk, Note, Pending};
pub(crate) use self::lane::Goal;
use self::lane::Lane;
pub(crate) use self::operation::{Access, Direction, Issued, Operation, SHORT};
use crate::accumulate::AccumulateAgent;
use crate::lock::{LockAgent, Mode};
use crate::nesting::Unanswered;
use crate::site::{Seat, Site};
use crate::window::lock_on;

pub(crate) struct Agent {
    lanes: Box<[Option<Box<Lane>>]>,
    desk: Desk,
    /// The ranks whose locks were granted ahead of a waiter.
    passed: Vec<Rank>,
    survives: bool,
    /// Why no post or complete is waited for: a member has died, and those who noticed may have gone another way.
    bereavement: Option<Error>,
}

impl Agent {
    pub fn new(site: Arc<Site>, locks: LockAgent, survives: bool) -> Agent {
        let lanes = (0..site.size()).map(|_| None).collect();
        Agent {
            lanes,
            desk: Desk::new(site, locks, AccumulateAgent::default()),
            passed: Vec::new(),
            survives,
            bereavement: None,
        }
    }

    /// Makes a call, and gives its outcome, or else the call, for [`Self::answer_with`].
    #[inline]
    pub fn call(
        &mut self,
        port: &mut Port<'_>,
        ask: impl FnOnce(&mut Agent, &mut Port<'_>, Call),
    ) -> std::result::Result<Result<()>, Call> {
        let call = self.desk.calls.open();
        ask(self, port, call);
        self.desk.calls.take_if_done(call).ok_or(call)
    }

    pub fn answer_with(&mut self, port: &mut Port<'_>, call: Call, promise: Promise) {
        self.desk.calls.answer_with(port, call, promise);
    }

    /// Starts an operation, or keeps it until its lane opens. Also says whether the caller should now wait.
    ///
    /// # Safety
    /// The datatypes are alive now, and the origin's memory is lent until a later call on this rank has ended.
    #[inline]
    pub unsafe fn issue(&mut self, port: &mut Port<'_>, operation: &Operation) -> (Issued, bool) {
        // SAFETY: the caller's promise.
        self.visit(port, operation.spot.rank, |lane, desk, port| unsafe {
            (lane.issue(desk, port, operation), lane.is_full(port))
        })
    }

    /// Adds a put to a parcel that has been begun, if there is one with room. Most short puts need no more.
    ///
    /// # Safety
    /// `from` has `len` readable bytes, which fit at `offset` in the rank's window. That is not dynamic.
    #[inline(always)]
    pub unsafe fn put_short(&mut self, rank: Rank, offset: usize, from: *const u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        self.lanes[rank.0 as usize].as_mut().is_some_and(|lane| unsafe { lane.try_put_short(offset, from, len) })
    }

    pub fn is_full(&self, port: &Port<'_>, rank: Rank) -> bool {
        self.lanes[rank.0 as usize].as_ref().is_some_and(|lane| lane.is_full(port))
    }

    /// Whether no lock or post is awaited.
    pub fn is_open(&self, rank: Rank) -> bool {
        self.lanes[rank.0 as usize].as_ref().is_none_or(|lane| lane.is_open())
    }

    /// Closes a lane until its lock is granted.
    pub fn acquire(&mut self, port: &mut Port<'_>, rank: Rank, mode: Mode, request: Unanswered) {
        self.visit(port, rank, |lane, desk, port| {
            lane.expect_grant(request);
            desk.with_locks(port, |locks, cx| locks.acquire(cx, rank, mode));
        });
    }

    /// Closes a lane until its target has posted.
    pub fn expect_post(&mut self, port: &mut Port<'_>, target: Rank) {
        self.visit(port, target, |lane, _, _| lane.expect_post());
        self.forsake(port, target);
    }

    /// Makes the call wait until `origin` has completed.
    pub fn post(&mut self, port: &mut Port<'_>, origin: Rank, announce: bool, call: Call) {
        self.visit(port, origin, |lane, desk, port| lane.post(desk, port, announce, call));
        self.forsake(port, origin);
    }

    #[inline]
    fn forsake(&mut self, port: &mut Port<'_>, rank: Rank) {
        if let Some(error) = self.bereavement.clone() {
            self.visit(port, rank, |lane, desk, port| lane.abandon_active(desk, port, &error));
        }
    }

    /// Makes the call wait for a lane.
    pub fn await_one(&mut self, port: &mut Port<'_>, rank: Rank, goal: Goal, call: Call) {
        self.visit(port, rank, |lane, desk, _| lane.await_goal(desk, goal, call));
    }

    /// The same for every lane that is busy.
    pub fn await_all(&mut self, port: &mut Port<'_>, goal: Goal, call: Call) {
        let mut ranks = std::mem::take(&mut self.desk.listed);
        let Self { lanes, desk: Desk { site, .. }, .. } = self;
        ranks.retain(|&rank| lanes[rank.0 as usize].as_mut().is_some_and(|lane| lane.stay_listed(site)));
        if site.settings.reorder {
            // Each rank begins with its successor, so that they do not all begin with the same one.
            ranks.sort_unstable_by_key(|rank| rank.0.wrapping_sub(site.me().0 + 1));
        }
        ranks.iter().for_each(|&rank| self.await_one(port, rank, goal, call));
        ranks.append(&mut self.desk.listed);
        self.desk.listed = ranks;
    }

    pub fn take_passed(&mut self) -> Vec<Rank> {
        std::mem::take(&mut self.passed)
    }

    /// Gives up what waits for a lock or a post, and makes the call wait for the rest.
    pub fn close(&mut self, port: &mut Port<'_>, call: Call) {
        self.desk.locks.close();
        let error = Error::Remote("the window was freed in an open epoch".into());
        for rank in (0..self.desk.site.size()).map(Rank) {
            if self.lanes[rank.0 as usize].is_some() {
                self.visit(port, rank, |lane, desk, port| lane.abandon(desk, port, &error));
            }
        }
        self.await_all(port, Goal::Remote, call);
    }

    pub fn is_closed(&self) -> bool {
        self.desk.locks.is_idle()
    }

    /// Lets parcels and accumulates reach a region of a dynamic window.
    pub fn attach(&mut self, region: Range<u64>) {
        self.desk.regions.insert(region.start, region.end);
    }

    pub fn detach(&mut self, base: u64) {
        self.desk.regions.remove(&base);
    }

    /// Makes the call wait for a get of the library's own, which needs no epoch.
    ///
    /// # Safety
    /// `here` is one run, and is lent until the call has ended.
    pub unsafe fn peek(&mut self, port: &mut Port<'_>, target: Target, there: Buffer, here: Buffer, call: Call) {
        self.desk.calls.add_part(call);
        // SAFETY: the caller's promise.
        unsafe { port.get(target, there, here, Some(self.desk.token(Pending::Errand(call)))) };
    }

    /// Makes the call wait until a byte that it writes is visible.
    pub fn poke(&mut self, port: &mut Port<'_>, target: Target, address: u64, byte: u8, call: Call) {
        self.desk.calls.add_part(call);
        port.put_bytes(target, address, &[byte]);
        port.flush(target.peer, Flush::Remote, self.desk.token(Pending::Errand(call)));
    }

    /// Changes a lane, and does all that follows from that.
    #[inline(always)]
    fn visit<R>(
        &mut self,
        port: &mut Port<'_>,
        rank: Rank,
        change: impl FnOnce(&mut Lane, &mut Desk, &mut Port<'_>) -> R,
    ) -> R {
        let (lane, desk) = self.lane(rank);
        let result = change(lane, desk, port);
        lane.advance(desk, port);
        if !desk.events.is_empty() {
            self.handle_events(port);
        }
        result
    }

    #[inline]
    fn lane(&mut self, rank: Rank) -> (&mut Lane, &mut Desk) {
        let site = &self.desk.site;
        (self.lanes[rank.0 as usize].get_or_insert_with(|| Lane::new(site, rank)), &mut self.desk)
    }

    fn handle_events(&mut self, port: &mut Port<'_>) {
        while let Some(event) = self.desk.events.pop_front() {
            let (lane, desk) = match event {
                Event::Granted(rank, outcome) => {
                    self.passed.extend(outcome.as_ref().is_ok_and(|grant| grant.passed).then_some(rank));
                    let (lane, desk) = self.lane(rank);
                    lane.on_granted(desk, port, outcome.map(drop));
                    (lane, desk)
                }
                Event::Released(rank, outcome) => {
                    let (lane, desk) = self.lane(rank);
                    lane.on_released(desk, port, outcome);
                    (lane, desk)
                }
                Event::Refused(rank, error) => {
                    let (lane, desk) = self.lane(rank);
                    lane.on_refused(error);
                    (lane, desk)
                }
                Event::Updated(Receipt(key), outcome) => {
                    let update = self.desk.updates.remove(key);
                    let (lane, desk) = self.lane(update.rank);
                    lane.on_updated(update.period, outcome);
                    (lane, desk)
                }
            };
            lane.advance(desk, port);
        }
    }

    /// Advances the lanes that wait for the clock, the channel or their accumulates. Says whether any got further.
    fn revisit(&mut self, port: &mut Port<'_>) -> bool {
        self.handle_events(port);
        let mut ranks = std::mem::take(&mut self.desk.watched);
        let mut progressed = false;
        for rank in ranks.drain(..) {
            progressed |= self.visit(port, rank, |lane, desk, port| lane.on_poll(desk, port));
        }
        ranks.append(&mut self.desk.watched);
        self.desk.watched = ranks;
        progressed
    }

    /// Follows anything that the accumulates have heard.
    fn after_accumulates(&mut self, port: &mut Port<'_>, rank: Rank) {
        self.handle_events(port);
        if self.desk.site.seat(rank).busy.load(Relaxed) {
            self.visit(port, rank, |_, _, _| ());
        }
    }
}

impl Service for Agent {
    fn on_packet(&mut self, port: &mut Port<'_>, from: PeerId, word: u64, payload: &[u8]) {
        let (Some(from), Some((part, word))) = (self.desk.site.rank_of(from), Part::split(word)) else { return };
        match (part, Note::from_word(word)) {
            (Part::Lock, _) => {
                self.desk.with_locks(port, |locks, cx| locks.on_packet(cx, from, word, payload));
                self.handle_events(port);
            }
            (Part::Accumulate, _) => {
                self.desk.with_accumulates(port, |accumulates, cx| accumulates.on_packet(cx, from, word, payload));
                self.after_accumulates(port, from);
            }
            (Part::Lane, Some(Note::Parcel(label))) => parcel::receive(&self.desk, port, from, label, payload),
            (Part::Lane, Some(note)) => self.visit(port, from, |lane, desk, port| lane.on_note(desk, port, note)),
            (Part::Lane, None) => {}
        }
    }

    fn on_complete(&mut self, port: &mut Port<'_>, token: Token, outcome: Result<u64>) {
        let Some((part, token)) = Part::split(token.0) else { return };
        match part {
            Part::Lock => {
                self.desk.with_locks(port, |locks, cx| locks.on_complete(cx, token, outcome));
                self.handle_events(port);
            }
            Part::Accumulate => {
                self.desk.with_accumulates(port, |accumulates, cx| accumulates.on_complete(cx, token, outcome));
                self.revisit(port);
            }
            Part::Lane => match self.desk.pending.remove(token as usize) {
                Pending::Errand(call) => self.desk.calls.end_part(port, call, outcome.map(drop)),
                Pending::Step(rank, step) => {
                    self.visit(port, rank, |lane, desk, port| lane.on_step(desk, port, step, outcome.map(drop)));
                }
            },
        }
    }

    fn on_peer_failed(&mut self, port: &mut Port<'_>, peer: PeerId, error: &Error) {
        let Some(rank) = self.desk.site.rank_of(peer) else { return };
        self.desk.with_locks(port, |locks, cx| locks.on_peer_failed(cx, rank, error));
        self.desk.with_accumulates(port, |accumulates, cx| accumulates.on_peer_failed(cx, rank, error));
        self.visit(port, rank, |lane, desk, port| lane.on_lost(desk, port, error));
        if self.survives {
            self.bereavement = Some(error.clone());
            let known: Vec<_> =
                (0..).zip(&self.lanes).filter_map(|(rank, lane)| lane.as_ref().map(|_| Rank(rank))).collect();
            known.into_iter().for_each(|rank| self.forsake(port, rank));
        }
    }

    fn survey(&self) -> Vec<Matter> {
        let of = |(seat, lane): (&Seat, &Option<Box<Lane>>)| {
            let held = || {
                lock_on(seat).map(|mode| Matter::Holding { target: seat.peer.0, is_exclusive: mode == Mode::Exclusive })
            };
            lane.as_ref().and_then(|lane| lane.awaited()).or_else(held)
        };
        self.desk.site.seats.iter().zip(&self.lanes).filter_map(of).collect()
    }

    fn on_poll(&mut self, port: &mut Port<'_>) -> bool {
        self.desk.with_accumulates(port, |accumulates, cx| accumulates.on_poll(cx)) | self.revisit(port)
    }
}
