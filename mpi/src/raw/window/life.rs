//! Making and freeing windows.
//!
//! ```text
//!  open ──free, abandon, or the end of MPI──► leaving ──every rank is leaving──► gone
//! ```
//! A rank's memory may go only when no rank can touch it. Leaving is a non-blocking barrier, so that Rust's `drop` need
//! not wait, and it has a context to itself, so that nothing that another rank does by mistake can pass for it.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use ironrail_onesided::{self as onesided, Hints, Memory};
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{ContextId, Team};
use rustc_hash::FxHashMap;

use super::{Window, with_hints};
use crate::buffer::sealed::BufferMut as _;
use crate::error::{Error, Result, error};
use crate::raw::comm::Heritage;
use crate::raw::{Comm, CommId, ErrorHandler, Info, Operation, Operator, Request, Runtime};

/// A rank's part of a new window, as the program gave it.
#[derive(Clone, Copy, Debug)]
pub enum WindowMemory {
    /// `MPI_Win_create`: so many bytes at this address.
    Given(*mut u8, i64),
    /// `MPI_Win_allocate`: so many bytes.
    Allocated(i64),
    /// `MPI_Win_allocate_shared`: so many bytes.
    Shared(i64),
    /// `MPI_Win_create_dynamic`.
    Dynamic,
}

impl WindowMemory {
    fn checked(self, unit: i64) -> Result<(Memory, usize)> {
        let memory = match self {
            WindowMemory::Given(base, len) => Memory::Created { base, len: checked_memory(base, len)? },
            WindowMemory::Allocated(len) => Memory::Allocated(checked_len(len)?),
            WindowMemory::Shared(len) => Memory::Shared(checked_len(len)?),
            WindowMemory::Dynamic => Memory::Dynamic,
        };
        match unit {
            1.. => Ok((memory, unit as usize)),
            _ => Err(error!(Disp, "disp_unit is {unit}; it must be 1 or more")),
        }
    }
}

fn checked_len(len: i64) -> Result<usize> {
    usize::try_from(len).map_err(|_| error!(Size, "size is {len}; it must be 0 or more"))
}

pub(super) fn checked_memory(base: *mut u8, len: i64) -> Result<usize> {
    match checked_len(len)? {
        1.. if base.is_null() => Err(error!(Base, "base is null but size is {len}; only empty memory may be null")),
        len if base.addr().checked_add(len).is_none() => {
            Err(error!(Size, "size is {len}, which from {base:p} passes the end of memory"))
        }
        len => Ok(len),
    }
}

impl Comm {
    /// Makes a window. Collective: if it fails on one rank it fails on all, with that rank's cause.
    ///
    /// # Safety
    /// Other ranks may read and write memory that is given, until the window is freed.
    pub unsafe fn new_window(&self, memory: Result<WindowMemory>, unit: i64, info: Option<&Info>) -> Result<Window> {
        let _span = trace::enter(Call::Win_create);
        self.require_intra("a window")?;
        let runtime = self.runtime();
        runtime.sweep_windows();
        let ((memory, unit), contexts) = self.agree_on_contexts(memory.and_then(|memory| memory.checked(unit)))?;
        let [leaving, team] = contexts.map(|id| Team::new(self.team().members().clone(), self.team().rank(), id));
        let (working, hints) =
            (team.context(), info.map_or(Hints::default(), |info| with_hints(Hints::default(), info)));
        let comm =
            Comm::with_halves(runtime, leaving, None, Heritage { handler: ErrorHandler::Fatal, ..self.heritage() });
        // SAFETY: the caller's promise.
        let create =
            || unsafe { onesided::Window::new(&runtime.endpoint, &runtime.settings, team, memory, unit, hints) };
        let inner = comm.unanimous(self.revocably(working, || create().map_err(Error::onesided)))?;
        runtime.windows.lock().open.insert(comm.id, (working, Arc::clone(&comm)));
        let hints = inner.hints().into();
        Ok(Window { inner: ManuallyDrop::new(inner), size: self.size(), null_locks: 0.into(), comm, hints })
    }

