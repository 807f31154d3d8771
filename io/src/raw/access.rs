//! Reads and writes, in their blocking, non-blocking and split forms.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ironrail::Result;
use ironrail::raw::{Activity, Comm, Data, Request, Status};
use ironrail_trace::{self as trace, Call};
use parking_lot::Mutex;

use super::job::{Cargo, Job};
use super::ledger::Change;
use super::view::View;
use super::{Codec, File};

/// Which way the data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To it.
    Write,
}

/// Where in the view an access begins. A pointer then moves past all that was asked for, even beyond the end of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At an offset, in the view's units.
    At(i64),
    /// At this rank's pointer.
    Individual,
    /// At the pointer of all the ranks. In a collective access they come in rank order.
    Shared,
}

/// A read or a write.
pub struct Access<'a> {
    /// Which of the two.
    pub direction: Direction,
    /// Where.
    pub position: Position,
    /// Whether all the file's ranks make it. One whose arguments are bad still does, with no data.
    pub is_collective: bool,
    /// The memory, and what converts it unless the representation is the native one.
    pub memory: Result<(Data<'a>, Option<Box<dyn Codec>>)>,
}

impl Access<'_> {
    /// What a trace calls it if it blocks, and if it does not.
    fn calls(&self) -> [Call; 2] {
        match (self.direction, self.is_collective) {
            (Direction::Read, false) => [Call::File_read, Call::File_iread],
            (Direction::Read, true) => [Call::File_read_all, Call::File_iread_all],
            (Direction::Write, false) => [Call::File_write, Call::File_iwrite],
            (Direction::Write, true) => [Call::File_write_all, Call::File_iwrite_all],
        }
    }
}

impl File {
    /// Makes an access. The status has the length of what was read, which is less than the data only at the end of the file.
    ///
    /// # Safety
    /// See [Memory](ironrail::raw#memory).
    pub unsafe fn access(&self, access: Access<'_>) -> Result<Status> {
        let mut span = trace::enter(access.calls()[0]);
        // SAFETY: the caller's promise.
        let (job, verdict) = unsafe { self.plan(access, &self.keeper) };
        span.moves(None, job.bytes().len());
        let moved = job.run();
        job.cargo.deliver(verdict.and(moved)?)
    }

    /// Starts an access.
    ///
    /// # Safety
    /// See [Memory](ironrail::raw#memory).
    pub unsafe fn start_access(&self, access: Access<'_>) -> Result<Request> {
        let worker = &self.workers[usize::from(access.is_collective)];
        let mut span = trace::enter(access.calls()[1]);
        // SAFETY: the caller's promise.
        let (job, verdict) = unsafe { self.plan(access, &self.background) };
        span.moves(None, job.bytes().len());
        let (task, chore) = (Arc::new(Task::default()), self.keeper.runtime().chore());
        let request = Request::custom(task.clone(), Some(&self.keeper));
        let given = worker.give(move || {
            let moved = job.run();
            if moved.is_err() && job.direction() == Direction::Write {
                job.common.failures.lock().push(task.clone());
            }
            *task.stage.lock() = Some(Stage::Moved(job.cargo, moved));
            task.is_complete.store(true, Ordering::Release);
            drop(chore);
        });
        verdict.and(given).map(|()| request)
    }

    /// Begins a split collective access.
    ///
    /// # Safety
    /// See [Memory](ironrail::raw#memory). The operation completes when it is [ended](Self::end).
    pub unsafe fn begin(&self, access: Access<'_>) -> Result<()> {
        self.require_no_split()?;
        // SAFETY: the caller's promise.
        let split = (access.direction, unsafe { self.start_access(access) }?);
        self.state.lock().split = Some(split);
        Ok(())
    }

