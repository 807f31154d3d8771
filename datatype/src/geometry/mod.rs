//! Where a type's bytes lie, in a normal form that knows nothing of constructors or primitives.
//!
//! ```text
//! Piece = count × Body, a stride apart        a vector of 1,000 { int; gap; double }:
//! Body  = one run of bytes
//!       | a table of runs                     Piece { count: 1000, stride: 48 }
//!       | a list of pieces                      └ table [4 bytes at 0, 8 bytes at 8]
//! ```
//!
//! A body's first packed byte is at its offset 0. Types share the nodes of the types that they are made of, so making
//! one costs only as much as its own arguments. Nothing recurses, so nesting is limited by memory alone.

mod builder;
mod copy;
mod strided;
mod walk;

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

pub(crate) use self::builder::Builder;
pub(crate) use self::copy::{gather, scatter};
pub(crate) use self::strided::copy_run;
pub(crate) use self::walk::{Runs, reach};

/// Bytes without a gap. Never empty.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub offset: isize,
    pub len: usize,
}

/// Copies of a body at equal distances.
#[derive(Clone)]
pub(crate) struct Piece {
    pub offset: isize,
    pub count: usize,
    /// 0 if there is one copy.
    pub stride: isize,
    pub body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Run(usize),
    Static(&'static Node),
    Shared(Arc<Node>),
}

/// A body that is more than one run.
pub(crate) struct Node {
    measure: Measure,
    /// The packed offset at which each part ends, to find any byte by bisection.
    ends: Cow<'static, [usize]>,
    pub parts: Parts,
}

pub(crate) enum Parts {
    /// No run begins where the one before ends.
    Runs(Cow<'static, [Run]>),
    Pieces(Vec<Piece>),
}

/// What is known of some bytes without visiting them. Offsets are from the first packed byte.
#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub size: usize,
    /// The number of runs, once neighbours are merged.
    pub runs: usize,
    low: isize,
    high: isize,
    /// Where the last packed byte ends.
    end: isize,
}

impl Measure {
    const fn of_run(len: usize) -> Measure {
        Measure { size: len, runs: 1, low: 0, high: len as isize, end: len as isize }
    }

    /// Of `count` copies, which is not 0.
    pub fn repeat(self, count: usize, stride: isize) -> Measure {
        let last = (count - 1) as isize * stride;
        Measure {
            size: self.size * count,
            runs: self.runs * count - if self.end == stride { count - 1 } else { 0 },
            low: self.low + last.min(0),
            high: self.high + last.max(0),
            end: self.end + last,
        }
    }

    /// Of these bytes followed by the `next`, which begin at `offset`.
    const fn then(self, offset: isize, next: Measure) -> Measure {
        let (low, high) = (offset + next.low, offset + next.high);
        Measure {
            size: self.size + next.size,
            runs: self.runs + next.runs - (self.end == offset) as usize,
            low: if low < self.low { low } else { self.low },
            high: if high > self.high { high } else { self.high },
            end: offset + next.end,
        }
    }
}

impl Piece {
    /// No bytes. It is never part of a node.
    pub const EMPTY: Piece = Piece::once(0, Body::Run(0));

    pub const fn once(offset: isize, body: Body) -> Piece {
        Piece { offset, count: 1, stride: 0, body }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.body, Body::Run(0))
    }

    pub fn as_run(&self) -> Option<Run> {
        match (self.count, &self.body) {
            (1, &Body::Run(len)) => Some(Run { offset: self.offset, len }),
            _ => None,
        }
    }

    pub fn moved(self, by: isize) -> Piece {
        if self.is_empty() { self } else { Piece { offset: self.offset + by, ..self } }
    }

    /// `count` copies of this piece. Adds a level only if they neither merge nor continue the piece's own stride.
    pub fn repeat(self, count: usize, stride: isize) -> Piece {
        match self.as_run() {
            _ if count == 0 || self.is_empty() => Piece::EMPTY,
            _ if count == 1 => self,
            Some(run) if run.len as isize == stride => Piece::once(run.offset, Body::Run(run.len * count)),
            _ => {
                let period = self.period(stride);
                Piece { count: period.count * count, ..period }
            }
        }
    }

