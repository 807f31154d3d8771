//! Requests, and what can be done to one.
//!
//! ```text
//!  start_send, start_receive, ... ──► active ──wait, test──► inactive
//!  persistent_send, ... ──► inactive ──start──► active ──wait, test──► inactive ──start──► ...
//! ```

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::task::Poll;

use ironrail_datatype::Hold;
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{self as transport, Endpoint, Task};

use super::fault::Vigil;
use super::point_to_point::{Incoming, Outgoing};
use super::{Comm, CommId, Partitions, Runtime, Status};
use crate::error::{Error, ErrorClass, Result, error};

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

/// An operation that the transport does not know of. If it completes by itself, it must then [nudge](Runtime::nudge).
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

impl Runtime {
    /// `MPI_Start`.
    ///
    /// # Safety
    /// See [Memory](super#memory), for the data that the request was made with.
    #[inline]
    pub unsafe fn start(&self, request: &mut Request) -> Result<()> {
        let (origin, mut span) = (request.origin, trace::enter(Call::Start));
        let persistent = match &mut request.state {
            State::Persistent(persistent) if !persistent.run.is_active() => persistent,
            _ => return Err(cannot_start(request)),
        };
        // SAFETY: the caller's promise.
        persistent.run = unsafe {
            match persistent.plan {
                Plan::Send(send) => {
                    send.describe(&mut span);
                    Request::of_send(send.start(self, origin).map_err(|error| error.on(origin))?, origin)
                }
                Plan::Receive(receive, None) => Request::of_receive(receive.start(self), origin),
                Plan::Receive(receive, Some(ref vigil)) => {
                    Request { state: State::Custom(Box::new(vigil.clone().start(receive))), origin }
                }
                Plan::Collective(ref plan) => Request::of_send(plan.start(&self.endpoint), origin),
                Plan::Partitioned(ref partitions) => {
                    Request { state: State::Custom(Box::new(partitions.start())), origin }
                }
            }
        };
        Ok(())
    }

    /// `MPI_Wait`. The request is inactive afterwards, even if it failed, unless it did so with `MPIX_ERR_PROC_FAILED_PENDING`.
    #[inline(always)]
    pub fn wait(&self, request: &mut Request) -> Result<Status> {
        if trace::is_on() { self.wait_traced(request) } else { self.finish(request) }
    }

    #[cold]
    #[inline(never)]
    fn wait_traced(&self, request: &mut Request) -> Result<Status> {
        let _span = trace::enter(Call::Wait);
        self.finish(request)
    }

    /// A wait that is part of another call.
    #[inline(always)]
    pub(super) fn finish(&self, request: &mut Request) -> Result<Status> {
        if !request.is_complete() {
            self.await_completion(request);
        }
        let origin = request.origin;
        let failed = |error| Error::transport(error).on(origin);
        match mem::replace(&mut request.state, State::Inactive) {
            State::Send(send) => self.endpoint.wait(send).map(Status::of_send).map_err(failed),
            State::Receive(receive) => self.endpoint.wait(receive).map(Status::of_receive).map_err(failed),
            state => self.wait_for_other(state, request),
        }
    }

    /// Leaves the request as it is meanwhile, because in C another thread may cancel it.
    #[inline(never)]
    fn await_completion(&self, request: &Request) {
        self.endpoint.wait_until(|| request.is_complete());
    }

    #[inline(never)]
    fn wait_for_other(&self, state: State, request: &mut Request) -> Result<Status> {
        match state {
            State::Persistent(mut persistent) => {
                let outcome = self.finish(&mut persistent.run);
                request.state = State::Persistent(persistent);
                outcome
            }
            State::Exchange(mut exchange) => self.finish(&mut exchange.send).and(self.finish(&mut exchange.receive)),
            State::Custom(activity) => activity.finish().map_err(|error| {
                if error.class() == ErrorClass::ProcFailedPending {
                    request.state = State::Custom(activity);
                }
                error.on(request.origin)
            }),
            State::NullReceive => Ok(Status::NULL_SOURCE),
            _ => Ok(Status::EMPTY),
        }
    }

