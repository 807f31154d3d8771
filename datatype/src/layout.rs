//! All that is known of a type, worked out once when it is made.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::bounds::Bounds;
use crate::geometry::{Body, Piece, SHORT_INT};
use crate::signature::Signature;
use crate::{Error, Primitive};

const MOST_BYTES: usize = isize::MAX as usize;

/// Identities below this belong to the primitives.
static NEXT_ID: AtomicU64 = AtomicU64::new(u8::MAX as u64 + 2);

pub(crate) struct Layout {
    /// Counts below this fit, and are one run that begins at the buffer's address: the fast path's only test.
    pub plain_counts: usize,
    /// Counts below this are one run that begins at the true lower bound.
    pub run_counts: usize,
    /// The most elements that fit in `isize::MAX` bytes, both packed and in memory.
    pub max_count: usize,
    /// `None` exactly if this layout lives in an `Arc`.
    pub predefined: Option<Primitive>,
    pub id: u64,
    pub bounds: Bounds,
    pub lower_bound: isize,
    pub extent: isize,
    pub signature: Signature,
    /// One element.
    pub element: Piece,
    /// Elements without end, and how many of that piece's copies make one.
    pub endless: Piece,
    copies: usize,
}

impl Layout {
    pub const fn scalar(primitive: Primitive, size: usize) -> Layout {
        Layout::predefined(primitive, size, size, size)
    }

    pub const fn complex(primitive: Primitive, size: usize) -> Layout {
        Layout::predefined(primitive, size, size, size / 2)
    }

    /// Every member of a predefined pair is aligned to its own size.
    pub const fn pair(primitive: Primitive, head: usize, tail: usize) -> Layout {
        let align = if head > tail { head } else { tail };
        Layout::predefined(primitive, head + tail, head.next_multiple_of(tail) + tail, align)
    }

    const fn predefined(primitive: Primitive, size: usize, true_extent: usize, align: usize) -> Layout {
        const fn body(primitive: Primitive, size: usize) -> Body {
            if matches!(primitive, Primitive::ShortInt) { Body::Static(&SHORT_INT) } else { Body::Run(size) }
        }
        let extent = true_extent.next_multiple_of(align);
        let max_count = MOST_BYTES / extent;
        let run_counts = if size == extent { max_count + 1 } else { 1 + (size == true_extent) as usize };
        Layout {
            plain_counts: run_counts,
            run_counts,
            max_count,
            predefined: Some(primitive),
            id: primitive as u64 + 1,
            bounds: Bounds { size, high: true_extent as isize, end: extent as isize, align, ..Bounds::EMPTY },
            lower_bound: 0,
            extent: extent as isize,
            signature: Signature::Sole(primitive),
            element: Piece::once(0, body(primitive, size)),
            endless: Piece { offset: 0, count: usize::MAX, stride: extent as isize, body: body(primitive, size) },
            copies: 1,
        }
    }

    pub fn derived(bounds: Bounds, signature: Signature, element: Piece) -> Result<Layout, Error> {
        let Range { start: lower_bound, end: upper_bound } = bounds.outer()?;
        let extent = upper_bound - lower_bound;
        // The last element's data must end within reach of both the first's and the buffer's address.
        let edge = if extent < 0 { bounds.low.min(0).unsigned_abs() } else { bounds.high.max(0) as usize };
        let reach = edge.max(bounds.high.abs_diff(bounds.low)).max(extent.unsigned_abs()).min(MOST_BYTES);
        let in_memory = (MOST_BYTES - reach).checked_div(extent.unsigned_abs()).map_or(MOST_BYTES, |more| more + 1);
        let max_count = in_memory.min(MOST_BYTES / bounds.size.max(1));
        let run_counts = match element.as_run() {
            Some(run) if run.len == 0 || run.len as isize == extent => max_count + 1,
            Some(_) => 2,
            None => 1,
        };
        let period = element.clone().period(extent);
        Ok(Layout {
            plain_counts: if bounds.low == 0 { run_counts } else { 1 },
            run_counts,
            max_count,
            predefined: None,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            bounds: Bounds { end: upper_bound, ..bounds },
            lower_bound,
            extent,
            signature: if bounds.size == 0 { Signature::Untyped } else { signature },
            element,
            copies: period.count,
            endless: Piece { count: usize::MAX, ..period },
        })
    }

    /// `count` elements, whose bounds have been checked. Unlike [`Piece::repeat`], it never makes a node.
    pub fn elements(&self, count: usize) -> Piece {
        let Piece { offset, stride, ref body, .. } = self.endless;
        match count {
            1 => self.element.clone(),
            _ => Piece::once(offset, body.clone()).repeat(count * self.copies, stride),
        }
    }

    /// The number of runs in `count` elements, which fit and hold data.
    pub fn runs(&self, count: usize) -> usize {
        self.endless.body.measure().repeat(count * self.copies, self.endless.stride).runs
    }

    /// The offsets within which the data of `count` elements lies, if they fit.
    #[inline]
    pub fn span(&self, count: usize) -> Range<isize> {
        if count == 0 || self.bounds.size == 0 {
            return 0..0;
        }
        let last = (count - 1) as isize * self.extent;
        self.bounds.low + last.min(0)..self.bounds.high + last.max(0)
    }

    #[inline]
    pub fn check_count(&self, count: usize) -> Result<(), Error> {
        if count <= self.max_count {
            return Ok(());
        }
        let size = self.bounds.size;
        Err(Error::Overflow {
            count,
            extent: if size > self.extent.unsigned_abs() { size as isize } else { self.extent },
        })
    }
}
