//! The calls that start an array of requests, or complete all, any or some of it.

use std::cell::Cell;
use std::mem::MaybeUninit;

use ironrail::raw::{self, AnyOutcome, Reports, Request, RequestArray, Runtime};
use ironrail::{Error, Result};

use super::requests::has_ended;
use crate::argument::{Array, Length, Out};
use crate::handle::IMMEDIATE;
use crate::status::Status;
use crate::{Abi, Calls, Handle};

impl<A: Abi> Calls<A> {
    /// `MPI_Startall`.
    pub fn startall(count: Length, requests: Array<Handle<A>>) -> Result<()> {
        Requests::with(count, &requests, |_, requests| {
            requests.handles.iter().try_for_each(|handle| handle.get().start(requests.name))
        })
    }

    /// `MPI_Waitall`.
    #[inline(always)]
    pub fn waitall(count: Length, requests: Array<Handle<A>>, statuses: Status<A>) -> Result<()> {
        Requests::with(count, &requests, |runtime, requests| {
            runtime.wait_all(requests, &mut Outputs { statuses, indices: &[] })
        })
    }

    /// `MPI_Testall`.
    pub fn testall(count: Length, requests: Array<Handle<A>>, flag: Out<i32>, statuses: Status<A>) -> Result<()> {
        Requests::with(count, &requests, |runtime, requests| {
            let outcome = runtime.test_all(requests, &mut Outputs { statuses, indices: &[] });
            let mut is_any_left =
                || (0..requests.count()).any(|index| requests.get(index).is_some_and(|it| it.is_active()));
            flag.set(outcome.as_ref().is_some_and(|outcome| outcome.is_ok() || !is_any_left()).into());
            outcome.unwrap_or(Ok(()))
        })
    }

    /// `MPI_Request_get_status_all`.
    pub fn request_get_status_all(
        count: Length,
        requests: Array<Handle<A>>,
        flag: Out<i32>,
        statuses: Status<A>,
    ) -> Result<()> {
        Requests::with(count, &requests, |runtime, requests| {
            let outcome = runtime.get_status_all(requests, &mut Outputs { statuses, indices: &[] });
            flag.set(outcome.is_some().into());
            outcome.unwrap_or(Ok(()))
        })
    }

    /// `MPI_Waitany`.
    pub fn waitany(count: Length, requests: Array<Handle<A>>, index: Out<i32>, status: Status<A>) -> Result<()> {
        Requests::with(count, &requests, |runtime, requests| {
            report_any(runtime.wait_any(requests), index, None, status)
        })
    }

    /// `MPI_Testany`.
    pub fn testany(
        count: Length,
        requests: Array<Handle<A>>,
        index: Out<i32>,
        flag: Out<i32>,
        status: Status<A>,
    ) -> Result<()> {
        Requests::with(count, &requests, |runtime, requests| {
            report_any(runtime.test_any(requests), index, Some(flag), status)
        })
    }

    /// `MPI_Request_get_status_any`.
    pub fn request_get_status_any(
        count: Length,
        requests: Array<Handle<A>>,
        index: Out<i32>,
        flag: Out<i32>,
        status: Status<A>,
    ) -> Result<()> {
        Requests::with(count, &requests, |runtime, requests| {
            report_any(runtime.get_status_any(requests), index, Some(flag), status)
        })
    }

    /// `MPI_Waitsome`.
    pub fn waitsome(
        count: Length,
        requests: Array<Handle<A>>,
        outcount: Out<i32>,
        indices: Array<i32>,
        statuses: Status<A>,
    ) -> Result<()> {
        report_some(count, requests, outcount, indices, statuses, |runtime, all, out| runtime.wait_some(all, out))
    }

    /// `MPI_Testsome`.
    pub fn testsome(
        count: Length,
        requests: Array<Handle<A>>,
        outcount: Out<i32>,
        indices: Array<i32>,
        statuses: Status<A>,
    ) -> Result<()> {
        report_some(count, requests, outcount, indices, statuses, |runtime, all, out| runtime.test_some(all, out))
    }

    /// `MPI_Request_get_status_some`.
    pub fn request_get_status_some(
        count: Length,
        requests: Array<Handle<A>>,
        outcount: Out<i32>,
        indices: Array<i32>,
        statuses: Status<A>,
    ) -> Result<()> {
        report_some(count, requests, outcount, indices, statuses, |runtime, all, out| runtime.get_status_some(all, out))
    }
}

