//! One cache line through which a rank's neighbours have it copy a few bytes of its private memory.
//!
//! ```text
//!            ┌──────────────────── owner: has written ────────────────────┐
//!            ▼                                                            │
//!   ┌────▶ Free ── guest ──▶ Filling ── guest ──▶ Posted ── owner ──▶ Serving ── owner: has read ──▶ Answered
//!   │        ▲                                      │ guest, tired of waiting                           │
//!   │        └────────── owner, when back ─────── Missed                                                │
//!   └──────────────────────────────────────── guest: has the bytes ─────────────────────────────────────┘
//! ```
//!
//! Both ways out of `Posted` are a compare-and-swap, so an order is carried out or taken back, and never both. The
//! order, its bytes and the answer share the line. All neighbours share the hatch, so a poll looks at one word however
//! many they are; one that finds it in use asks the kernel instead. All zeros is a free hatch.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ironrail_datatype::copy_short;

use super::neighbourhood::Direction;
use crate::sync::{AtomicU64, UnsafeCell};

/// The longest copy.
pub(super) const ROOM: usize = 48;

const FREE: u64 = 0;
const FILLING: u64 = 1;
const SERVING: u64 = 2;
const ANSWERED: u64 = 3;
/// The two states that await the owner have this bit.
const POSTED: u64 = 4;
const MISSED: u64 = 5;
const STATE: u64 = 7;
const IS_READ: u64 = 8;
const LEN_SHIFT: u32 = 8;
const SERIAL_SHIFT: u32 = 16;

#[cfg(not(loom))]
const _: () = assert!(size_of::<Hatch>() == 64);

#[repr(C, align(64))]
pub(super) struct Hatch {
    word: AtomicU64,
    body: UnsafeCell<Body>,
}

#[repr(C)]
struct Body {
    /// In the owner's memory.
    address: usize,
    bytes: MaybeUninit<[u8; ROOM]>,
}

// SAFETY: the body is the guest's while the state is `FILLING` or `ANSWERED`, and the owner's while it is `SERVING`.
unsafe impl Sync for Hatch {}

/// From the bottom: the state (3 bits), the direction (1), the length (8, from bit 8) and a serial (48), by which a
/// guest tells its own order from the next.
#[derive(Clone, Copy)]
struct Word(u64);

impl Word {
    fn state(self) -> u64 {
        self.0 & STATE
    }

    fn with(self, state: u64) -> u64 {
        self.0 & !STATE | state
    }

    fn len(self) -> usize {
        usize::from((self.0 >> LEN_SHIFT) as u8)
    }

    fn next(self, direction: Direction, len: usize) -> Word {
        let is_read = if direction == Direction::FromPeer { IS_READ } else { 0 };
        Word(((self.0 >> SERIAL_SHIFT) + 1) << SERIAL_SHIFT | (len as u64) << LEN_SHIFT | is_read)
    }
}

/// What came of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Copied,
    /// Another guest is at the hatch, or the owner has not looked since it missed an order.
    Shut,
    /// The owner did not come in time, and will never carry it out.
    Missed,
}

impl Hatch {
    /// Has the owner copy `len` bytes between `here` and its own `address`. `keep_waiting` is asked between looks, and
    /// is overruled once the owner has begun, unless that `is_gone`.
    ///
    /// # Safety
    /// `len <= ROOM`, both places have so many bytes, and the destination is lent for writing.
    #[inline(always)]
    pub unsafe fn order(
        &self,
        direction: Direction,
        here: *mut u8,
        address: usize,
        len: usize,
        is_gone: impl Fn() -> bool,
        mut keep_waiting: impl FnMut() -> bool,
    ) -> Outcome {
        let found = Word(self.word.load(Relaxed));
        let order = found.next(direction, len);
        if found.state() != FREE || !self.shift(found.0, order.with(FILLING)) {
            return Outcome::Shut;
        }
        // SAFETY: the exchange gave this guest the body, and the rest is the caller's promise.
        self.body.with_mut(|body| unsafe {
            (*body).address = address;
            if direction == Direction::ToPeer {
                copy_short(here, (&raw mut (*body).bytes).cast(), len);
            }
        });
        self.word.store(order.with(POSTED), Release);
        loop {
            let word = self.word.load(Acquire);
            if word != order.with(POSTED) && word != order.with(SERVING) {
                break;
            }
            if !keep_waiting() && (word == order.with(POSTED) || is_gone()) && self.shift(word, order.with(MISSED)) {
                return Outcome::Missed;
            }
        }
        if direction == Direction::FromPeer {
            // SAFETY: the owner has answered, which gave the body back.
            self.body.with(|body| unsafe { copy_short((&raw const (*body).bytes).cast(), here, len) });
            self.word.store(order.with(FREE), Release);
        }
        Outcome::Copied
    }

    /// Carries out the order that is there, or opens the hatch again after a missed one. Says whether it found either.
    ///
    /// # Safety
    /// The hatch is this process's own. Any of its threads may call this at any time.
    #[inline(always)]
    pub unsafe fn serve(&self) -> bool {
        let word = Word(self.word.load(Relaxed));
        let is_awaited = word.0 & POSTED != 0;
        if is_awaited {
            // SAFETY: the caller's promise.
            unsafe { self.answer(word) };
        }
        is_awaited
    }

    #[inline(never)]
    unsafe fn answer(&self, order: Word) {
        if order.state() == MISSED {
            self.shift(order.0, order.with(FREE));
        } else if self.shift(order.0, order.with(SERVING)) {
            let is_read = order.0 & IS_READ != 0;
            // SAFETY: the exchange gave this thread the body, and the guest vouches for the address and the length.
            self.body.with_mut(|body| unsafe {
                let (bytes, own) = (&raw mut (*body).bytes, std::ptr::with_exposed_provenance_mut((*body).address));
                let (from, to) = if is_read { (own, bytes.cast()) } else { (bytes.cast(), own) };
                copy_short(from, to, order.len());
            });
            self.word.store(order.with(if is_read { ANSWERED } else { FREE }), Release);
        }
    }

    #[inline(always)]
    fn shift(&self, from: u64, to: u64) -> bool {
        self.word.compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }
}

#[cfg(test)]
mod tests;
