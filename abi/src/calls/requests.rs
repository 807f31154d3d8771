//! Request handles, and the calls that start, complete or free one.

use ironrail::raw::{self, Request};
use ironrail::{Error, ErrorClass, Result};

use super::generalized::Generalized;
use crate::argument::Out;
use crate::handle::IMMEDIATE;
use crate::status::Status;
use crate::{Abi, Calls, Handle};

impl<A: Abi> Calls<A> {
    /// `MPI_Wait`.
    #[inline(always)]
    pub fn wait(request: Out<Handle<A>>, status: Status<A>) -> Result<()> {
        let Some(active) = request.get().stored(request.name)? else { return request.finish_at_once(status) };
        let outcome = raw::runtime()?.wait(active);
        request.release_if_spent(active.is_spent());
        status.report(outcome)
    }

    /// `MPI_Test`.
    #[inline(always)]
    pub fn test(request: Out<Handle<A>>, flag: Out<i32>, status: Status<A>) -> Result<()> {
        let Some(active) = request.get().stored(request.name)? else {
            flag.set(1);
            return request.finish_at_once(status);
        };
        let outcome = raw::runtime()?.test(active);
        flag.set(outcome.as_ref().is_some_and(has_ended).into());
        let Some(outcome) = outcome else { return Ok(()) };
        request.release_if_spent(active.is_spent());
        status.report(outcome)
    }

    /// `MPI_Request_get_status`.
    pub fn request_get_status(request: Handle<A>, flag: Out<i32>, status: Status<A>) -> Result<()> {
        let outcome = match request.stored("request")? {
            Some(request) => raw::runtime()?.get_status(request),
            None => Some(Ok(raw::Status::EMPTY)),
        };
        flag.set(outcome.as_ref().is_some_and(has_ended).into());
        outcome.map_or(Ok(()), |outcome| status.report(outcome))
    }

    /// `MPIX_Request_is_complete`, which makes no progress and raises no error.
    pub fn x_request_is_complete(request: Handle<A>) -> i32 {
        request.stored("request").is_ok_and(|request| request.is_none_or(|request| request.is_complete())).into()
    }

    /// `MPI_Start`.
    #[inline(always)]
    pub fn start(request: Out<Handle<A>>) -> Result<()> {
        request.get().start(request.name)
    }

    /// `MPI_Cancel`.
    pub fn cancel(request: Out<Handle<A>>) -> Result<()> {
        request.get().not_null(request.name)?.map_or(Ok(()), |request| raw::runtime()?.cancel(request))
    }

    /// `MPI_Request_free`.
    pub fn request_free(request: Out<Handle<A>>) -> Result<()> {
        let handle = request.get();
        let stored = handle.not_null(request.name)?;
        request.set(Handle::new(A::REQUEST_NULL));
        match stored.map(|stored| stored.activity::<Generalized<A>>()) {
            Some(Some(generalized)) => generalized.let_go(handle),
            // SAFETY: it was just found, and no two calls use one request at once.
            Some(None) => raw::runtime().map(|runtime| runtime.let_go(unsafe { handle.remove_found() })),
            None => Ok(()),
        }
    }
}

impl<A: Abi> Handle<A> {
    /// The request, or `None` for the two handles that need no storage: the null one and that of an immediate send.
    #[inline(always)]
    fn stored<'a>(self, name: &str) -> Result<Option<&'a mut Request>> {
        if self.is(IMMEDIATE) || self.is(A::REQUEST_NULL) {
            return Ok(None);
        }
        let mut request = self.find().ok_or_else(|| self.invalid::<Request>(name))?;
        // SAFETY: no two calls use one request at once, and each call here holds one reference at a time.
        Ok(Some(unsafe { request.as_mut() }))
    }

    #[inline(always)]
    fn not_null<'a>(self, name: &str) -> Result<Option<&'a mut Request>> {
        if self.is(A::REQUEST_NULL) { Err(self.invalid::<Request>(name)) } else { self.stored(name) }
    }

    #[inline(always)]
    pub(super) fn start(self, name: &str) -> Result<()> {
        // SAFETY: the promise of the `Address` that the request was made with.
        unsafe { raw::runtime()?.start(self.not_null(name)?.unwrap_or(&mut Request::immediate())) }
    }
}

impl<A: Abi> Out<Handle<A>> {
    /// Hands a new request to the program.
    #[inline(always)]
    pub(crate) fn set_request(&self, request: Request) -> Result<()> {
        #[cold]
        fn abandon((request, error): (Request, Error)) -> Error {
            if let Ok(runtime) = raw::runtime() {
                _ = runtime.cancel(&request);
                runtime.free(request);
            }
            error
        }
        self.set(if request.is_immediate() {
            // It owns nothing.
            std::mem::forget(request);
            Handle::new(IMMEDIATE)
        } else {
            Handle::try_insert(request).map_err(abandon)?
        });
        Ok(())
    }

    #[inline(always)]
    fn finish_at_once(&self, status: Status<A>) -> Result<()> {
        self.set(Handle::new(A::REQUEST_NULL));
        status.report(Ok(raw::Status::EMPTY))
    }

    /// For a stored request that a wait or test has completed.
    #[inline(always)]
    fn release_if_spent(&self, is_spent: bool) {
        if is_spent {
            // SAFETY: the caller found it, and is done with it. A spent request owns nothing.
            std::mem::forget(unsafe { self.get().remove_found::<Request>() });
            self.set(Handle::new(A::REQUEST_NULL));
        }
    }
}

/// A receive that a death has only interrupted goes on.
#[inline]
pub(super) fn has_ended(outcome: &Result<raw::Status>) -> bool {
    !outcome.as_ref().is_err_and(|error| error.class() == ErrorClass::ProcFailedPending)
}
