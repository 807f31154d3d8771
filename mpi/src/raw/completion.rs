//! The wait, test and get-status families, over the caller's own arrays.

use ironrail_trace::{self as trace, Call};

use super::{Request, Runtime, Status};
use crate::error::{Error, Result};

/// A caller's array of requests, some of which may be null.
pub trait RequestArray {
    /// The number of places, null ones included.
    fn count(&self) -> usize;

    /// The request at `index`, or `None` for `MPI_REQUEST_NULL`.
    fn get(&mut self, index: usize) -> Option<&mut Request>;

    /// The request at `index`, which is not persistent, is spent: its place becomes null.
    fn release(&mut self, index: usize);
}

impl RequestArray for [Option<Request>] {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&mut self, index: usize) -> Option<&mut Request> {
        self[index].as_mut()
    }

    fn release(&mut self, index: usize) {
        self[index] = None;
    }
}

/// A caller's arrays of statuses and indices. They are filled in order, from `position` 0.
pub trait Reports {
    /// The request at `index` ended with `status`. The status's error field is to be left alone.
    fn set_status(&mut self, position: usize, index: usize, status: Status);

    /// Sets a status's error field; `None` is `MPI_SUCCESS`. Called for all positions if any request fails, and
    /// otherwise for none.
    fn set_error(&mut self, position: usize, error: Option<&Error>);
}

/// What a call of the "any" kind found.
#[derive(Debug)]
pub enum AnyOutcome {
    /// Every request is null or inactive.
    NoneActive,
    /// No active request is complete. A wait never gives this.
    Pending,
    /// The request at this index is complete.
    Complete(usize, Result<Status>),
}

/// What a call does with the requests that it finds complete.
#[derive(Clone, Copy)]
enum Effect {
    Finish,
    Leave,
}

/// Passes outcomes on, and keeps the rule that error fields are written only if the call fails.
struct Reporter<'a, R> {
    reports: &'a mut R,
    position: usize,
    failure: Option<Error>,
}

impl<'a, R: Reports> Reporter<'a, R> {
    #[inline]
    fn new(reports: &'a mut R) -> Self {
        Reporter { reports, position: 0, failure: None }
    }

    #[inline(always)]
    fn report(&mut self, index: usize, outcome: Result<Status>) {
        match outcome {
            Ok(status) if self.failure.is_none() => self.reports.set_status(self.position, index, status),
            outcome => self.report_with_error(index, outcome),
        }
        self.position += 1;
    }

    #[cold]
    fn report_with_error(&mut self, index: usize, outcome: Result<Status>) {
        self.reports.set_status(self.position, index, outcome.as_ref().map_or_else(Status::of_error, |status| *status));
        self.reports.set_error(self.position, outcome.as_ref().err());
        if let (None, Err(error)) = (&self.failure, outcome) {
            (0..self.position).for_each(|position| self.reports.set_error(position, None));
            self.failure = Some(error.in_status(index));
        }
    }

    #[inline]
    fn end(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }
}

impl Runtime {
    /// `MPI_Waitall`. A failed request does not stop it: all are completed, and the error is `MPI_ERR_IN_STATUS`.
    #[inline]
    pub fn wait_all(&self, requests: &mut (impl RequestArray + ?Sized), reports: &mut impl Reports) -> Result<()> {
        let _span = trace::enter(Call::Waitall);
        self.report_all(requests, reports, Effect::Finish)
    }

    /// `MPI_Testall`: `None`, with nothing changed, unless all are complete.
    pub fn test_all(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
    ) -> Option<Result<()>> {
        let _span = trace::enter(Call::Testall);
        self.poll(|| are_all_complete(requests)).then(|| self.report_all(requests, reports, Effect::Finish))
    }

    /// `MPI_Request_get_status_all`.
    pub fn get_status_all(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
    ) -> Option<Result<()>> {
        let _span = trace::enter(Call::Request_get_status);
        self.poll(|| are_all_complete(requests)).then(|| self.report_all(requests, reports, Effect::Leave))
    }

    /// `MPI_Waitany`.
    pub fn wait_any(&self, requests: &mut (impl RequestArray + ?Sized)) -> AnyOutcome {
        let _span = trace::enter(Call::Waitany);
        self.wait_until(|| is_any_settled(requests));
        self.take_any(requests, Effect::Finish)
    }

    /// `MPI_Testany`.
    pub fn test_any(&self, requests: &mut (impl RequestArray + ?Sized)) -> AnyOutcome {
        let _span = trace::enter(Call::Testany);
        self.poll(|| is_any_settled(requests));
        self.take_any(requests, Effect::Finish)
    }

