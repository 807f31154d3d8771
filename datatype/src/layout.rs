//! Where the data of one element lies.
//!
//! ```text
//! in memory   | head |  gap  | tail |  gap  |        packed   | head | tail |
//!             0         tail_offset       extent              0            size
//! ```

use crate::Primitive;

/// One member, or two with the gaps that a C struct gives them.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub primitive: Primitive,
    pub size: usize,
    pub extent: usize,
    /// The size of the first member.
    pub head: usize,
    pub tail_offset: usize,
    /// The most elements that fit in `isize::MAX` bytes.
    pub max_count: usize,
}

impl Layout {
    pub const fn scalar(primitive: Primitive, size: usize) -> Layout {
        Layout { primitive, size, extent: size, head: size, tail_offset: size, max_count: isize::MAX as usize / size }
    }

    /// Every member of a predefined pair is aligned to its own size.
    pub const fn pair(primitive: Primitive, head: usize, tail: usize) -> Layout {
        let tail_offset = head.next_multiple_of(tail);
        let extent = (tail_offset + tail).next_multiple_of(head);
        Layout { primitive, size: head + tail, extent, head, tail_offset, max_count: isize::MAX as usize / extent }
    }

    #[inline]
    pub const fn is_contiguous(&self) -> bool {
        self.size == self.extent
    }

    /// Calls `visit(offset in memory, offset from start, length)` for each run of the `len` packed bytes that begin
    /// at `start`, in order.
    #[inline]
    pub fn for_each_run(&self, start: usize, len: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let mut element = start / self.size * self.extent;
        let mut within = start % self.size;
        let mut done = 0;
        while done < len {
            let (offset, end) = match within.checked_sub(self.head) {
                None => (within, self.head),
                Some(in_tail) => (self.tail_offset + in_tail, self.size),
            };
            let run = (end - within).min(len - done);
            visit(element + offset, done, run);
            done += run;
            within = end;
            if within == self.size {
                (element, within) = (element + self.extent, 0);
            }
        }
    }
}
