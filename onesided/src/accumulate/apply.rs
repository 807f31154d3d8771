//! Applies an update with this CPU, piece by piece, each under its range lock. It never waits for one.

use std::io;
use std::ops::Range;
use std::ptr::{copy_nonoverlapping, with_exposed_provenance_mut};

use ironrail_transport::remote::Neighbour;
use libc::iovec;
use smallvec::SmallVec;

use super::Update;
use super::action::{Effect, Operands};
use super::ranges::{Guard, Ranges, zone_end};

/// A piece ends with the element that takes it to either limit. They bound how long a range stays locked.
const PIECE_LEN: usize = 32 << 10;
const PIECE_RUNS: usize = 512;

/// Looks at a locked range before giving up. A holder that is running is mostly done by then.
const GLANCES: u32 = 64;

type Runs = SmallVec<[iovec; 16]>;
/// Only its capacity is used.
type Stage = SmallVec<[u8; 256]>;

/// How this process reaches a target's memory.
#[derive(Clone, Copy)]
pub(super) enum Memory<'a> {
    /// It is mapped here, this far from where the target has it.
    Mapped {
        shift: usize,
    },
    Copied(&'a Neighbour),
}

#[derive(Clone, Copy)]
pub(super) struct Way<'a> {
    pub ranges: &'a Ranges,
    pub memory: Memory<'a>,
}

