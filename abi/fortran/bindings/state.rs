//! The `extra_state` of callbacks that C calls on Fortran's behalf.

use std::collections::BTreeSet;
use std::{mem, ptr};

use parking_lot::Mutex;

/// A program's procedures, and the value that it has given for them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct State {
    procedures: Vec<usize>,
    pub extra: isize,
}

impl State {
    pub fn new(procedures: &[*mut u8], extra: isize) -> State {
        State { procedures: procedures.iter().map(|procedure| procedure.expose_provenance()).collect(), extra }
    }

    /// One that lasts, for objects whose end C does not announce. Those that are alike share it.
    pub fn keep(procedures: &[*mut u8], extra: isize) -> *mut u8 {
        static KEPT: Mutex<BTreeSet<&State>> = Mutex::new(BTreeSet::new());
        let (state, mut kept) = (State::new(procedures, extra), KEPT.lock());
        let state = kept.get(&state).copied().unwrap_or_else(|| Box::leak(Box::new(state)));
        kept.insert(state);
        ptr::from_ref(state).cast_mut().cast()
    }

    /// # Safety
    /// `F` is the type of the procedure that was given at this position.
    pub unsafe fn procedure<F>(&self, position: usize) -> F {
        const { assert!(size_of::<F>() == size_of::<*const u8>()) };
        // SAFETY: the caller's promise.
        unsafe { mem::transmute_copy(&ptr::with_exposed_provenance::<u8>(self.procedures[position])) }
    }
}
