//! Packs and unpacks a piece, a stretch at a time.

use super::strided::{Strided, Vectors, copy_short};
use super::walk::{Stretch, for_each};
use super::{Body, Piece};

/// A repeated table is copied one entry at a time over this much memory, which stays in the first-level cache. Each
/// entry then gets the kernel for its length.
const TILE: usize = 8 << 10;
/// With fewer copies than this, a call of a kernel costs more than it saves.
const FEWEST_COPIES: usize = 8;

/// Copies the `len` packed bytes at `offset` to `to`.
///
/// # Safety
/// Those bytes of the piece at `base` are readable, and `to` is `len` writable bytes elsewhere.
#[inline(never)]
pub(crate) unsafe fn gather(piece: &Piece, base: *mut u8, offset: usize, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { transfer::<true>(piece, base, offset, to, len) }
}

/// Copies `len` bytes at `from` over the packed bytes at `offset`.
///
/// # Safety
/// Those bytes of the piece at `base` are writable, and `from` is `len` readable bytes elsewhere.
#[inline(never)]
pub(crate) unsafe fn scatter(piece: &Piece, base: *mut u8, offset: usize, from: *const u8, len: usize) {
    // SAFETY: the caller's promise; unpacking only reads the packed bytes.
    unsafe { transfer::<false>(piece, base, offset, from.cast_mut(), len) }
}

#[inline(always)]
unsafe fn transfer<const PACK: bool>(piece: &Piece, base: *mut u8, offset: usize, packed: *mut u8, len: usize) {
    // Whole blocks of a vector are one stretch, and the usual sizes need no division to find it.
    if let Body::Run(size) = piece.body
        && size.is_power_of_two()
        && (offset | len) & (size - 1) == 0
    {
        let (first, count) = (offset >> size.trailing_zeros(), len >> size.trailing_zeros());
        let offset = piece.offset.wrapping_add(piece.stride.wrapping_mul(first as isize));
        let stretch = Stretch { offset, count, stride: piece.stride, size, table: &[] };
        // SAFETY: the caller's promise.
        return unsafe { column::<PACK>(Vectors::widest(), &stretch, base.wrapping_offset(offset), packed, size) };
    }
    // SAFETY: the caller's promise.
    unsafe { walk::<PACK>(piece, base, offset, packed, len) }
}

#[inline(never)]
unsafe fn walk<const PACK: bool>(piece: &Piece, base: *mut u8, offset: usize, mut packed: *mut u8, len: usize) {
    let vectors = Vectors::widest();
    // SAFETY: the stretches are exactly the bytes that the caller vouched for, in order.
    for_each(piece, offset, len, |stretch| unsafe {
        let memory = base.wrapping_offset(stretch.offset);
        if stretch.table.is_empty() {
            column::<PACK>(vectors, &stretch, memory, packed, stretch.size);
        } else {
            table::<PACK>(vectors, &stretch, memory, packed);
        }
        packed = packed.add(stretch.count * stretch.size);
    });
}

/// Moves `len` bytes of each copy.
#[inline(always)]
unsafe fn column<const PACK: bool>(vectors: Vectors, stretch: &Stretch, memory: *mut u8, packed: *mut u8, len: usize) {
    let (memory, packed) = ((memory, stretch.stride), (packed, stretch.size as isize));
    let ((from, from_stride), (to, to_stride)) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller's promise.
    unsafe { vectors.copy(&Strided { from, from_stride, to, to_stride, len, count: stretch.count }) }
}

#[inline(never)]
unsafe fn table<const PACK: bool>(vectors: Vectors, stretch: &Stretch, memory: *mut u8, packed: *mut u8) {
    let tile = TILE / stretch.stride.unsigned_abs().max(stretch.size);
    let mut done = 0;
    while done < stretch.count {
        let count = Some(tile.min(stretch.count - done)).filter(|&count| count >= FEWEST_COPIES).unwrap_or(1);
        let origin = memory.wrapping_offset(done as isize * stretch.stride);
        let mut packed = packed.wrapping_add(done * stretch.size);
        for run in stretch.table {
            let memory = origin.wrapping_offset(run.offset);
            // SAFETY: this entry of these copies is part of the stretch that the caller vouched for.
            unsafe {
                match count {
                    1 if PACK => copy_short(memory, packed, run.len),
                    1 => copy_short(packed, memory, run.len),
                    _ => column::<PACK>(vectors, &Stretch { count, ..*stretch }, memory, packed, run.len),
                }
            }
            packed = packed.wrapping_add(run.len);
        }
        done += count;
    }
}
