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
    /// The markers that resizing leaves. They are sticky: they bound every type made of this one, whatever its data.
    pub lower: Option<isize>,
    pub upper: Option<isize>,
    /// The strictest alignment of any member.
    pub align: usize,
}

impl Bounds {
    pub const EMPTY: Bounds = Bounds { size: 0, low: 0, high: 0, lower: None, upper: None, align: 1 };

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
        let (lower, upper) = (self.lower.map(down).transpose()?, self.upper.map(up).transpose()?);
        Ok(Bounds { size, low, high, lower, upper, align: self.align })
    }

    /// The bounds of both type maps together.
    pub fn join(&self, other: &Bounds) -> Result<Bounds, Error> {
        let (low, high) = match (self.size, other.size) {
            (0, _) => (other.low, other.high),
            (_, 0) => (self.low, self.high),
            _ => (self.low.min(other.low), self.high.max(other.high)),
        };
        fit(high as i128 - low as i128)?;
        Ok(Bounds {
            size: data_len(self.size.checked_add(other.size))?,
            low,
            high,
            lower: self.lower.into_iter().chain(other.lower).min(),
            upper: self.upper.max(other.upper),
            align: self.align.max(other.align),
        })
    }

    /// The lower and upper bound. Without a marker, the upper is padded so that the next element is aligned.
    pub fn outer(&self) -> Result<Range<isize>, Error> {
        // A lone marker is also the first or last entry of the map, if there is no data beyond it.
        let (low, high) = (Some(self.low).filter(|_| self.size > 0), Some(self.high).filter(|_| self.size > 0));
        let lower = self.lower.or(low.into_iter().chain(self.upper).min()).unwrap_or(0) as i128;
        let upper = self.upper.map_or_else(
            || {
                let unpadded = high.max(self.lower).unwrap_or(0) as i128;
                unpadded + (lower - unpadded).rem_euclid(self.align as i128)
            },
            |upper| upper as i128,
        );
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
