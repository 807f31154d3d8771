//! Which regions to register for a buffer with gaps.
//!
//! ```text
//!   pages     │▓▓ ▓│▓ ▓▓│    │    │    │  ▓ │
//!   islands   └─────────┘              └────┘    pins only what is used, and costs a registration for each
//!   span      └─────────────────────────────┘    costs one, and fails if a page between is not mapped
//! ```

use std::ops::Range;

use ironrail_datatype::Buffer;

/// So few islands are always registered one by one. They may be separate objects, with other objects between them.
const FEW_ISLANDS: usize = 8;

/// The most regions for one buffer. Their keys fit one packet.
pub(super) const MOST_ISLANDS: usize = 64;

/// How many times longer than its islands a span may be.
const MOST_WASTE: usize = 32;

/// The sets of regions that cover `range` of the buffer's packed bytes, best first. There may be none.
///
/// # Safety
/// The buffer's datatype is alive, and the range is within it and not empty.
pub(super) unsafe fn choices(buffer: Buffer, range: Range<usize>, page: usize) -> Vec<Vec<Range<usize>>> {
    let mut left = range.len();
    // SAFETY: the caller's promise.
    let blocks = unsafe { buffer.blocks(range.start) }.map_while(|(start, len)| {
        let len = len.min(left);
        left -= len;
        (len > 0).then(|| start.expose_provenance()..start.addr() + len)
    });
    let mut islands = join(blocks, page);
    if !islands.is_sorted_by(|one, next| are_apart(one, next, page)) {
        islands.sort_unstable_by_key(|island| island.start);
        islands = join(islands.into_iter(), page);
    }
    let span = islands[0].start..islands[islands.len() - 1].end;
    let pinned: usize = islands.iter().map(|island| island.len().max(page)).sum();
    let spanned = (islands.len() > FEW_ISLANDS && span.len() / MOST_WASTE <= pinned).then(|| vec![span]);
    spanned.into_iter().chain((islands.len() <= MOST_ISLANDS).then_some(islands)).collect()
}

/// Whether a whole page lies between the end of `one` and the start of `next`.
fn are_apart(one: &Range<usize>, next: &Range<usize>, page: usize) -> bool {
    one.end.div_ceil(page) < next.start / page
}

/// Merges each block with the one before it, if no page lies between them.
fn join(blocks: impl Iterator<Item = Range<usize>>, page: usize) -> Vec<Range<usize>> {
    let mut islands: Vec<Range<usize>> = Vec::new();
    for block in blocks {
        match islands.last_mut() {
            Some(last) if !are_apart(last, &block, page) && !are_apart(&block, last, page) => {
                *last = last.start.min(block.start)..last.end.max(block.end);
            }
            _ => islands.push(block),
        }
    }
    islands
}

#[cfg(test)]
mod tests {
    use ironrail_datatype::Primitive;

    use super::*;

    const PAGE: usize = 4096;

    /// The numbers of regions on offer for blocks of 100 bytes at these pages.
    fn counts(pages: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let blocks: Vec<_> = pages.into_iter().map(|page| (100, (page * PAGE) as isize)).collect();
        let datatype = Primitive::U8.datatype().hindexed(blocks.iter().copied()).unwrap();
        let buffer = Buffer::new(std::ptr::null_mut(), 1, &datatype).unwrap();
        // SAFETY: the datatype outlives the call.
        let choices = unsafe { choices(buffer, 0..buffer.len(), PAGE) };
        for (regions, &(len, start)) in choices.iter().flat_map(|regions| blocks.iter().map(move |at| (regions, at))) {
            assert!(regions.iter().any(|region| region.start <= start as usize && start as usize + len <= region.end));
        }
        choices.iter().map(Vec::len).collect()
    }

    #[test]
    fn an_array_is_one_region_and_scattered_objects_are_one_each() {
        assert_eq!(counts(1..1000), [1]);
        assert_eq!(counts((1..1000).rev().map(|at| 2 * at)), [1]);
        assert_eq!(counts([1 << 30, 7, 1 << 20, 8, 6]), [3]);
        assert_eq!(counts((1..=20).map(|at| 2 * at)), [1, 20]);
        assert_eq!(counts((1..=20).map(|at| at << 20)), [20]);
        assert_eq!(counts((1..=MOST_ISLANDS + 1).map(|at| at << 20)), [0; 0]);
    }
}