    /// `MPI_Request_get_status_any`.
    pub fn get_status_any(&self, requests: &mut (impl RequestArray + ?Sized)) -> AnyOutcome {
        let _span = trace::enter(Call::Request_get_status);
        self.poll(|| is_any_settled(requests));
        self.take_any(requests, Effect::Leave)
    }

    /// `MPI_Waitsome`: how many were reported, or `None` if none is active; and whether they all succeeded.
    pub fn wait_some(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
    ) -> (Option<usize>, Result<()>) {
        let _span = trace::enter(Call::Waitsome);
        self.wait_until(|| is_any_settled(requests));
        self.report_some(requests, reports, Effect::Finish)
    }

    /// `MPI_Testsome`, with the results of [`wait_some`](Self::wait_some).
    pub fn test_some(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
    ) -> (Option<usize>, Result<()>) {
        let _span = trace::enter(Call::Testsome);
        self.endpoint.progress();
        self.report_some(requests, reports, Effect::Finish)
    }

    /// `MPI_Request_get_status_some`, with the results of [`wait_some`](Self::wait_some).
    pub fn get_status_some(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
    ) -> (Option<usize>, Result<()>) {
        let _span = trace::enter(Call::Request_get_status);
        self.endpoint.progress();
        self.report_some(requests, reports, Effect::Leave)
    }

    #[inline(always)]
    fn report_all(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
        effect: Effect,
    ) -> Result<()> {
        let mut reporter = Reporter::new(reports);
        for index in 0..requests.count() {
            if let (Effect::Finish, None) = (effect, &reporter.failure)
                && let Some(status) = requests.get(index).and_then(
                    #[inline(always)]
                    |request| self.collect(request),
                )
            {
                reporter.reports.set_status(index, index, status);
                requests.release(index);
            } else {
                reporter.position = index;
                self.report_one(requests, &mut reporter, index, effect);
            }
        }
        reporter.end()
    }

    #[inline(never)]
    fn report_one(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reporter: &mut Reporter<'_, impl Reports>,
        index: usize,
        effect: Effect,
    ) {
        reporter.report(index, self.take(requests, index, effect));
    }

    fn take_any(&self, requests: &mut (impl RequestArray + ?Sized), effect: Effect) -> AnyOutcome {
        let mut outcome = AnyOutcome::NoneActive;
        for index in 0..requests.count() {
            match is_active_and_complete(requests, index) {
                Some(true) => return AnyOutcome::Complete(index, self.take(requests, index, effect)),
                Some(false) => outcome = AnyOutcome::Pending,
                None => {}
            }
        }
        outcome
    }

    fn report_some(
        &self,
        requests: &mut (impl RequestArray + ?Sized),
        reports: &mut impl Reports,
        effect: Effect,
    ) -> (Option<usize>, Result<()>) {
        let mut reporter = Reporter::new(reports);
        let mut is_any_active = false;
        for index in 0..requests.count() {
            let Some(is_complete) = is_active_and_complete(requests, index) else { continue };
            is_any_active = true;
            if is_complete {
                self.report_one(requests, &mut reporter, index, effect);
            }
        }
        (is_any_active.then_some(reporter.position), reporter.end())
    }

    /// The outcome of a request, which must be complete if it is to be left as it is.
    #[inline(always)]
    fn take(&self, requests: &mut (impl RequestArray + ?Sized), index: usize, effect: Effect) -> Result<Status> {
        let Some(request) = requests.get(index) else { return Ok(Status::EMPTY) };
        if let Effect::Leave = effect {
            return request.outcome().expect("a complete request stays complete");
        }
        let outcome = self.finish(request);
        if request.is_spent() {
            requests.release(index);
        }
        outcome
    }
}

/// `None` if the request is null or inactive, and otherwise whether it is complete.
#[inline]
fn is_active_and_complete(requests: &mut (impl RequestArray + ?Sized), index: usize) -> Option<bool> {
    requests.get(index).filter(|request| request.is_active()).map(|request| request.is_complete())
}

/// From the back, where the requests that are not complete tend to be.
fn are_all_complete(requests: &mut (impl RequestArray + ?Sized)) -> bool {
    (0..requests.count()).rev().all(|index| requests.get(index).is_none_or(|request| request.is_complete()))
}

/// Whether there is a complete request to report, or none to wait for.
fn is_any_settled(requests: &mut (impl RequestArray + ?Sized)) -> bool {
    let mut active = (0..requests.count()).filter_map(|index| is_active_and_complete(requests, index)).peekable();
    active.peek().is_none() || active.any(|is_complete| is_complete)
}
