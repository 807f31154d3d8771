//! Views: the bytes of a file that a rank sees, as one stream.
//!
//! A view is a message whose base address is the displacement, so that its blocks are runs of the file.

use std::ops::Range;
use std::ptr;

use ironrail::Result;
use ironrail_datatype::{Buffer, Datatype};

/// What a view repeats, in the sizes that its types have in the file.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// The bytes of data in the elementary type, which is the unit of offsets.
    pub unit: usize,
    /// One tile.
    pub filetype: Datatype,
}

#[derive(Debug)]
pub(super) struct View {
    pub displacement: usize,
    pub pattern: Pattern,
    /// Whether each run begins after the one before has ended, from tile to tile too.
    pub is_ascending: bool,
}

impl View {
    /// All the bytes.
    pub fn whole() -> View {
        View { displacement: 0, pattern: Pattern { unit: 1, filetype: Datatype::BYTE }, is_ascending: true }
    }

    /// A view at displacement 0, if the standard allows the pattern.
    pub fn new(pattern: Pattern, is_written: bool) -> Result<View> {
        let Pattern { unit, filetype } = &pattern;
        if *unit == 0 || !filetype.size().is_multiple_of(*unit) {
            return Err(error!(
                Type,
                "the filetype has {} bytes of data, which are not a number of etypes of {unit}",
                filetype.size()
            ));
        }
        if filetype.size() > 0 && filetype.extent() <= 0 {
            return Err(error!(
                Type,
                "the filetype's extent is {}; to tile the file it must be positive",
                filetype.extent()
            ));
        }
        let tile = Buffer::new(ptr::null_mut(), 1, filetype).map_err(|cause| error!(Type, "{cause}"))?;
        let (mut last, mut is_ascending) = (0..0, filetype.true_extent() <= filetype.extent());
        // SAFETY: the pattern keeps the datatype.
        for (start, len) in unsafe { tile.blocks(0) } {
            let start = start.addr() as isize;
            if start < last.start {
                return Err(error!(
                    Io,
                    "the filetype has displacement {start} after {}; they must not be negative, or decrease",
                    last.start
                ));
            }
            if start < last.end && is_written {
                return Err(error!(
                    Io,
                    "the filetype covers displacement {start} twice, as it may only in a file that is open for reading alone"
                ));
            }
            is_ascending &= start >= last.end;
            last = start..start + len as isize;
        }
        Ok(View { displacement: 0, pattern, is_ascending })
    }

    pub fn is_empty(&self) -> bool {
        self.pattern.filetype.size() == 0
    }

    /// Fails unless the stream's first `len` bytes lie where a file can have bytes.
    pub fn check(&self, len: usize) -> Result<()> {
        // SAFETY: the view keeps the datatype.
        let fits = self.stream(len).is_some_and(|stream| unsafe { stream.span() }.end <= isize::MAX as usize);
        fits.then_some(()).ok_or_else(|| error!(Arg, "byte {len} of the view lies beyond the largest offset of a file"))
    }

    fn stream(&self, len: usize) -> Option<Buffer> {
        Buffer::with_len(ptr::without_provenance_mut(self.displacement), len, &self.pattern.filetype).ok()
    }