    /// Ends it.
    pub fn end(&self, direction: Direction) -> Result<Status> {
        let split = self.state.lock().split.take_if(|(begun, _)| *begun == direction);
        let verb = if direction == Direction::Read { "read" } else { "write" };
        let (_, mut request) = split.ok_or_else(|| error!(Io, "no split collective {verb} has begun on this file"))?;
        self.keeper.runtime().wait(&mut request)
    }

    /// The job, which has no data if the access is refused, and whether it is.
    unsafe fn plan(&self, access: Access<'_>, comm: &Arc<Comm>) -> (Job, Result<()>) {
        let Access { direction, position, is_collective, memory } = access;
        let state = self.state.lock();
        let (view, is_atomic, company) =
            (state.view.clone(), state.is_atomic, is_collective.then(|| (comm.clone(), state.hints.clone())));
        drop(state);
        let cargo = memory.and_then(|(data, codec)| {
            let buffer = data.buffer()?;
            self.permit(direction)?;
            // SAFETY: the caller's promise.
            unsafe { Cargo::new(direction, buffer, codec) }.and_then(|cargo| fitted(cargo, direction, &view))
        });
        let len = cargo.as_ref().map_or(0, |cargo| cargo.buffer.len());
        let fitting =
            |start: usize| if len == 0 { Ok(0) } else { view.check(start.saturating_add(len)).map(|()| start) };
        let advance = |step| self.common.ledger.change(Change::Add(step));
        let start = match position {
            Position::Shared if is_collective => self.claim_in_order(len).and_then(fitting),
            Position::Shared => advance(len as i64)
                .and_then(|start| fitting(start as usize).inspect_err(|_| _ = advance(-(len as i64)))),
            Position::At(offset) => self.require_random_access().and_then(|()| view.bytes_in(offset)).and_then(fitting),
            Position::Individual => self.require_random_access().and_then(|()| {
                let pointer = &mut self.state.lock().pointer;
                fitting(*pointer).inspect(|_| *pointer += len)
            }),
        };
        let (start, cargo, verdict) = match (cargo, start) {
            (Ok(cargo), Ok(start)) => (start, cargo, Ok(())),
            (Err(error), _) | (_, Err(error)) => (0, Cargo::none(direction), Err(error)),
        };
        (Job { common: self.common.clone(), view, start, cargo, is_atomic, company }, verdict)
    }
}

fn fitted(cargo: Cargo, direction: Direction, view: &View) -> Result<Cargo> {
    let (len, unit) = (cargo.buffer.len(), view.pattern.unit);
    match direction {
        _ if !len.is_multiple_of(unit) => {
            Err(error!(Io, "the data takes {len} bytes, which are not a number of the view's etypes of {unit}"))
        }
        Direction::Read if view.is_empty() => Ok(Cargo::none(direction)),
        Direction::Write if view.is_empty() && len > 0 => {
            Err(error!(Io, "cannot write {len} bytes through a view whose filetype is empty"))
        }
        _ => Ok(cargo),
    }
}

/// An access on a worker.
#[derive(Default)]
pub(super) struct Task {
    is_complete: AtomicBool,
    stage: Mutex<Option<Stage>>,
}

enum Stage {
    Moved(Cargo, Result<usize>),
    Delivered(Result<Status>),
}

impl Task {
    /// Its failure, unless the program has heard of that.
    pub fn unreported(&self) -> Result<()> {
        if let Some(Stage::Moved(_, Err(error))) = &*self.stage.lock() { Err(error.clone()) } else { Ok(()) }
    }
}

impl Activity for Task {
    fn is_complete(&self) -> bool {
        self.is_complete.load(Ordering::Acquire)
    }

    fn outcome(&self) -> Result<Status> {
        let mut stage = self.stage.lock();
        let outcome = match stage.take().expect("the task is complete") {
            Stage::Moved(cargo, moved) => moved.and_then(|len| cargo.deliver(len)),
            Stage::Delivered(outcome) => outcome,
        };
        *stage = Some(Stage::Delivered(outcome.clone()));
        outcome
    }
}
