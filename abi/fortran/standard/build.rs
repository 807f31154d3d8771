//! Generates the procedures, and names the library.

use std::path::PathBuf;
use std::{env, fs, io};

use ironrail_abi_table::{Abi, generate};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The C library keeps pointers to its callbacks.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi_fortran.so.1,-z,nodelete");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let [declarations, procedures] = generate::fortran::glue(Abi::Standard);
    fs::write(folder.join("c.rs"), declarations).and(fs::write(folder.join("procedures.rs"), procedures))
}
