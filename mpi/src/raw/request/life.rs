//! Starting, waiting for, testing, cancelling and freeing one request.

use std::mem;
use std::task::Poll;

use ironrail_trace::{self as trace, Call};
use ironrail_transport::{self as transport, Endpoint, Task};

use super::{Plan, Request, State};
use crate::error::{Error, ErrorClass, Result, error};
use crate::raw::{Runtime, Status};

impl Runtime {
    /// `MPI_Start`.
    ///
    /// # Safety
    /// See [Memory](crate::raw#memory), for the data that the request was made with.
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
    pub(in crate::raw) fn finish(&self, request: &mut Request) -> Result<Status> {
        self.collect(request).map_or_else(|| self.finish_generally(request), Ok)
    }

    /// Completes a plain send or receive that has succeeded, which is then spent. `None` if it has been left as it was.
    #[inline(always)]
    pub(in crate::raw) fn collect(&self, request: &mut Request) -> Option<Status> {
        let status = match &mut request.state {
            State::Receive(receive) => Status::of_receive(self.endpoint.collect(receive)?),
            State::Send(send) => Status::of_send(self.endpoint.collect(send)?),
            _ => return None,
        };
        // It owns nothing now.
        mem::forget(mem::replace(&mut request.state, State::Inactive));
        Some(status)
    }

    #[inline(never)]
    fn finish_generally(&self, request: &mut Request) -> Result<Status> {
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
    #[inline]
    fn await_completion(&self, request: &Request) {
        match &request.state {
            State::Send(plain) | State::Receive(plain) => self.endpoint.wait_until(|| plain.is_complete()),
            _ => self.endpoint.wait_until(|| request.is_complete()),
        }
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
