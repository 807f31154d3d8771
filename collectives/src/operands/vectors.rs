//! The operands of a reduction: vectors of one type and length, in the program's layout, scratch slots included.

use std::borrow::Cow;
use std::ops::Range;

use ironrail_datatype::{Buffer, Datatype, Kernel};

use super::{advance, elements, even, span};
use crate::schedule::{Part, Place, Schedule};
use crate::scratch::{Scratch, Slots};
use crate::{Error, Operation, Reduction, Result, SharedFunction};

/// An extent that exceeds the data by more than this is a stride, and not the size of a struct.
const MOST_PADDING: isize = 64 << 10;

#[derive(Clone)]
pub(crate) enum Combiner<'a> {
    Kernel(Kernel),
    Borrowed(&'a dyn Fn(*const u8, *mut u8, usize)),
    Shared(SharedFunction),
}

/// How a vector is cut into blocks.
enum Cuts {
    /// As the schedule says.
    Even(usize),
    /// Block b is elements `cuts[b]..cuts[b + 1]`.
    Given(Vec<usize>),
}

pub(crate) struct Vectors<'a> {
    pub input: *mut u8,
    pub output: *mut u8,
    /// The elements in the whole vector, whose span has been checked.
    pub count: usize,
    pub datatype: Cow<'a, Datatype>,
    pub combiner: Combiner<'a>,
    cuts: Cuts,
    slots: Slots,
}

impl<'a> Vectors<'a> {
    #[inline]
    pub fn new(send: Option<*const u8>, output: *mut u8, count: usize, reduction: Reduction<'a>) -> Result<Self> {
        let combiner = match reduction.operation {
            Operation::Predefined(kernel) => Combiner::Kernel(kernel),
            Operation::User(function) => Combiner::Borrowed(function),
            Operation::Shared(function) => Combiner::Shared(function.clone()),
        };
        Vectors::with(combiner, send.map_or(output, <*const u8>::cast_mut), output, count, reduction.datatype)
    }

    #[inline]
    pub fn with(
        combiner: Combiner<'a>,
        input: *mut u8,
        output: *mut u8,
        count: usize,
        of: &'a Datatype,
    ) -> Result<Self> {
        span(count, of)?;
        let (datatype, cuts) = (Cow::Borrowed(of), Cuts::Even(1));
        Ok(Vectors { input, output, count, datatype, combiner, cuts, slots: Slots::NONE })
    }

    /// The same with blocks of these lengths, which add up to the count, of which the output holds only one.
    pub fn scattered(self, counts: impl Iterator<Item = usize>, own: usize) -> Self {
        let mut cuts = vec![0];
        counts.for_each(|count| cuts.push(cuts[cuts.len() - 1] + count));
        // Where the whole output would begin, if the block were part of one.
        let output = advance(self.output, -(cuts[own] as isize), &self.datatype);
        Vectors { output, cuts: Cuts::Given(cuts), ..self }
    }

    /// The packed bytes of the whole vector.
    #[inline]
    pub fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// Whether the order of the ranks matters only for rounding.
    #[inline]
    pub fn commutes(&self) -> bool {
        matches!(self.combiner, Combiner::Kernel(_))
    }

    /// Whether a vector is the same as its packed bytes.
    #[inline]
    pub fn is_dense(&self) -> bool {
        let datatype = &*self.datatype;
        let fills_extent = datatype.size() as isize == datatype.extent() && datatype.extent() > 0;
        fills_extent && datatype.is_contiguous() && datatype.true_lower_bound() == 0
    }

    #[inline]
    pub(super) fn bind(&mut self, schedule: &Schedule, scratch: &mut Scratch) -> Result<()> {
        let longest = match &mut self.cuts {
            Cuts::Even(pieces) => {
                *pieces = schedule.pieces();
                if *pieces == 1 { self.count } else { self.count.div_ceil(*pieces) }
            }
            Cuts::Given(cuts) => cuts.array_windows().map(|[start, end]| end - start).fold(0, usize::max),
        };
        let needs = schedule.needs();
        self.slots = scratch.slots(needs.slots, self.room(self.count.min(longest.saturating_mul(needs.widest))))?;
        Ok(())
    }

