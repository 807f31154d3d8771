//! What is different on iWARP: calls make the connections, and a send or write completes once TCP has its bytes.
//!
//! Calls are given up at random, and reach the callee all the same. A cut link fails nothing: its work waits for ever.

use super::adapter::{Adapter, Queue, node_at};
use super::state::{Frees, State, require};
use super::wire::Source;
use crate::fabric::{Address, Calls, Completion, Failure, Fault, MAX_GREETING, Outcome, Signal, ZERO_COPY_FROM};

/// Where a queue pair is in making its connection.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    New,
    Calling,
    /// It has accepted, and has received nothing yet.
    Mute,
    /// Connected, or of no more use.
    Spent,
}

/// The caller's queue pair.
pub(crate) struct Call(u32);

/// As on InfiniBand, whose messages have fixed sizes.
fn padded(state: &State, bytes: &[u8]) -> Vec<u8> {
    require!(state, bytes.len() <= MAX_GREETING, "a greeting, reply or reason has {} bytes", bytes.len());
    let mut bytes = bytes.to_vec();
    bytes.resize(MAX_GREETING, 0);
    bytes
}

impl Calls<Queue> for Adapter {
    type Call = Call;

    fn call(&mut self, queue: &mut Queue, (to, _): (&Address, u32), greeting: &[u8]) -> Result<(), Fault> {
        let (mut state, callee) = (self.network.lock(), node_at(to));
        state.begin(queue.number, Stage::Calling);
        if !state.is_linked(self.node, callee) {
            let cause = format!("strict{} cannot connect to it", state.nodes[self.node].rail);
            state.end_call(queue.number, Outcome::Unreachable(cause));
            return Ok(());
        }
        let greeting = padded(&state, greeting);
        state.signal(callee, Signal::Incoming(Call(queue.number), greeting));
        if state.random.u8(..8) == 0 {
            state.end_call(queue.number, Outcome::Unanswered);
        }
        Ok(())
    }

    fn accept(&mut self, queue: &mut Queue, Call(caller): Call, reply: &[u8]) -> Result<bool, Fault> {
        let mut state = self.network.lock();
        state.begin(queue.number, Stage::Mute);
        let Some(far) = state.pairs.get(&caller).filter(|far| far.stage == Stage::Calling) else {
            let seems_there = state.random.bool();
            if seems_there {
                state.signal(self.node, Signal::Outcome(queue.number, Outcome::Closed));
            }
            return Ok(seems_there);
        };
        let (far, near) = ((far.node, far.id), (self.node, state.pairs[&queue.number].id));
        state.pair(queue.number).peer = Some(far);
        state.pair(caller).peer = Some(near);
        let reply = padded(&state, reply);
        state.end_call(caller, Outcome::Accepted(reply));
        Ok(true)
    }

    fn reject(&mut self, Call(caller): Call, reason: &[u8]) {
        let mut state = self.network.lock();
        let reason = padded(&state, reason);
        state.end_call(caller, Outcome::Rejected(reason));
    }

    fn may_have_signal(&mut self) -> bool {
        let mut state = self.network.lock();
        !state.nodes[self.node].signals.is_empty() && state.random.u8(..4) == 0
    }

    fn next_signal(&mut self) -> Option<Signal<Call>> {
        let mut state = self.network.lock();
        loop {
            match state.nodes[self.node].signals.pop_front()? {
                Signal::Outcome(queue, _) if !state.pairs.contains_key(&queue) => {}
                signal => return Some(signal),
            }
        }
    }
}

impl State {
    fn begin(&mut self, number: u32, stage: Stage) {
        let before = std::mem::replace(&mut self.pair(number).stage, stage);
        require!(self, self.iwarp && before == Stage::New, "a queue pair was used for a second call");
    }

    fn signal(&mut self, node: usize, signal: Signal<Call>) {
        self.nodes[node].signals.push_back(signal);
        self.nodes[node].ring();
    }

    fn end_call(&mut self, number: u32, outcome: Outcome) {
        if let Some(pair) = self.pairs.get_mut(&number).filter(|pair| pair.stage == Stage::Calling) {
            pair.stage = Stage::Spent;
            let node = pair.node;
            self.signal(node, Signal::Outcome(number, outcome));
        }
    }

    /// Ends the calls that an adapter will now never answer.
    pub(super) fn stop_listening(&mut self, node: usize) {
        for signal in std::mem::take(&mut self.nodes[node].signals) {
            if let Signal::Incoming(Call(caller), _) = signal {
                self.end_call(caller, Outcome::Unanswered);
            }
        }
    }

    /// Ends a queue pair's call or its TCP stream. What is still in the stream is lost.
    pub(super) fn hang_up(&mut self, number: u32) {
        let pair = self.pair(number);
        pair.stage = Stage::Spent;
        let (node, Some((other, far))) = (pair.node, pair.peer) else { return };
        if self.iwarp && !self.is_cut(node, other) && self.pairs.get(&far.number).is_some_and(|far| !far.broken) {
            self.break_pair(far.number, Failure::Flushed);
            self.signal(other, Signal::Outcome(far.number, Outcome::Closed));
        }
    }

    /// Checks work that is being posted.
    pub(super) fn check_iwarp_work(&self, number: u32, len: usize, signalled: bool, is_read: bool) {
        let Some(pair) = self.pairs.get(&number).filter(|_| self.iwarp) else { return };
        require!(self, pair.stage != Stage::Mute, "the side that accepted a connection was the first to send");
        require!(self, signalled || !is_read, "a read is not signalled, so later work may complete before it");
        require!(self, signalled || len < ZERO_COPY_FROM, "TCP may read {len} unsignalled bytes at any later time");
    }

    /// Copies the oldest send or write that TCP lacks, and completes it, ahead of any read. False if there is none.
    pub(super) fn hand_over(&mut self, number: u32) -> bool {
        let pair = &self.pairs[&number];
        let mut requests = pair.pending.iter().enumerate();
        let Some((index, request)) = requests.find(|(_, it)| !it.handed && !matches!(it.source, Source::Remote)) else {
            return false;
        };
        let (node, id, count, signalled) = (pair.node, request.work.id, request.count, request.work.signalled);
        if let Source::Local(digest) = request.source {
            let span = request.work.list[0];
            require!(self, self.digest(node, span) == digest, "a source changed before its work completed");
            // SAFETY: `source` has checked that a live registration covers the bytes.
            let bytes = unsafe { std::slice::from_raw_parts(self.source(node, span), span.len as usize) }.to_vec();
            self.pair(number).pending[index].source = Source::Inline(bytes);
        }
        self.pair(number).pending[index].handed = true;
        if signalled {
            self.complete(node, Completion { id, queue: number, outcome: Ok(0) }, Frees::Work(count));
        }
        true
    }
}