/// The program's array of requests.
struct Requests<'a, A: Abi> {
    handles: &'a [Cell<Handle<A>>],
    name: &'static str,
    /// Stands in for each immediate send in turn. Such a request owns nothing, and so need not be dropped.
    immediate: MaybeUninit<Request>,
    /// The index of a request that is in the array twice, and was spent the first time.
    repeated: Option<usize>,
}

impl<A: Abi> Requests<'_, A> {
    /// Checks every handle first, so that a bad one is reported and not waited behind.
    #[inline(always)]
    fn with(
        count: Length,
        array: &Array<Handle<A>>,
        operate: impl FnOnce(&Runtime, &mut Requests<A>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: `count` is this array's length.
        let handles = unsafe { array.cells(count.0) }?;
        let mut requests = Requests { handles, name: array.name, immediate: MaybeUninit::uninit(), repeated: None };
        let is_valid = |handle: Handle<A>| {
            handle.is(IMMEDIATE) || handle.find::<Request>().is_some() || handle.is(A::REQUEST_NULL)
        };
        if let Some(index) = handles.iter().position(|handle| !is_valid(handle.get())) {
            return Err(requests.invalid(index));
        }
        operate(raw::runtime()?, &mut requests)?;
        requests.repeated.map_or(Ok(()), |index| Err(requests.invalid(index)))
    }

    #[cold]
    fn invalid(&self, index: usize) -> Error {
        self.handles[index].get().invalid::<Request>(&format!("{}[{index}]", self.name))
    }
}

impl<A: Abi> RequestArray for Requests<'_, A> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.handles.len()
    }

    #[inline(always)]
    fn get(&mut self, index: usize) -> Option<&mut Request> {
        let handle = self.handles[index].get();
        if handle.is(IMMEDIATE) {
            return Some(self.immediate.write(Request::immediate()));
        }
        let request = handle.find();
        if request.is_none() && !handle.is(A::REQUEST_NULL) {
            self.repeated = Some(index);
        }
        // SAFETY: no two calls use one request at once, and the reference borrows the whole array.
        request.map(|mut request| unsafe { request.as_mut() })
    }

    #[inline(always)]
    fn release(&mut self, index: usize) {
        let handle = self.handles[index].replace(Handle::new(A::REQUEST_NULL));
        if !handle.is(IMMEDIATE) {
            // SAFETY: only a request that `get` found is released, and that borrow has ended. It is spent, and owns nothing.
            std::mem::forget(unsafe { handle.remove_found::<Request>() });
        }
    }
}

/// The program's arrays of statuses and, in the "some" calls, indices. Each is as long as the array of requests.
struct Outputs<'a, A: Abi> {
    statuses: Status<A>,
    indices: &'a [Cell<i32>],
}

impl<A: Abi> Reports for Outputs<'_, A> {
    #[inline(always)]
    fn set_status(&mut self, position: usize, index: usize, status: raw::Status) {
        // SAFETY: there is at most one report for each request.
        unsafe { self.statuses.at(position) }.set(status);
        self.indices.get(position).inspect(|place| place.set(index as i32));
    }

    fn set_error(&mut self, position: usize, error: Option<&Error>) {
        // SAFETY: there is at most one report for each request.
        unsafe { self.statuses.at(position) }.set_error(error);
    }
}

fn report_any<A: Abi>(outcome: AnyOutcome, index: Out<i32>, flag: Option<Out<i32>>, status: Status<A>) -> Result<()> {
    let is_over = match &outcome {
        AnyOutcome::Complete(_, outcome) => has_ended(outcome),
        outcome => matches!(outcome, AnyOutcome::NoneActive),
    };
    flag.inspect(|flag| flag.set(is_over.into()));
    index.set(A::UNDEFINED);
    match outcome {
        AnyOutcome::Pending => Ok(()),
        AnyOutcome::NoneActive => status.report(Ok(raw::Status::EMPTY)),
        AnyOutcome::Complete(found, outcome) => {
            index.set(found as i32);
            status.report(outcome)
        }
    }
}

fn report_some<A: Abi>(
    count: Length,
    requests: Array<Handle<A>>,
    outcount: Out<i32>,
    indices: Array<i32>,
    statuses: Status<A>,
    operate: impl FnOnce(&Runtime, &mut Requests<A>, &mut Outputs<A>) -> (Option<usize>, Result<()>),
) -> Result<()> {
    // SAFETY: `count` is this array's length too.
    let indices = unsafe { indices.cells(count.0) }?;
    Requests::with(count, &requests, |runtime, requests| {
        let (reported, outcome) = operate(runtime, requests, &mut Outputs { statuses, indices });
        outcount.set_or_undefined::<A>(reported);
        outcome
    })
}
