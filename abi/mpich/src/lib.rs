//! The MPICH ABI. `abi/assemble` gives this library the names that programs ask for.

mod extensions;

use std::ffi::c_void;

use ironrail_abi::{Abi, Constants, StatusFields, StatusLayout};

enum Mpich {}

impl Abi for Mpich {
    type Bits = u32;
    type Status = Status;

    const BOUND_MARKERS: Option<[u32; 2]> = Some([0x4c00_0010, 0x4c00_0011]);
}

/// `MPI_Status`.
#[repr(C)]
struct Status {
    len_low: u32,
    /// Its lowest bit says whether the operation was cancelled.
    len_high: u32,
    source: i32,
    tag: i32,
    error: i32,
}

impl StatusLayout for Status {
    #[inline]
    fn get(&self) -> StatusFields {
        let &Status { len_low, len_high, source, tag, error } = self;
        let len = u64::from(len_high >> 1) << 32 | u64::from(len_low);
        StatusFields { source, tag, error, cancelled: len_high & 1 != 0, len }
    }

    #[inline]
    fn set(&mut self, StatusFields { source, tag, error, cancelled, len }: StatusFields) {
        let len_high = ((len >> 32) as u32) << 1 | u32::from(cancelled);
        *self = Status { len_low: len as u32, len_high, source, tag, error };
    }
}

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = Mpich::UNWEIGHTED;

#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = Mpich::WEIGHTS_EMPTY;

#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = Mpich::T_PVAR_ALL_HANDLES as usize;

/// `MPI_COMM_DUP_FN` and its kin, which here are a function that programs may call.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _object: u32,
    _keyval: i32,
    _extra_state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut i32,
) -> i32 {
    // SAFETY: a copy function is given places for its two results.
    unsafe { (*copy, *flag) = (value, 1) };
    Mpich::SUCCESS
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
