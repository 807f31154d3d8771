//! The committed header is current, and suits every C and C++ dialect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ironrail_abi_table::{Abi, Form, functions, generate};

const HEADER: &str = "abi/standard/include/mpi.h";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn header_is_current_and_compiles_in_every_dialect() {
    let current = generate::header(Abi::Standard);
    if fs::read_to_string(in_repository(HEADER)).unwrap_or_default() != current {
        assert!(
            env::var_os("REGENERATE").is_some(),
            "{HEADER} is stale: REGENERATE=1 cargo test -p ironrail-abi-table"
        );
        fs::write(in_repository(HEADER), current).unwrap();
    }
    let c = ["c89", "c99", "c11", "c17"].map(|dialect| ("cc", "c", dialect));
    let cxx = ["c++98", "c++11", "c++17", "c++20"].map(|dialect| ("c++", "c++", dialect));
    for (compiler, language, dialect) in c.into_iter().chain(cxx) {
        let output = Command::new(compiler)
            .args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-pedantic", "-x", language])
            .arg(format!("-std={dialect}"))
            .arg(in_repository(HEADER))
            .output()
            .unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"));
        assert!(output.status.success(), "as {dialect}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn large_count_forms_are_derived() {
    let header = generate::header(Abi::Standard);
    for prototype in [
        "int MPI_Type_size(MPI_Datatype datatype, int *size);",
        "int PMPI_Type_size_c(MPI_Datatype datatype, MPI_Count *size);",
        "int MPI_Op_create_c(MPI_User_function_c *user_fn, int commute, MPI_Op *op);",
    ] {
        assert!(header.contains(prototype), "the header lacks {prototype}");
    }
    assert!(!header.contains("MPI_Waitall_c"));
}

#[test]
fn each_function_is_listed_once() {
    let names: BTreeSet<_> = functions().map(|function| function.c_name(Form::Plain)).collect();
    assert_eq!(names.len(), functions().count());
    assert!(names.contains("MPI_Send"));
}
