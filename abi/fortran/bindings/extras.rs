//! The procedures that C has no function for.

use super::argument::report;
use super::{Array, Descriptor, c};

/// Exports a subroutine under several names.
macro_rules! subroutines {
    ($([$($symbol:expr),*] $parameters:tt $body:block)*) => {$($(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn subroutine $parameters $body
        };
    )*)*};
}
pub(crate) use subroutines;

/// Exports the predefined callbacks of one kind of object, whose attributes are of `$word`.
macro_rules! attribute_callbacks {
    ($word:ty: $null_copy:expr, $duplicate:expr, $null_delete:expr) => {
        $crate::bindings::extras::subroutines! {
            [$null_copy] (_: usize, _: usize, _: usize, _: usize, _: usize, flag: &mut i32, code: &mut i32) {
                (*flag, *code) = (0, $crate::bindings::c::SUCCESS);
            }
            [$duplicate] (_: usize, _: usize, _: usize, value: *mut $word, copy: *mut $word, flag: &mut i32, code: &mut i32) {
                // SAFETY: the module's contract.
                unsafe { copy.write(value.read()) };
                (*flag, *code) = (1, $crate::bindings::c::SUCCESS);
            }
            [$null_delete] (_: usize, _: usize, _: usize, _: usize, code: &mut i32) {
                *code = $crate::bindings::c::SUCCESS;
            }
        }
    };
}
#[allow(unused_imports, reason = "only MPICH's modules have further names for them")]
pub(crate) use attribute_callbacks;

attribute_callbacks!(i32: "mpi_null_copy_fn_", "mpi_dup_fn_", "mpi_null_delete_fn_");
attribute_callbacks!(isize: "mpi_comm_null_copy_fn_", "mpi_comm_dup_fn_", "mpi_comm_null_delete_fn_");
attribute_callbacks!(isize: "mpi_type_null_copy_fn_", "mpi_type_dup_fn_", "mpi_type_null_delete_fn_");
attribute_callbacks!(isize: "mpi_win_null_copy_fn_", "mpi_win_dup_fn_", "mpi_win_null_delete_fn_");

subroutines! {
    ["ironrail_sizeof_"] (x: &Descriptor, size: &mut i32, ierror: *mut i32) {
        *size = x.element_len() as i32;
        // SAFETY: the module's contract.
        unsafe { report(ierror, c::SUCCESS) }
    }
    // Its whole effect is that the compiler cannot see into it.
    ["mpi_f_sync_reg_", "pmpi_f_sync_reg_", "mpi_f_sync_reg_f08ts_", "pmpir_f_sync_reg_f08ts_"] () {}
}

/// Exports the names of `MPI_CONVERSION_FN_NULL`, which only its address tells from a program's procedure.
macro_rules! null_conversions {
    ($($name:ident)*) => {
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name(_: usize, _: usize, _: usize, _: usize, _: usize, _: usize, code: &mut i32) {
                *code = c::ERR_CONVERSION;
            }
        )*

        pub(super) fn is_null_conversion(given: *mut u8) -> bool {
            [$($name as *mut u8),*].contains(&given)
        }
    };
}
null_conversions! {
    mpi_conversion_fn_null_ mpi_conversion_fn_null_c_
    __mpi_f08_callbacks_MOD_mpi_conversion_fn_null __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c
}
