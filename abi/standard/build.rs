//! Generates the constants and the exports, and names the library.

use std::path::PathBuf;
use std::{env, fs, io};

use ironrail_abi_table::{generate, standard_constants};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The library's threads may outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1,-z,nodelete");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let code = generate::constants_impl("Standard", &standard_constants()) + &generate::exports("Standard");
    fs::write(folder.join("exports.rs"), code)
}
