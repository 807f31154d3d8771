//! `MPI_Status`.

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;

use ironrail::raw::{self, Source};
use ironrail::{Error, Result};

use crate::argument::null;
use crate::{Abi, Argument, code};

macro_rules! fortran_sentinels {
    ($($name:ident)*) => {$(
        /// Tells C where one of Fortran's sentinels is. The Fortran library sets it as it is loaded.
        #[unsafe(no_mangle)]
        static $name: AtomicPtr<i32> = AtomicPtr::new(ptr::null_mut());
    )*};
}
fortran_sentinels!(MPI_F_STATUS_IGNORE MPI_F_STATUSES_IGNORE MPI_F08_STATUS_IGNORE MPI_F08_STATUSES_IGNORE);

/// What a status holds, in any ABI.
#[derive(Clone, Copy, Debug)]
pub struct StatusFields {
    /// `MPI_SOURCE`.
    pub source: i32,
    /// `MPI_TAG`.
    pub tag: i32,
    /// `MPI_ERROR`.
    pub error: i32,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
    /// The packed bytes of the message.
    pub len: u64,
}

impl StatusFields {
    /// Sets all but the error.
    #[inline(always)]
    fn describe<A: Abi>(&mut self, status: raw::Status) {
        self.source = match status.source {
            Source::Rank(rank) => rank as i32,
            Source::Any => A::ANY_SOURCE,
            Source::Null => A::PROC_NULL,
        };
        self.tag = status.tag.map_or(A::ANY_TAG, |tag| tag as i32);
        (self.len, self.cancelled) = (status.len as u64, status.cancelled);
    }
}

/// How an ABI lays out a status. Every bit pattern is a valid one.
pub trait StatusLayout {
    /// Reads it.
    fn get(&self) -> StatusFields;
    /// Writes it.
    fn set(&mut self, fields: StatusFields);
}

/// A status of the program's, the first of an array of them, or the sentinel that asks for none.
pub struct Status<A: Abi> {
    pointer: Option<NonNull<A::Status>>,
    name: &'static str,
}

impl<A: Abi> Argument<A, *mut A::Status> for Status<A> {
    #[inline(always)]
    unsafe fn convert(pointer: *mut A::Status, name: &'static str) -> Result<Self> {
        const { assert!(A::STATUS_IGNORE == A::STATUSES_IGNORE) };
        let pointer = (pointer.addr() != A::STATUS_IGNORE).then(|| NonNull::new(pointer).ok_or_else(|| null(name)));
        Ok(Status { pointer: pointer.transpose()?, name })
    }
}

impl<A: Abi> Argument<A, *const A::Status> for StatusFields {
    #[inline]
    unsafe fn convert(pointer: *const A::Status, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise, and the status is only read.
        unsafe { Ok(Status::<A>::convert(pointer.cast_mut(), name)?.required()?.as_ref().get()) }
    }
}

impl<A: Abi> Status<A> {
    fn required(&self) -> Result<NonNull<A::Status>> {
        self.pointer.ok_or_else(|| error!(Arg, "{} is MPI_STATUS_IGNORE, but this call needs a real one", self.name))
    }

    /// Another status of the same array.
    ///
    /// # Safety
    /// The standard asks the array to be longer than `position`.
    #[inline(always)]
    pub(crate) unsafe fn at(&self, position: usize) -> Self {
        // SAFETY: the caller's promise.
        Status { pointer: self.pointer.map(|first| unsafe { first.add(position) }), name: self.name }
    }

    #[inline(always)]
    fn update(&self, change: impl FnOnce(&mut StatusFields)) {
        if let Some(mut pointer) = self.pointer {
            // SAFETY: the promise of `convert`.
            let status = unsafe { pointer.as_mut() };
            let mut fields = status.get();
            change(&mut fields);
            status.set(fields);
        }
    }

    /// Changes a status that may not be ignored.
    pub(crate) fn edit(&self, change: impl FnOnce(&mut StatusFields)) -> Result<()> {
        self.required().map(|_| self.update(change))
    }

    /// Sets all but the error field, which the standard leaves to the calls that complete several requests. An empty
    /// status has `MPI_SUCCESS` there.
    #[inline(always)]
    pub(crate) fn set(&self, status: raw::Status) {
        self.update(|fields| {
            fields.describe::<A>(status);
            if status.source == Source::Any {
                fields.error = A::SUCCESS;
            }
        });
    }

    pub(crate) fn set_error(&self, error: Option<&Error>) {
        self.update(|fields| fields.error = error.map_or(A::SUCCESS, |error| code::record::<A>(None, error)));
    }

    /// Sets the status of an operation, and passes its error on.
    #[inline(always)]
    pub(crate) fn report(&self, outcome: Result<raw::Status>) -> Result<()> {
        outcome.map(|status| self.set(status)).inspect_err(|error| self.set_failed(error))
    }

    #[cold]
    fn set_failed(&self, error: &Error) {
        self.update(|fields| fields.describe::<A>(raw::Status::of_error(error)));
    }
}
