//! Visits a piece's bytes in packed order, from any offset.
//!
//! Offsets wrap, as an endless piece's may once it is past the bytes that were asked for.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Body, Node, Parts, Piece, Run};

/// Copies of a run or of a table, at equal distances: what one call of a kernel moves.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    pub offset: isize,
    pub count: usize,
    pub stride: isize,
    /// The bytes in each copy.
    pub size: usize,
    /// Empty if each copy is one run.
    pub table: &'a [Run],
}

impl<'a> Stretch<'a> {
    #[inline]
    fn once(offset: isize, size: usize, table: &'a [Run]) -> Stretch<'a> {
        Stretch { offset, count: 1, stride: 0, size, table }
    }

    #[inline]
    fn skip(&mut self, copies: usize) {
        self.offset = self.offset.wrapping_add(self.stride.wrapping_mul(copies as isize));
        self.count -= copies;
    }
}

/// One level of a walk.
#[derive(Clone, Copy)]
struct Frame<'a> {
    /// The pieces that are not finished, and what their offsets count from.
    pieces: &'a [Piece],
    origin: isize,
    /// The next copy of the first of them.
    copy: usize,
}

impl<'a> Frame<'a> {
    #[inline]
    fn next_offset(&self) -> isize {
        let piece = &self.pieces[0];
        self.origin.wrapping_add(piece.offset).wrapping_add(piece.stride.wrapping_mul(self.copy as isize))
    }

    /// Steps into the next copy, whose pieces from some point on are `pieces`.
    #[inline]
    fn enter(&mut self, pieces: &'a [Piece]) -> Frame<'a> {
        let inner = Frame { pieces, origin: self.next_offset(), copy: 0 };
        self.copy += 1;
        if self.copy == self.pieces[0].count {
            self.finish_piece();
        }
        inner
    }

    #[inline]
    fn finish_piece(&mut self) {
        (self.pieces, self.copy) = (&self.pieces[1..], 0);
    }
}

/// Yields whole stretches, each with its body.
#[derive(Clone)]
struct Walk<'a> {
    frame: Frame<'a>,
    outer: SmallVec<[Frame<'a>; 4]>,
}

impl<'a> Walk<'a> {
    /// The walk whose first copy holds the packed `offset`, and how far into that copy it is.
    #[inline]
    fn seek(piece: &'a Piece, mut offset: usize) -> (Walk<'a>, usize) {
        let mut frame = Frame { pieces: std::slice::from_ref(piece), origin: 0, copy: 0 };
        let mut outer = SmallVec::new();
        while offset != 0 {
            let body = &frame.pieces[0].body;
            let size = body.measure().size;
            (frame.copy, offset) = (offset / size, offset % size);
            let Some(node @ Node { parts: Parts::Pieces(pieces), .. }) = body.node() else { break };
            let index;
            (index, offset) = node.find(offset);
            let inner = frame.enter(&pieces[index..]);
            outer.push(std::mem::replace(&mut frame, inner));
        }
        (Walk { frame, outer }, offset)
    }

