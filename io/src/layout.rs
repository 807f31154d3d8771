//! Which elements of a file a rank sees.

use std::ops::Range;

use ironrail::Result;
use ironrail::raw::{Datatype, Order, Slice, constructed};

use crate::raw::Pattern;

/// Which elements of a file a rank sees, and how they are written. A layout repeats for as long as the file lasts.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The length and the chosen part of each axis. With none, every element is seen.
    axes: Vec<(usize, Range<usize>)>,
    pub(crate) header: u64,
    pub(crate) is_portable: bool,
}

impl Layout {
    /// Every element.
    pub fn all() -> Layout {
        Layout::default()
    }

    /// A block of an array of this shape, whose last axis varies fastest.
    pub fn block<const D: usize>(shape: [usize; D], block: [Range<usize>; D]) -> Layout {
        Layout { axes: shape.into_iter().zip(block).collect(), ..Layout::all() }
    }

    /// The same, after a header of so many bytes.
    pub fn after(self, bytes: u64) -> Layout {
        Layout { header: bytes, ..self }
    }

    /// The same, with numbers in the standard's `external32`, which is big-endian.
    pub fn portable(self) -> Layout {
        Layout { is_portable: true, ..self }
    }

    /// For elements that take `unit` bytes in the file.
    pub(crate) fn pattern(&self, unit: usize) -> Result<Pattern> {
        if let Some((len, part)) = self.axes.iter().find(|(len, part)| part.start > part.end || part.end > *len) {
            return Err(error!(Arg, "the block's range {part:?} is not within its axis of {len}"));
        }
        let slice =
            |(size, part): &(usize, Range<usize>)| Slice { size: *size, subsize: part.len(), start: part.start };
        let slices: Vec<_> = self.axes.iter().map(slice).collect();
        let is_empty = slices.iter().any(|slice| slice.subsize == 0);
        let element = constructed(Datatype::BYTE.contiguous(if is_empty { 0 } else { unit }))?;
        let filetype =
            if slices.is_empty() || is_empty { element } else { constructed(element.subarray(&slices, Order::C))? };
        Ok(Pattern { unit, filetype })
    }
}
