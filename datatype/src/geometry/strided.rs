//! The kernels: loops that copy equal blocks at equal distances, compiled once for each width of vector.
//!
//! They name only the bytes of the blocks. Where the compiler widens a load over a gap, it stays between two blocks,
//! and it never widens a store.

use std::ptr;
use std::sync::LazyLock;

use crate::short::{prefetch, prefetch_for_writing, word_at};

/// From this length on, the C library's `memcpy` is faster between addresses that are aligned alike. Between others it
/// can be ten times slower on AMD's processors, where it uses `rep movsb`.
const LONG: usize = 2048;
/// How many bytes of data before its use a line is asked for. The processor's own guesses stop at each gap.
const AHEAD: usize = 2048;

/// `count` blocks of `len` bytes, which is not 0.
pub(super) struct Strided {
    pub from: *const u8,
    pub from_stride: isize,
    pub to: *mut u8,
    pub to_stride: isize,
    pub len: usize,
    pub count: usize,
}

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy)]
pub(super) struct Vectors(unsafe fn(&Strided));

impl Vectors {
    /// From the widest to the narrowest.
    fn available() -> impl Iterator<Item = Vectors> {
        #[cfg(target_arch = "x86_64")]
        let wide = [
            // Processors that have VBMI keep their clock rate while they use 512 bits.
            (is_x86_feature_detected!("avx512vbmi") && is_x86_feature_detected!("avx512vl")).then_some(Vectors(avx512)),
            is_x86_feature_detected!("avx2").then_some(Vectors(avx2)),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let wide = [None];
        wide.into_iter().flatten().chain([Vectors(baseline)])
    }

    #[inline]
    pub fn widest() -> Vectors {
        static WIDEST: LazyLock<Vectors> = LazyLock::new(|| Vectors::available().next().unwrap_or(Vectors(baseline)));
        *WIDEST
    }

    /// # Safety
    /// The blocks at `from` are readable, those at `to` are writable, and none of the one overlaps any of the other.
    #[inline]
    pub unsafe fn copy(self, blocks: &Strided) {
        // SAFETY: the caller's promise; the processor has the instructions.
        unsafe { (self.0)(blocks) }
    }
}

macro_rules! compile {
    ($($(#[$features:meta])* $name:ident,)*) => {$(
        $(#[$features])*
        unsafe fn $name(blocks: &Strided) {
            // SAFETY: the promise of `Vectors::copy`'s caller.
            unsafe { by_length(blocks) }
        }
    )*};
}

compile! {
    baseline,
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    avx2,
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,avx512vbmi,avx512vl")]
    avx512,
}

#[inline(always)]
unsafe fn by_length(blocks: &Strided) {
    let len = blocks.len;
    // SAFETY: every arm copies exactly the blocks.
    unsafe {
        match len {
            1 => words::<u8>(blocks),
            2 => words::<u16>(blocks),
            4 => words::<u32>(blocks),
            8 => words::<u64>(blocks),
            16 => each::<4>(blocks, |from, to| fixed::<16>(from, to, 0)),
            32 => each::<4>(blocks, |from, to| fixed::<32>(from, to, 0)),
            0..4 => each::<2>(blocks, |from, to| both_ends::<2>(from, to, len)),
            5..8 => each::<2>(blocks, |from, to| both_ends::<4>(from, to, len)),
            9..16 => each::<2>(blocks, |from, to| both_ends::<8>(from, to, len)),
            17..32 => each::<2>(blocks, |from, to| both_ends::<16>(from, to, len)),
            33..=64 => each::<2>(blocks, |from, to| both_ends::<32>(from, to, len)),
            65..=128 => each::<1>(blocks, |from, to| both_ends::<64>(from, to, len)),
            129.. => {
                let blocks_ahead = (AHEAD >> len.ilog2()).max(1) as isize;
                let ahead = [blocks.from_stride, blocks.to_stride].map(|stride| stride.wrapping_mul(blocks_ahead));
                each::<1>(blocks, |from, to| match len >= LONG && from.addr() % 32 == to.addr() % 32 {
                    true => ptr::copy_nonoverlapping(from, to, len),
                    false => lines(from, to, len, ahead),
                })
            }
        }
    }
}

/// Blocks of one word. Packing every second, third or fourth is done with wide loads and shuffles.
#[inline(always)]
unsafe fn words<T: Copy>(blocks: &Strided) {
    let word = size_of::<T>() as isize;
    // SAFETY: every arm copies exactly the blocks.
    unsafe {
        match blocks.from_stride {
            stride if blocks.to_stride == word && stride == 2 * word => every::<T, 2>(blocks),
            stride if blocks.to_stride == word && stride == 3 * word => every::<T, 3>(blocks),
            stride if blocks.to_stride == word && stride == 4 * word => every::<T, 4>(blocks),
            _ => spread::<T>(blocks),
        }
    }
}

#[inline(always)]
unsafe fn every<T: Copy, const STEP: usize>(&Strided { from, to, count, .. }: &Strided) {
    const BATCH: usize = 1024;
    for first in (0..count).step_by(BATCH / size_of::<T>()) {
        let ahead = to.wrapping_add(first * size_of::<T>() + AHEAD);
        (0..BATCH).step_by(64).for_each(|at| prefetch_for_writing(ahead.wrapping_add(at)));
        for i in first..count.min(first + BATCH / size_of::<T>()) {
            // SAFETY: these are the addresses of block `i`.
            unsafe { word_at::<T>(from.cast::<T>().add(i * STEP), to.cast::<T>().add(i)) };
        }
    }
}

/// Words at any distances, with a request for a line on each side after every four.
#[inline(always)]
unsafe fn spread<T: Copy>(&Strided { mut from, from_stride, mut to, to_stride, count, .. }: &Strided) {
    let ahead = [from_stride, to_stride].map(|stride| stride.wrapping_mul((AHEAD / 16) as isize));
    let mut copy = |words: usize| {
        prefetch(from.wrapping_offset(ahead[0]));
        prefetch_for_writing(to.wrapping_offset(ahead[1]));
        for _ in 0..words {
            // SAFETY: these are the addresses of the next block.
            unsafe { word_at::<T>(from.cast(), to.cast()) };
            (from, to) = (from.wrapping_offset(from_stride), to.wrapping_offset(to_stride));
        }
    };
    (0..count / 4).for_each(|_| copy(4));
    copy(count % 4);
}

#[inline(always)]
fn each<const UNROLL: usize>(blocks: &Strided, copy: impl Fn(*const u8, *mut u8)) {
    let &Strided { mut from, from_stride, mut to, to_stride, count, .. } = blocks;
    let mut step = || {
        copy(from, to);
        (from, to) = (from.wrapping_offset(from_stride), to.wrapping_offset(to_stride));
    };
    for _ in 0..count / UNROLL {
        for _ in 0..UNROLL {
            step();
        }
    }
    for _ in 0..count % UNROLL {
        step();
    }
}

#[inline(always)]
unsafe fn fixed<const LEN: usize>(from: *const u8, to: *mut u8, at: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(from.add(at), to.add(at), LEN) }
}

/// Copies from `HALF` to twice as many bytes, in two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<const HALF: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both moves are within the `len` bytes that the caller vouched for.
    unsafe {
        fixed::<HALF>(from, to, 0);
        fixed::<HALF>(from, to, len - HALF);
    }
}

/// Copies at least 64 bytes, and asks for the lines that lie `ahead` of them at each side.
#[inline(always)]
unsafe fn lines(from: *const u8, to: *mut u8, len: usize, ahead: [isize; 2]) {
    // SAFETY: every move is within the `len` bytes that the caller vouched for.
    let line = |at: usize| unsafe {
        prefetch(from.wrapping_offset(ahead[0]).wrapping_add(at));
        prefetch_for_writing(to.wrapping_offset(ahead[1]).wrapping_add(at));
        fixed::<64>(from, to, at);
    };
    let mut at = 0;
    while at + 128 < len {
        line(at);
        line(at + 64);
        at += 128;
    }
    if at + 64 < len {
        line(at);
    }
    line(len - 64);
}

/// Copies one run of any length.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    #[cold]
    #[inline(never)]
    unsafe fn by_lines(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { lines(from, to, len, [0; 2]) }
    }
    // These distances within a page are the ones at which `rep movsb` stalls. A large allocation starts 16 bytes into its
    // page, so one in 64 of a ring's lines is that far from it.
    let stalls = || cfg!(target_arch = "x86_64") && (1..32).contains(&(to.addr().wrapping_sub(from.addr()) % 4096));
    // SAFETY: the caller's promise.
    unsafe { if len >= LONG && stalls() { by_lines(from, to, len) } else { ptr::copy_nonoverlapping(from, to, len) } }
}

