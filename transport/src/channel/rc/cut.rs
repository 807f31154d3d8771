//! Cutting a transfer into work requests that fit the lists of both sides.
//!
//! ```text
//!   here    ████ ████ ████ ████ ████ ████        at most 3 entries on each side
//!   there   ██████████████ █ █ █ █ █ ████
//!   pieces  └─────────────┘└────┘└──────┘
//! ```
//! With equal limits, the cuts do not depend on which side is `here`. So two peers make the same ones without a word.

use ironrail_datatype::{Blocks, Buffer};
use smallvec::SmallVec;

use crate::channel::{Keyring, Transfer};
use crate::fabric::{MAX_LIST, Remote, Span};

/// The entries of one work request.
pub(super) type List = SmallVec<[Span; MAX_LIST]>;

/// A place in one side's blocks.
struct Cursor {
    blocks: Blocks<'static>,
    keys: Keyring,
    /// Whose keys it uses.
    rail: usize,
    address: u64,
    /// What is left of the current block.
    left: usize,
}

impl Cursor {
    unsafe fn new(buffer: Buffer, keys: Keyring, rail: usize, offset: usize) -> Self {
        // SAFETY: the caller keeps the datatype alive.
        Self { blocks: unsafe { buffer.blocks(offset) }, keys, rail, address: 0, left: 0 }
    }

    /// Moves to the next block if this one is used up.
    fn refill(&mut self) {
        if self.left == 0 {
            let (start, len) = self.blocks.next().expect("a transfer lies within its buffers");
            (self.address, self.left) = (start.expose_provenance() as u64, len);
        }
    }

    fn skip(&mut self, len: usize) {
        self.address += len as u64;
        self.left -= len;
    }
}

/// The part of a transfer that has not been posted.
pub(super) struct Cutter {
    here: Cursor,
    there: Cursor,
    left: usize,
    pub token: u32,
}

/// The bytes of one work request.
pub(super) struct Piece {
    pub here: List,
    /// Where it starts in the peer.
    pub there: Remote,
    pub len: usize,
}

impl Cutter {
    /// For work between our rail `near` and the peer's rail `far`.
    ///
    /// # Safety
    /// The datatypes of both buffers outlive the cutter's last use.
    pub unsafe fn new(
        Transfer { here, local_keys, there, remote_keys, range, token, .. }: Transfer,
        [near, far]: [usize; 2],
    ) -> Self {
        // SAFETY: the caller's promise.
        let (here, there) = unsafe {
            (Cursor::new(here, local_keys, near, range.start), Cursor::new(there, remote_keys, far, range.start))
        };
        Self { here, there, left: range.len(), token }
    }

    pub fn is_finished(&self) -> bool {
        self.left == 0
    }

    /// Takes the longest piece that has at most `entries` blocks on each side, and at most `longest` bytes.
    pub fn cut(&mut self, entries: usize, longest: usize) -> Piece {
        let Self { here, there, .. } = self;
        // Some adapters read the top bit of an entry's length as a flag.
        let wanted = self.left.min(longest).min(1 << 30);
        there.refill();
        let start = Remote { address: there.address, key: there.keys.opening(there.address, there.rail) };
        let (mut piece, mut their_entries) = (Piece { here: List::new(), there: start, len: 0 }, 1);
        while piece.len < wanted {
            let (new_here, new_there) = (piece.len == 0 || here.left == 0, there.left == 0);
            if new_here && piece.here.len() == entries || new_there && their_entries == entries {
                break;
            }
            here.refill();
            there.refill();
            let step = here.left.min(there.left).min(wanted - piece.len);
            match piece.here.last_mut() {
                Some(entry) if !new_here => entry.len += step as u32,
                _ => piece.here.push(Span {
                    address: here.address,
                    len: step as u32,
                    key: here.keys.opening(here.address, here.rail),
                }),
            }
            their_entries += usize::from(new_there);
            here.skip(step);
            there.skip(step);
            piece.len += step;
        }
        self.left -= piece.len;
        piece
    }
}

#[cfg(test)]
mod tests {
    use ironrail_datatype::testing::Sample;

    use super::*;
    use crate::channel::Verb;

    fn pieces(here: Buffer, there: Buffer, entries: usize, longest: usize) -> Vec<Piece> {
        let (local_keys, remote_keys) = Default::default();
        let transfer =
            Transfer { verb: Verb::Gather, here, local_keys, there, remote_keys, range: 0..here.len(), token: 0 };
        // SAFETY: the caller's samples outlive this call.
        let mut cutter = unsafe { Cutter::new(transfer, [0, 0]) };
        std::iter::from_fn(|| (!cutter.is_finished()).then(|| cutter.cut(entries, longest))).collect()
    }

    #[test]
    fn both_sides_make_the_same_cuts_within_the_limits_and_name_exactly_their_bytes() {
        for seed in 0..200 {
            let (entries, longest) = ([1, 2, 5, MAX_LIST][seed as usize % 4], [7, 300, usize::MAX][seed as usize % 3]);
            let samples: [Sample; 2] = Sample::pair(seed, 2000).into();
            let mut memories = samples.each_ref().map(Sample::blank);
            let [one, other] = memories.each_mut().map(|memory| memory.buffer());
            let cuts = [pieces(one, other, entries, longest), pieces(other, one, entries, longest)];
            assert!(cuts[0].iter().map(|piece| piece.len).eq(cuts[1].iter().map(|piece| piece.len)), "seed {seed}");
            for ((pieces, sample), memory) in cuts.iter().zip(&samples).zip(&mut memories) {
                assert!(pieces.iter().all(|piece| piece.here.len() <= entries && piece.len <= longest));
                let spans = pieces.iter().flat_map(|piece| &piece.here);
                let base = memory.base().addr() as u64;
                let named = spans.flat_map(|span| span.address..span.address + u64::from(span.len));
                assert!(named.map(|address| address.wrapping_sub(base) as isize).eq(sample.offsets()), "{sample:?}");
            }
        }
    }
}
