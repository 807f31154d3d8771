//! Brings a list of pieces into normal form.

use super::{Body, Node, Parts, Piece, Run};

/// A table is quicker to copy than a list, so a list becomes one if its pieces have this few runs each, on average,
const RUNS_PER_PIECE: usize = 4;
/// give or take this many in all.
const SPARE_RUNS: usize = 8;

/// Pieces in packed order, whose bounds have been checked.
#[derive(Default)]
pub(crate) struct Builder {
    pieces: Vec<Piece>,
    /// The last run, which the next may still lengthen.
    open: Option<Run>,
}

impl Builder {
    pub fn push(&mut self, piece: Piece) {
        match (piece.as_run(), &mut self.open) {
            _ if piece.is_empty() => {}
            (Some(run), Some(open)) if open.offset + open.len as isize == run.offset => open.len += run.len,
            (run, _) => {
                self.close();
                self.open = run;
                if run.is_none() {
                    self.append(piece);
                }
            }
        }
    }

    pub fn finish(mut self) -> Piece {
        self.close();
        if self.pieces.len() <= 1 {
            self.pieces.pop().unwrap_or(Piece::EMPTY)
        } else if let Some(stride) = self.common_stride() {
            self.pieces[0].clone().repeat(self.pieces.len(), stride)
        } else if let Some(runs) = self.table() {
            Node::of_runs(runs)
        } else {
            Node::of_pieces(self.pieces)
        }
    }

    fn close(&mut self) {
        if let Some(run) = self.open.take() {
            self.append(Piece::once(run.offset, Body::Run(run.len)));
        }
    }

    /// Adds to the last piece's count, if this one carries on where it stopped.
    fn append(&mut self, piece: Piece) {
        if let Some(last) = self.pieces.last_mut().filter(|last| last.body.is(&piece.body)) {
            let step = piece.offset - (last.offset + (last.count - 1) as isize * last.stride);
            if [&*last, &piece].iter().all(|piece| piece.count == 1 || piece.stride == step) {
                (last.count, last.stride) = (last.count + piece.count, step);
                return;
            }
        }
        self.pieces.push(piece);
    }

    /// The distance between the pieces, if they are alike and evenly spaced.
    fn common_stride(&self) -> Option<isize> {
        let stride = self.pieces[1].offset - self.pieces[0].offset;
        let follows = |[a, b]: &[Piece; 2]| {
            (a.count, a.stride, b.offset - a.offset) == (b.count, b.stride, stride) && a.body.is(&b.body)
        };
        self.pieces.array_windows().all(follows).then_some(stride)
    }

    /// Every run, if there are few.
    fn table(&self) -> Option<Vec<Run>> {
        let mut room = RUNS_PER_PIECE * self.pieces.len() + SPARE_RUNS;
        let mut table = Vec::<Run>::new();
        for piece in &self.pieces {
            let whole = [Run { offset: 0, len: piece.body.measure().size }];
            let runs: &[Run] = match piece.body.node().map(|node| &node.parts) {
                None => &whole,
                Some(Parts::Runs(runs)) => runs,
                Some(Parts::Pieces(_)) => return None,
            };
            room = room.checked_sub(piece.count * runs.len())?;
            for copy in 0..piece.count as isize {
                for run in runs {
                    let offset = piece.offset + copy * piece.stride + run.offset;
                    match table.last_mut() {
                        Some(last) if last.offset + last.len as isize == offset => last.len += run.len,
                        _ => table.push(Run { offset, len: run.len }),
                    }
                }
            }
        }
        Some(table)
    }
}
