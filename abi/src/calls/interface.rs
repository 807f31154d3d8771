//! What can be asked about the ABI, and what a Fortran binding that is built apart tells it.

use std::ffi::c_void;
use std::sync::OnceLock;

use ironrail::Result;
use ironrail::raw::Info;
use parking_lot::Mutex;

use crate::argument::{Array, Out};
use crate::{Abi, Calls, Handle, HandleBits};

static FORTRAN: OnceLock<Info> = OnceLock::new();

/// The bytes of true and of false, for logicals of 1, 2, 4, 8 and 16 bytes.
static BOOLEANS: [OnceLock<[Vec<u8>; 2]>; 5] = [const { OnceLock::new() }; _];

/// The sizes of the default types, which the predefined datatypes are fixed to.
const FORTRAN_SIZES: [(&str, &str); 4] =
    [("mpi_logical_size", "4"), ("mpi_integer_size", "4"), ("mpi_real_size", "4"), ("mpi_double_precision_size", "8")];

fn booleans(size: i32) -> Result<&'static OnceLock<[Vec<u8>; 2]>> {
    let found = BOOLEANS.iter().zip([1, 2, 4, 8, 16]).find(|&(_, known)| known == size);
    found.map(|(place, _)| place).ok_or_else(|| error!(Arg, "logical_size is {size}; it must be 1, 2, 4, 8 or 16"))
}

impl<A: Abi> Calls<A> {
    /// `MPI_Abi_get_version`.
    pub fn abi_get_version(abi_major: Out<i32>, abi_minor: Out<i32>) -> Result<()> {
        abi_major.set(A::ABI_VERSION);
        abi_minor.set(A::ABI_SUBVERSION);
        Ok(())
    }

    /// `MPI_Abi_get_info`.
    pub fn abi_get_info(info: Out<Handle<A>>) -> Result<()> {
        let mut sizes = Info::new();
        for (key, size) in [("aint", size_of::<isize>()), ("count", size_of::<i64>()), ("offset", size_of::<i64>())] {
            sizes.offer(&format!("mpi_{key}_size"), size.to_string());
        }
        info.set_info(sizes)
    }

    /// `MPI_Abi_get_fortran_info`.
    pub fn abi_get_fortran_info(info: Out<Handle<A>>) -> Result<()> {
        info.set(Handle::new(A::INFO_NULL));
        FORTRAN.get().map_or(Ok(()), |given| info.set_info(given.clone()))
    }

    /// `MPI_Abi_set_fortran_info`.
    pub fn abi_set_fortran_info(info: &Mutex<Info>) -> Result<()> {
        let info = info.lock().clone();
        for (key, size) in FORTRAN_SIZES {
            if let Some(other) = info.hint(key).filter(|&other| other != size.as_bytes()) {
                return Err(error!(
                    Abi,
                    "{key} is {}, but Ironrail supports only {size}; compile with the default kinds",
                    other.escape_ascii()
                ));
            }
        }
        FORTRAN
            .set(info)
            .map_err(|_| error!(Abi, "Fortran's properties have been set already, and can be set only once"))
    }

    /// `MPI_Abi_get_fortran_booleans`.
    pub fn abi_get_fortran_booleans(
        size: i32,
        truth: Array<c_void>,
        falsehood: Array<c_void>,
        is_set: Out<i32>,
    ) -> Result<()> {
        let values = booleans(size)?.get();
        is_set.set(values.is_some().into());
        for (value, place) in values.into_iter().flatten().zip([truth.cast::<u8>(), falsehood.cast()]) {
            // SAFETY: each is a logical of that size.
            unsafe { place.cells(value.len()) }?.iter().zip(value).for_each(|(cell, &byte)| cell.set(byte));
        }
        Ok(())
    }

    /// `MPI_Abi_set_fortran_booleans`.
    pub fn abi_set_fortran_booleans(size: i32, truth: Array<c_void>, falsehood: Array<c_void>) -> Result<()> {
        let place = booleans(size)?;
        // SAFETY: each is a logical of that size.
        let read = |value: Array<c_void>| unsafe {
            value.cast::<u8>().cells(size as usize).map(|it| it.iter().map(|byte| byte.get()).collect())
        };
        place
            .set([read(truth)?, read(falsehood)?])
            .map_err(|_| error!(Abi, "the logicals of {size} bytes have been set already"))
    }

    /// `MPI_Comm_toint`, and the same for every other kind of handle.
    pub fn toint(handle: Handle<A, impl HandleBits>) -> i32 {
        handle.bits() as i32
    }

    /// `MPI_Comm_fromint`, and the same for every other kind of handle.
    pub fn fromint<B: HandleBits>(handle: i32) -> Handle<A, B> {
        Handle::new(handle as u32)
    }
}
