//! Naming a block of a view.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// A block of a view with `D` axes: a tuple or an array with an index or a range for each, such as `(1..5, 0)`,
/// `(.., 2..)` or `[0..2, 0..2, 4..8]`. An index `i` is the range `i..i + 1`. One axis needs no tuple.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name a block of a view with {D} axes",
    note = "give a `usize` or a range for each axis, as in `(1..5, 0)`"
)]
pub trait Ranges<const D: usize>: sealed::Ranges<D> {}

impl<R: sealed::Ranges<D>, const D: usize> Ranges<D> for R {}

pub(super) mod sealed {
    use std::ops::Range;

    pub trait Ranges<const D: usize> {
        /// The ranges, unchecked, with their open ends closed at the edges of `shape`.
        fn within(self, shape: [usize; D]) -> [Range<usize>; D];
    }
}

/// An end that saturates is still past any axis, since no view has `usize::MAX` elements.
fn close(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = if let Bound::Included(&start) = range.start_bound() { start } else { 0 };
    match range.end_bound() {
        Bound::Included(&last) => start..last.saturating_add(1),
        Bound::Excluded(&end) => start..end,
        Bound::Unbounded => start..len,
    }
}

impl sealed::Ranges<1> for usize {
    fn within(self, [len]: [usize; 1]) -> [Range<usize>; 1] {
        [close(self..=self, len)]
    }
}

macro_rules! ranges {
    ($($type:ty),*) => {$(
        impl sealed::Ranges<1> for $type {
            fn within(self, [len]: [usize; 1]) -> [Range<usize>; 1] {
                [close(self, len)]
            }
        }
    )*};
}

ranges!(Range<usize>, RangeInclusive<usize>, RangeFrom<usize>, RangeTo<usize>, RangeToInclusive<usize>, RangeFull);

fn axis(range: impl sealed::Ranges<1>, len: usize) -> Range<usize> {
    let [range] = range.within([len]);
    range
}

impl<R: sealed::Ranges<1>, const D: usize> sealed::Ranges<D> for [R; D] {
    fn within(self, shape: [usize; D]) -> [Range<usize>; D] {
        let mut lens = shape.into_iter();
        self.map(|range| axis(range, lens.next().unwrap_or_default()))
    }
}

macro_rules! tuples {
    ($($axes:literal: $($name:ident $index:tt),*;)*) => {$(
        impl<$($name: sealed::Ranges<1>),*> sealed::Ranges<$axes> for ($($name,)*) {
            fn within(self, shape: [usize; $axes]) -> [Range<usize>; $axes] {
                [$(axis(self.$index, shape[$index])),*]
            }
        }
    )*};
}

tuples! {
    2: A 0, B 1;
    3: A 0, B 1, C 2;
    4: A 0, B 1, C 2, D 3;
    5: A 0, B 1, C 2, D 3, E 4;
    6: A 0, B 1, C 2, D 3, E 4, F 5;
}
