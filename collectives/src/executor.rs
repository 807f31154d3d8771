//! Runs a schedule, to its end or as far as it goes without waiting.
//!
//! A run that fails still takes every step, so it leaves no request behind and no partner waiting. Where ranks relay
//! data, it sends messages of the wrong length from then on, and so the failure reaches every rank whose result
//! would have been wrong.
//!
//! Once a peer is out of reach, others may be waiting for it unawares. So a run that learns of it waits for no more
//! messages, and can report the cause. The messages that it leaves would pass for a later run's, so those fail too.

use std::task::Poll;

use ironrail_datatype::Buffer;
use ironrail_transport::{self as transport, Endpoint, Lane, Mode, Rank, Request, Route, Status, Tag, Team};

use crate::operands::Operands;
use crate::pigeonholes::Pigeonholes;
use crate::schedule::{Schedule, Step};
use crate::{Error, Result};

/// What stays the same throughout a run.
pub(crate) struct Call<'a> {
    pub endpoint: &'a Endpoint,
    pub team: &'a Team,
    pub tag: Tag,
    pub schedule: &'a Schedule,
    pub operands: &'a Operands<'a>,
    /// Messages go by `ud` where they can. No other run has the tag, and no two of them join the same ranks.
    pub by_datagram: bool,
}

/// How far a run has come. When it ends it is ready for the next, with its allocation.
#[derive(Default)]
pub(crate) struct Run {
    next: usize,
    /// The round's unfinished transfers, each with the bytes that it must receive.
    started: Vec<(Request, usize)>,
    failure: Option<Box<Error>>,
}

impl Run {
    /// Takes every step.
    ///
    /// # Safety
    /// The operands are valid memory, which nothing else uses until this returns.
    #[inline]
    pub unsafe fn finish(&mut self, call: &Call) -> Result<()> {
        let _attendance = call.endpoint.attend();
        for &step in call.schedule.steps() {
            // SAFETY: the caller's promise; a schedule ends with no transfer in flight.
            unsafe { self.take::<true>(step, call) };
        }
        self.outcome()
    }

    /// As [`Self::finish`], with writes into the peers' pigeonholes in place of messages.
    ///
    /// # Safety
    /// As for `finish`.
    pub unsafe fn finish_by(&mut self, call: &Call, holes: &mut Pigeonholes) -> Result<()> {
        let &Call { endpoint, schedule, operands, .. } = call;
        let _attendance = endpoint.attend();
        for &step in schedule.steps() {
            // SAFETY: the caller's promise, and the schedule leaves a round's places alone until its wait.
            unsafe {
                match step {
                    Step::Send { to, from } if self.failure.is_some() && schedule.is_strict() => {
                        holes.send(to, other_than(operands.buffer(from).len()));
                    }
                    Step::Send { to, from } => holes.send(to, operands.buffer(from)),
                    Step::Receive { from, into, .. } => holes.receive(from, operands.buffer(into)),
                    Step::Wait => {
                        let ended = holes.wait(endpoint, |from, sent, expected| {
                            if sent > expected || schedule.is_strict() {
                                self.mismatch(from, sent, expected);
                            }
                        });
                        ended.unwrap_or_else(|error| self.transfer_failed(error));
                    }
                    Step::Copy { .. } | Step::Reduce { .. } => self.take::<true>(step, call),
                }
            }
        }
        self.outcome()
    }

    /// Takes the steps that need no waiting.
    ///
    /// # Safety
    /// The operands are valid memory, which nothing else uses until this has returned `Ready`.
    pub unsafe fn advance(&mut self, call: &Call) -> Poll<Result<()>> {
        while let Some(&step) = call.schedule.steps().get(self.next) {
            if step == Step::Wait && !self.started.iter().all(|(request, _)| request.is_complete()) {
                return Poll::Pending;
            }
            // SAFETY: the caller's promise.
            unsafe { self.take::<false>(step, call) };
            self.next += 1;
        }
        self.next = 0;
        Poll::Ready(self.outcome())
    }

