//! Generates the constants and the exports, and names the library.

use std::path::PathBuf;
use std::{env, fs, io};

use ironrail_abi_table::{Abi, generate};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The library's threads may outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libironrail_mpich.so.1,-z,nodelete");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("exports.rs"), generate::library(Abi::Mpich))
}
