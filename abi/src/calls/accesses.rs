//! Puts, gets and accumulates.

use ironrail::raw::{Access, Accumulation, Data, Destination, Target};
use ironrail::{Error, Result};

use super::reductions::Op;
use super::windows::Win;
use crate::argument::{Address, Out};
use crate::handle::{DeferredType, Type};
use crate::{Abi, Argument, Calls, Handle};

impl<A: Abi> Argument<A, Handle<A>> for Accumulation {
    #[inline(always)]
    unsafe fn convert(op: Handle<A>, name: &'static str) -> Result<Self> {
        #[cold]
        fn not_predefined(name: &str) -> Error {
            error!(Op, "{name} is from MPI_Op_create; a window takes only the predefined operations")
        }
        match op {
            _ if op.is(A::REPLACE) => Ok(Accumulation::Replace),
            _ if op.is(A::NO_OP) => Ok(Accumulation::NoOp),
            // SAFETY: the caller's promise.
            _ => match unsafe { Op::convert(op, name) }? {
                Op::Predefined(operator) => Ok(Accumulation::Reduce(operator)),
                Op::User(_) => Err(not_predefined(name)),
            },
        }
    }
}

/// Defines a call and its request form, from the parameters before the target's and after them.
macro_rules! accesses {
    ($($plain:ident, $requested:ident: ($($before:ident: $early:ty),*), ($($after:ident: $late:ty),*) => $access:expr;)*) => {
        impl<A: Abi> Calls<A> {$(
            #[doc = concat!("`MPI_", stringify!($plain), "`.")]
            #[inline(always)]
            pub fn $plain(
                $($before: $early,)*
                rank: Destination,
                displacement: isize,
                count: i64,
                datatype: Type,
                $($after: $late,)*
                win: &Win,
            ) -> Result<()> {
                let (access, target) = ($access, Target { rank, displacement, count, datatype: datatype.layout });
                // SAFETY: the promise of `Address`.
                unsafe { win.access(access, target) }
            }

            #[doc = concat!("`MPI_", stringify!($requested), "`.")]
            pub fn $requested(
                $($before: $early,)*
                rank: Destination,
                displacement: isize,
                count: i64,
                datatype: Type,
                $($after: $late,)*
                win: &Win,
                request: Out<Handle<A>>,
            ) -> Result<()> {
                let (access, target) = ($access, Target { rank, displacement, count, datatype: datatype.layout });
                // SAFETY: the promise of `Address`.
                request.set_request(unsafe { win.start_access(access, target) }?)
            }
        )*}
    };
}

accesses! {
    put, rput: (origin: Address<A>, origin_count: i64, origin_type: Type), ()
        => Access::Put(origin.data(origin_count, origin_type)?);
    get, rget: (origin: Address<A>, origin_count: i64, origin_type: Type), ()
        => Access::Get(origin.data(origin_count, origin_type)?);
    accumulate, raccumulate: (origin: Address<A>, origin_count: i64, origin_type: Type), (op: Accumulation)
        => Access::Accumulate(origin.data(origin_count, origin_type)?, op);
    get_accumulate, rget_accumulate:
        (
            origin: Address<A>, origin_count: i64, origin_type: DeferredType<A>,
            result: Address<A>, result_count: i64, result_type: Type
        ),
        (op: Accumulation)
        => fetch(|| origin.data(origin_count, origin_type.get()?), result.data(result_count, result_type)?, op)?;
}

impl<A: Abi> Calls<A> {
    /// `MPI_Fetch_and_op`.
    #[inline(always)]
    pub fn fetch_and_op(
        origin: Address<A>,
        result: Address<A>,
        datatype: Type,
        rank: Destination,
        displacement: isize,
        op: Accumulation,
        win: &Win,
    ) -> Result<()> {
        let access = fetch(|| origin.data(1, datatype), result.data(1, datatype)?, op)?;
        // SAFETY: the promise of `Address`.
        unsafe { win.access(access, one_value(rank, displacement, datatype)?) }
    }

    /// `MPI_Compare_and_swap`.
    #[inline(always)]
    pub fn compare_and_swap(
        origin: Address<A>,
        compare: Address<A>,
        result: Address<A>,
        datatype: Type,
        rank: Destination,
        displacement: isize,
        win: &Win,
    ) -> Result<()> {
        let (new, expected, result) = (origin.of(1)?, compare.of(1)?, result.of(1)?.cast_mut());
        let target = one_value(rank, displacement, datatype)?;
        // SAFETY: the promise of `Address`.
        unsafe { win.access(Access::CompareAndSwap { new, expected, result }, target) }
    }
}

/// With `MPI_NO_OP`, the origin's arguments may be anything.
#[inline(always)]
fn fetch<'a>(origin: impl FnOnce() -> Result<Data<'a>>, result: Data<'a>, op: Accumulation) -> Result<Access<'a>> {
    let origin = if matches!(op, Accumulation::NoOp) { result } else { origin()? };
    Ok(Access::Fetch { origin, result, operation: op })
}

#[inline(always)]
fn one_value(rank: Destination, displacement: isize, datatype: Type<'_>) -> Result<Target<'_>> {
    #[cold]
    fn derived(handle: u32) -> Error {
        error!(Type, "datatype is {handle:#x}, which is derived; this call takes only a predefined one")
    }
    match datatype.layout.as_primitive() {
        Some(_) => Ok(Target { rank, displacement, count: 1, datatype: datatype.layout }),
        None => Err(derived(datatype.handle)),
    }
}
