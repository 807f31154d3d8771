//! Calls of the program's that wait for several things.

use ironrail_transport::Result;
use ironrail_transport::remote::{Port, Promise};
use slab::Slab;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call(usize);

struct State {
    parts: u32,
    /// The first failure of any part.
    outcome: Result<()>,
    /// Most calls end at once, so a request is made only for one that has not.
    promise: Option<Promise>,
}

#[derive(Default)]
pub(super) struct Calls(Slab<State>);

impl Calls {
    #[inline]
    pub fn open(&mut self) -> Call {
        Call(self.0.insert(State { parts: 0, outcome: Ok(()), promise: None }))
    }

    #[inline]
    pub fn add_part(&mut self, call: Call) {
        self.0[call.0].parts += 1;
    }

    pub fn end_part(&mut self, port: &mut Port<'_>, call: Call, outcome: Result<()>) {
        let state = &mut self.0[call.0];
        state.parts -= 1;
        if state.outcome.is_ok() {
            state.outcome = outcome;
        }
        if let Some(promise) = state.promise.take() {
            self.answer_with(port, call, promise);
        }
    }

    #[inline]
    pub fn take_if_done(&mut self, call: Call) -> Option<Result<()>> {
        (self.0[call.0].parts == 0).then(|| self.0.remove(call.0).outcome)
    }

    pub fn answer_with(&mut self, port: &mut Port<'_>, call: Call, promise: Promise) {
        match self.take_if_done(call) {
            Some(outcome) => port.keep(promise, outcome),
            None => self.0[call.0].promise = Some(promise),
        }
    }
}
