//! Memory and addresses.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr;

use ironrail::Result;
use parking_lot::Mutex;

use super::info::Hints;
use crate::argument::Out;
use crate::{Abi, Calls};

/// A cache line, unless the program asks for more.
const ALIGNMENT: usize = 64;

/// The addresses that `MPI_Free_mem` may be given.
static ALLOCATIONS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

impl<A: Abi> Calls<A> {
    /// `MPI_Alloc_mem`.
    pub fn alloc_mem(size: isize, info: Hints, baseptr: Out<*mut u8>) -> Result<()> {
        let size = usize::try_from(size).map_err(|_| error!(Arg, "size is {size}; it must be 0 or more"))?;
        let (alignment, mut memory) = (alignment(&info)?, ptr::null_mut());
        // SAFETY: `memory` is writable, and the alignment is a power of two above a pointer's size.
        if unsafe { libc::posix_memalign(&mut memory, alignment, size.max(1)) } != 0 {
            return Err(error!(NoMem, "there is no memory for {size} bytes aligned to {alignment}"));
        }
        ALLOCATIONS.lock().insert(memory.addr());
        baseptr.set(memory.cast());
        Ok(())
    }

    /// `MPI_Free_mem`.
    #[expect(clippy::not_unsafe_ptr_arg_deref, reason = "only an address that was handed out is freed")]
    pub fn free_mem(base: *mut c_void) -> Result<()> {
        if !base.is_null() && !ALLOCATIONS.lock().remove(&base.addr()) {
            return Err(error!(Base, "{base:p} did not come from MPI_Alloc_mem, or has been freed"));
        }
        // SAFETY: it is null, or came from `posix_memalign` and is freed once.
        unsafe { libc::free(base) };
        Ok(())
    }

    /// `MPI_Get_address`.
    pub fn get_address(location: *const c_void, address: Out<isize>) -> Result<()> {
        address.set(location.expose_provenance() as isize);
        Ok(())
    }

    /// `MPI_Aint_add`.
    pub fn aint_add(base: isize, disp: isize) -> isize {
        base.wrapping_add(disp)
    }

    /// `MPI_Aint_diff`.
    pub fn aint_diff(addr1: isize, addr2: isize) -> isize {
        addr1.wrapping_sub(addr2)
    }
}

fn alignment(hints: &Hints) -> Result<usize> {
    const KEY: &str = "mpi_minimum_memory_alignment";
    let Some(value) = hints.0.as_ref().map_or(Ok(None), |info| info.get(KEY.as_bytes()))? else { return Ok(ALIGNMENT) };
    let value = String::from_utf8_lossy(value);
    let alignment = value.trim().parse().ok().filter(|bytes: &usize| bytes.is_power_of_two());
    Ok(alignment.ok_or_else(|| error!(InfoValue, "{KEY} is {value:?}; it must be a power of two"))?.max(ALIGNMENT))
}
