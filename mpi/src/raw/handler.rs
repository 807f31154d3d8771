//! Error handlers, and how an error finds the right one.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::{Comm, CommId, ObjectKind, Runtime};
use crate::error::{Error, Result, error};

/// A program's error handler.
pub struct ErrorCallback {
    pub(super) kind: ObjectKind,
    function: Box<Function>,
}

type Function = dyn Fn(usize, &Error) + Send + Sync;

/// What is done about an error before the failed call returns.
#[derive(Clone)]
pub enum ErrorHandler {
    /// `MPI_ERRORS_ARE_FATAL`: the job ends, with the error's class as its exit code.
    Fatal,
    /// `MPI_ERRORS_ABORT`. The communicator's ranks cannot end without the others, so the job ends.
    Abort,
    /// `MPI_ERRORS_RETURN`: nothing.
    Return,
    /// The program's function is called.
    User(Arc<ErrorCallback>),
}

impl ErrorHandler {
    /// A handler for one kind of object. `function` is given the object's [handle](Comm::set_handle) and the error.
    pub fn user(kind: ObjectKind, function: impl Fn(usize, &Error) + Send + Sync + 'static) -> ErrorHandler {
        ErrorHandler::User(Arc::new(ErrorCallback { kind, function: Box::new(function) }))
    }

    /// Fails if this was made for another kind of object.
    pub fn check(&self, kind: ObjectKind) -> Result<()> {
        match self {
            ErrorHandler::User(callback) if callback.kind != kind => {
                Err(error!(Errhandler, "the error handler was made for {}, and not for {kind}", callback.kind))
            }
            _ => Ok(()),
        }
    }

    /// Handles an error of the MPI call `function` on the object that has this handle.
    #[cold]
    pub fn raise(&self, handle: usize, function: &str, error: &Error) {
        match self {
            ErrorHandler::Fatal | ErrorHandler::Abort => {
                super::abort(error.class().code(), &format!("{function}: {error}"))
            }
            ErrorHandler::Return => {}
            ErrorHandler::User(callback) => (callback.function)(handle, error),
        }
    }
}

/// Where a communicator's errors go.
#[derive(Clone)]
pub(super) struct Recipient {
    pub handler: ErrorHandler,
    pub handle: usize,
    /// Whether the program chose the handler.
    pub is_chosen: bool,
}

impl Recipient {
    fn deliver(self, function: &str, error: &Error) {
        self.handler.raise(self.handle, function, error);
    }
}

/// Leads from a failed request to its communicator's handler. A request holds only a [`CommId`], because a counted
/// reference would cost every request two atomic operations for the sake of an error that almost never comes.
#[derive(Default)]
pub(super) struct Registry {
    live: FxHashMap<CommId, Weak<Comm>>,
    /// The communicators freed last, whose requests may still be pending.
    freed: VecDeque<(CommId, Recipient)>,
    last_id: u64,
}

impl Registry {
    /// A request that outlives its communicator by this many others raises its error as if it had none.
    const FREED_LIMIT: usize = 1024;

    pub fn add(&mut self, comm: Weak<Comm>) -> CommId {
        self.last_id += 1;
        self.live.insert(CommId(self.last_id), comm);
        CommId(self.last_id)
    }

    /// Returns the recipient that made room, to be dropped outside the lock.
    pub fn retire(&mut self, id: CommId, recipient: Recipient) -> Option<(CommId, Recipient)> {
        self.live.remove(&id);
        self.freed.push_back((id, recipient));
        if self.freed.len() > Registry::FREED_LIMIT { self.freed.pop_front() } else { None }
    }
}

impl Runtime {
    /// [`raise`], for this runtime.
    #[cold]
    pub(super) fn raise(&self, function: &str, error: &Error) {
        let recipient = error.origin().and_then(|id| self.recipient_of(id)).unwrap_or_else(|| {
            let alone = self.alone().recipient();
            if alone.is_chosen { alone } else { self.world().recipient() }
        });
        recipient.deliver(function, error);
    }

    /// The communicator, unless it has been freed. The caller holds no lock, since this may be the last reference.
    pub(super) fn find(&self, id: CommId) -> Option<Arc<Comm>> {
        self.registry.lock().live.get(&id).and_then(Weak::upgrade)
    }

    /// All that have not been freed. The same holds as for [`find`](Self::find).
    pub(super) fn communicators(&self) -> Vec<Arc<Comm>> {
        self.registry.lock().live.values().filter_map(Weak::upgrade).collect()
    }

    fn recipient_of(&self, id: CommId) -> Option<Recipient> {
        self.find(id).map(|comm| comm.recipient()).or_else(|| {
            let registry = self.registry.lock();
            registry.freed.iter().rev().find(|(freed, _)| *freed == id).map(|(_, recipient)| recipient.clone())
        })
    }
}

impl Comm {
    /// Marks an error as this communicator's, for a call that does not name it. [`raise`] then finds its handler.
    pub fn own(&self, error: Error) -> Error {
        error.on(self.id)
    }

    /// Gives an error of the MPI call `function` to this communicator's handler. Returns if the handler does.
    #[cold]
    pub fn raise(&self, function: &str, error: &Error) {
        self.recipient().deliver(function, error);
    }
}

/// Gives an error of a call that has no valid communicator to its handler. Returns if the handler does.
///
/// A request's error goes to the request's communicator, and any other to `MPI_COMM_SELF`. Programs written before
/// MPI 4 expect `MPI_COMM_WORLD` instead, and get it as long as they set no handler on `MPI_COMM_SELF`. While MPI is
/// not running, errors are fatal.
#[cold]
pub fn raise(function: &str, error: &Error) {
    match super::runtime() {
        Ok(runtime) => runtime.raise(function, error),
        Err(_) => super::abort(error.class().code(), &format!("{function}: {error}")),
    }
}

/// Whether an error is [marked](Comm::own) as some object's.
pub fn is_owned(error: &Error) -> bool {
    error.origin().is_some()
}

/// Gives an error the code that the program has made for it, and that a callback returned.
pub fn with_user_code(error: Error, code: i32) -> Error {
    error.with_code(code)
}

/// What [`with_user_code`] gave an error.
pub fn user_code(error: &Error) -> Option<i32> {
    error.code()
}
