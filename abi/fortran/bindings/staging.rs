//! Contiguous copies of array sections, and the requests that they last for.
//!
//! ```text
//!   the call, or MPI_Start:  section ──► copy        completion:  what MPI has changed in the copy ──► section
//! ```
//! Only changes are put back, because meanwhile the program may write to elements that the operation does not cover.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::argument::handle;
use super::c;
use super::descriptor::Axis;
use super::section::Section;

/// A section and its copy. Dropping it puts the changes back.
pub(super) struct Stage {
    base: *mut u8,
    element_len: usize,
    axes: Vec<Axis>,
    /// Aligned for every type.
    copy: Box<[Cell<u128>]>,
    /// The copy as it was made, while MPI may be changing it.
    original: Option<Vec<u8>>,
    is_written: bool,
}

// SAFETY: the section is the program's, which lends it to whichever thread completes the request.
unsafe impl Send for Stage {}

impl Stage {
    /// # Safety
    /// The section is valid until the operation has completed.
    pub unsafe fn new(base: *mut u8, element_len: usize, axes: Vec<Axis>, is_written: bool) -> Stage {
        let len = axes.iter().map(|axis| axis.len).product::<usize>() * element_len;
        let copy = vec![Cell::new(0); len.div_ceil(16)].into();
        let mut stage = Stage { base, element_len, axes, copy, original: None, is_written };
        stage.fill();
        stage
    }

    pub fn address(&self) -> *mut u8 {
        self.copy.as_ptr().cast_mut().cast()
    }

    /// Calls `visit` with the address of each element, and its offset in the copy.
    fn for_each(&self, mut visit: impl FnMut(*mut u8, usize)) {
        fn walk(axes: &[Axis], start: *mut u8, visit: &mut impl FnMut(*mut u8)) {
            match axes.split_last() {
                Some((slowest, rest)) => {
                    (0..slowest.len as isize)
                        .for_each(|at| walk(rest, start.wrapping_offset(at * slowest.stride), visit));
                }
                None => visit(start),
            }
        }
        let mut offset = 0;
        walk(&self.axes, self.base, &mut |element| {
            visit(element, offset);
            offset += self.element_len;
        });
    }

    fn fill(&mut self) {
        let copy = self.address();
        // SAFETY: the promise of `new`; the copy has room for every element, and MPI is not using it.
        unsafe {
            self.for_each(|element, offset| copy.add(offset).copy_from_nonoverlapping(element, self.element_len));
            self.original = self.is_written.then(|| std::slice::from_raw_parts(copy, 16 * self.copy.len()).to_vec());
        }
    }

    fn put_back(&mut self) {
        let Some(original) = self.original.take() else { return };
        // SAFETY: the promise of `new`, and MPI has finished with the copy.
        let copy = unsafe { std::slice::from_raw_parts(self.address(), original.len()) };
        self.for_each(|element, offset| {
            for byte in (0..self.element_len).filter(|byte| copy[offset + byte] != original[offset + byte]) {
                // SAFETY: as above.
                unsafe { element.add(byte).write(copy[offset + byte]) };
            }
        });
    }

    /// Leaves the section alone from now on.
    fn abandon(&mut self) {
        self.original = None;
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.put_back();
    }
}

/// By request.
static STAGED: Mutex<BTreeMap<i32, Vec<Stage>>> = Mutex::new(BTreeMap::new());

/// Its length, which spares most programs the lock. A request reaches another thread only by some synchronisation.
static STAGED_LEN: AtomicUsize = AtomicUsize::new(0);

fn with_staged<T>(change: impl FnOnce(&mut BTreeMap<i32, Vec<Stage>>) -> T) -> T {
    let mut staged = STAGED.lock();
    let outcome = change(&mut staged);
    STAGED_LEN.store(staged.len(), Relaxed);
    outcome
}

/// True also of a persistent request that is not active.
fn is_complete(request: i32) -> bool {
    // SAFETY: C checks the handle.
    unsafe { c::PMPIX_Request_is_complete(handle(request)) != 0 }
}

/// Has a new request keep the copies among its call's sections.
#[inline(always)]
pub(super) fn adopt<const N: usize>(request: i32, is_persistent: bool, sections: [Section; N]) {
    #[inline(never)]
    fn keep(request: i32, is_persistent: bool, sections: &mut dyn Iterator<Item = Section>) {
        let mut stages: Vec<_> =
            sections.filter_map(|it| if let Section::Copied(it) = it { Some(*it) } else { None }).collect();
        if is_persistent {
            stages.iter_mut().for_each(Stage::abandon);
        } else if !stages.is_empty() && is_complete(request) {
            // Such requests may share a handle.
            stages.clear();
        }
        let stale =
            with_staged(|all| if stages.is_empty() { all.remove(&request) } else { all.insert(request, stages) });
        // The handle's last request was completed in C, and its section may be gone.
        stale.into_iter().flatten().for_each(|mut stage| stage.abandon());
    }
    if STAGED_LEN.load(Relaxed) > 0 || sections.iter().any(|section| matches!(section, Section::Copied(_))) {
        keep(request, is_persistent, &mut sections.into_iter());
    }
}

/// What a call does with its requests.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Start,
    Complete,
    Free,
}

/// Holds the copies of some requests for the length of a call, and then sees what has become of each.
pub(super) struct Watch(Vec<(*mut i32, Vec<Stage>)>);

impl Watch {
    #[inline(always)]
    pub unsafe fn new(requests: *mut i32, len: usize, purpose: Purpose) -> Option<Watch> {
        // SAFETY: the module's contract.
        (STAGED_LEN.load(Relaxed) > 0).then(|| unsafe { Watch::begin(requests, len, purpose) })
    }

    #[inline(never)]
    unsafe fn begin(requests: *mut i32, len: usize, purpose: Purpose) -> Watch {
        // SAFETY: the module's contract.
        let given = (0..len).map(|index| unsafe { (requests.add(index), requests.add(index).read()) });
        let taken: Vec<_> =
            with_staged(|all| given.filter_map(|(place, it)| Some((place, it, all.remove(&it)?))).collect());
        let prepare = |(place, request, mut stages): (_, _, Vec<Stage>)| {
            match purpose {
                // If it is active, C will refuse.
                Purpose::Start if is_complete(request) => stages.iter_mut().for_each(Stage::fill),
                // MPI goes on with the copies, and nobody will say when it has finished.
                Purpose::Free if !is_complete(request) => mem::forget(mem::take(&mut stages)),
                _ => {}
            }
            (place, stages)
        };
        Watch(taken.into_iter().map(prepare).collect())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for (place, mut stages) in self.0.drain(..) {
            // SAFETY: the promise of `new`.
            let request = unsafe { place.read() };
            if request as u32 != c::REQUEST_NULL {
                if is_complete(request) {
                    stages.iter_mut().for_each(Stage::put_back);
                }
                with_staged(|all| all.insert(request, stages));
            }
        }
    }
}
