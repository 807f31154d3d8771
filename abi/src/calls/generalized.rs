//! Generalized requests: operations that the program itself carries out.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use ironrail::Result;
use ironrail::raw::{self, Activity, Request, Source};

use crate::argument::{Callback, Out};
use crate::status::Status;
use crate::{Abi, Argument, Calls, Handle, StatusLayout, code};

type QueryFunction<A> = unsafe extern "C" fn(*mut c_void, *mut <A as Abi>::Status) -> i32;
type FreeFunction = unsafe extern "C" fn(*mut c_void) -> i32;
type CancelFunction = unsafe extern "C" fn(*mut c_void, i32) -> i32;

const COMPLETED: u8 = 1;
/// By `MPI_Request_free`. The handle stays valid until the request is completed.
const FREED: u8 = 2;

pub(super) struct Generalized<A: Abi> {
    query: Option<Callback<QueryFunction<A>>>,
    free: Option<Callback<FreeFunction>>,
    cancel: Option<Callback<CancelFunction>>,
    extra_state: usize,
    events: AtomicU8,
}

impl<A: Abi> Generalized<A> {
    /// `MPI_Request_free`.
    pub fn let_go(&self, handle: Handle<A>) -> Result<()> {
        self.note(FREED, handle)
    }

    /// The later of the two events ends the request.
    fn note(&self, event: u8, handle: Handle<A>) -> Result<()> {
        match self.events.fetch_or(event, Ordering::AcqRel) {
            0 => Ok(()),
            earlier if earlier & event != 0 => Err(error!(
                Request,
                "the generalized request has been {} already",
                if event == FREED { "freed" } else { "completed" }
            )),
            _ => {
                // SAFETY: the program has freed it, so nothing waits for it.
                drop(unsafe { handle.remove::<Request>("request") }?);
                self.release()
            }
        }
    }

    fn extra(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.extra_state)
    }

    fn release(&self) -> Result<()> {
        // SAFETY: the promise of `Callback`.
        let code = self.free.as_ref().map_or(A::SUCCESS, |free| unsafe { free.0(self.extra()) });
        code::verdict::<A>(code, "the free function of a generalized request")
    }
}

impl<A: Abi> Activity for Generalized<A> {
    fn is_complete(&self) -> bool {
        self.events.load(Ordering::Acquire) & COMPLETED != 0
    }

    fn outcome(&self) -> Result<raw::Status> {
        let mut status = MaybeUninit::<A::Status>::zeroed();
        // SAFETY: any bits make a status, and the promise of `Callback`.
        let (code, fields) = unsafe {
            Status::<A>::convert(status.as_mut_ptr(), "status")?.set(raw::Status::EMPTY);
            let code = self.query.as_ref().map_or(A::SUCCESS, |query| query.0(self.extra(), status.as_mut_ptr()));
            (code, status.assume_init_ref().get())
        };
        code::verdict::<A>(code, "the query function of a generalized request")?;
        // Whatever numbers the program has set come back as they are.
        let (source, tag) = (Source::Rank(fields.source.into()), Some(fields.tag as u32));
        Ok(raw::Status { source, tag, len: fields.len as usize, cancelled: fields.cancelled })
    }

    fn finish(&self) -> Result<raw::Status> {
        let outcome = self.outcome();
        self.release().and(outcome)
    }

    fn cancel(&self) -> Result<()> {
        // SAFETY: the promise of `Callback`.
        let code = self
            .cancel
            .as_ref()
            .map_or(A::SUCCESS, |cancel| unsafe { cancel.0(self.extra(), self.is_complete().into()) });
        code::verdict::<A>(code, "the cancel function of a generalized request")
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Grequest_start`.
    pub fn grequest_start(
        query: Option<Callback<QueryFunction<A>>>,
        free: Option<Callback<FreeFunction>>,
        cancel: Option<Callback<CancelFunction>>,
        extra_state: *mut c_void,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        let generalized =
            Generalized::<A> { query, free, cancel, extra_state: extra_state.expose_provenance(), events: 0.into() };
        Handle::insert(Request::custom(Arc::new(generalized), None)).map(|handle| request.set(handle))
    }

    /// `MPI_Grequest_complete`.
    pub fn grequest_complete(request: Handle<A>) -> Result<()> {
        // SAFETY: it is not freed before it is complete, and a wait only reads it until then.
        let generalized = unsafe { request.get::<Request>("request") }?.activity::<Generalized<A>>();
        let generalized = generalized.ok_or_else(|| error!(Request, "the request is not from MPI_Grequest_start"))?;
        // Another thread may end MPI as soon as it sees the completion.
        let _wakes_the_waiters = raw::runtime()?.chore();
        generalized.note(COMPLETED, request)
    }
}
