//! Asking the agent for something that may take a while.

use std::sync::atomic::Ordering::Relaxed;

use ironrail_transport::Request;
use ironrail_transport::remote::Port;

use super::Window;
use crate::agent::{Agent, Call};
use crate::{Error, Result};

/// One in so many calls that need no progress makes some. A program may poll a word with nothing but such calls, while
/// the rank that will write it needs an answer from this one, or its CPU.
const TICKS: u32 = 64;

impl Window {
    /// Gives a request that is complete when all is done that `ask` has made part of its call.
    pub(crate) fn begin(&self, ask: impl FnOnce(&mut Agent, &mut Port<'_>, Call)) -> Result<Request> {
        match self.agent.with(|agent, port| agent.call(port, ask)) {
            Ok(outcome) => outcome.map(|()| Request::COMPLETE).map_err(Error::transport),
            Err(call) => {
                let (request, promise) = self.endpoint.promise();
                self.agent.with(|agent, port| agent.answer_with(port, call, promise));
                Ok(request)
            }
        }
    }

    /// As [`Self::begin`], and waits.
    pub(crate) fn finish(&self, ask: impl FnOnce(&mut Agent, &mut Port<'_>, Call)) -> Result<()> {
        let _attendance = self.endpoint.attend();
        let request = self.begin(ask)?;
        if request.is_immediate() {
            self.tick();
        } else {
            self.count_tick();
        }
        self.endpoint.wait(request).map(drop).map_err(Error::transport)
    }

    /// Ends a call that has completed operations without any progress.
    #[inline(always)]
    pub(super) fn tick(&self) {
        if self.count_tick().is_multiple_of(TICKS) {
            self.progress();
        }
    }

    /// Threads may lose each other's ticks, which does no harm.
    #[inline(always)]
    fn count_tick(&self) -> u32 {
        let ticks = self.ticks.load(Relaxed).wrapping_add(1);
        self.ticks.store(ticks, Relaxed);
        ticks
    }

    #[cold]
    #[inline(never)]
    fn progress(&self) {
        self.endpoint.progress();
    }
}
