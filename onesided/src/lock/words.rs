//! A lock's memory, and all that CPUs do to it.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU32, AtomicU64};

use ironrail_transport::remote::Atomic;
#[cfg(loom)]
use loom::sync::atomic::{AtomicU32, AtomicU64};

use super::Mode;
use super::word::{MOVED, Word};

/// How often an arrival looks at a lock that is held, with nobody waiting, before it queues. Most holders are gone by then.
const GLANCES: u32 = if cfg!(loom) { 2 } else { 48 };

/// The bounds of the number of times that the target's host asks through the adapter before the lock comes to it.
const LEAST_PATIENCE: u32 = 16;
const MOST_PATIENCE: u32 = 4096;

/// A stay with the CPUs pays for its two moves if the lock is taken this often.
const WORTHWHILE_USES: u32 = 16;

/// One target's lock, in memory that its neighbours map and its adapter reaches. Zeroed, it is free, and with the CPUs.
///
/// At most one of the two words is not marked as moved.
#[derive(Default)]
#[repr(C)]
pub(super) struct Words {
    /// Only CPUs touch it.
    cpu: AtomicU64,
    /// About how often the lock has been taken since it came to the CPUs. Racing readers may lose counts.
    uses: AtomicU32,
    /// How often this host has asked for it since it left them.
    detours: AtomicU32,
    patience: AtomicU32,
    adapter: AdapterWord,
}

/// Only the owner's adapter touches it.
#[derive(Default)]
#[repr(C, align(128))]
struct AdapterWord(AtomicU64);

impl Words {
    pub const CPU: u64 = offset_of!(Words, cpu) as u64;
    pub const ADAPTER: u64 = offset_of!(Words, adapter) as u64;

    /// Makes a lock that nobody has used yet begin at the adapter.
    pub fn begin_at_adapter(&self) {
        self.patience.store(LEAST_PATIENCE, Relaxed);
        self.cpu.store(MOVED, Release);
    }

    /// Takes the lock if it is with the CPUs and nobody waits for it. Otherwise it changes nothing.
    #[inline(always)]
    pub fn try_lock(&self, mode: Mode) -> bool {
        let is_taken = match self.cpu.compare_exchange(Word::FREE.0, mode.weight(), Acquire, Relaxed) {
            Ok(_) => true,
            Err(found) => self.try_busy_lock(Word(found), mode),
        };
        if is_taken {
            self.note_use();
        }
        is_taken
    }

    #[inline(never)]
    fn try_busy_lock(&self, mut word: Word, mode: Mode) -> bool {
        for _ in 0..GLANCES {
            if word.is_moved() || word.has_waiters() {
                break;
            }
            word = Word(if word.fits(mode) {
                match self.cpu.compare_exchange(word.0, word.plus(mode.weight()).0, Acquire, Relaxed) {
                    Ok(_) => return true,
                    Err(found) => found,
                }
            } else {
                std::hint::spin_loop();
                self.cpu.load(Relaxed)
            });
        }
        false
    }

    /// Leaves the lock, unless the value returned has moved.
    #[inline(always)]
    pub fn unlock(&self, mode: Mode) -> Word {
        Word(self.cpu.fetch_sub(mode.weight(), Release))
    }

    /// Applies `atomic` to the CPUs' word, and gives what it held.
    pub fn apply(&self, atomic: Atomic) -> Word {
        Word(match atomic {
            Atomic::FetchAdd(addend) => self.cpu.fetch_add(addend, AcqRel),
            Atomic::CompareSwap { expected, new } => {
                self.cpu.compare_exchange(expected, new, AcqRel, Acquire).unwrap_or_else(|found| found)
            }
        })
    }

    pub fn is_with_cpus(&self) -> bool {
        !Word(self.cpu.load(Relaxed)).is_moved()
    }

    #[inline(always)]
    pub fn note_use(&self) {
        self.uses.store(self.uses.load(Relaxed).saturating_add(1), Relaxed);
    }

    /// Counts a request from this host that must go through the adapter. `true` if it is time to send for the lock.
    pub fn note_detour(&self) -> bool {
        self.detours.fetch_add(1, Relaxed).wrapping_add(1).is_multiple_of(self.patience.load(Relaxed))
    }

    /// Takes the lock's state from the CPUs. For the keeper alone.
    pub fn evict(&self) -> Word {
        let patience = match self.uses.load(Relaxed) {
            WORTHWHILE_USES.. => LEAST_PATIENCE,
            _ => MOST_PATIENCE.min(2 * self.patience.load(Relaxed)),
        };
        self.patience.store(patience, Relaxed);
        self.detours.store(0, Relaxed);
        Word(self.cpu.fetch_or(MOVED, AcqRel))
    }

    /// Gives the lock's state to the CPUs, over whatever was added to their word meanwhile. For the keeper alone.
    pub fn install(&self, word: Word) {
        self.uses.store(0, Relaxed);
        self.cpu.swap(word.0, AcqRel);
    }
}
