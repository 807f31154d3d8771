//! Fortran's sentinels are variables in common blocks, and are known by their addresses.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::c;

// The loader gives every definition of a block, the program's too, the same address.
unsafe extern "C" {
    static mut mpipriv1_: u8;
    static mut mpipriv2_: u8;
    static mut mpiprivc_: u8;
    static mut mpifcmb5_: u8;
    static mut mpifcmb9_: u8;
    static mut mpifcmba_: u8;

    safe static MPI_F_STATUS_IGNORE: AtomicPtr<u8>;
    safe static MPI_F_STATUSES_IGNORE: AtomicPtr<u8>;
    safe static MPI_F08_STATUS_IGNORE: AtomicPtr<u8>;
    safe static MPI_F08_STATUSES_IGNORE: AtomicPtr<u8>;
}

#[derive(Clone, Copy)]
pub(crate) enum Sentinel {
    Bottom,
    InPlace,
    Automatic,
    Status,
    Statuses,
    Errcodes,
    Unweighted,
    WeightsEmpty,
    Argv,
    Argvs,
}

impl Sentinel {
    /// Its address under `mpif.h` and `use mpi`.
    #[inline(always)]
    pub fn address(self) -> *mut u8 {
        let (block, offset) = match self {
            Sentinel::Bottom => (&raw mut mpipriv1_, 0),
            Sentinel::InPlace => (&raw mut mpipriv1_, 4),
            Sentinel::Status => (&raw mut mpipriv1_, 8),
            Sentinel::Statuses => (&raw mut mpipriv2_, 0),
            Sentinel::Errcodes => (&raw mut mpipriv2_, 4 * c::F_STATUS_SIZE as usize),
            Sentinel::Argvs => (&raw mut mpiprivc_, 0),
            Sentinel::Argv => (&raw mut mpiprivc_, 1),
            Sentinel::Unweighted => (&raw mut mpifcmb5_, 0),
            Sentinel::WeightsEmpty => (&raw mut mpifcmb9_, 0),
            Sentinel::Automatic => (&raw mut mpifcmba_, 0),
        };
        block.wrapping_add(offset)
    }

    #[inline(always)]
    pub(super) fn is<T>(self, given: *mut T) -> bool {
        given.addr() == self.address().addr() || given.addr() == crate::f08_address(self).addr()
    }
}

#[inline(always)]
fn translate<T, const N: usize>(given: *mut T, meanings: [(Sentinel, usize); N]) -> *mut T {
    meanings.iter().find(|(sentinel, _)| sentinel.is(given)).map_or(given, |&(_, c)| ptr::without_provenance_mut(c))
}

#[inline(always)]
pub(super) fn buffer(given: *mut u8) -> *mut u8 {
    use Sentinel::*;
    translate(given, [(Bottom, c::BOTTOM), (InPlace, c::IN_PLACE), (Automatic, c::BUFFER_AUTOMATIC)])
}

/// A status has the same integers in both languages.
#[inline(always)]
pub(super) fn statuses(given: *mut u8) -> *mut u8 {
    translate(given, [(Sentinel::Status, c::STATUS_IGNORE), (Sentinel::Statuses, c::STATUSES_IGNORE)])
}

pub(super) fn weights(given: *mut i32) -> *mut i32 {
    translate(given, [(Sentinel::Unweighted, c::UNWEIGHTED), (Sentinel::WeightsEmpty, c::WEIGHTS_EMPTY)])
}

pub(super) fn codes(given: *mut i32) -> *mut i32 {
    translate(given, [(Sentinel::Errcodes, c::ERRCODES_IGNORE)])
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOADING: extern "C" fn() = tell_c;

extern "C" fn tell_c() {
    MPI_F_STATUS_IGNORE.store(Sentinel::Status.address(), Relaxed);
    MPI_F_STATUSES_IGNORE.store(Sentinel::Statuses.address(), Relaxed);
    MPI_F08_STATUS_IGNORE.store(crate::f08_address(Sentinel::Status), Relaxed);
    MPI_F08_STATUSES_IGNORE.store(crate::f08_address(Sentinel::Statuses), Relaxed);
}