    /// `MPI_Test`: the same as [`wait`](Self::wait), if that would return at once after a poll.
    #[inline]
    pub fn test(&self, request: &mut Request) -> Option<Result<Status>> {
        let _span = trace::enter(Call::Test);
        self.poll(|| request.is_complete()).then(|| self.finish(request))
    }

    /// `MPI_Request_get_status`: [`test`](Self::test), but the request stays as it is.
    pub fn get_status(&self, request: &Request) -> Option<Result<Status>> {
        let _span = trace::enter(Call::Request_get_status);
        self.poll(|| request.is_complete());
        request.outcome()
    }

    /// `MPI_Cancel`. The request must still be completed, and its status then says whether it was cancelled.
    pub fn cancel(&self, request: &Request) -> Result<()> {
        match &request.state {
            State::Send(operation) | State::Receive(operation) => self.endpoint.cancel(operation),
            State::Persistent(persistent) => return self.cancel(&persistent.run),
            State::Custom(activity) => return activity.cancel(),
            // Half an exchange cannot be reported as cancelled or as done.
            State::Exchange(_) | State::Inactive | State::NullReceive => {}
        }
        Ok(())
    }

    /// Cancels the request if it is a receive, and otherwise lets it run.
    pub(crate) fn cancel_receive(&self, request: &Request) {
        match &request.state {
            State::Receive(receive) => self.endpoint.cancel(receive),
            State::Persistent(persistent) => self.cancel_receive(&persistent.run),
            State::Custom(activity) => activity.renounce(),
            _ => {}
        }
    }

    /// The operation goes on, and nobody learns how or when it ends.
    pub fn free(&self, request: Request) {
        match request.state {
            State::Send(operation) | State::Receive(operation) => self.endpoint.detach(operation),
            State::Persistent(persistent) => self.free(persistent.run),
            State::Exchange(exchange) => {
                self.free(exchange.receive);
                self.free_with(exchange.send, exchange.copy);
            }
            State::Custom(_) | State::Inactive | State::NullReceive => {}
        }
    }

    /// [`free`](Self::free), and drops `memory` once the operation no longer uses it.
    pub(crate) fn free_with(&self, request: Request, memory: impl Send + 'static) {
        if request.is_complete() {
            return self.free(request);
        }
        match request.state {
            State::Persistent(persistent) => self.free_with(persistent.run, memory),
            State::Exchange(_) => {
                mem::forget(memory);
                self.free(request);
            }
            _ => {
                let orphan = Orphan { pending: Some((request, mem::ManuallyDrop::new(memory))) };
                self.endpoint.detach(self.endpoint.spawn(Box::new(orphan)));
            }
        }
    }

    /// One round of progress. Says whether anything happened.
    #[inline]
    pub(crate) fn progress(&self) -> bool {
        self.endpoint.progress()
    }

    /// Whether `is_done`, after one round of progress if need be.
    #[inline]
    pub fn poll(&self, mut is_done: impl FnMut() -> bool) -> bool {
        is_done() || {
            self.endpoint.progress();
            is_done()
        }
    }

    /// Makes progress until `is_done`.
    #[inline]
    pub(crate) fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        if !is_done() {
            self.endpoint.wait_until(is_done);
        }
    }
}

#[cold]
#[inline(never)]
fn cannot_start(request: &Request) -> Error {
    let error = if request.is_persistent() {
        error!(Request, "the request is already active; wait for it before starting it again")
    } else {
        error!(Request, "the request is not persistent, so it cannot be started")
    };
    error.on(request.origin)
}

/// Keeps the memory of an operation that nobody waits for. If the task is dropped first, the memory is leaked.
struct Orphan<Memory> {
    pending: Option<(Request, mem::ManuallyDrop<Memory>)>,
}

impl<Memory: Send> Task for Orphan<Memory> {
    fn advance(&mut self, _: &Endpoint) -> Poll<transport::Result<()>> {
        let Some((operation, memory)) = self.pending.take_if(|(operation, _)| operation.is_complete()) else {
            return Poll::Pending;
        };
        drop((operation, mem::ManuallyDrop::into_inner(memory)));
        Poll::Ready(Ok(()))
    }
}