    #[inline(always)]
    unsafe fn take<const MAY_BLOCK: bool>(&mut self, step: Step, call: &Call) {
        let &Call { endpoint, team, tag, schedule, operands, by_datagram } = call;
        match step {
            Step::Send { to, from } => {
                let route = team.route(Lane::Collective, to, tag).expect("schedules name only members");
                let buffer = operands.buffer(from);
                if self.failure.is_some() && schedule.is_strict() {
                    return send_other_than(buffer.len(), endpoint, route);
                }
                // SAFETY: the place is readable, and nothing depends on the order of such messages.
                if self.is_cut_off() || by_datagram && unsafe { endpoint.send_datagram(route, buffer) } {
                    return;
                }
                // SAFETY: the schedule does not write to the place before the round's wait.
                let request = unsafe { endpoint.start_send(route, buffer, Mode::Standard) };
                if !request.is_immediate() {
                    self.started.push((request, 0));
                }
            }
            Step::Receive { .. } if self.is_cut_off() => {}
            Step::Receive { from, into, last } => {
                let pattern = team.pattern(Lane::Collective, Some(from), Some(tag));
                let (pattern, buffer) = (pattern.expect("schedules name only members"), operands.buffer(into));
                let needed = if schedule.is_strict() { buffer.len() } else { 0 };
                if MAY_BLOCK && last {
                    // SAFETY: no other transfer of the round uses the place.
                    self.check(unsafe { endpoint.receive(pattern, buffer) }, needed);
                } else {
                    // SAFETY: the schedule does not use the place again before the round's wait.
                    self.started.push((unsafe { endpoint.start_receive(pattern, buffer) }, needed));
                }
            }
            Step::Wait => {
                while let Some((request, needed)) = self.started.pop() {
                    if self.is_cut_off() {
                        endpoint.cancel(&request);
                    }
                    self.check(endpoint.wait(request), needed);
                }
            }
            Step::Copy { from, into } if !operands.coincide(from, into) => {
                let (source, target) = (operands.buffer(from), operands.buffer(into));
                // SAFETY: the places are apart, and no transfer writes to either or reads the target.
                unsafe { target.copy_from(&source) };
                if source.len() > target.len() || schedule.is_strict() && source.len() < target.len() {
                    self.mismatch(team.rank(), source.len(), target.len());
                }
            }
            // SAFETY: a wait comes before every reduction.
            Step::Reduce { left, right, into } if self.failure.is_none() => unsafe {
                operands.reduce(left, right, into)
            },
            Step::Copy { .. } | Step::Reduce { .. } => {}
        }
    }

    #[inline(always)]
    fn is_cut_off(&self) -> bool {
        matches!(self.failure.as_deref(), Some(Error::Transport(_)))
    }

    #[inline(always)]
    fn outcome(&mut self) -> Result<()> {
        let Some(error) = self.failure.take() else { return Ok(()) };
        if let Error::Transport(cause) = &*error {
            self.failure = Some(Error::Transport(cause.clone()).boxed());
        }
        Err(error)
    }

    #[inline(always)]
    fn check(&mut self, outcome: transport::Result<Status>, needed: usize) {
        match outcome {
            Ok(status) if status.len >= needed => {}
            Ok(status) => self.mismatch(status.source, status.len, needed),
            Err(error) => self.transfer_failed(error),
        }
    }

    #[cold]
    fn mismatch(&mut self, from: Rank, sent: usize, expected: usize) {
        self.failure.get_or_insert_with(|| Error::Mismatch { from, sent, expected }.boxed());
    }

    #[cold]
    fn transfer_failed(&mut self, error: Box<transport::Error>) {
        match *error {
            transport::Error::Truncated { status, message_len } => {
                self.mismatch(status.source, message_len, status.len)
            }
            _ if self.is_cut_off() => {}
            _ => self.failure = Some(Error::Transport(error).boxed()),
        }
    }
}

/// Bytes that live for ever, and of which there are not `len`.
fn other_than(len: usize) -> Buffer {
    static BYTE: u8 = 0;
    Buffer::bytes((&raw const BYTE).cast_mut(), usize::from(len == 0))
}

#[cold]
fn send_other_than(len: usize, endpoint: &Endpoint, route: Route) {
    // SAFETY: a send only reads its buffer, and this one lives for ever.
    endpoint.detach(unsafe { endpoint.start_send(route, other_than(len), Mode::Standard) });
}
