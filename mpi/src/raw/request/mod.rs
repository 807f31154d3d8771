//! Requests, and what each kind holds.
//!
//! ```text
//!  start_send, start_receive, ... ──► active ──wait, test──► inactive
//!  persistent_send, ... ──► inactive ──start──► active ──wait, test──► inactive ──start──► ...
//! ```

mod life;

use std::any::Any;
use std::sync::Arc;

use ironrail_datatype::Hold;
use ironrail_transport as transport;

use super::fault::Vigil;
use super::point_to_point::{Incoming, Outgoing};
use super::{Comm, CommId, Partitions, Status};
use crate::error::{Error, Result, error};

/// An operation that has been started, or a persistent one that can be.
///
/// One that is not persistent is spent once a wait or test has completed it, and can then be dropped.
#[must_use = "an active request must be completed or freed"]
pub struct Request {
    state: State,
    origin: CommId,
}

const _: () = assert!(size_of::<Request>() == 3 * size_of::<usize>());

enum State {
    Inactive,
    /// Also any other operation that has no status of its own.
    Send(transport::Request),
    Receive(transport::Request),
    /// A receive from `MPI_PROC_NULL`.
    NullReceive,
    Exchange(Box<Exchange>),
    Persistent(Box<Persistent>),
    /// Boxed, since a wide pointer would make every request longer.
    Custom(Box<Arc<dyn Activity>>),
}

/// An operation that the transport does not know of. If it completes by itself, it must then [nudge](super::Runtime::nudge).
pub trait Activity: Any + Send + Sync {
    /// Makes no progress, and waits for nothing.
    fn is_complete(&self) -> bool;

    /// What a wait would return, now that it is complete.
    fn outcome(&self) -> Result<Status>;

    /// The same, for the wait or test that completes its request.
    fn finish(&self) -> Result<Status> {
        self.outcome()
    }

    /// `MPI_Cancel`.
    fn cancel(&self) -> Result<()> {
        Ok(())
    }

    /// The program will do no more for it, and wants nothing of it.
    fn renounce(&self) {}
}

struct Exchange {
    send: Request,
    receive: Request,
    /// What is being sent, if the receive overwrites the original.
    copy: Vec<u8>,
}

struct Persistent {
    plan: Plan,
    /// The program may free the datatype that the plan's buffer points to.
    _layout: Hold,
    /// The current run.
    run: Request,
}

enum Plan {
    Send(Outgoing),
    Receive(Incoming, Option<Vigil>),
    Collective(ironrail_collectives::Plan),
    Partitioned(Arc<Partitions>),
}

impl Request {
    /// A send that completed as it started.
    #[inline]
    pub const fn immediate() -> Request {
        Request { state: State::Send(transport::Request::COMPLETE), origin: CommId::NONE }
    }

    /// Whether this is the same as [`immediate`](Self::immediate), so that it can be dropped and need not be stored.
    #[inline]
    pub fn is_immediate(&self) -> bool {
        matches!(&self.state, State::Send(request) if request.is_immediate())
    }

    /// Whether it outlives its completion.
    #[inline]
    pub fn is_persistent(&self) -> bool {
        matches!(self.state, State::Persistent(_))
    }

    /// Whether the wait or test that has returned was its last: it is not persistent, and no death has interrupted the wait.
    #[inline]
    pub fn is_spent(&self) -> bool {
        matches!(self.state, State::Inactive)
    }

    /// Whether it has been started, and no wait or test has completed it since.
    #[inline]
    pub fn is_active(&self) -> bool {
        match &self.state {
            State::Persistent(persistent) => !matches!(persistent.run.state, State::Inactive),
            state => !matches!(state, State::Inactive),
        }
    }

    /// Whether a wait would return at once. Makes no progress.
    #[inline]
    pub fn is_complete(&self) -> bool {
        match &self.state {
            State::Send(request) | State::Receive(request) => request.is_complete(),
            State::Inactive | State::NullReceive => true,
            State::Exchange(exchange) => exchange.send.is_complete() && exchange.receive.is_complete(),
            State::Persistent(persistent) => persistent.run.is_complete(),
            State::Custom(activity) => activity.is_complete(),
        }
    }

