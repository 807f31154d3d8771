//! Reduction operations, and their check against a datatype.

pub use ironrail_collectives::SharedFunction;
use ironrail_collectives::{self as collectives, Library, Reduction};
use ironrail_datatype::{Datatype, Operator};

use super::Data;
use super::collective::check_vectors;
use crate::error::{Error, Result, error};

/// `function(input, inout, count)` sets `inout[i] = input[i] op inout[i]` for `count` elements.
pub type UserFunction<'a> = dyn Fn(*const u8, *mut u8, usize) + 'a;

/// How a reduction combines elements.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// One of the standard's. Beyond the standard, it applies to each value of a derived type that has only one kind.
    Predefined(Operator),
    /// The program's. It must be associative and need not commute: ranks are always combined in order. It is called
    /// on the thread that called the reduction, and must not unwind.
    User(&'a UserFunction<'a>),
    /// The same, for a collective that does not block. It is called on any thread of the program's that is in MPI.
    Shared(&'a SharedFunction),
}

impl<'a> Operation<'a> {
    #[inline]
    pub(super) fn on(self, datatype: &'a Datatype, library: &Library) -> Result<Reduction<'a>> {
        let operation = match self {
            Operation::User(function) => collectives::Operation::User(function),
            Operation::Shared(function) => collectives::Operation::Shared(function),
            Operation::Predefined(operator) => {
                let primitive = datatype.as_primitive().or_else(|| datatype.sole_primitive());
                let kernel = primitive.and_then(|primitive| library.kernel(operator, primitive));
                collectives::Operation::Predefined(kernel.ok_or_else(|| undefined(operator, datatype))?)
            }
        };
        Ok(Reduction { datatype, operation })
    }
}

#[cold]
#[inline(never)]
fn undefined(operator: Operator, datatype: &Datatype) -> Error {
    let (name, types) = match operator {
        Operator::Max => ("MPI_MAX", "integers and reals"),
        Operator::Min => ("MPI_MIN", "integers and reals"),
        Operator::Sum => ("MPI_SUM", "integers, reals and complex numbers"),
        Operator::Product => ("MPI_PROD", "integers, reals and complex numbers"),
        Operator::LogicalAnd => ("MPI_LAND", "integers and logicals"),
        Operator::LogicalOr => ("MPI_LOR", "integers and logicals"),
        Operator::LogicalXor => ("MPI_LXOR", "integers and logicals"),
        Operator::BitAnd => ("MPI_BAND", "integers and bytes"),
        Operator::BitOr => ("MPI_BOR", "integers and bytes"),
        Operator::BitXor => ("MPI_BXOR", "integers and bytes"),
        Operator::MaxLoc => ("MPI_MAXLOC", "pairs such as MPI_DOUBLE_INT"),
        Operator::MinLoc => ("MPI_MINLOC", "pairs such as MPI_DOUBLE_INT"),
        _ => ("the operation", "other types"),
    };
    match datatype.sole_primitive() {
        Some(primitive) => error!(Op, "{name} is not defined on elements of type {primitive:?}; it applies to {types}"),
        None => error!(Op, "{name} needs a datatype that holds values of just one type; for others, use MPI_Op_create"),
    }
}

/// `MPI_Reduce_local`: `inout[i] = input[i] op inout[i]`.
///
/// # Safety
/// See [Memory](super#memory). `input` has the count and the type of `inout`.
pub unsafe fn reduce_local(input: *const u8, inout: Data<'_>, operation: Operation<'_>) -> Result<()> {
    check_vectors(Some(input), inout)?;
    let library = super::runtime().map_or_else(|_| Library::plain(), |runtime| runtime.library.clone());
    match (operation.on(inout.datatype, &library)?.operation, inout.count as usize) {
        (_, 0) => {}
        // SAFETY: the caller's promise.
        (collectives::Operation::Predefined(kernel), count) => unsafe {
            kernel.combine_as(inout.datatype, input, inout.address, inout.address, count)
        },
        (collectives::Operation::User(function), count) => function(input, inout.address, count),
        (collectives::Operation::Shared(function), count) => function(input, inout.address, count),
    }
    Ok(())
}