    #[inline(always)]
    fn next(&mut self) -> (Stretch<'a>, &'a Body) {
        loop {
            let Some(piece) = self.frame.pieces.first() else {
                self.frame = self.outer.pop().expect("a walk stays within its piece");
                continue;
            };
            let table: &[Run] = match piece.body.node().map(|node| &node.parts) {
                None => &[],
                Some(Parts::Runs(runs)) => runs,
                Some(Parts::Pieces(pieces)) => {
                    let inner = self.frame.enter(pieces);
                    self.outer.push(std::mem::replace(&mut self.frame, inner));
                    continue;
                }
            };
            let (offset, count) = (self.frame.next_offset(), piece.count - self.frame.copy);
            self.frame.finish_piece();
            let size = piece.body.measure().size;
            return (Stretch { offset, count, stride: piece.stride, size, table }, &piece.body);
        }
    }
}

/// Visits stretches that make up exactly the `len` packed bytes at `offset`.
#[inline(always)]
pub(super) fn for_each<'a>(piece: &'a Piece, offset: usize, mut len: usize, mut visit: impl FnMut(Stretch<'a>)) {
    if len == 0 {
        return;
    }
    let (mut walk, mut skip) = Walk::seek(piece, offset);
    while len != 0 {
        let (mut stretch, body) = walk.next();
        if skip != 0 {
            let head = len.min(stretch.size - skip);
            part_of_copy(&stretch, body, skip..skip + head, &mut visit);
            stretch.skip(1);
            (skip, len) = (0, len - head);
        }
        let count = if stretch.count.saturating_mul(stretch.size) <= len { stretch.count } else { len / stretch.size };
        if count != 0 {
            visit(Stretch { count, ..stretch });
            len -= count * stretch.size;
        }
        if count < stretch.count && len != 0 {
            stretch.skip(count);
            return part_of_copy(&stretch, body, 0..len, &mut visit);
        }
    }
}

/// Visits some of the packed bytes of a stretch's first copy.
#[inline(never)]
fn part_of_copy<'a>(stretch: &Stretch<'a>, body: &Body, bytes: Range<usize>, visit: &mut dyn FnMut(Stretch<'a>)) {
    let run = |offset: isize, skip: usize, len| Stretch::once(stretch.offset + offset + skip as isize, len, &[]);
    let Some(node) = body.node() else { return visit(run(0, bytes.start, bytes.len())) };
    let ((first, skip), (last, reach)) = (node.find(bytes.start), node.find(bytes.end - 1));
    let table = stretch.table;
    if first == last {
        return visit(run(table[first].offset, skip, bytes.len()));
    }
    visit(run(table[first].offset, skip, table[first].len - skip));
    if first + 1 < last {
        visit(Stretch::once(stretch.offset, node.ends[last - 1] - node.ends[first], &table[first + 1..last]));
    }
    visit(run(table[last].offset, 0, reach + 1));
}

/// The offsets within which the `len` packed bytes at `offset` lie. `len` is not 0.
pub(crate) fn reach(piece: &Piece, offset: usize, len: usize) -> Range<isize> {
    let (mut low, mut high) = (isize::MAX, isize::MIN);
    for_each(piece, offset, len, |stretch| {
        let last = (stretch.count - 1) as isize * stretch.stride;
        let whole = [Run { offset: 0, len: stretch.size }];
        for run in if stretch.table.is_empty() { &whole } else { stretch.table } {
            low = low.min(stretch.offset + run.offset + last.min(0));
            high = high.max(stretch.offset + run.offset + last.max(0) + run.len as isize);
        }
    });
    low..high
}

/// The runs of a packed range, with neighbours merged.
#[derive(Clone)]
pub(crate) struct Runs<'a> {
    walk: Walk<'a>,
    /// The stretch that is under way, and the entry of its table that comes next.
    stretch: Stretch<'a>,
    entry: usize,
    /// What has been taken from it and not yet yielded, and the bytes that come after.
    ahead: Option<Run>,
    left: usize,
}

impl<'a> Runs<'a> {
    pub fn new(piece: &'a Piece, offset: usize, len: usize) -> Runs<'a> {
        let (mut walk, skip) = Walk::seek(piece, offset);
        let (stretch, body) = walk.next();
        let (entry, skip) = body.node().map_or((0, skip), |node| node.find(skip));
        let mut runs = Runs { walk, stretch, entry, ahead: None, left: len + skip };
        if len != 0 {
            runs.ahead = runs.pull().map(|run| Run { offset: run.offset + skip as isize, len: run.len - skip });
        }
        runs
    }

    #[inline]
    fn pull(&mut self) -> Option<Run> {
        if self.left == 0 {
            return None;
        } else if self.stretch.count == 0 {
            self.stretch = self.walk.next().0;
        }
        let run = self.stretch.table.get(self.entry).copied().unwrap_or(Run { offset: 0, len: self.stretch.size });
        let run = Run { offset: self.stretch.offset + run.offset, len: run.len.min(self.left) };
        self.left -= run.len;
        self.entry += 1;
        if self.entry >= self.stretch.table.len() {
            self.entry = 0;
            self.stretch.skip(1);
        }
        Some(run)
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    #[inline]
    fn next(&mut self) -> Option<Run> {
        let mut run = self.ahead?;
        loop {
            self.ahead = self.pull();
            match self.ahead {
                Some(next) if next.offset == run.offset + run.len as isize => run.len += next.len,
                _ => return Some(run),
            }
        }
    }
}
