//! Copying a run that is often a lone integer, and hints to the cache.

use std::mem::MaybeUninit;

/// As [`std::ptr::copy_nonoverlapping`], but 4 or 8 bytes take one load and one store, and may overlap.
///
/// That saves a call, and a rank that polls the destination sees the integer whole, and once: `memcpy` stores it twice,
/// and the second store could undo that rank's answer to the first.
///
/// # Safety
/// `from` has `len` readable bytes, and `to` as many writable ones.
#[inline(always)]
pub unsafe fn copy_short(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8 => word_at::<u64>(from.cast(), to.cast()),
            4 => word_at::<u32>(from.cast(), to.cast()),
            _ => std::ptr::copy_nonoverlapping(from, to, len),
        }
    }
}

/// A program may send bytes that it never wrote, so they are not taken for a `T`.
#[inline(always)]
pub(crate) unsafe fn word_at<T: Copy>(from: *const T, to: *mut T) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<MaybeUninit<T>>().write_unaligned(from.cast::<MaybeUninit<T>>().read_unaligned()) }
}

/// Asks for a cache line that will soon be read. Any address will do.
#[inline(always)]
pub fn prefetch(_address: *const u8) {
    // SAFETY: a hint touches no memory and cannot fault, and every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

/// Asks for a cache line that will soon be written, and takes it from other cores' caches. Any address will do.
#[inline(always)]
pub fn prefetch_for_writing(_address: *const u8) {
    // SAFETY: a hint touches no memory and cannot fault, and a processor that lacks this one ignores it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
    }
}
