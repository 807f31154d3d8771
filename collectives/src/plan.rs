//! A collective that is bound to its memory, and runs as a task.

use std::sync::Arc;
use std::task::Poll;

use ironrail_transport::{self as transport, Endpoint, Request, Status, Tag, Task, Team};
use parking_lot::Mutex;

use crate::executor::{Call, Run};
use crate::logbook::Entry;
use crate::operands::{Kept, Operands};
use crate::schedule::Schedule;
use crate::scratch::Scratch;
use crate::{Error, Result};

/// A collective that can be started. It borrows only the buffers, so the team, the datatypes and the operation may be
/// freed meanwhile. Its runs may overlap other collectives, and go on while the program computes.
pub struct Plan(Arc<Shared>);

struct Shared {
    calls_program: bool,
    entry: Option<Box<Entry>>,
    /// Only the one run takes it, on one thread at a time.
    routine: Mutex<Routine>,
}

struct Routine {
    team: Team,
    _watch: Option<Arc<Team>>,
    tag: Tag,
    schedule: Arc<Schedule>,
    operands: Kept,
    _scratch: Scratch,
    run: Run,
}

impl Plan {
    /// # Safety
    /// The operands' datatypes are alive.
    pub(crate) unsafe fn new(
        team: &Team,
        _watch: Option<Arc<Team>>,
        tag: Tag,
        schedule: Arc<Schedule>,
        mut operands: Operands,
        entry: Option<Entry>,
    ) -> Result<Plan> {
        let mut scratch = Scratch::default();
        operands.bind(&schedule, &mut scratch)?;
        let mut entry = entry.map(Box::new);
        entry.iter_mut().for_each(|entry| entry.follow(&schedule, &operands));
        let calls_program = operands.calls_program();
        // SAFETY: the caller's promise.
        let operands = unsafe { operands.keep() }?;
        let routine =
            Routine { team: team.clone(), _watch, tag, schedule, operands, _scratch: scratch, run: Run::default() };
        Ok(Plan(Arc::new(Shared { calls_program, entry, routine: Mutex::new(routine) })))
    }

    /// Starts a run.
    ///
    /// # Safety
    /// The last run is complete, the endpoint is the team's, and the memory is as the blocking call needs it until the
    /// request completes.
    pub unsafe fn start(&self, endpoint: &Endpoint) -> Request {
        let _span = self.0.entry.as_deref().map(Entry::start);
        endpoint.spawn(Box::new(Running(self.0.clone())))
    }
}

struct Running(Arc<Shared>);

impl Task for Running {
    fn advance(&mut self, endpoint: &Endpoint) -> Poll<transport::Result<()>> {
        let &mut Routine { ref team, tag, ref schedule, ref operands, ref mut run, .. } = &mut *self.0.routine.lock();
        let call = Call { endpoint, team, tag, schedule, operands: &operands.0, by_datagram: false };
        // SAFETY: the promise of `Plan::start`'s caller.
        unsafe { run.advance(&call) }.map_err(|error| match *error {
            Error::Transport(error) => error,
            Error::Mismatch { from, sent, expected } if sent > expected => {
                let status = Status { source: from, tag, len: expected, ..Status::default() };
                Box::new(transport::Error::Truncated { status, message_len: sent })
            }
            error => Box::new(transport::Error::Task(error.to_string())),
        })
    }

    fn suits_helper(&self) -> bool {
        !self.0.calls_program
    }
}
