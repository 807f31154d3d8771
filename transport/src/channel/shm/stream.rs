//! The sender's half of a long message that goes through a ring.
//!
//! ```text
//!   sender     │ pack 0 │ pack 1   │ pack 2   │ …
//!   receiver            │ unpack 0 │ unpack 1 │ unpack 2 │ …
//! ```
//!
//! An ordinary store to the ring must first take its line back from the receiver's cache. That is cheap between cores
//! that share a cache, and between others it takes three times as long as a non-temporal store, which goes to memory.
//! Ranks move, and a virtual machine hides where its cores are, so a [`Gauge`] times both kinds now and then.

use std::ops::Range;
use std::time::Instant;

use ironrail_datatype::Buffer;

use super::ring::MAX_PAYLOAD;

/// Shorter pieces are not worth the fence that ends non-temporal stores, and too short to time.
const MIN_PIECE: usize = 8 << 10;
/// The pieces from one trial to the next.
const PERIOD: u8 = 128;
/// How much dearer ordinary stores must be to lose, since they spare the receiver a read from memory.
const MARGIN: f32 = 1.75;

/// How many of the bytes that are `left` go in the next packet. The two cores work at once on all but the first and the
/// last piece, so a short message has shorter ones.
pub(super) fn piece_len(left: &Range<usize>) -> usize {
    (left.end / 4).next_multiple_of(4096).clamp(MIN_PIECE, MAX_PAYLOAD.max(MIN_PIECE)).min(left.len())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stores {
    Ordinary,
    NonTemporal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// This many pieces go untimed.
    Settled(u8),
    TimingOrdinary,
    /// With the nanoseconds for a byte that ordinary stores have just taken.
    TimingNonTemporal(f32),
}

/// Chooses the kind of stores for the pieces that go to one receiver.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gauge {
    chosen: Stores,
    phase: Phase,
    /// Whether the last trial went against `chosen`. An interrupt can do that, so it takes two in a row.
    doubted: bool,
}

impl Gauge {
    /// The first pieces go to the shared queue, whose page faults would spoil a trial.
    pub const NEW: Self = Self { chosen: Stores::NonTemporal, phase: Phase::Settled(16), doubted: false };

    /// Packs the `len` bytes at `offset` into a ring, and says how.
    ///
    /// # Safety
    /// As for [`Buffer::pack`].
    pub unsafe fn pack(&mut self, buffer: &Buffer, offset: usize, to: *mut u8, len: usize) -> Stores {
        // SAFETY: as the caller promises.
        let pack = |stores| unsafe {
            match stores {
                Stores::Ordinary => buffer.pack(offset, to, len),
                Stores::NonTemporal => non_temporal::pack(buffer, offset, to, len),
            }
        };
        if !non_temporal::EXIST || len < MIN_PIECE {
            pack(Stores::Ordinary);
            return Stores::Ordinary;
        }
        let (stores, start) = (self.stores(), self.is_timing().then(Instant::now));
        pack(stores);
        self.advance(start.map_or(0.0, |start| start.elapsed().as_nanos() as f32 / len as f32));
        stores
    }

    fn stores(&self) -> Stores {
        match self.phase {
            Phase::Settled(_) => self.chosen,
            Phase::TimingOrdinary => Stores::Ordinary,
            Phase::TimingNonTemporal(_) => Stores::NonTemporal,
        }
    }

    fn is_timing(&self) -> bool {
        !matches!(self.phase, Phase::Settled(_))
    }

    /// Notes a piece that took `cost` nanoseconds a byte, if it was timed.
    fn advance(&mut self, cost: f32) {
        self.phase = match self.phase {
            Phase::Settled(..=1) => Phase::TimingOrdinary,
            Phase::Settled(left) => Phase::Settled(left - 1),
            Phase::TimingOrdinary => Phase::TimingNonTemporal(cost),
            Phase::TimingNonTemporal(ordinary) => {
                let winner = if ordinary > MARGIN * cost { Stores::NonTemporal } else { Stores::Ordinary };
                self.doubted = winner != self.chosen && !self.doubted;
                if self.doubted {
                    Phase::Settled(1)
                } else {
                    self.chosen = winner;
                    Phase::Settled(PERIOD)
                }
            }
        };
    }
}

#[cfg(target_arch = "x86_64")]
mod non_temporal {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    use std::mem::MaybeUninit;

    use ironrail_datatype::Buffer;

    pub const EXIST: bool = true;
    const LINE: usize = 64;

