//! Cutting a buffer into a part for each rank.

use smallvec::SmallVec;

use crate::error::{Result, error};
use crate::raw::Data;

/// How a buffer is cut into a part for each rank, for the `_varying` collectives. A slice, array or vector of counts
/// converts into one whose parts follow each other from the buffer's start.
///
/// ```
/// use ironrail::Parts;
/// # ironrail::run(|world| {
/// let mut all = [0; 5];
/// world.all_gather_varying(&[1, 2], &mut all, &[2])?;
/// world.all_gather_varying(&[8, 9], &mut all, Parts::at(&[2], &[3]))?;
/// assert_eq!(all, [1, 2, 0, 8, 9]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a> {
    counts: &'a [usize],
    offsets: Option<&'a [usize]>,
}

impl<'a> Parts<'a> {
    /// Rank r's part is `counts[r]` elements, starting at element `offsets[r]`. Parts that are received into must not
    /// overlap.
    pub fn at(counts: &'a [usize], offsets: &'a [usize]) -> Parts<'a> {
        Parts { counts, offsets: Some(offsets) }
    }

    /// Cuts a buffer that is sent.
    pub(super) fn of_input(self, whole: Data<'_>, ranks: usize) -> Result<Cut<'_>> {
        for (what, list) in [("counts", Some(self.counts)), ("offsets", self.offsets)] {
            if let Some(given) = list.map(<[usize]>::len).filter(|&given| given != ranks) {
                return Err(error!(
                    Arg,
                    "{given} {what} were given, but there must be one for each of the {ranks} ranks or neighbours"
                ));
            }
        }
        let (mut spans, mut end, len) = (SmallVec::with_capacity(ranks), 0, whole.count as usize);
        for (rank, &count) in self.counts.iter().enumerate() {
            let start = self.offsets.map_or(end, |offsets| offsets[rank]);
            end = start.checked_add(count).filter(|&end| end <= len).ok_or_else(|| {
                error!(Count, "rank {rank}'s part, {count} elements at {start}, ends past the buffer's {len} elements")
            })?;
            spans.push(Span { start, end });
        }
        Ok(Cut { whole, spans })
    }

    /// Cuts a buffer that is received into.
    pub(super) fn of_output(self, whole: Data<'_>, ranks: usize) -> Result<Cut<'_>> {
        let cut = self.of_input(whole, ranks)?;
        if !cut.spans.is_sorted_by(|one, next| one.end <= next.start) {
            let mut spans: Vec<_> = cut.spans.iter().zip(0..).filter(|(span, _)| span.start < span.end).collect();
            spans.sort_unstable_by_key(|(span, _)| span.start);
            if let Some([(_, one), (span, other)]) = spans.array_windows().find(|[one, next]| one.0.end > next.0.start)
            {
                return Err(error!(Arg, "the parts of ranks {one} and {other} overlap at element {}", span.start));
            }
        }
        Ok(cut)
    }
}

impl<'a> From<&'a [usize]> for Parts<'a> {
    fn from(counts: &'a [usize]) -> Parts<'a> {
        Parts { counts, offsets: None }
    }
}

impl<'a> From<&'a Vec<usize>> for Parts<'a> {
    fn from(counts: &'a Vec<usize>) -> Parts<'a> {
        counts.as_slice().into()
    }
}

impl<'a, const N: usize> From<&'a [usize; N]> for Parts<'a> {
    fn from(counts: &'a [usize; N]) -> Parts<'a> {
        counts.as_slice().into()
    }
}

/// A buffer, and a part of it for each rank.
pub(super) struct Cut<'a> {
    whole: Data<'a>,
    spans: SmallVec<[Span; 16]>,
}

struct Span {
    start: usize,
    end: usize,
}

impl<'a> Cut<'a> {
    pub fn part(&self, rank: usize) -> Data<'a> {
        let Span { start, end } = self.spans[rank];
        Data { count: (end - start) as i64, ..self.whole.at_element(start as i64) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::buffer::sealed::BufferMut;

    const LEN: usize = 12;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn outputs_are_accepted_exactly_when_inside_and_disjoint(
            parts in proptest::collection::vec((0..5usize, prop_oneof![20 => 0..=LEN, 1 => Just(usize::MAX)]), 1..4),
        ) {
            let (counts, offsets): (Vec<_>, Vec<_>) = parts.iter().copied().unzip();
            let is_inside = parts.iter().all(|&(count, offset)| offset <= LEN && count <= LEN - offset);
            let owners = |element| parts.iter().filter(|&&(count, at)| element >= at && element - at < count).count();
            let is_disjoint = (0..LEN).all(|element| owners(element) <= 1);
            let mut memory = [0u16; LEN];
            let whole = memory.data_mut();
            prop_assert_eq!(Parts::at(&counts, &offsets).of_input(whole, parts.len()).is_ok(), is_inside);
            let cut = Parts::at(&counts, &offsets).of_output(whole, parts.len());
            prop_assert_eq!(cut.is_ok(), is_inside && is_disjoint);
            if let Ok(cut) = cut {
                for (rank, &(count, offset)) in parts.iter().enumerate() {
                    prop_assert_eq!(cut.part(rank).address, whole.address.wrapping_add(2 * offset));
                    prop_assert_eq!(cut.part(rank).count, count as i64);
                }
            }
        }
    }
}
