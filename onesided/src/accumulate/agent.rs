//! The engine's side of a window's accumulates.

use std::collections::VecDeque;

use ironrail_transport::{Error, Rank, Result};
use rustc_hash::FxHashMap;

use super::adapter::Atomics;
use super::origin::{Scratch, Stream};
use super::packet::{Flags, Head};
use super::target::Server;
use super::{Job, Update, copy_failed, is_by_adapter, is_too_scattered, ranges_of, way_to};
use crate::agent::{Context, Receipt};
use crate::site::Spot;

#[derive(Default)]
pub(crate) struct AccumulateAgent {
    /// For each target that this CPU reaches, an update that met a locked range, and all after it. No queue is empty.
    stalled: FxHashMap<Rank, VecDeque<Job>>,
    streams: FxHashMap<Rank, Stream>,
    scratch: Scratch,
    server: Server,
    atomics: Atomics,
    dead: FxHashMap<Rank, Error>,
}

impl AccumulateAgent {
    /// Starts an update after all earlier ones for its target. It ends in one call of [`Context::updated`], when the
    /// origin's buffer is free and the result is in.
    ///
    /// # Safety
    /// Until then the update's buffers are usable and the spot's datatype is alive.
    pub unsafe fn start(&mut self, cx: &mut Context, spot: &Spot, update: &Update, receipt: Receipt) {
        let rank = spot.rank;
        let mut job = Job { rank, there: spot.there, near: spot.near, update: *update, receipt, done: 0 };
        // An update follows any that is unfinished, whichever way would suit it better.
        let is_by_packets = way_to(cx.site, rank, spot.there, spot.near).is_none()
            || self.streams.get(&rank).is_some_and(|stream| !stream.is_idle())
            // SAFETY: the caller's promise.
            || !self.stalled.contains_key(&rank) && unsafe { is_too_scattered(spot) };
        if let Some(error) = self.dead.get(&rank) {
            cx.updated(job.receipt, Err(Box::new(error.clone())));
        } else if job.is_done() {
            cx.updated(job.receipt, Ok(()));
        } else if is_by_adapter(cx.site, rank) {
            self.atomics.start(cx, job);
        } else if is_by_packets {
            self.streams.entry(rank).or_default().start(cx, job, &mut self.scratch);
        } else if self.stalled.contains_key(&rank) || !advance(cx, &mut job) {
            self.stalled.entry(rank).or_default().push_back(job);
            cx.port.poll_again();
        }
    }

    /// Whether every update started for `rank` has been applied there.
    pub fn is_issued(&self, rank: Rank) -> bool {
        self.streams.get(&rank).is_none_or(Stream::is_idle)
            && !self.stalled.contains_key(&rank)
            && self.atomics.is_idle(rank)
    }

    /// Someone waits for [`is_issued`](Self::is_issued).
    pub fn send_held(&mut self, cx: &mut Context, rank: Rank) {
        if let Some(stream) = self.streams.get_mut(&rank) {
            stream.ask(cx, rank);
        }
    }

    pub fn on_packet(&mut self, cx: &mut Context, from: Rank, word: u64, payload: &[u8]) {
        let head = Head::from_word(word);
        let understood = if head.flags.contains(Flags::ANSWER) {
            let stream = self.streams.get_mut(&from);
            stream.and_then(|stream| stream.on_answer(cx, from, head.flags, payload, &mut self.scratch))
        } else {
            self.server.on_request(cx, from, head, payload)
        };
        if understood.is_none() {
            cx.port.reject("a malformed accumulate packet");
        }
    }

    pub fn on_complete(&mut self, cx: &mut Context, token: u64, outcome: Result<u64>) {
        self.atomics.on_complete(cx, token, outcome);
    }

    pub fn on_peer_failed(&mut self, cx: &mut Context, rank: Rank, error: &Error) {
        self.dead.insert(rank, error.clone());
        if ranges_of(cx.site, rank).is_some() {
            cx.site.lost_neighbour.get_or_init(|| error.clone());
        }
        if let Some(stream) = self.streams.remove(&rank) {
            stream.fail(cx, error);
        }
        for job in self.stalled.remove(&rank).into_iter().flatten() {
            cx.updated(job.receipt, Err(Box::new(error.clone())));
        }
    }

    /// Tries again all that met a locked range. `true` if any of it is now done.
    pub fn on_poll(&mut self, cx: &mut Context) -> bool {
        let mut has_finished = self.server.retry(cx);
        self.stalled.retain(|_, queue| {
            while queue.pop_front_if(|job| advance(cx, job)).is_some() {
                has_finished = true;
            }
            !queue.is_empty()
        });
        if !self.stalled.is_empty() {
            cx.port.poll_again();
        }
        has_finished
    }
}

/// Applies a job with this CPU. `false` if it stopped at a locked range.
fn advance(cx: &mut Context, job: &mut Job) -> bool {
    let way = way_to(cx.site, job.rank, job.there, job.near).expect("this CPU reaches the target");
    // SAFETY: the promise of `start`'s caller.
    let outcome = match unsafe { way.advance(&job.update, job.runs(), &mut job.done) } {
        Ok(false) => match cx.site.lost_neighbour.get() {
            Some(error) => Err(Box::new(error.clone())),
            None => return false,
        },
        Ok(true) => Ok(()),
        Err(cause) => Err(copy_failed(job.rank, &cause)),
    };
    cx.updated(job.receipt, outcome);
    true
}
