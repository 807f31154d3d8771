//! The most frequent functions with their usual arguments: a predefined type without gaps, and a rank that is named. Whatever
//! else comes, be it valid or not, gives `None` and goes the general way, so no error is built here.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{self, Comm, Run};

use crate::argument::{Integer, Out};
use crate::calls::Win;
use crate::status::Status;
use crate::{Abi, Argument, Handle};

/// The shortcuts of the ABI `A`, named as in [`Calls`](crate::Calls).
pub struct Shortcuts<A>(PhantomData<A>);

/// A negative rank or tag becomes one that is too large.
///
/// # Safety
/// As for [`Argument::convert`], for each argument.
#[expect(clippy::missing_safety_doc, reason = "the contract is stated once, on the block")]
impl<A: Abi> Shortcuts<A> {
    /// `MPI_Send`.
    #[inline(always)]
    pub unsafe fn send(
        buf: *const c_void,
        count: impl Integer,
        datatype: Handle<A>,
        dest: i32,
        tag: i32,
        comm: Handle<A>,
    ) -> Option<Result<()>> {
        // SAFETY: the caller's promise.
        unsafe { Self::comm(comm)?.send_run(Self::run(buf, count, datatype)?, dest as u32, tag as u32) }
    }

    /// `MPI_Isend`.
    #[inline(always)]
    pub unsafe fn isend(
        buf: *const c_void,
        count: impl Integer,
        datatype: Handle<A>,
        dest: i32,
        tag: i32,
        comm: Handle<A>,
        request: *mut Handle<A>,
    ) -> Option<Result<()>> {
        // SAFETY: the caller's promise.
        unsafe {
            let (out, run) = (Out::new(request, "request")?, Self::run(buf, count, datatype)?);
            Some(out.set_request(Self::comm(comm)?.start_send_run(run, dest as u32, tag as u32)?))
        }
    }

    /// `MPI_Recv`.
    #[inline(always)]
    pub unsafe fn recv(
        buf: *mut c_void,
        count: impl Integer,
        datatype: Handle<A>,
        source: i32,
        tag: i32,
        comm: Handle<A>,
        status: *mut A::Status,
    ) -> Option<Result<()>> {
        (!status.is_null() || A::STATUS_IGNORE == 0).then_some(())?;
        // SAFETY: the caller's promise.
        unsafe {
            let (status, run) = (Status::<A>::convert(status, "status").ok()?, Self::run(buf, count, datatype)?);
            Some(status.report(Self::comm(comm)?.receive_run(run, source as u32, Self::filter(tag))?))
        }
    }

    /// `MPI_Irecv`.
    #[inline(always)]
    pub unsafe fn irecv(
        buf: *mut c_void,
        count: impl Integer,
        datatype: Handle<A>,
        source: i32,
        tag: i32,
        comm: Handle<A>,
        request: *mut Handle<A>,
    ) -> Option<Result<()>> {
        // SAFETY: the caller's promise.
        unsafe {
            let (out, run) = (Out::new(request, "request")?, Self::run(buf, count, datatype)?);
            let (comm, source) = (Self::comm(comm)?, u32::try_from(source).ok()?);
            out.set(Handle::insert_with(
                #[inline(always)]
                || comm.start_receive_run(run, source, Self::filter(tag)),
            )?);
        }
        Some(Ok(()))
    }

    /// `MPI_Put`.
    #[inline(always)]
    pub unsafe fn put<N: Integer>(
        origin: *const c_void,
        origin_count: N,
        origin_type: Handle<A>,
        rank: i32,
        displacement: isize,
        count: N,
        datatype: Handle<A>,
        win: Handle<A>,
    ) -> Option<Result<()>> {
        raw::running().filter(|_| origin_count.widen() == count.widen() && origin_type.bits() == datatype.bits())?;
        let run = Self::run(origin, count, datatype)?;
        // SAFETY: the caller's promise.
        unsafe { win.find::<Win>()?.as_ref().put_run(run, rank as u32, displacement) }
    }

    /// Without elements any address will do.
    #[inline(always)]
    fn run(address: *const c_void, count: impl Integer, datatype: Handle<A>) -> Option<Run> {
        let count = i32::try_from(count.widen()).ok().and_then(|count| usize::try_from(count).ok())?;
        let (len, is_address) = (count * datatype.plain_size()?, !address.is_null() && address.addr() != A::IN_PLACE);
        (is_address || len == 0).then_some(Run { address: address.cast_mut().cast(), len })
    }

    #[inline(always)]
    fn filter(tag: i32) -> Option<u32> {
        (tag != A::ANY_TAG).then_some(tag as u32)
    }

    /// # Safety
    /// No other thread frees it meanwhile.
    #[inline(always)]
    unsafe fn comm<'a>(comm: Handle<A>) -> Option<&'a Comm> {
        let runtime = raw::running()?;
        // SAFETY: the caller's promise.
        Some(if comm.is(A::COMM_WORLD) { runtime.world() } else { unsafe { comm.find::<Arc<Comm>>()?.as_ref() } })
    }
}
