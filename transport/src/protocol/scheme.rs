//! Choosing how the bytes of a long message travel. The receiver chooses, among what the sender has made possible.

use ironrail_bootstrap::{Noncontiguous, RcSettings, Rendezvous};
use ironrail_datatype::Buffer;

use crate::channel::{Limits, Path};

/// A work request that carries less than this does not make up for the two copies that it saves.
const LEAST_WORK: usize = 16 << 10;
/// With blocks this long, a work request for each is cheap enough, and needs no queue pair of its own.
const LONG_BLOCK: usize = 64 << 10;

/// A transfer holds two pieces on each side, and a rank may send and receive at once. That is half of what it may lock.
const PIECES_IN_LIMIT: usize = 8;
const SHORTEST_PIECE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    /// The sender packs one packet while the receiver unpacks another.
    Stream,
    /// The receiver reads the sender's buffer.
    Read,
    /// The sender writes the receiver's: with gaps, a write for each block (Multi-W).
    Write,
    /// The receiver posts scatter lists, and the sender gather lists.
    Sgrs,
}

/// The settings that bear on the choice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    rendezvous: Option<Rendezvous>,
    noncontiguous: Option<Noncontiguous>,
    /// Longer messages are registered piece by piece.
    pub(super) piece: usize,
}

/// The mean length of a buffer's blocks, if it has gaps.
///
/// # Safety
/// Its datatype is alive.
pub(super) unsafe fn block_len(buffer: Buffer) -> Option<usize> {
    // SAFETY: the caller's promise.
    buffer.contiguous().is_none().then(|| unsafe { buffer.mean_block_len() })
}

impl Policy {
    /// For a process that may lock `lockable` bytes.
    pub fn new(settings: &RcSettings, lockable: Option<usize>) -> Self {
        let affordable = lockable.map_or(usize::MAX, |bytes| (bytes / PIECES_IN_LIMIT).max(SHORTEST_PIECE));
        let RcSettings { rendezvous, noncontiguous, registration_piece, .. } = *settings;
        Self { rendezvous, noncontiguous, piece: registration_piece.min(affordable) }
    }

    /// For `len` bytes. `block` is the smaller [`block_len`] of the sides that have gaps.
    pub(super) fn choose(&self, path: Path, limits: Limits, block: Option<usize>, len: usize) -> Scheme {
        if !path.needs_registration() && limits.min_block.is_none() {
            return Scheme::Stream;
        }
        let Some(block) = block else {
            let written = self.rendezvous.map_or(len > self.piece, |rendezvous| rendezvous == Rendezvous::Write);
            return if written && path.needs_registration() { Scheme::Write } else { Scheme::Read };
        };
        match self.noncontiguous {
            Some(Noncontiguous::Pack) => Scheme::Stream,
            forced if !path.needs_registration() => match limits.min_block {
                Some(least) if block >= least || forced.is_some() => Scheme::Read,
                _ => Scheme::Stream,
            },
            Some(Noncontiguous::Sgrs) if limits.lists > 0 => Scheme::Sgrs,
            Some(Noncontiguous::Sgrs | Noncontiguous::MultiW) => Scheme::Write,
            None if block < LONG_BLOCK && limits.lists > 1 && block * limits.lists >= LEAST_WORK => Scheme::Sgrs,
            None if block >= LEAST_WORK => Scheme::Write,
            None => Scheme::Stream,
        }
    }

    /// Whether a sender should register all of a buffer before it announces it.
    ///
    /// # Safety
    /// The buffer's datatype is alive.
    pub unsafe fn registers_first(&self, path: Path, limits: Limits, buffer: Buffer) -> bool {
        // SAFETY: the caller's promise.
        let (block, len) = (unsafe { block_len(buffer) }, buffer.len());
        path.needs_registration()
            && len > limits.eager
            && match self.choose(path, limits, block, len) {
                Scheme::Stream => false,
                Scheme::Write => block.is_some() || len <= self.piece,
                Scheme::Read | Scheme::Sgrs => true,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_follows_the_blocks_and_the_length_of_the_devices_lists() {
        let policy = Policy::new(&RcSettings::default(), None);
        let choices = |lists| {
            let limits = Limits { packet: 8000, eager: 16 << 10, min_block: None, lists };
            [8, 512, 4096, 16 << 10, 64 << 10].map(|block| policy.choose(Path::Rc, limits, Some(block), 1 << 20))
        };
        use Scheme::{Sgrs, Stream, Write};
        assert_eq!(choices(32), [Stream, Sgrs, Sgrs, Sgrs, Write]);
        assert_eq!(choices(4), [Stream, Stream, Sgrs, Sgrs, Write]);
        assert_eq!(choices(1), [Stream, Stream, Stream, Write, Write]);
    }
}
