//! Reductions, and their operations.

use std::ffi::c_void;
use std::sync::Arc;

use ironrail::raw::{self, Data, Operation, Operator, Role, Root, SharedFunction};
use ironrail::{Error, ErrorClass, Result};

use super::collectives::of_rank;
use crate::argument::{Address, Array, Callback, Deferred, Integer, Out};
use crate::handle::{DeferredType, KeptType, Type};
use crate::{Abi, Argument, Calls, Handle};

type UserFunction<A, N> = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut N, *mut Handle<A>);
type Combine = dyn Fn(*const u8, *mut u8, usize, Type) + Send + Sync;

/// An operation of the program's.
pub struct UserOperation {
    combine: Arc<Combine>,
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
    /// Calls `reduce` with this operation, bound to `datatype`. Unless the call blocks, the operation outlives both handles.
    #[inline(always)]
    fn on<A: Abi>(self, datatype: Type, blocks: bool, reduce: impl FnOnce(Operation) -> Result<()>) -> Result<()> {
        /// Only this layer knows what the program calls the type.
        #[cold]
        fn name_type<A: Abi>(error: Error, datatype: Type) -> Error {
            match Handle::<A>::new(datatype.handle).name().filter(|_| error.class() == ErrorClass::Op) {
                Some(name) => error!(Op, "datatype is {name}: {}", error.message()),
                None => error,
            }
        }
        let (bound, shared): (_, SharedFunction);
        let operation = match self {
            Op::Predefined(operator) => Operation::Predefined(operator),
            Op::User(user) if blocks => {
                bound = move |input, inout, count| (user.combine)(input, inout, count, datatype);
                Operation::User(&bound)
            }
            Op::User(user) => {
                let (combine, kept) = (user.combine.clone(), KeptType::new::<A>(datatype));
                shared = Arc::new(move |input, inout, count| kept.lend::<A>(|it| combine(input, inout, count, it)));
                Operation::Shared(&shared)
            }
        };
        reduce(operation).map_err(|error| name_type::<A>(error, datatype))
    }
}

collectives! {
    allreduce, iallreduce, allreduce_init(
        sendbuf: Address<A>, recvbuf: Address<A>, count: i64, datatype: Type, op: Op
    ) |call| {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        op.on::<A>(datatype, call.is_blocking(), |op| call.allreduce(send, receive, op))
    }

    scan, iscan, scan_init(sendbuf: Address<A>, recvbuf: Address<A>, count: i64, datatype: Type, op: Op) |call| {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        op.on::<A>(datatype, call.is_blocking(), |op| call.scan(send, receive, op))
    }

    exscan, iexscan, exscan_init(sendbuf: Address<A>, recvbuf: Address<A>, count: i64, datatype: Type, op: Op) |call| {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.data(count, datatype)?);
        op.on::<A>(datatype, call.is_blocking(), |op| call.exscan(send, receive, op))
    }

    reduce, ireduce, reduce_init(
        sendbuf: Address<A>, recvbuf: Address<A>, count: i64, datatype: DeferredType<A>, op: Deferred<Op>, root: Root
    ) |call| {
        let role = call.role(root)?;
        if role == Role::Bystander {
            return call.reduce(None, Data::NONE, Operation::Predefined(Operator::BitOr), root);
        }
        let (datatype, output) = (datatype.get()?, if role.has_all() { recvbuf.of(count)? } else { std::ptr::null() });
        let (send, receive) = (sendbuf.unless_in_place(), Data::new(output, count, datatype.layout));
        op.0?.on::<A>(datatype, call.is_blocking(), |op| call.reduce(send, receive, op, root))
    }

    reduce_scatter_block, ireduce_scatter_block, reduce_scatter_block_init(
        sendbuf: Address<A>, recvbuf: Address<A>, count: i64, datatype: Type, op: Op
    ) |call| {
        let (send, receive) = (sendbuf.unless_in_place(), recvbuf.of(count)?.cast_mut());
        op.on::<A>(datatype, call.is_blocking(), |op| call.reduce_scatter(send, receive, |_| count, datatype.layout, op))
    }

    reduce_scatter, ireduce_scatter, reduce_scatter_init(
        sendbuf: Address<A>, recvbuf: Address<A>, recvcounts: Array<impl Integer>, datatype: Type, op: Op
    ) |call| {
        let receive = recvbuf.of(of_rank(&recvcounts, call.comm().rank() as usize)?.widen())?.cast_mut();
        let counts = recvcounts.cells(call.comm().size() as usize)?;
        let (send, count_of) = (sendbuf.unless_in_place(), |rank: usize| counts[rank].get().widen());
        op.on::<A>(datatype, call.is_blocking(), |op| call.reduce_scatter(send, receive, count_of, datatype.layout, op))
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Reduce_local`.
    pub fn reduce_local(inbuf: Address<A>, inoutbuf: Address<A>, count: i64, datatype: Type, op: Op) -> Result<()> {
        let (input, inout) = (inbuf.of(count)?, inoutbuf.data(count, datatype)?);
        // SAFETY: the promise of `Address`.
        op.on::<A>(datatype, true, |op| unsafe { raw::reduce_local(input, inout, op) })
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
        op.set(Handle::insert(UserOperation { combine: Arc::new(combine), is_commutative: commute })?);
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
        let is_reduction = !op.is(A::REPLACE) && !op.is(A::NO_OP);
        // SAFETY: the standard lets no call free an operation while it is used.
        let op = is_reduction.then(|| unsafe { Op::convert(op, "op") }).transpose()?;
        let is_commutative =
            matches!(op, Some(Op::Predefined(_) | Op::User(UserOperation { is_commutative: true, .. })));
        commute.set(is_commutative.into());
        Ok(())
    }
}
