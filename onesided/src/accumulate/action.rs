//! What an update does to each element.

use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

use ironrail_datatype::{Buffer, Kernel, Operator, Primitive, copy_short, kernel};

use super::Operation;

/// Room for one element of any primitive, packed or not.
pub(super) const ELEMENT: usize = 32;

type Element = MaybeUninit<[u8; ELEMENT]>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Reduce(Operator, Kernel),
    Replace,
    Read,
    CompareSwap,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Action {
    pub effect: Effect,
    pub primitive: Primitive,
}

/// The origin's side of some elements, packed. What the action does not use may dangle.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    pub operand: *const u8,
    pub compare: *const u8,
    /// Where the values from before go.
    pub old: Option<*mut u8>,
}

impl Operands {
    pub fn skip(self, len: usize) -> Operands {
        Operands { operand: self.operand.wrapping_add(len), old: self.old.map(|old| old.wrapping_add(len)), ..self }
    }
}

impl Action {
    /// `None` if the operator does not apply to the primitive.
    #[inline(always)]
    pub fn new(operation: Operation, primitive: Primitive) -> Option<Action> {
        let effect = match operation {
            // The standard allows only bitwise operators on bytes, but other libraries add them too, and programs rely on that.
            Operation::Reduce(operator) if primitive == Primitive::Byte => {
                Effect::Reduce(operator, kernel(operator, Primitive::U8)?)
            }
            Operation::Reduce(operator) => Effect::Reduce(operator, kernel(operator, primitive)?),
            Operation::Replace => Effect::Replace,
            Operation::NoOp => Effect::Read,
        };
        Some(Action { effect, primitive })
    }

    pub fn encode(self) -> [u8; 2] {
        let effect = match self.effect {
            Effect::Replace => 0,
            Effect::Read => 1,
            Effect::CompareSwap => 2,
            Effect::Reduce(operator, _) => {
                3 + Operator::ALL.iter().position(|&listed| listed == operator).expect("all are listed") as u8
            }
        };
        [effect, self.primitive as u8]
    }

    pub fn decode([effect, primitive]: [u8; 2]) -> Option<Action> {
        let primitive = *Primitive::ALL.get(usize::from(primitive))?;
        match effect {
            0 => Action::new(Operation::Replace, primitive),
            1 => Action::new(Operation::NoOp, primitive),
            2 => Some(Action { effect: Effect::CompareSwap, primitive }),
            _ => Action::new(Operation::Reduce(*Operator::ALL.get(usize::from(effect) - 3)?), primitive),
        }
    }

    pub fn writes(self) -> bool {
        !matches!(self.effect, Effect::Read)
    }

    /// Whether [`apply`](Self::apply), whose contract this has, would write.
    #[inline]
    pub unsafe fn changes(self, values: *const u8, compare: *const u8, len: usize) -> bool {
        match self.effect {
            // SAFETY: the caller's promise.
            Effect::CompareSwap => unsafe { libc::memcmp(values.cast(), compare.cast(), len) == 0 },
            _ => self.writes(),
        }
    }

    /// Applies the action to the `len` bytes of whole, packed elements at `values`.
    ///
    /// # Safety
    /// Nothing else uses `values` meanwhile. Each operand that the action needs has `len` bytes, apart from `values`. They
    /// are apart from each other too, unless `len <= ELEMENT`.
    #[inline(always)]
    pub unsafe fn apply(self, values: *mut u8, operands: Operands, len: usize) {
        // SAFETY: the caller's promise, and `kept` has room for `len` bytes where it is used.
        unsafe {
            match operands.old {
                None => self.change(values, operands, len),
                // Programs do pass one variable as both the result and an operand, though MPI forbids it.
                Some(old) if len <= ELEMENT => {
                    let mut kept = Element::uninit();
                    copy_short(values, kept.as_mut_ptr().cast(), len);
                    self.change(values, operands, len);
                    copy_short(kept.as_ptr().cast(), old, len);
                }
                Some(old) => {
                    copy_nonoverlapping(values, old, len);
                    self.change(values, operands, len);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn change(self, values: *mut u8, Operands { operand, compare, .. }: Operands, len: usize) {
        let size = self.primitive.size();
        // SAFETY: as for `apply`. Without gaps, packed elements are a vector, whose size is a power of two.
        unsafe {
            match self.effect {
                Effect::Reduce(_, kernel) if size == self.primitive.extent() => {
                    kernel.apply(operand, values, len >> size.trailing_zeros());
                }
                Effect::Reduce(_, kernel) => self.reduce_pairs(kernel, values, operand, len),
                _ if self.changes(values, compare, len) => copy_short(operand, values, len),
                _ => {}
            }
        }
    }

    /// Kernels take pairs with their gaps.
    #[inline(never)]
    unsafe fn reduce_pairs(self, kernel: Kernel, values: *mut u8, operand: *const u8, len: usize) {
        let size = self.primitive.size();
        let mut stages = [Element::uninit(); 2];
        let [input, value] = stages.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
        let spread = |stage| Buffer::new(stage, 1, self.primitive.datatype()).expect("one element fits in memory");
        let (spread_input, spread_value) = (spread(input), spread(value));
        for offset in (0..len).step_by(size) {
            // SAFETY: both vectors have an element at this offset, and each stage has room for one.
            unsafe {
                spread_input.unpack(0, operand.add(offset), size);
                spread_value.unpack(0, values.add(offset), size);
                kernel.apply(input, value, 1);
                spread_value.pack(0, values.add(offset), size);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_survives_the_wire_and_fits_the_stages() {
        let operations =
            Operator::ALL.iter().copied().map(Operation::Reduce).chain([Operation::Replace, Operation::NoOp]);
        for &primitive in Primitive::ALL {
            let (size, extent) = (primitive.size(), primitive.extent());
            assert!(extent <= ELEMENT && (size != extent || size.is_power_of_two()), "{primitive:?}");
            let swap = Action { effect: Effect::CompareSwap, primitive };
            for action in operations.clone().filter_map(|operation| Action::new(operation, primitive)).chain([swap]) {
                let decoded = Action::decode(action.encode()).unwrap();
                assert_eq!((decoded.primitive, decoded.encode()), (primitive, action.encode()));
            }
        }
    }
}