impl Way<'_> {
    /// Applies an update whose bytes are one run at each end, if it is mapped, lies in one zone and finds it unlocked.
    ///
    /// # Safety
    /// As for [`advance`](Self::advance).
    #[inline(always)]
    pub unsafe fn try_at_once(&self, update: &Update, there: Range<usize>) -> bool {
        let (Memory::Mapped { shift }, Some(operand)) = (self.memory, update.origin.contiguous()) else { return false };
        let old = update.result.map(|result| result.contiguous());
        if old == Some(None) || there.is_empty() || there.end > zone_end(there.start) {
            return false;
        }
        let Some(_guard) = self.ranges.try_lock_alone(there.clone()).or_else(|| self.lock(there.clone())) else {
            return false;
        };
        let operands = Operands { operand, compare: update.compare.base(), old: old.flatten() };
        // SAFETY: the caller's promise, and the range is locked.
        unsafe { update.action.apply(mapped(there.start, shift), operands, there.len()) };
        true
    }

    /// Applies an update from packed offset `done` on, and moves `done`. `runs` are the target's own addresses of the
    /// bytes from there. `false` if it stopped at a locked range.
    ///
    /// # Safety
    /// The update's buffers are usable, `runs` are within the target's window, and they hold whole elements, no more
    /// than the update has.
    pub unsafe fn advance(
        &self,
        update: &Update,
        runs: impl Iterator<Item = (usize, usize)>,
        done: &mut usize,
    ) -> io::Result<bool> {
        let mut pieces = Pieces { runs, rest: (0, 0), size: update.action.primitive.size() };
        let mut list = Runs::new();
        let [mut operand_stage, mut old_stage, mut value_stage] = [(); 3].map(|()| Stage::new());
        while let Some((hull, len)) = pieces.next(&mut list) {
            let staged_result = update.result.filter(|result| result.contiguous().is_none());
            let old = match staged_result {
                Some(_) => Some(room(&mut old_stage, len)),
                None => update.result.map(|result| result.base().wrapping_add(*done)),
            };
            let operand = match update.origin.contiguous() {
                Some(origin) => origin.wrapping_add(*done),
                None => {
                    let stage = room(&mut operand_stage, len);
                    // SAFETY: the piece is within the origin, and the stage has room for it.
                    unsafe { update.origin.pack(*done, stage, len) };
                    stage
                }
            };
            let Some(guard) = self.lock(hull) else { return Ok(false) };
            let operands = Operands { operand, compare: update.compare.base(), old };
            // SAFETY: the caller's promise, and the piece is locked.
            unsafe { self.apply(update, operands, &list, len, &mut value_stage) }?;
            drop(guard);
            if let Some(result) = staged_result {
                // SAFETY: the piece is within the result, and its old values are in the stage.
                unsafe { result.unpack(*done, old_stage.as_ptr(), len) };
            }
            *done += len;
        }
        Ok(true)
    }

    #[inline(never)]
    fn lock(&self, range: Range<usize>) -> Option<Guard<'_>> {
        (0..GLANCES).find_map(|_| {
            let guard = self.ranges.try_lock(range.clone());
            if guard.is_none() {
                std::hint::spin_loop();
            }
            guard
        })
    }

    /// `runs` hold `len` bytes, and are locked.
    unsafe fn apply(
        &self,
        update: &Update,
        operands: Operands,
        runs: &[iovec],
        len: usize,
        stage: &mut Stage,
    ) -> io::Result<()> {
        let action = update.action;
        // SAFETY: the promise of `advance`'s caller; the stage has room for all the runs.
        unsafe {
            match self.memory {
                Memory::Mapped { shift } if action.primitive.size() == action.primitive.extent() => {
                    each_run(runs, shift, |at, offset, len| action.apply(at, operands.skip(offset), len));
                }
                // A run may end inside a pair that has gaps.
                Memory::Mapped { shift } => {
                    let values = room(stage, len);
                    each_run(runs, shift, |at, offset, len| copy_nonoverlapping(at, values.add(offset), len));
                    action.apply(values, operands, len);
                    if action.writes() {
                        each_run(runs, shift, |at, offset, len| copy_nonoverlapping(values.add(offset), at, len));
                    }
                }
                Memory::Copied(neighbour) if matches!(action.effect, Effect::Replace) && operands.old.is_none() => {
                    write(neighbour, runs, operands.operand, len)?;
                }
                Memory::Copied(neighbour) => {
                    let values = room(stage, len);
                    read(neighbour, runs, values, len)?;
                    let changes = action.changes(values, operands.compare, len);
                    action.apply(values, operands, len);
                    if changes {
                        write(neighbour, runs, values, len)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Copies a neighbour's `runs`, which hold `len` bytes, to `here`.
unsafe fn read(neighbour: &Neighbour, runs: &[iovec], here: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the promise of `advance`'s caller.
    unsafe {
        match runs {
            [only] => neighbour.read_run(only.iov_base.addr(), here, len),
            _ => neighbour.read_list(runs, &[run(here.expose_provenance(), len)]),
        }
    }
}

/// The reverse of [`read`].
unsafe fn write(neighbour: &Neighbour, runs: &[iovec], here: *const u8, len: usize) -> io::Result<()> {
    // SAFETY: the promise of `advance`'s caller.
    unsafe {
        match runs {
            [only] => neighbour.write_run(only.iov_base.addr(), here, len),
            _ => neighbour.write_list(runs, &[run(here.expose_provenance(), len)]),
        }
    }
}

#[inline]
fn mapped(address: usize, shift: usize) -> *mut u8 {
    with_exposed_provenance_mut(address.wrapping_add(shift))
}

fn run(address: usize, len: usize) -> iovec {
    iovec { iov_base: with_exposed_provenance_mut(address), iov_len: len }
}

/// Passes each run's address here, its packed offset and its length.
#[inline]
fn each_run(runs: &[iovec], shift: usize, mut visit: impl FnMut(*mut u8, usize, usize)) {
    runs.iter().fold(0, |offset, run| {
        visit(mapped(run.iov_base.addr(), shift), offset, run.iov_len);
        offset + run.iov_len
    });
}

fn room(stage: &mut Stage, len: usize) -> *mut u8 {
    stage.reserve(len);
    stage.as_mut_ptr()
}

/// Cuts runs into pieces of whole elements that all begin in one zone.
struct Pieces<I> {
    runs: I,
    /// The address and length of what is left of the last run taken.
    rest: (usize, usize),
    size: usize,
}

impl<I: Iterator<Item = (usize, usize)>> Pieces<I> {
    /// Lists the next piece's runs, and gives the range to lock and the piece's length.
    fn next(&mut self, list: &mut Runs) -> Option<(Range<usize>, usize)> {
        list.clear();
        let (mut len, mut low, mut high, mut zone) = (0, usize::MAX, 0, None);
        while let Some((address, left)) = Some(self.rest).filter(|rest| rest.1 != 0).or_else(|| self.runs.next()) {
            self.rest = (address, left);
            let taken = match if self.size.is_power_of_two() { len & (self.size - 1) } else { len % self.size } {
                0 => {
                    let end = zone_end(address);
                    if *zone.get_or_insert(end) != end || len >= PIECE_LEN || list.len() >= PIECE_RUNS {
                        break;
                    }
                    let most = (end - address).min(PIECE_LEN - len);
                    let taken = if left <= most { left } else { left.min(most.next_multiple_of(self.size)) };
                    (low, high) = (low.min(address), high.max(end.min(address + taken)));
                    taken
                }
                begun => left.min(self.size - begun),
            };
            list.push(run(address, taken));
            len += taken;
            self.rest = (address + taken, left - taken);
        }
        (len != 0).then_some((low..high, len))
    }
}
