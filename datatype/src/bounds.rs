//! The size and bounds of a type map, by the standard's rules.
//!
//! All overflow is caught here. Once a type's bounds are known to fit, so does every sum that its geometry needs.

use std::ops::Range;

use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub size: usize,
    /// The offsets of the lowest byte of data and of the end of the highest; both 0 if there is none.
    pub low: isize,
    pub high: isize,
    /// Where the last part ends, with its own padding. It counts only if there is data, and no upper marker.
    pub end: isize,
    /// The lower and upper marker. They bound every type made of this one, whatever its data.
    pub markers: (Option<isize>, Option<isize>),
    /// The strictest alignment of any member.
    pub align: usize,
}

impl Bounds {
    pub const EMPTY: Bounds = Bounds { size: 0, low: 0, high: 0, end: 0, markers: (None, None), align: 1 };

    /// The bounds of `count` copies, `stride` bytes apart, of which the first is moved by `offset`.
    pub fn repeat(&self, count: usize, stride: isize, offset: isize) -> Result<Bounds, Error> {
        if count == 0 {
            return Ok(Bounds::EMPTY);
        }
        let size = data_len(self.size.checked_mul(count))?;
        let last = fit((count as i128 - 1) * stride as i128)?;
        let down = |bound: isize| fit(bound as i128 + offset as i128 + last.min(0) as i128);
        let up = |bound: isize| fit(bound as i128 + offset as i128 + last.max(0) as i128);
        let (low, high) = if size == 0 { (0, 0) } else { (down(self.low)?, up(self.high)?) };
        fit(high as i128 - low as i128)?;
        let markers = (self.markers.0.map(down).transpose()?, self.markers.1.map(up).transpose()?);
        let end = if size == 0 || markers.1.is_some() { high } else { up(self.end)? };
        Ok(Bounds { size, low, high, end, markers, align: self.align })
    }

    /// The bounds of both type maps together.
    pub fn join(&self, other: &Bounds) -> Result<Bounds, Error> {
        let (low, high, end) = match (self.size, other.size) {
            (0, _) => (other.low, other.high, other.end),
            (_, 0) => (self.low, self.high, self.end),
            _ => (self.low.min(other.low), self.high.max(other.high), self.end.max(other.end)),
        };
        fit(high as i128 - low as i128)?;
        Ok(Bounds {
            size: data_len(self.size.checked_add(other.size))?,
            low,
            high,
            end,
            markers: (self.markers.0.into_iter().chain(other.markers.0).min(), self.markers.1.max(other.markers.1)),
            align: self.align.max(other.align),
        })
    }

    /// The lower and upper bound. Without its marker, the upper is padded so that the next element is aligned.
    pub fn outer(&self) -> Result<Range<isize>, Error> {
        let (lower, upper) = self.markers;
        let data = Some((self.low, self.end)).filter(|_| self.size > 0);
        let lower = lower.or_else(|| data.map(|(low, _)| low).into_iter().chain(upper).min()).unwrap_or(0) as i128;
        let end = data.map_or(lower, |(_, end)| lower.max(end as i128));
        let upper = upper.map_or(end + (lower - end).rem_euclid(self.align as i128), |upper| upper as i128);
        fit(upper - lower)?;
        Ok(lower as isize..fit(upper)?)
    }
}

pub(crate) fn fit(bytes: i128) -> Result<isize, Error> {
    isize::try_from(bytes).map_err(|_| Error::TooFar { bytes })
}

fn data_len(len: Option<usize>) -> Result<usize, Error> {
    len.filter(|&len| len <= isize::MAX as usize).ok_or(Error::TooMuchData)
}
