//! The Fortran library of the MPICH ABI. Programs also take from it what MPICH's modules define, as gfortran names that.

#[path = "../../bindings/mod.rs"]
mod bindings;

use bindings::extras::{attribute_callbacks, subroutines};
use bindings::sentinel::Sentinel;
use bindings::{Array, Descriptor, c};

const STATUS: usize = c::F_STATUS_SIZE as usize;

/// Defines variables whose addresses are all that is used.
macro_rules! variables {
    ($($name:ident: $type:ty = $symbol:expr;)*) => {$(
        #[unsafe(export_name = $symbol)]
        static mut $name: $type = [0; _];
    )*};
}

variables! {
    BLOCK_1: [i32; 2 + STATUS] = "mpipriv1_";
    BLOCK_2: [i32; STATUS + 1] = "mpipriv2_";
    BLOCK_C: [u8; 2] = "mpiprivc_";
    BLOCK_5: [i32; 1] = "mpifcmb5_";
    BLOCK_9: [i32; 1] = "mpifcmb9_";
    BLOCK_A: [i32; 1] = "mpifcmba_";
}

/// Defines the sentinels of `mpi_f08`, and `f08_address`, which finds them.
macro_rules! f08_sentinels {
    ($($sentinel:ident: $type:ty = $symbol:expr;)*) => {
        #[inline(always)]
        fn f08_address(sentinel: Sentinel) -> *mut u8 {
            match sentinel {$(
                Sentinel::$sentinel => {
                    variables!(VARIABLE: $type = $symbol;);
                    (&raw mut VARIABLE).cast()
                }
            )*}
        }
    };
}

f08_sentinels! {
    Bottom: [i32; 1] = "MPIR_F08_MPI_BOTTOM";
    InPlace: [i32; 1] = "MPIR_F08_MPI_IN_PLACE";
    Status: [i32; STATUS] = "MPIR_F08_MPI_STATUS_IGNORE_OBJ";
    Statuses: [i32; STATUS] = "MPIR_F08_MPI_STATUSES_IGNORE_OBJ";
    Automatic: [i32; 1] = "__mpi_f08_link_constants_MOD_mpi_buffer_automatic";
    Errcodes: [i32; 1] = "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore";
    Unweighted: [i32; 1] = "__mpi_f08_link_constants_MOD_mpi_unweighted";
    WeightsEmpty: [i32; 1] = "__mpi_f08_link_constants_MOD_mpi_weights_empty";
    Argv: [u8; 1] = "__mpi_f08_link_constants_MOD_mpi_argv_null";
    Argvs: [u8; 1] = "__mpi_f08_link_constants_MOD_mpi_argvs_null";
}

macro_rules! f08_callbacks {
    ($($kind:literal)*) => {$(
        attribute_callbacks!(isize:
            concat!("__mpi_f08_callbacks_MOD_mpi_", $kind, "_null_copy_fn"),
            concat!("__mpi_f08_callbacks_MOD_mpi_", $kind, "_dup_fn"),
            concat!("__mpi_f08_callbacks_MOD_mpi_", $kind, "_null_delete_fn"));
    )*};
}
f08_callbacks!("comm" "type" "win");

/// Defines `==` and `/=` of each kind of handle, which `mpi_f08` also has between a handle and an integer.
macro_rules! comparisons {
    ($($kind:literal)*) => {$(
        comparisons!(@operator $kind, "eq", ==);
        comparisons!(@operator $kind, "neq", !=);
    )*};
    (@operator $kind:literal, $word:literal, $operator:tt) => {
        comparisons!(@names $operator,
            concat!("__mpi_constants_MOD_", $kind, $word),
            concat!("__mpi_f08_types_MOD_mpi_", $kind, "_", $word),
            concat!("__mpi_f08_types_MOD_mpi_", $kind, "_f08_", $word, "_f"),
            concat!("__mpi_f08_types_MOD_mpi_", $kind, "_f_", $word, "_f08"));
    };
    (@names $operator:tt, $($symbol:expr),*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn compare(a: &i32, b: &i32) -> i32 {
                (a $operator b).into()
            }
        };
    )*};
}
comparisons!("comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win");

/// Defines the `MPI_Sizeof` of `use mpi`, for a scalar and for an array of each type.
macro_rules! sizes {
    ($($size:literal: $($type:literal)*;)*) => {$($(
        subroutines! {
            [concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $type), concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $type, "v")]
            (_: usize, size: &mut i32, code: &mut i32) {
                (*size, *code) = ($size, c::SUCCESS);
            }
        }
    )*)*};
}
sizes!(1: "ch" "ch1" "i1"; 2: "i2"; 4: "i" "i4" "l" "l4" "r" "r4"; 8: "i8" "d" "r8" "cx" "cx8"; 16: "cx16";);

/// And that of `mpi_f08`.
macro_rules! f08_sizes {
    ($($type:literal)*) => {
        subroutines! {
            [$(concat!("__mpi_f08_types_MOD_mpi_sizeof_", $type)),*] (x: &Descriptor, size: &mut i32, code: Option<&mut i32>) {
                *size = x.element_len() as i32;
                code.into_iter().for_each(|code| *code = c::SUCCESS);
            }
        }
    };
}
f08_sizes!("character" "logical" "xint8" "xint16" "xint32" "xint64" "xreal32" "xreal64" "xreal128" "xcomplex32" "xcomplex64" "xcomplex128");

subroutines! {
    ["__mpi_f08_types_MOD_mpi_status_f2f08", "__mpi_f08_types_MOD_mpi_status_f082f"]
    (given: &[i32; STATUS], copy: &mut [i32; STATUS], code: Option<&mut i32>) {
        *copy = *given;
        code.into_iter().for_each(|code| *code = c::SUCCESS);
    }
}