    /// Where bytes with gaps are gathered first, in the first-level cache, so that they leave in whole lines.
    #[repr(align(64))]
    struct Stage(MaybeUninit<[u8; 4096]>);

    /// # Safety
    /// As for [`Buffer::pack`].
    pub unsafe fn pack(buffer: &Buffer, offset: usize, to: *mut u8, len: usize) {
        assert!(to.addr().is_multiple_of(LINE));
        let whole = len - len % LINE;
        // SAFETY: every range lies inside the one that the caller vouches for, or inside the stage. The fence puts the
        // stores before the one that publishes the packet.
        unsafe {
            if let Some(from) = buffer.contiguous() {
                copy_lines(from.add(offset), to, whole);
            } else {
                let mut stage = Stage(MaybeUninit::uninit());
                let stage = stage.0.as_mut_ptr().cast();
                for done in (0..whole).step_by(size_of::<Stage>()) {
                    let step = size_of::<Stage>().min(whole - done);
                    buffer.pack(offset + done, stage, step);
                    copy_lines(stage, to.add(done), step);
                }
            }
            if whole < len {
                buffer.pack(offset + whole, to.add(whole), len - whole);
            }
            _mm_sfence();
        }
    }

    /// # Safety
    /// `to` starts a line, and both are valid for `len` bytes, which are whole lines.
    #[inline]
    unsafe fn copy_lines(from: *const u8, to: *mut u8, len: usize) {
        let (from, to) = (from.cast::<__m128i>(), to.cast::<__m128i>());
        for line in 0..len / LINE {
            for at in 4 * line..4 * line + 4 {
                // SAFETY: as the caller promises.
                unsafe { _mm_stream_si128(to.add(at), _mm_loadu_si128(from.add(at))) };
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod non_temporal {
    use ironrail_datatype::Buffer;

    pub const EXIST: bool = false;

    /// # Safety
    /// As for [`Buffer::pack`].
    pub unsafe fn pack(buffer: &Buffer, offset: usize, to: *mut u8, len: usize) {
        // SAFETY: as the caller promises.
        unsafe { buffer.pack(offset, to, len) }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use ironrail_datatype::Primitive;

    use super::*;

    /// Sends `pieces`, each of which costs what `ordinary` says or else 1. Gives how many had ordinary stores.
    fn run(gauge: &mut Gauge, pieces: usize, mut ordinary: impl FnMut() -> f32) -> usize {
        let mut is_ordinary = || {
            let is_ordinary = gauge.stores() == Stores::Ordinary;
            gauge.advance(if is_ordinary && gauge.is_timing() { ordinary() } else { 1.0 });
            is_ordinary
        };
        (0..pieces).filter(|_| is_ordinary()).count()
    }

    #[test]
    fn the_gauge_follows_the_cores_as_they_move_and_ignores_one_bad_trial() {
        let (mut gauge, round) = (Gauge::NEW, usize::from(PERIOD) + 2);
        for (cost, ordinary_in_a_round) in [(3.0, 1), (1.2, round - 1), (3.0, 1), (1.2, round - 1)] {
            run(&mut gauge, round + 3, || cost);
            assert_eq!(run(&mut gauge, round, || cost), ordinary_in_a_round);
        }
        let mut interrupted = [50.0].into_iter();
        assert!(run(&mut gauge, 3 * round, || interrupted.next().unwrap_or(1.2)) >= 3 * round - 4);
    }

    #[test]
    fn non_temporal_stores_pack_the_same_bytes_and_no_more() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut memory = vec![0; 40_000];
        random.fill(&mut memory);
        for (block, stride) in [(1, 2), (8, 16), (100, 130), (5000, 6000), (7, 7)].repeat(8) {
            let count = memory.len() / stride;
            let packed: Vec<u8> = memory.chunks_exact(stride).flat_map(|chunk| &chunk[..block]).copied().collect();
            let vector = Primitive::Byte.datatype().vector(count, block, stride as isize).unwrap();
            let buffer = Buffer::new(memory.as_mut_ptr(), 1, &vector).unwrap();
            let offset = random.usize(..packed.len() / 2);
            let len = random.usize(..=packed.len() - offset);
            let mut ring = vec![0xee_u8; len + 128];
            let start = ring.as_ptr().align_offset(64);
            // SAFETY: the range lies inside the buffer, and the ring has room for it.
            unsafe { non_temporal::pack(&buffer, offset, ring.as_mut_ptr().add(start), len) };
            assert!(ring[start..][..len] == packed[offset..][..len]);
            assert!(ring[start + len..].iter().all(|&byte| byte == 0xee));
        }
    }
}