    /// What a wait would return, if it would return at once.
    pub(super) fn outcome(&self) -> Option<Result<Status>> {
        let failed = |error| Error::transport(error).on(self.origin);
        match &self.state {
            State::Inactive => Some(Ok(Status::EMPTY)),
            State::Send(request) => Some(request.outcome()?.map(Status::of_send).map_err(failed)),
            State::Receive(request) => Some(request.outcome()?.map(Status::of_receive).map_err(failed)),
            State::NullReceive => Some(Ok(Status::NULL_SOURCE)),
            State::Exchange(exchange) => Some(exchange.send.outcome()?.and(exchange.receive.outcome()?)),
            State::Persistent(persistent) => persistent.run.outcome(),
            State::Custom(activity) => {
                activity.is_complete().then(|| activity.outcome().map_err(|it| it.on(self.origin)))
            }
        }
    }

    /// A request for `activity`, whose errors go to the handler of `owner`.
    pub fn custom(activity: Arc<dyn Activity>, owner: Option<&Comm>) -> Request {
        Request { state: State::Custom(Box::new(activity)), origin: owner.map_or(CommId::NONE, |comm| comm.id) }
    }

    /// What [`custom`](Self::custom) was given, if it is a `T`.
    pub fn activity<T: Activity>(&self) -> Option<Arc<T>> {
        let State::Custom(activity) = &self.state else { return None };
        (Arc::clone(activity) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The partitions of a partitioned request. Threads may use them while another waits for it.
    pub fn partitions(&self) -> Result<Arc<Partitions>> {
        match &self.state {
            State::Persistent(persistent) if let Plan::Partitioned(partitions) = &persistent.plan => {
                Ok(partitions.clone())
            }
            _ => Err(error!(Request, "the request is not from MPI_Psend_init or MPI_Precv_init").on(self.origin)),
        }
    }

    pub(super) fn partitioned(partitions: Partitions, origin: CommId) -> Request {
        Request::persistent(Plan::Partitioned(Arc::new(partitions)), origin)
    }

    pub(super) fn origin(&self) -> CommId {
        self.origin
    }

    /// One that is spent.
    pub const fn inactive() -> Request {
        Request { state: State::Inactive, origin: CommId::NONE }
    }

    #[inline]
    pub(super) fn of_send(request: transport::Request, origin: CommId) -> Request {
        Request { state: State::Send(request), origin }
    }

    #[inline]
    pub(super) fn of_receive(request: Option<transport::Request>, origin: CommId) -> Request {
        let state = match request {
            Some(request) => State::Receive(request),
            None => State::NullReceive,
        };
        Request { state, origin }
    }

    pub(super) fn of_exchange(send: Request, receive: Request, copy: Vec<u8>, origin: CommId) -> Request {
        Request { state: State::Exchange(Box::new(Exchange { send, receive, copy })), origin }
    }

    pub(super) fn persistent_send(send: Outgoing, origin: CommId) -> Request {
        Request::persistent(Plan::Send(send), origin)
    }

    pub(super) fn persistent_receive(receive: Incoming, vigil: Option<Vigil>, origin: CommId) -> Request {
        Request::persistent(Plan::Receive(receive, vigil), origin)
    }

    pub(super) fn persistent_collective(plan: ironrail_collectives::Plan, origin: CommId) -> Request {
        Request::persistent(Plan::Collective(plan), origin)
    }

    fn persistent(plan: Plan, origin: CommId) -> Request {
        let _layout = match &plan {
            // SAFETY: the call that made the plan is still borrowing its datatype.
            Plan::Send(Outgoing { buffer, .. }) | Plan::Receive(Incoming { buffer, .. }, _) => unsafe { buffer.hold() },
            Plan::Collective(_) | Plan::Partitioned(_) => Hold::NONE,
        };
        let persistent = Persistent { plan, _layout, run: Request::inactive() };
        Request { state: State::Persistent(Box::new(persistent)), origin }
    }
}