    /// The same bytes, in a form whose copies `distance` apart are had by multiplying its count.
    pub fn period(self, distance: isize) -> Piece {
        if self.count == 1 {
            Piece { stride: distance, ..self }
        } else if self.stride.checked_mul(self.count as isize) == Some(distance) {
            self
        } else {
            Piece { stride: distance, ..Node::of_pieces(vec![self]) }
        }
    }

    fn measure(&self) -> Measure {
        self.body.measure().repeat(self.count, self.stride)
    }
}

impl Body {
    #[inline]
    pub fn node(&self) -> Option<&Node> {
        match self {
            Body::Run(_) => None,
            Body::Static(node) => Some(node),
            Body::Shared(node) => Some(node),
        }
    }

    #[inline]
    pub fn measure(&self) -> Measure {
        match self {
            &Body::Run(len) => Measure::of_run(len),
            Body::Static(node) => node.measure,
            Body::Shared(node) => node.measure,
        }
    }

    /// Whether both are known to be alike without a look inside.
    fn is(&self, other: &Body) -> bool {
        match (self, other) {
            (Body::Run(a), Body::Run(b)) => a == b,
            _ => self.node().map(std::ptr::from_ref) == other.node().map(std::ptr::from_ref),
        }
    }
}

/// `MPI_SHORT_INT`, the one predefined type with a gap inside.
pub(crate) static SHORT_INT: Node = Node {
    measure: Measure::of_run(2).then(4, Measure::of_run(4)),
    ends: Cow::Borrowed(&[2, 6]),
    parts: Parts::Runs(Cow::Borrowed(&[Run { offset: 0, len: 2 }, Run { offset: 4, len: 4 }])),
};

impl Node {
    fn of_runs(mut runs: Vec<Run>) -> Piece {
        let origin = runs[0].offset;
        runs.iter_mut().for_each(|run| run.offset -= origin);
        runs.shrink_to_fit();
        let (measure, ends) = Node::survey(runs.iter().map(|run| (run.offset, Measure::of_run(run.len))));
        Piece::once(origin, Body::Shared(Arc::new(Node { measure, ends, parts: Parts::Runs(runs.into()) })))
    }

    fn of_pieces(mut pieces: Vec<Piece>) -> Piece {
        let origin = pieces[0].offset;
        pieces.iter_mut().for_each(|piece| piece.offset -= origin);
        pieces.shrink_to_fit();
        let (measure, ends) = Node::survey(pieces.iter().map(|piece| (piece.offset, piece.measure())));
        Piece::once(origin, Body::Shared(Arc::new(Node { measure, ends, parts: Parts::Pieces(pieces) })))
    }

    fn survey(mut parts: impl ExactSizeIterator<Item = (isize, Measure)>) -> (Measure, Cow<'static, [usize]>) {
        let mut ends = Vec::with_capacity(parts.len());
        let (_, mut whole) = parts.next().expect("a node has parts");
        ends.push(whole.size);
        for (offset, part) in parts {
            whole = whole.then(offset, part);
            ends.push(whole.size);
        }
        (whole, ends.into())
    }

    /// The part that holds a packed offset, and how far into it that is.
    #[inline]
    fn find(&self, offset: usize) -> (usize, usize) {
        match self.ends.partition_point(|&end| end <= offset) {
            0 => (0, offset),
            index => (index, offset - self.ends[index - 1]),
        }
    }
}

impl Drop for Node {
    /// Adopts the pieces of the nodes that die with this one, so that none of their destructors has any to recurse on.
    fn drop(&mut self) {
        let Parts::Pieces(pieces) = &mut self.parts else { return };
        let mut orphans = mem::take(pieces);
        while let Some(piece) = orphans.pop() {
            if let Body::Shared(node) = piece.body
                && let Some(Node { parts: Parts::Pieces(pieces), .. }) = &mut Arc::into_inner(node)
            {
                orphans.append(pieces);
            }
        }
    }
}
