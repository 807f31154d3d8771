//! The origin's side of an accumulate call.

use ironrail_datatype::{Buffer, Hold, Operator, Primitive};

use super::action::{Action, Effect};
use crate::{Class, Error, Result};

/// What an accumulate does to each element at the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Combines it with the origin's.
    Reduce(Operator),
    /// Overwrites it with the origin's.
    Replace,
    /// Leaves it as it is.
    NoOp,
}

/// An accumulate, get-accumulate, fetch-and-op or compare-and-swap, without its target.
///
/// Like a [`Buffer`], it owns neither memory nor datatypes. All of a call's types are made of one `primitive`.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub(super) action: Action,
    /// Empty if the action only reads.
    pub(super) origin: Buffer,
    pub(super) compare: Buffer,
    pub(super) result: Option<Buffer>,
}

impl Update {
    /// `MPI_Accumulate`.
    #[inline(always)]
    pub fn accumulate(origin: Buffer, primitive: Primitive, operation: Operation) -> Result<Update> {
        if operation == Operation::NoOp {
            return Err(Error::new(Class::Op, "MPI_NO_OP is only for calls that fetch; use MPI_Get_accumulate"));
        }
        Ok(Update { action: action(operation, primitive)?, origin, compare: Buffer::EMPTY, result: None })
    }

    /// `MPI_Get_accumulate` and `MPI_Fetch_and_op`. With [`Operation::NoOp`], `origin` is ignored.
    #[inline(always)]
    pub fn fetching(origin: Buffer, result: Buffer, primitive: Primitive, operation: Operation) -> Result<Update> {
        let origin = if operation == Operation::NoOp { Buffer::EMPTY } else { origin };
        if result.len() < origin.len() {
            return Err(short_result(origin.len(), result.len()));
        }
        Ok(Update { action: action(operation, primitive)?, origin, compare: Buffer::EMPTY, result: Some(result) })
    }

    /// `MPI_Compare_and_swap`, on one integer, logical or byte.
    #[inline(always)]
    pub fn compare_and_swap(
        new: *const u8,
        compare: *const u8,
        result: *mut u8,
        primitive: Primitive,
    ) -> Result<Update> {
        let takes = |operator| Action::new(Operation::Reduce(operator), primitive).is_some();
        if !(takes(Operator::BitAnd) || takes(Operator::LogicalAnd) || primitive == Primitive::Char) {
            return Err(incomparable(primitive));
        }
        let element = |at: *const u8| Buffer::bytes(at.cast_mut(), primitive.size());
        let action = Action { effect: Effect::CompareSwap, primitive };
        Ok(Update { action, origin: element(new), compare: element(compare), result: Some(element(result)) })
    }

    #[inline(always)]
    pub(crate) fn origin(&self) -> Buffer {
        self.origin
    }

    /// The packed bytes that it touches at the target.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.result.filter(|_| !self.action.writes()).unwrap_or(self.origin).len()
    }

    /// Whether [`len`](Self::len) is only the room for its result.
    #[inline(always)]
    pub(crate) fn only_reads(&self) -> bool {
        !self.action.writes()
    }

    /// # Safety
    /// The datatypes are alive.
    pub(crate) unsafe fn hold(&self) -> [Hold; 2] {
        // SAFETY: the caller's promise.
        [self.origin, self.result.unwrap_or(Buffer::EMPTY)].map(|buffer| unsafe { buffer.hold() })
    }
}

#[inline(always)]
fn action(operation: Operation, primitive: Primitive) -> Result<Action> {
    Action::new(operation, primitive).ok_or_else(|| inapplicable(operation, primitive))
}

#[cold]
fn inapplicable(operation: Operation, primitive: Primitive) -> Box<Error> {
    let Operation::Reduce(operator) = operation else { unreachable!("the others apply to all types") };
    let text =
        format!("the operator {operator:?} does not apply to elements of type {primitive:?}; choose one that does");
    Error::new(Class::Op, text)
}

#[cold]
fn incomparable(primitive: Primitive) -> Box<Error> {
    let text = format!(
        "compare-and-swap takes an integer, a logical or a byte, not {primitive:?}; pass its bits as an integer"
    );
    Error::new(Class::Type, text)
}

#[cold]
fn short_result(needed: usize, room: usize) -> Box<Error> {
    let text = format!("the update fetches {needed} bytes, but the result buffer holds {room}; pass a larger one");
    Error::new(Class::Truncated, text)
}
