//! Generates the trait through which the generic interface reads an ABI's constants.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("constants.rs"), ironrail_abi_table::generate::constants_trait())
}