/// Copies one block of at least a byte, without a call if it is short.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy_short(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every arm copies the `len` bytes that the caller vouched for.
    unsafe {
        match len {
            8..=16 => both_ends::<8>(from, to, len),
            17..=32 => both_ends::<16>(from, to, len),
            33.. => ptr::copy_nonoverlapping(from, to, len),
            4..8 => both_ends::<4>(from, to, len),
            2..4 => both_ends::<2>(from, to, len),
            0..2 => fixed::<1>(from, to, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_copied_at_every_distance_within_a_page() {
        for distance in 8192 - 2..8192 + 34 {
            let mut memory: Vec<u8> = (0..12_000).map(|at| (at % 251) as u8).collect();
            let mut expected = memory.clone();
            expected.copy_within(..LONG + 3, distance);
            let start = memory.as_mut_ptr();
            // SAFETY: the same run was just copied with checks, and the two do not overlap.
            unsafe { copy_run(start, start.add(distance), LONG + 3) };
            assert!(memory == expected, "{distance}");
        }
    }

    #[test]
    fn every_kernel_copies_its_blocks_and_nothing_else() {
        let lens = (1..=130).chain([191, 192, 193, 256, LONG, 4097]);
        let source: Vec<u8> = (0..200_000).map(|at| (at % 251) as u8).collect();
        for (len, count) in lens.flat_map(|len| [0, 1, 7, 8, if len <= 16 { 261 } else { 11 }].map(|n| (len, n))) {
            let whole = len as isize;
            let strides = [2 * whole, 3 * whole, 4 * whole, whole + 1, -whole, -2 * whole - 3];
            for (from_stride, to_stride) in strides.into_iter().flat_map(|stride| [(stride, whole), (whole, stride)]) {
                let first = |stride: isize| 1 + count * stride.min(0).unsigned_abs();
                let block = |stride: isize, i: usize| first(stride).strict_add_signed(i as isize * stride);
                let blank = vec![0xff; (count + 1) * to_stride.unsigned_abs() + 2];
                let mut expected = blank.clone();
                for i in 0..count {
                    expected[block(to_stride, i)..][..len].copy_from_slice(&source[block(from_stride, i)..][..len]);
                }
                for (width, vectors) in Vectors::available().enumerate() {
                    let mut target = blank.clone();
                    let from = source.as_ptr().wrapping_add(first(from_stride));
                    let to = target.as_mut_ptr().wrapping_add(first(to_stride));
                    // SAFETY: the same blocks were just copied with checks.
                    unsafe { vectors.copy(&Strided { from, from_stride, to, to_stride, len, count }) };
                    assert!(target == expected, "{count} × {len} bytes, {from_stride} to {to_stride}, width {width}");
                }
            }
        }
    }

    /// A load that the compiler widened past the first or the last block would fault here.
    #[test]
    fn no_kernel_touches_the_pages_around_its_blocks() {
        // A whole number of pages of any size.
        const ROOM: usize = 64 << 10;
        let (private, open) = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping, of which the second and the fourth part are opened.
        let (mapping, [source, target]) = unsafe {
            let mapping = libc::mmap(ptr::null_mut(), 5 * ROOM, libc::PROT_NONE, private, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            let rooms = [1, 3].map(|part| mapping.cast::<u8>().add(part * ROOM));
            rooms.into_iter().for_each(|room| assert_eq!(libc::mprotect(room.cast(), ROOM, open), 0));
            (mapping, rooms)
        };
        for (len, step) in (1..=200).flat_map(|len| [2, 3, 4].map(|step| (len, step))) {
            for count in 1..=if len <= 8 { 520 } else { 9 } {
                let (sparse, dense) = (step * len, len);
                for (from_stride, to_stride) in [(sparse, dense), (dense, sparse)] {
                    for (vectors, at_end) in Vectors::available().flat_map(|it| [(it, false), (it, true)]) {
                        let first = |stride| if at_end { ROOM - (count - 1) * stride - len } else { 0 };
                        let (from, to) =
                            (source.wrapping_add(first(from_stride)), target.wrapping_add(first(to_stride)));
                        let (from_stride, to_stride) = (from_stride as isize, to_stride as isize);
                        // SAFETY: the blocks lie within the open parts.
                        unsafe { vectors.copy(&Strided { from, from_stride, to, to_stride, len, count }) };
                    }
                }
            }
        }
        // SAFETY: nothing points into it any more.
        assert_eq!(unsafe { libc::munmap(mapping, 5 * ROOM) }, 0);
    }
}
