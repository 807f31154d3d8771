//! Puts, gets and accumulates: their arguments, and the checks that need no knowledge of the target.

use std::ptr;

use ironrail_datatype::{Buffer, Datatype, Primitive};
use ironrail_onesided::{self as onesided, Place, Update};
use ironrail_trace::{self as trace, Call, Span};
use ironrail_transport as transport;

use super::{Accumulation, Window};
use crate::error::{Error, Result, error};
use crate::raw::{Data, Destination, Request, Run};

/// `count` elements of `datatype` in a rank's window, as the program gave them.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Whose window.
    pub rank: Destination,
    /// Where the first element is, in that rank's units; or its address, if the window is dynamic.
    pub displacement: isize,
    /// The number of elements.
    pub count: i64,
    /// The layout of one element.
    pub datatype: &'a Datatype,
}

/// What is done to a [`Target`].
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// `MPI_Put`, from this memory.
    Put(Data<'a>),
    /// `MPI_Get`, into this memory.
    Get(Data<'a>),
    /// `MPI_Accumulate`, from this memory.
    Accumulate(Data<'a>, Accumulation),
    /// `MPI_Get_accumulate` and `MPI_Fetch_and_op`.
    Fetch {
        /// The operands, which [`Accumulation::NoOp`] ignores.
        origin: Data<'a>,
        /// Where the old values go.
        result: Data<'a>,
        /// What is done to them.
        operation: Accumulation,
    },
    /// `MPI_Compare_and_swap`. Each is the address of one value of the target's type, which is predefined.
    CompareAndSwap {
        /// What is stored.
        new: *const u8,
        /// What must be there for that.
        expected: *const u8,
        /// Where the old value goes.
        result: *mut u8,
    },
}

/// An [`Access`] that has been checked.
enum Checked {
    Put(Buffer),
    Get(Buffer),
    Update(Update),
}

impl Window {
    /// Starts an access, which a later synchronisation completes.
    ///
    /// # Safety
    /// See [Memory](crate::raw#memory).
    #[inline(always)]
    pub unsafe fn access(&self, access: Access<'_>, target: Target<'_>) -> Result<()> {
        let _span = self.trace(access, target);
        let (access, place) = (access.checked(target)?, self.place(target)?);
        let Some(place) = place else { return self.check_null_epoch(false) };
        // SAFETY: the caller's promise.
        unsafe {
            match access {
                Checked::Put(origin) => self.inner.put(origin, place),
                Checked::Get(origin) => self.inner.get(origin, place),
                Checked::Update(update) => self.inner.update(&update, place),
            }
        }
        .map_err(Error::onesided)
    }

    /// `MPI_Put` of one run to as many bytes, if that is plainly allowed. `None` if nothing has been done.
    ///
    /// # Safety
    /// See [Memory](crate::raw#memory).
    #[inline(always)]
    pub unsafe fn put_run(&self, run: Run, rank: u32, displacement: isize) -> Option<Result<()>> {
        (!trace::is_on()).then_some(())?;
        let place =
            Place { rank: transport::Rank(rank), displacement, layout: Buffer::bytes(ptr::null_mut(), run.len) };
        // SAFETY: the caller's promise.
        Some(unsafe { self.inner.put_run(run.buffer(), place) }?.map_err(Error::onesided))
    }

    /// Starts an access in a passive epoch. Its request completes when this rank's memory is no longer in use.
    ///
    /// # Safety
    /// See [Memory](crate::raw#memory).
    #[inline(always)]
    pub unsafe fn start_access(&self, access: Access<'_>, target: Target<'_>) -> Result<Request> {
        let _span = self.trace(access, target);
        let (access, place) = (access.checked(target)?, self.place(target)?);
        let Some(place) = place else { return self.check_null_epoch(true).map(|()| Request::immediate()) };
        // SAFETY: the caller's promise.
        let started: Result<transport::Request, Box<onesided::Error>> = unsafe {
            match access {
                Checked::Put(origin) => self.inner.start_put(origin, place),
                Checked::Get(origin) => self.inner.start_get(origin, place),
                Checked::Update(update) => self.inner.start_update(&update, place),
            }
        };
        Ok(Request::of_send(started.map_err(Error::onesided)?, self.comm.id))
    }

    #[inline(always)]
    fn trace(&self, access: Access<'_>, target: Target<'_>) -> Span {
        let mut span = trace::enter(match access {
            Access::Put(_) => Call::Put,
            Access::Get(_) | Access::Fetch { operation: Accumulation::NoOp, .. } => Call::Get,
            Access::Accumulate(..) => Call::Accumulate,
            Access::Fetch { .. } => Call::Get_accumulate,
            Access::CompareAndSwap { .. } => Call::Compare_and_swap,
        });
        if let (true, Destination::Rank(rank), Ok(count)) = (span.is_recorded(), target.rank, target.count.try_into()) {
            span.moves(self.comm.peer(rank), target.datatype.size().saturating_mul(count));
        }
        span
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn place(&self, Target { rank, displacement, count, datatype }: Target<'_>) -> Result<Option<Place>> {
        // A negative count becomes one too large for any type.
        let layout = Buffer::new(ptr::null_mut(), count as usize, datatype).map_err(|_| bad_count(count, datatype))?;
        Ok(self.checked(rank)?.map(|rank| Place { rank, displacement, layout }))
    }
}

impl Access<'_> {
    #[inline(always)]
    fn checked(self, target: Target<'_>) -> Result<Checked> {
        let update = match self {
            Access::Put(origin) => return origin.buffer().map(Checked::Put),
            Access::Get(origin) => return origin.buffer().map(Checked::Get),
            Access::Accumulate(_, Accumulation::NoOp) => return Err(nothing_to_accumulate()),
            Access::Accumulate(origin, operation) => {
                Update::accumulate(origin.buffer()?, primitive(target, [origin])?, operation)
            }
            Access::Fetch { result, operation: operation @ Accumulation::NoOp, .. } => {
                Update::fetching(Buffer::EMPTY, result.buffer()?, primitive(target, [result])?, operation)
            }
            Access::Fetch { origin, result, operation } => {
                Update::fetching(origin.buffer()?, result.buffer()?, primitive(target, [origin, result])?, operation)
            }
            Access::CompareAndSwap { new, expected, result } => {
                for address in [new, expected, result] {
                    Data::new(address, 1, target.datatype).buffer()?;
                }
                Update::compare_and_swap(new, expected, result, primitive(target, [])?)
            }
        };
        update.map(Checked::Update).map_err(Error::onesided)
    }
}

/// The one predefined type that an accumulate's datatypes are all made of.
#[inline(always)]
fn primitive<const N: usize>(target: Target<'_>, local: [Data<'_>; N]) -> Result<Primitive> {
    match target.datatype.sole_primitive() {
        sole @ Some(primitive) if local.iter().all(|data| data.datatype.sole_primitive() == sole) => Ok(primitive),
        _ => common_primitive(Data::new(ptr::null(), target.count, target.datatype), &local),
    }
}

/// Types without data agree with any, and C's `long` with the other integers of its size.
#[cold]
#[inline(never)]
fn common_primitive(target: Data<'_>, local: &[Data<'_>]) -> Result<Primitive> {
    let mut common = None;
    for data in [&target].into_iter().chain(local).filter(|data| data.count != 0 && data.datatype.size() != 0) {
        let primitive = match data.datatype.sole_primitive() {
            Some(Primitive::Long) => Primitive::I64,
            Some(Primitive::UnsignedLong) => Primitive::U64,
            Some(primitive) => primitive,
            None => return Err(error!(Type, "an accumulate needs datatypes that hold values of just one type")),
        };
        if let Some(other) = common.replace(primitive).filter(|&other| other != primitive) {
            return Err(error!(
                Type,
                "the datatypes of an accumulate hold values of type {other:?} and {primitive:?}; they must be the same"
            ));
        }
    }
    // Nothing is touched, so any type that the operation is likely to know will do.
    Ok(common.or(target.datatype.sole_primitive()).unwrap_or(Primitive::I32))
}

#[cold]
#[inline(never)]
fn nothing_to_accumulate() -> Error {
    error!(Op, "MPI_NO_OP is only for the calls that fetch, such as MPI_Get_accumulate")
}

#[cold]
#[inline(never)]
fn bad_count(count: i64, datatype: &Datatype) -> Error {
    match usize::try_from(count).map(|count| datatype.span(count)) {
        Ok(Err(overflow)) => error!(Count, "at the target, {overflow}"),
        _ => error!(Count, "target_count {count} is negative; a count is 0 or more"),
    }
}
