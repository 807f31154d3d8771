//! The memory of one call, bound to the places that a schedule names.

use std::ops::Range;

use ironrail_datatype::{Buffer, Datatype};

use crate::schedule::{Part, Place};
use crate::scratch::Slots;
use crate::{Blocks, Error, Operation, Reduction, Result};

/// An extent that exceeds the data by more than this is a stride, and not the size of a struct.
const MOST_PADDING: isize = 64 << 10;

pub(crate) trait Operands {
    fn buffer(&self, place: Place) -> Buffer;

    /// Whether two places are the same memory, because the call works in place.
    fn coincide(&self, _: Place, _: Place) -> bool {
        false
    }

    /// `into = left op right`, under the rule of [`Schedule::reduce`](crate::schedule::Schedule::reduce).
    ///
    /// # Safety
    /// The places are bound to valid memory that no transfer is using.
    unsafe fn reduce(&self, _left: Place, _right: Place, _into: Place) {
        unreachable!("only reductions combine data");
    }
}

/// Barrier and broadcast have one buffer for every place.
impl Operands for Buffer {
    #[inline]
    fn buffer(&self, _: Place) -> Buffer {
        *self
    }
}

/// Once this has succeeded, [`elements`] cannot fail for as many or fewer.
#[inline]
fn span(count: usize, datatype: &Datatype) -> Result<Range<isize>> {
    datatype.span(count).map_err(|error| Error::Datatype(error).boxed())
}

/// The offsets from the first element's address that scratch memory needs for `count` elements. Checks the count.
#[inline]
pub(crate) fn room(count: usize, datatype: &Datatype) -> Result<Range<isize>> {
    let span = span(count, datatype)?;
    if datatype.as_primitive().is_some() {
        return Ok(0..count as isize * datatype.extent());
    }
    // A user's operation may assign whole structs, with the padding at either end.
    let padding = datatype.extent().saturating_abs().saturating_sub(datatype.true_extent()).clamp(0, MOST_PADDING);
    Ok(span.start.saturating_sub(padding)..span.end.saturating_add(padding))
}

#[inline]
fn elements(base: *mut u8, count: usize, datatype: &Datatype) -> Buffer {
    Buffer::new(base, count, datatype).expect("the span was checked")
}

#[inline]
pub(crate) fn advance(base: *mut u8, count: isize, datatype: &Datatype) -> *mut u8 {
    base.wrapping_offset(count * datatype.extent())
}

/// The input or the output of a collective that only moves data.
#[derive(Clone, Copy)]
pub(crate) enum Side<'a> {
    One(Buffer),
    Many(Blocks<'a>),
}

impl<'a> Side<'a> {
    pub const UNUSED: Side<'static> = Side::One(Buffer::EMPTY);

    /// Checks that there is a block for each of `size` ranks.
    pub fn many(blocks: Blocks<'a>, size: u32) -> Result<Side<'a>> {
        match blocks {
            Blocks::Uniform { count, datatype, .. } => _ = span(count.saturating_mul(size as usize), datatype)?,
            Blocks::Each(each) if each.len() == size as usize => {}
            Blocks::Each(each) => return Err(Error::BlockCount { given: each.len(), size }.boxed()),
        }
        Ok(Side::Many(blocks))
    }

    #[inline]
    pub fn get(&self, part: Part) -> Buffer {
        match (*self, part) {
            (Side::One(buffer), _) => buffer,
            (Side::Many(Blocks::Each(each)), Part::Block(rank)) => each[rank as usize],
            (Side::Many(Blocks::Uniform { base, count, datatype }), Part::Block(rank)) => {
                elements(advance(base, (count * rank as usize) as isize, datatype), count, datatype)
            }
            (Side::Many(_), Part::Whole) => unreachable!("blocks are addressed one by one"),
        }
    }
}

/// The operands of gather, scatter, allgather and alltoall.
pub(crate) struct Movement<'a> {
    pub input: Side<'a>,
    pub output: Side<'a>,
    /// Each slot holds any one block of the output, packed.
    pub slots: Slots,
    /// This rank's own block is already where it belongs.
    pub in_place: bool,
}

impl Operands for Movement<'_> {
    #[inline]
    fn buffer(&self, place: Place) -> Buffer {
        match place {
            Place::Input(part) => self.input.get(part),
            Place::Output(part) => self.output.get(part),
            Place::Scratch(slot, part) => Buffer::bytes(self.slots.get(slot), self.output.get(part).len()),
        }
    }

    #[inline]
    fn coincide(&self, from: Place, into: Place) -> bool {
        self.in_place && matches!((from, into), (Place::Input(_), Place::Output(_)))
    }
}

/// The operands of a reduction: vectors of one type and length, in the program's layout, scratch slots included.
pub(crate) struct Vectors<'a> {
    pub input: *mut u8,
    pub output: *mut u8,
    pub slots: Slots,
    /// The elements in the whole vector, whose span has been checked.
    pub count: usize,
    /// Rank r's block is elements `cuts[r]..cuts[r + 1]`. Only algorithms that name blocks need it.
    pub cuts: &'a [usize],
    pub reduction: Reduction<'a>,
}

impl Vectors<'_> {
    /// The address and number of a place's elements.
    #[inline(always)]
    fn locate(&self, place: Place) -> (*mut u8, usize) {
        let (base, part) = match place {
            Place::Input(part) => (self.input, part),
            Place::Output(part) => (self.output, part),
            Place::Scratch(slot, part) => (self.slots.get(slot), part),
        };
        let Part::Block(rank) = part else { return (base, self.count) };
        let (start, end) = (self.cuts[rank as usize], self.cuts[rank as usize + 1]);
        let skipped = if matches!(place, Place::Scratch(..)) { 0 } else { start };
        (advance(base, skipped as isize, self.reduction.datatype), end - start)
    }

    /// Makes three operands out of a function that has two.
    #[inline(never)]
    unsafe fn call_user(&self, function: &dyn Fn(*const u8, *mut u8, usize), places: [*mut u8; 3], count: usize) {
        let [left, right, into] = places;
        let vector = |base| elements(base, count, self.reduction.datatype);
        if into == left {
            function(left, right, count);
            // SAFETY: `right` is a scratch slot, and so apart from `into`.
            unsafe { vector(into).copy_from(&vector(right)) };
        } else {
            if into != right {
                // SAFETY: places with different addresses do not overlap.
                unsafe { vector(into).copy_from(&vector(right)) };
            }
            function(left, into, count);
        }
    }
}

impl Operands for Vectors<'_> {
    #[inline(always)]
    fn buffer(&self, place: Place) -> Buffer {
        let (base, count) = self.locate(place);
        elements(base, count, self.reduction.datatype)
    }

    #[inline]
    fn coincide(&self, from: Place, into: Place) -> bool {
        self.locate(from) == self.locate(into)
    }

    #[inline]
    unsafe fn reduce(&self, left: Place, right: Place, into: Place) {
        let ((left, _), (right, _), (into, count)) = (self.locate(left), self.locate(right), self.locate(into));
        // SAFETY: each place holds `count` elements, and two places are either the same memory or apart.
        unsafe {
            match self.reduction.operation {
                Operation::Predefined(kernel) => kernel.combine_as(self.reduction.datatype, left, right, into, count),
                Operation::User(_) if count == 0 => {}
                Operation::User(function) => self.call_user(function, [left, right, into], count),
            }
        }
    }
}
