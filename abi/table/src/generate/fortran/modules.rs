//! The modules `mpi` and `mpi_f08`, for the standard ABI.

use super::{Style, constants, interfaces};
use crate::{Abi, Form, Passing};

/// What the two modules share.
const BASE: &str = "ironrail_mpi_types";

/// The procedures that only Fortran has. `abi/fortran/bindings/extras.rs` defines them.
const EXTRAS: &str = "\
interface MPI_Sizeof
  subroutine ironrail_sizeof(x, size, ierror)
    implicit none
    type(*), intent(in) :: x(..)
    integer, intent(out) :: size
    integer, optional, intent(out) :: ierror
  end subroutine
end interface
interface MPI_F_sync_reg
  subroutine MPI_F_sync_reg_f08ts(buf)
    implicit none
    type(*), asynchronous :: buf(..)
  end subroutine
end interface
";

/// The name and the source of each module, in the order in which they are compiled.
pub fn modules() -> [(&'static str, String); 3] {
    [(BASE, base()), ("mpi", of_style(Style::Classic)), ("mpi_f08", of_style(Style::F08))].map(|(name, text)| {
        (name, format!("! Part of Ironrail. Licence: MIT OR Apache-2.0.\nmodule {name}\n{text}end module\n"))
    })
}

fn base() -> String {
    let mut text = format!("implicit none\n{}\n", constants::numbers(Abi::Standard).join("\n"));
    text += "type, bind(c) :: MPI_Status\n  integer :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n";
    text += "  integer :: MPI_internal(MPI_STATUS_SIZE - 3)\nend type\n";
    let mut procedures = String::new();
    for kind in crate::kinds().iter().filter(|kind| kind.passing == Passing::Handle && !kind.name.starts_with("t_")) {
        let handle = kind.c_type(Form::Plain);
        text += &format!("type, bind(c) :: {handle}\n  integer :: MPI_VAL\nend type\n");
        for (operator, word) in [("==", "equal"), ("/=", "differ")] {
            let name = format!("ironrail_{}s_{word}", kind.name);
            text += &format!("interface operator({operator})\n  module procedure {name}\nend interface\n");
            text += &format!("private :: {name}\n");
            procedures += &format!("elemental logical function {name}(a, b)\n  type({handle}), intent(in) :: a, b\n");
            procedures += &format!("  {name} = a%MPI_VAL {operator} b%MPI_VAL\nend function\n");
        }
    }
    format!("{text}{EXTRAS}contains\n{procedures}")
}

fn of_style(style: Style) -> String {
    let mut text =
        format!("use {BASE}\nuse, intrinsic :: iso_c_binding, only: c_ptr\nimplicit none\nprivate :: c_ptr\n");
    if style == Style::F08 {
        text += &interfaces::of_callbacks();
    }
    text += &(constants::of_style(Abi::Standard, style).join("\n") + "\n");
    for prefix in ["", "P"] {
        text.extend(crate::functions().map(|function| interfaces::of_function(function, style, prefix)));
    }
    text
}