    /// The offsets from the first element's address that scratch memory needs for so many elements.
    #[inline]
    fn room(&self, count: usize) -> Range<isize> {
        let datatype = &*self.datatype;
        if datatype.as_primitive().is_some() {
            return 0..count as isize * datatype.extent();
        }
        // A user's operation may assign whole structs, with the padding at either end.
        let padding = datatype.extent().saturating_abs().saturating_sub(datatype.true_extent()).clamp(0, MOST_PADDING);
        let span = span(count, datatype).expect("the whole span was checked");
        span.start.saturating_sub(padding)..span.end.saturating_add(padding)
    }

    /// The address and number of a place's elements.
    #[inline(always)]
    pub(super) fn locate(&self, place: Place) -> (*mut u8, usize) {
        let (base, part) = match place {
            Place::Input(part) => (self.input, part),
            Place::Output(part) => (self.output, part),
            Place::Scratch(slot, part) | Place::Mirror(slot, part) => (self.slots.get(slot), part),
        };
        if part == Part::Whole { (base, self.count) } else { self.locate_part(base, part, place) }
    }

    fn locate_part(&self, base: *mut u8, part: Part, place: Place) -> (*mut u8, usize) {
        let elements = part.blocks().map_or(0..self.count, |blocks| match &self.cuts {
            &Cuts::Even(pieces) => even(self.count, pieces, blocks),
            Cuts::Given(cuts) => cuts[blocks.start]..cuts[blocks.end],
        });
        let skipped = if matches!(place, Place::Scratch(..)) { 0 } else { elements.start };
        (advance(base, skipped as isize, &self.datatype), elements.len())
    }

    #[inline(always)]
    pub(super) fn buffer(&self, place: Place) -> Buffer {
        let (base, count) = self.locate(place);
        elements(base, count, &self.datatype)
    }

    /// `into = left op right`.
    ///
    /// # Safety
    /// Each holds `count` elements, which are no more than the vector's, and two are either the same memory or apart. If
    /// `into` is `left`, `right` may be overwritten too.
    #[inline]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, into: *mut u8, count: usize) {
        let places = [left.cast_mut(), right.cast_mut(), into];
        // SAFETY: the caller's promise.
        unsafe {
            match &self.combiner {
                Combiner::Kernel(kernel) => kernel.combine_as(&self.datatype, left, right, into, count),
                _ if count == 0 => {}
                Combiner::Borrowed(function) => self.call_user(function, places, count),
                Combiner::Shared(function) => self.call_user(&**function, places, count),
            }
        }
    }

    /// Makes three operands out of a function that has two.
    #[inline(never)]
    unsafe fn call_user(&self, function: &dyn Fn(*const u8, *mut u8, usize), places: [*mut u8; 3], count: usize) {
        let [left, right, into] = places;
        let vector = |base| elements(base, count, &self.datatype);
        if into == left {
            function(left, right, count);
            // SAFETY: `right` is then a scratch slot, and so apart from `into`.
            unsafe { vector(into).copy_from(&vector(right)) };
        } else {
            if into != right {
                // SAFETY: places with different addresses do not overlap.
                unsafe { vector(into).copy_from(&vector(right)) };
            }
            function(left, into, count);
        }
    }

    pub(super) fn keep(self) -> Result<Vectors<'static>> {
        let Vectors { input, output, count, datatype, combiner, cuts, slots } = self;
        let combiner = match combiner {
            Combiner::Kernel(kernel) => Combiner::Kernel(kernel),
            Combiner::Shared(function) => Combiner::Shared(function),
            Combiner::Borrowed(_) => return Err(Error::Unsuitable("a plan cannot keep a borrowed function").boxed()),
        };
        Ok(Vectors { input, output, count, datatype: Cow::Owned(datatype.into_owned()), combiner, cuts, slots })
    }
}
