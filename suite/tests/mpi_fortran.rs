//! The programs of `suite/fortran`, one for each of the standard's three methods.

use ironrail_suite::{Job, fortran_program};

#[test]
fn the_include_file() {
    Job::ranks(2).arg("spawn").program(fortran_program("classic.f")).passed();
}

#[test]
fn the_module_beside_c() {
    let folder = tempfile::tempdir().unwrap();
    Job::ranks(2).arg(folder.path()).program(fortran_program("mixed.f90")).passed();
}

#[test]
fn array_sections() {
    for ranks in [1, 3] {
        Job::ranks(ranks).program(fortran_program("sections.f90")).passed();
    }
}