    /// This rank's `arguments` and two new contexts, unless some rank's arguments are bad.
    fn agree_on_contexts<T>(&self, arguments: Result<T>) -> Result<(T, [ContextId; 2])> {
        let context = || if self.rank() == 0 { self.endpoint().new_context().0 } else { 0 };
        let mut votes = [context(), context(), self.objection(&arguments)];
        // SAFETY: the array is borrowed for the call.
        unsafe { self.blocking().allreduce(None, votes.data_mut(), Operation::Predefined(Operator::Max)) }?;
        let [first, second, objection] = votes;
        Ok((self.uphold(objection, arguments)?, [first, second].map(ContextId)))
    }

    pub(in crate::raw) fn start_leaving(&self) -> Request {
        if let Some(Ok(muster)) = self.has_arbiter().then(|| self.start_muster()) {
            return muster;
        }
        // SAFETY: no memory is involved.
        unsafe { self.start_collective(|call| call.barrier()) }.expect("a barrier has nothing to refuse")
    }
}

impl Window {
    /// The part of `MPI_Win_free` after which the window may stay: it must be in no epoch, and loses its attributes.
    pub fn prepare_to_free(&self) -> Result<()> {
        self.inner.check_closed().map_err(|error| Error::onesided(error).on(self.comm.id))?;
        self.comm.prepare_to_free()
    }

    /// The rest of `MPI_Win_free`. Collective. If it fails, the memory stays exposed.
    pub fn free(self) -> Result<()> {
        self.free_after(|| ())
    }

    /// [`free`](Self::free), with a last look at the memory once no other rank can touch it.
    pub(crate) fn free_after<R>(self, look: impl FnOnce() -> R) -> Result<R> {
        let _span = trace::enter(Call::Win_free);
        self.runtime().wait(&mut self.leave())?;
        let seen = look();
        drop(ManuallyDrop::into_inner(self.inner));
        Ok(seen)
    }

    /// [`free`](Self::free), without waiting. `memory` is dropped when the window has gone.
    pub fn abandon(self, memory: impl Send + 'static) {
        let (runtime, barrier) = (self.runtime(), self.leave());
        let remains = ManuallyDrop::new((ManuallyDrop::into_inner(self.inner), Box::new(memory) as _));
        runtime.windows.lock().leaving.push(Leaving { barrier, remains, _comm: self.comm });
        runtime.sweep_windows();
    }

    fn leave(&self) -> Request {
        self.runtime().windows.lock().open.remove(&self.comm.id);
        self.comm.start_leaving()
    }
}

/// A runtime's windows.
#[derive(Default)]
pub(in crate::raw) struct Windows {
    /// Each has the context in which it works.
    open: FxHashMap<CommId, (ContextId, Arc<Comm>)>,
    leaving: Vec<Leaving>,
}

impl Windows {
    pub fn contexts(&self) -> impl Iterator<Item = (ContextId, &Arc<Comm>)> {
        self.open.values().map(|(context, comm)| (*context, comm))
    }
}

struct Leaving {
    barrier: Request,
    /// The window, and then its memory. Both are leaked if the barrier fails.
    remains: ManuallyDrop<(onesided::Window, Box<dyn Send>)>,
    /// Keeps the channels to other jobs open.
    _comm: Arc<Comm>,
}

impl Leaving {
    fn finish(mut self, runtime: &Runtime) {
        if runtime.wait(&mut self.barrier).is_ok() {
            drop(ManuallyDrop::into_inner(self.remains));
        }
    }
}

impl Runtime {
    /// Releases the windows that every rank has left.
    pub(in crate::raw) fn sweep_windows(&self) {
        self.progress();
        let gone: Vec<_> = self.windows.lock().leaving.extract_if(.., |window| window.barrier.is_complete()).collect();
        gone.into_iter().for_each(|window| window.finish(self));
    }

    /// Leaves the windows that are still open, since other ranks may be waiting for that, and waits for those ranks.
    pub(in crate::raw) fn leave_windows(&self) {
        let Windows { open, leaving } = mem::take(&mut *self.windows.lock());
        let barriers: Vec<_> = open.values().map(|(_, comm)| comm.start_leaving()).collect();
        leaving.into_iter().for_each(|window| window.finish(self));
        for mut barrier in barriers {
            let _reported_by_the_last_barrier = self.wait(&mut barrier);
        }
    }
}
