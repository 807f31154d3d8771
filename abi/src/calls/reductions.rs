//! Reductions, and their operations.

use std::ffi::c_void;

use ironrail::raw::{self, Comm, Data, Operation, Operator};
use ironrail::{Error, ErrorClass, Result};

use super::collectives::of_rank;
use crate::argument::{Address, Array, Callback, Integer, Out};
use crate::handle::Type;
use crate::{Abi, Argument, Calls, Handle};

type UserFunction<A, N> = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut N, *mut Handle<A>);
type Combine = dyn Fn(*const u8, *mut u8, usize, Type) + Send + Sync;

/// An operation of the program's.
pub struct UserOperation {
    combine: Box<Combine>,
    is_commutative: bool,
}

/// An operation.
pub enum Op<'a> {
    /// One of the standard's reductions.
    Predefined(Operator),
    /// The program's.
    User(&'a UserOperation),
}

impl<A: Abi> Argument<A, Handle<A>> for Op<'_> {
    #[inline(always)]
    unsafe fn convert(op: Handle<A>, name: &'static str) -> Result<Self> {
        let operators = const {
            [
                (A::SUM, Operator::Sum),
                (A::MAX, Operator::Max),
                (A::MIN, Operator::Min),
                (A::PROD, Operator::Product),
                (A::LAND, Operator::LogicalAnd),
                (A::LOR, Operator::LogicalOr),
                (A::LXOR, Operator::LogicalXor),
                (A::BAND, Operator::BitAnd),
                (A::BOR, Operator::BitOr),
                (A::BXOR, Operator::BitXor),
                (A::MAXLOC, Operator::MaxLoc),
                (A::MINLOC, Operator::MinLoc),
            ]
        };
        match operators.iter().find(|&&(bits, _)| op.is(bits)) {
            Some(&(_, operator)) => Ok(Op::Predefined(operator)),
            // SAFETY: the caller's promise.
            None => unsafe { op.get(name) }.map(Op::User),
        }
    }
}

