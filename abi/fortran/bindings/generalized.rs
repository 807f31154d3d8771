//! The callbacks of generalized requests. As in other libraries, they are given the program's own `extra_state` variable.

use super::c;
use super::state::State;

pub(super) fn state(procedures: [*mut u8; 3], extra: *mut isize) -> *mut u8 {
    Box::into_raw(Box::new(State::new(&procedures, extra.expose_provenance() as isize))).cast()
}

pub(super) unsafe extern "C" fn query_fn(state: &State, status: *mut u8) -> i32 {
    let mut code = c::SUCCESS;
    // SAFETY: the module's contract.
    unsafe { state.procedure::<unsafe extern "C" fn(isize, *mut u8, &mut i32)>(0)(state.extra, status, &mut code) };
    code
}

/// C calls it once, and last.
pub(super) unsafe extern "C" fn free_fn(state: Box<State>) -> i32 {
    let mut code = c::SUCCESS;
    // SAFETY: the module's contract.
    unsafe { state.procedure::<unsafe extern "C" fn(isize, &mut i32)>(1)(state.extra, &mut code) };
    code
}

pub(super) unsafe extern "C" fn cancel_fn(state: &State, mut is_complete: i32) -> i32 {
    let mut code = c::SUCCESS;
    // SAFETY: the module's contract.
    unsafe {
        state.procedure::<unsafe extern "C" fn(isize, &mut i32, &mut i32)>(2)(state.extra, &mut is_complete, &mut code)
    };
    code
}
