//! The order of the primitives in a type's packed bytes.
//!
//! A signature describes an endless stream by its period, so repeating a type leaves it as it is. Only a struct of
//! different types makes a new one.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::{fmt, mem};

use crate::Primitive;

/// A digest of the types in a message. It displays as those, where it can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u32);

impl Stamp {
    /// That of bytes, and of nothing.
    pub const NONE: Stamp = Stamp(0);

    /// Whether messages of one length with these two stamps are sure to differ in their types.
    pub fn contradicts(self, other: Stamp) -> bool {
        self != other && self != Stamp::NONE && other != Stamp::NONE
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Primitive::ALL.get((self.0 as usize).wrapping_sub(1)) {
            Some(primitive) => f.write_str(&format!("{primitive:?}").to_lowercase()),
            None if *self == Stamp::NONE => f.write_str("untyped data"),
            None => write!(f, "mixed types (signature {:08x})", self.0),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Signature {
    /// Of a type without data, or of a peer's mixed type. It counts as bytes.
    Untyped,
    Sole(Primitive),
    Mixed(Arc<Sequence>),
}

pub(crate) struct Sequence {
    period: Tally,
    fields: Vec<Field>,
}

/// Whole periods of a signature.
pub(crate) struct Field {
    signature: Signature,
    len: usize,
}

/// An amount of data in three units. Neither of the others exceeds `len`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub len: usize,
    pub basic_elements: usize,
    pub external_len: usize,
}

impl Tally {
    fn of(primitive: Primitive) -> Tally {
        let basic_elements = if primitive.members().is_some() { 2 } else { 1 };
        Tally { len: primitive.size(), basic_elements, external_len: primitive.external_size() }
    }

    fn plus(self, other: Tally, times: usize) -> Option<Tally> {
        Some(Tally {
            len: self.len.checked_add(other.len.checked_mul(times)?)?,
            basic_elements: self.basic_elements + other.basic_elements * times,
            external_len: self.external_len + other.external_len * times,
        })
    }
}

impl Field {
    /// Appends `len` bytes of `signature` to fields whose total is known to fit.
    pub fn append(fields: &mut Vec<Field>, signature: &Signature, len: usize) {
        match fields.last_mut() {
            _ if len == 0 => {}
            Some(last) if last.signature.is(signature) => last.len += len,
            _ => fields.push(Field { signature: signature.clone(), len }),
        }
    }

    fn tally(&self) -> Tally {
        let period = self.signature.period();
        Tally::default().plus(period, self.len / period.len).expect("it is the field's own length")
    }
}

impl Signature {
    pub fn of(mut fields: Vec<Field>) -> Signature {
        if fields.len() <= 1 {
            return fields.pop().map_or(Signature::Untyped, |field| field.signature);
        }
        let period = fields.iter().try_fold(Tally::default(), |sum, field| sum.plus(field.tally(), 1));
        Signature::Mixed(Arc::new(Sequence { period: period.expect("the size was checked"), fields }))
    }

    fn is(&self, other: &Signature) -> bool {
        match (self, other) {
            (Signature::Sole(a), Signature::Sole(b)) => a == b,
            (Signature::Mixed(a), Signature::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    fn period(&self) -> Tally {
        match self {
            Signature::Untyped => Tally::of(Primitive::Byte),
            &Signature::Sole(primitive) => Tally::of(primitive),
            Signature::Mixed(sequence) => sequence.period,
        }
    }

    /// The start of the stream that is `amount` long in some `unit`. `None` if that ends inside a basic element, or
    /// its length overflows.
    pub fn prefix(&self, mut amount: usize, unit: fn(Tally) -> usize) -> Option<Tally> {
        let (mut signature, mut total) = (self, Tally::default());
        loop {
            let period = signature.period();
            total = total.plus(period, amount / unit(period))?;
            amount %= unit(period);
            match signature {
                _ if amount == 0 => return Some(total),
                Signature::Untyped => return None,
                Signature::Sole(primitive) => {
                    let [head, _] = primitive.members()?.map(Tally::of);
                    return total.plus(head, 1).filter(|_| unit(head) == amount);
                }
                Signature::Mixed(sequence) => {
                    for field in &sequence.fields {
                        let tally = field.tally();
                        signature = &field.signature;
                        let Some(rest) = amount.checked_sub(unit(tally)) else { break };
                        (total, amount) = (total.plus(tally, 1)?, rest);
                    }
                }
            }
        }
    }

    /// See [`Datatype::stamp`](crate::Datatype::stamp).
    pub fn stamp(&self, len: usize) -> Stamp {
        if matches!(self, Signature::Untyped | Signature::Sole(Primitive::Byte)) || len == 0 {
            return Stamp::NONE;
        }
        let (mut hasher, mut left, mut run, mut is_mixed) =
            (DefaultHasher::new(), len, None::<(Primitive, usize)>, false);
        let mut add = |primitive, bytes: usize| {
            let bytes = bytes.min(left);
            match &mut run {
                Some((last, len)) if *last == primitive => *len += bytes,
                _ => is_mixed |= run.replace((primitive, bytes)).inspect(|ended| ended.hash(&mut hasher)).is_some(),
            }
            left -= bytes;
            if left == 0 { Err(()) } else { Ok(()) }
        };
        let _ended =
            self.try_for_each(len.next_multiple_of(self.period().len), |primitive, count| match primitive.members() {
                Some(pair) => (0..count).flat_map(|_| pair).try_for_each(|member| add(member, member.size())),
                None => add(primitive, count * primitive.size()),
            });
        run.hash(&mut hasher);
        match run {
            Some((primitive, _)) if !is_mixed => Stamp(primitive as u32 + 1),
            _ => Stamp(hasher.finish() as u32 | 1 << 31),
        }
    }

    /// Calls `visit(primitive, count)` for the first `len` bytes in order, which are whole periods.
    pub fn try_for_each<E>(
        &self,
        len: usize,
        mut visit: impl FnMut(Primitive, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        // What is still to come, the next on top.
        let mut stack = vec![(self, len)];
        while let Some((signature, len)) = stack.pop() {
            match signature {
                _ if len == 0 => {}
                Signature::Untyped => visit(Primitive::Byte, len)?,
                &Signature::Sole(primitive) => visit(primitive, len / primitive.size())?,
                Signature::Mixed(sequence) => {
                    stack.push((signature, len - sequence.period.len));
                    stack.extend(sequence.fields.iter().rev().map(|field| (&field.signature, field.len)));
                }
            }
        }
        Ok(())
    }
}

impl Drop for Sequence {
    /// Adopts the fields of the sequences that die with this one, so that their destructors do not recurse.
    fn drop(&mut self) {
        let mut orphans = mem::take(&mut self.fields);
        while let Some(field) = orphans.pop() {
            if let Signature::Mixed(sequence) = field.signature
                && let Some(mut sequence) = Arc::into_inner(sequence)
            {
                orphans.append(&mut sequence.fields);
            }
        }
    }
}