impl Op<'_> {
    /// Calls `reduce` with this operation, bound to `datatype`.
    #[inline(always)]
    fn on<A: Abi>(self, datatype: Type, reduce: impl FnOnce(Operation) -> Result<()>) -> Result<()> {
        /// Only this layer knows what the program calls the type.
        #[cold]
        fn name_type<A: Abi>(error: Error, datatype: Type) -> Error {
            match Handle::<A>::new(datatype.handle).name().filter(|_| error.class() == ErrorClass::Op) {
                Some(name) => error!(Op, "datatype is {name}: {}", error.message()),
                None => error,
            }
        }
        let bound;
        let operation = match self {
            Op::Predefined(operator) => Operation::Predefined(operator),
            Op::User(user) => {
                bound = move |input, inout, count| (user.combine)(input, inout, count, datatype);
                Operation::User(&bound)
            }
        };
        reduce(operation).map_err(|error| name_type::<A>(error, datatype))
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Allreduce`.
    #[inline(always)]
    pub fn allreduce(
        sendbuf: Address<A>,
        recvbuf: Address<A>,
        count: i64,
        datatype: Type,
        op: Op,
        comm: &Comm,
    ) -> Result<()> {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { comm.allreduce(send, receive, op) })
    }

    /// `MPI_Scan`.
    pub fn scan(
        sendbuf: Address<A>,
        recvbuf: Address<A>,
        count: i64,
        datatype: Type,
        op: Op,
        comm: &Comm,
    ) -> Result<()> {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { comm.scan(send, receive, op) })
    }

    /// `MPI_Exscan`.
    pub fn exscan(
        sendbuf: Address<A>,
        recvbuf: Address<A>,
        count: i64,
        datatype: Type,
        op: Op,
        comm: &Comm,
    ) -> Result<()> {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { comm.exscan(send, receive, op) })
    }

    /// `MPI_Reduce_scatter_block`.
    pub fn reduce_scatter_block(
        sendbuf: Address<A>,
        recvbuf: Address<A>,
        count: i64,
        datatype: Type,
        op: Op,
        comm: &Comm,
    ) -> Result<()> {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { comm.reduce_scatter_block(send, receive, op) })
    }

    /// `MPI_Reduce`.
    pub fn reduce(
        sendbuf: Address<A>,
        recvbuf: Address<A>,
        count: i64,
        datatype: Type,
        op: Op,
        root: i64,
        comm: &Comm,
    ) -> Result<()> {
        let output = if comm.is_root(root)? { recvbuf.of(count)? } else { std::ptr::null() };
        let (send, receive) = (sendbuf.unless_in_place(), Data::new(output, count, datatype.layout));
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { comm.reduce(send, receive, op, root) })
    }

    /// `MPI_Reduce_scatter`.
    pub fn reduce_scatter(
        sendbuf: Address<A>,
        recvbuf: Address<A>,
        recvcounts: Array<impl Integer>,
        datatype: Type,
        op: Op,
        comm: &Comm,
    ) -> Result<()> {
        let receive = recvbuf.of(of_rank(&recvcounts, comm.rank() as usize)?.widen())?.cast_mut();
        // SAFETY: the array has a count for each rank.
        let counts = unsafe { recvcounts.cells(comm.size() as usize) }?;
        let (send, count_of) = (sendbuf.unless_in_place(), |rank: usize| counts[rank].get().widen());
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { comm.reduce_scatter(send, receive, count_of, datatype.layout, op) })
    }

    /// `MPI_Reduce_local`.
    pub fn reduce_local(inbuf: Address<A>, inoutbuf: Address<A>, count: i64, datatype: Type, op: Op) -> Result<()> {
        let (input, inout) = (inbuf.of(count)?, inoutbuf.data(count, datatype)?);
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, |op| unsafe { raw::reduce_local(input, inout, op) })
    }

    /// `MPI_Op_create`. A vector longer than `N` can count reaches the function in pieces.
    pub fn op_create<N: Integer>(
        user_fn: Callback<UserFunction<A, N>>,
        commute: bool,
        op: Out<Handle<A>>,
    ) -> Result<()> {
        let combine = move |input: *const u8, inout: *mut u8, count: usize, datatype: Type| {
            for first in (0..count).step_by(N::MAX) {
                let offset = first as isize * datatype.layout.extent();
                let Ok(mut len) = N::try_from((count - first).min(N::MAX) as i64) else { unreachable!("it fits") };
                let (input, inout) = (input.wrapping_offset(offset), inout.wrapping_offset(offset));
                // SAFETY: the promise of `Callback`, and both vectors have `len` elements from here on.
                unsafe {
                    user_fn.0(input.cast_mut().cast(), inout.cast(), &mut len, &mut Handle::new(datatype.handle))
                };
            }
        };
        op.set(Handle::insert(UserOperation { combine: Box::new(combine), is_commutative: commute })?);
        Ok(())
    }

    /// `MPI_Op_free`.
    pub fn op_free(op: Out<Handle<A>>) -> Result<()> {
        // SAFETY: the standard lets no call use an operation while it is freed.
        unsafe {
            if let Op::Predefined(_) = Op::convert(op.get(), op.name)? {
                return Err(op.get().permanent::<UserOperation>());
            }
            op.get().remove_found::<UserOperation>();
        }
        op.set(Handle::new(A::OP_NULL));
        Ok(())
    }

    /// `MPI_Op_commutative`.
    pub fn op_commutative(op: Handle<A>, commute: Out<i32>) -> Result<()> {
        // These two are for one-sided accumulates, and are no reductions.
        let is_commutative = !op.is(A::REPLACE) && !op.is(A::NO_OP)
// SAFETY: the standard lets no call free an operation while it is used.
&& !matches!(unsafe { Op::convert(op, "op") }?, Op::User(UserOperation { is_commutative: false, .. }));
        commute.set(is_commutative.into());
        Ok(())
    }
}