    /// Where these bytes of the stream, which have been [checked](Self::check), are in the file.
    pub fn runs(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone {
        // SAFETY: the view keeps the datatype, and the iterator borrows the view.
        let blocks = unsafe { self.stream(bytes.end).unwrap_or(Buffer::EMPTY).blocks(bytes.start) };
        blocks.map(|(start, len)| start.addr()..start.addr() + len)
    }

    /// From the first of those bytes to just past the last.
    pub fn span(&self, bytes: Range<usize>) -> Range<usize> {
        // SAFETY: the view keeps the datatype.
        self.stream(bytes.end)
            .filter(|_| !bytes.is_empty())
            .map_or(0..0, |stream| unsafe { stream.span_of(bytes.start, bytes.len()) })
    }

    /// About how many runs those bytes are.
    pub fn run_count(&self, bytes: Range<usize>) -> usize {
        // SAFETY: the view keeps the datatype.
        let mean = self
            .stream(bytes.end.next_multiple_of(self.pattern.filetype.size().max(1)))
            .map_or(0, |it| unsafe { it.mean_block_len() });
        bytes.len().div_ceil(mean.max(1))
    }

    /// The stream's bytes in so many units.
    pub fn bytes_in(&self, offset: i64) -> Result<usize> {
        let units = usize::try_from(offset).map_err(|_| error!(Arg, "the offset is {offset}; it must be 0 or more"))?;
        Ok(units.saturating_mul(self.pattern.unit))
    }

    /// `MPI_File_get_byte_offset`.
    pub fn byte_offset(&self, offset: i64) -> Result<usize> {
        let start = self.bytes_in(offset)?;
        if self.is_empty() {
            return Ok(self.displacement);
        }
        self.check(start.saturating_add(1)).map(|()| self.span(start..start + 1).start)
    }

    /// How many of the stream's bytes come before the first that a file of `len` bytes lacks.
    pub fn bytes_within(&self, len: usize) -> usize {
        let Pattern { filetype, .. } = &self.pattern;
        if self.is_empty() {
            return 0;
        }
        let tiles = len.saturating_sub(self.displacement).div_ceil(filetype.extent() as usize);
        let (mut low, mut high) = (0, tiles.saturating_mul(filetype.size()));
        while low < high {
            let middle = high - (high - low) / 2;
            let fits = self.check(middle).is_ok() && self.span(0..middle).end <= len;
            (low, high) = if fits { (middle, high) } else { (low, middle - 1) };
        }
        low
    }

    /// The offset of the first unit that lies wholly beyond a file of `len` bytes.
    pub fn end(&self, len: usize) -> i64 {
        self.bytes_within(len).div_ceil(self.pattern.unit) as i64
    }
}

#[cfg(test)]
mod tests {
    use ironrail::ErrorClass;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn view(blocks: &[(usize, isize)], extent: isize, is_written: bool) -> Result<View> {
        let filetype = Datatype::BYTE.hindexed(blocks.iter().copied()).unwrap().resized(0, extent).unwrap();
        View::new(Pattern { unit: 1, filetype }, is_written)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_view_sees_what_a_plain_loop_does(
            cuts in prop::collection::vec((0..4isize, 1..5usize), 1..5), tail in 0..4isize, displacement in 0..9usize,
            start in 0..40usize, len in 1..40usize, file_len in 0..90usize,
        ) {
            let mut end = 0;
            let blocks: Vec<_> = cuts.iter().map(|&(gap, len)| { end += gap + len as isize; (len, end - len as isize) }).collect();
            let view = View { displacement, ..view(&blocks, end + tail, true).unwrap() };
            let tile = || blocks.iter().flat_map(|&(len, at)| at as usize..at as usize + len);
            let places: Vec<_> = (0..100).flat_map(|n| tile().map(move |at| displacement + n * (end + tail) as usize + at)).collect();
            prop_assert!(view.is_ascending);
            prop_assert_eq!(view.runs(start..start + len).flatten().collect::<Vec<_>>(), &places[start..start + len]);
            prop_assert_eq!(view.span(start..start + len), places[start]..places[start + len - 1] + 1);
            prop_assert_eq!(view.byte_offset(start as i64).unwrap(), places[start]);
            prop_assert_eq!(view.bytes_within(file_len), places.partition_point(|&at| at < file_len));
        }
    }

    #[test]
    fn patterns_that_the_standard_forbids_are_refused() {
        let class = |outcome: Result<View>| outcome.err().map(|error| error.class());
        assert_eq!(class(view(&[(1, -1)], 4, false)), Some(ErrorClass::Io));
        assert_eq!(class(view(&[(1, 2), (1, 0)], 4, false)), Some(ErrorClass::Io));
        assert_eq!(class(view(&[(2, 0), (2, 1)], 4, true)), Some(ErrorClass::Io));
        assert_eq!(class(view(&[(2, 0)], 0, true)), Some(ErrorClass::Type));
        assert!(!view(&[(2, 0), (2, 1)], 4, false).unwrap().is_ascending);
        assert_eq!(view(&[(1, 0)], 8, true).unwrap().byte_offset(i64::MAX / 4).unwrap_err().class(), ErrorClass::Arg);
    }
}
