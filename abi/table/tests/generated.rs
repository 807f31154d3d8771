//! The committed files that are made from the table are current, and the header suits every C and C++ dialect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ironrail_abi_table::{Form, functions, generate, missing};

const HEADER: &str = "abi/standard/include/mpi.h";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn assert_current(path: &str, regenerate: impl FnOnce(&str) -> String) {
    let committed = fs::read_to_string(in_repository(path)).unwrap_or_default();
    let current = regenerate(&committed);
    if current != committed {
        assert!(env::var_os("REGENERATE").is_some(), "{path} is stale: REGENERATE=1 cargo test -p ironrail-abi-table");
        fs::write(in_repository(path), current).unwrap();
    }
}

#[test]
fn header_is_current_and_compiles_in_every_dialect() {
    assert_current(HEADER, |_| generate::standard_header());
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
fn manual_lists_what_is_missing() {
    assert_current("docs/c.md", |manual| {
        let (before, _) = manual.split_once("| Chapter |").expect("the manual ends with the table");
        before.to_owned() + &generate::missing_functions()
    });
}

#[test]
fn large_count_forms_are_derived() {
    let header = generate::standard_header();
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
    assert!(names.contains("MPI_Send") && missing().all(|name| name != "MPI_Send"));
}
