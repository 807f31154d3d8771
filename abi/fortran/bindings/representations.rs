//! The callbacks of data representations.

use std::ptr;

use super::argument::Word;
use super::state::State;
use super::{c, extras};

type Conversion<N> = unsafe extern "C" fn(*mut u8, &mut i32, &mut N, *mut u8, &mut i64, &mut isize, &mut i32);

/// C's function for the program's, which is at `POSITION` in the state; or null for `MPI_CONVERSION_FN_NULL`.
pub(super) fn conversion<N: Word, const POSITION: usize>(given: *mut u8) -> *mut u8 {
    if extras::is_null_conversion(given) { ptr::null_mut() } else { convert::<N, POSITION> as *mut u8 }
}

unsafe extern "C" fn convert<N: Word, const POSITION: usize>(
    memory: *mut u8,
    datatype: c::Datatype,
    mut count: N,
    file: *mut u8,
    mut position: i64,
    state: &State,
) -> i32 {
    let (mut datatype, mut extra, mut code) = (datatype as i32, state.extra, c::SUCCESS);
    // SAFETY: the module's contract.
    unsafe {
        state.procedure::<Conversion<N>>(POSITION)(
            memory,
            &mut datatype,
            &mut count,
            file,
            &mut position,
            &mut extra,
            &mut code,
        )
    };
    code
}

pub(super) unsafe extern "C" fn extent(datatype: c::Datatype, extent: &mut isize, state: &State) -> i32 {
    type Extent = unsafe extern "C" fn(&mut i32, &mut isize, &mut isize, &mut i32);
    let (mut datatype, mut extra, mut code) = (datatype as i32, state.extra, c::SUCCESS);
    // SAFETY: the module's contract.
    unsafe { state.procedure::<Extent>(2)(&mut datatype, extent, &mut extra, &mut code) };
    code
}
