//! Updates of 8-byte elements by the atomics of the target's adapter, for every origin and the owner too.
//!
//! An integer sum, a read and a compare-and-swap are one atomic each. Anything else swaps in a value computed from a
//! guess, until the guess is right. A target's atomics apply in the order posted, so an update begins as soon as the one
//! before it has nothing more to post.

use std::collections::VecDeque;

use ironrail_datatype::{Operator, Primitive};
use ironrail_transport::remote::{Atomic, Order, Target};
use ironrail_transport::{Rank, Result};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::Job;
use super::action::{Effect, Operands};
use crate::agent::{Context, Part};

pub(super) const WORD: usize = size_of::<u64>();

/// The updates for one target.
#[derive(Default)]
struct Line {
    waiting: VecDeque<Job>,
    flying: usize,
    /// The latest update to begin may have more to post.
    is_blocked: bool,
}

struct Flight {
    job: Job,
    /// What the element must have held for the atomic to count.
    guess: Option<u64>,
    blocks: bool,
}

#[derive(Default)]
pub(super) struct Atomics {
    lines: FxHashMap<Rank, Line>,
    flights: Slab<Flight>,
}

impl Atomics {
    pub fn is_idle(&self, rank: Rank) -> bool {
        self.lines.get(&rank).is_none_or(|line| line.flying == 0)
    }

    pub fn start(&mut self, cx: &mut Context, job: Job) {
        let line = self.lines.entry(job.rank).or_default();
        line.waiting.push_back(job);
        line.begin(cx, &mut self.flights);
    }

    pub fn on_complete(&mut self, cx: &mut Context, token: u64, outcome: Result<u64>) {
        let Flight { mut job, guess, blocks } = self.flights.remove(token as usize);
        let line = self.lines.get_mut(&job.rank).expect("a flight has a line");
        line.flying -= 1;
        line.is_blocked &= !blocks;
        match outcome {
            Err(error) => cx.updated(job.receipt, Err(error)),
            Ok(old) if guess.is_some_and(|guess| guess != old) => line.post(cx, &mut self.flights, job, old),
            Ok(old) => {
                if let Some(result) = job.update.result {
                    // SAFETY: the result is lent until the update completes, and has this element.
                    unsafe { result.unpack(job.done, old.to_ne_bytes().as_ptr(), WORD) };
                }
                job.done += WORD;
                match job.is_done() {
                    true => cx.updated(job.receipt, Ok(())),
                    false => line.post(cx, &mut self.flights, job, old),
                }
            }
        }
        line.begin(cx, &mut self.flights);
    }
}

impl Line {
    fn begin(&mut self, cx: &mut Context, flights: &mut Slab<Flight>) {
        while !self.is_blocked
            && let Some(job) = self.waiting.pop_front()
        {
            self.post(cx, flights, job, 0);
        }
    }

    fn post(&mut self, cx: &mut Context, flights: &mut Slab<Flight>, job: Job, guess: u64) {
        let (atomic, guess) = next_atomic(&job, guess);
        let (address, _) = job.runs().next().expect("an unfinished update has an element");
        let seat = cx.site.seat(job.rank);
        let blocks = guess.is_some() || job.done + WORD < job.there.len();
        self.flying += 1;
        self.is_blocked |= blocks;
        let token = Part::Accumulate.token(flights.insert(Flight { job, guess, blocks }) as u64);
        cx.port.count("accumulate.adapter_atomics", 1);
        cx.port.atomic(
            Target { peer: seat.peer, handle: seat.memory },
            address as u64,
            atomic,
            Order::Relaxed,
            Some(token),
        );
    }
}

/// The atomic for a job's next element, and the guess if it depends on it.
fn next_atomic(Job { update, done, .. }: &Job, guess: u64) -> (Atomic, Option<u64>) {
    use Primitive::{I64, Long, U64, UnsignedLong};
    let (mut operand, mut value) = (0u64, guess);
    // SAFETY: the update's buffers are lent until it completes, and each of its elements is a word.
    unsafe {
        if update.action.writes() {
            update.origin.pack(*done, (&raw mut operand).cast(), WORD);
        }
        match (update.action.effect, update.action.primitive) {
            (Effect::Read, _) | (Effect::Reduce(Operator::Sum, _), I64 | U64 | Long | UnsignedLong) => {
                (Atomic::FetchAdd(operand), None)
            }
            (Effect::CompareSwap, _) => {
                let expected = update.compare.base().cast::<u64>().read_unaligned();
                (Atomic::CompareSwap { expected, new: operand }, None)
            }
            _ => {
                let operands = Operands { operand: (&raw const operand).cast(), compare: std::ptr::null(), old: None };
                update.action.apply((&raw mut value).cast(), operands, WORD);
                (Atomic::CompareSwap { expected: guess, new: value }, Some(guess))
            }
        }
    }
}
