//! The installed tree works wherever it is put, and asks nothing of a machine without RDMA.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use ironrail_suite::{Job, prefix};
use tempfile::tempdir;

const C_PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/c/verified_traffic.c");
const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-Werror", "-pedantic"];
const CXX_PROGRAM: &str = r#"
#include <iostream>
#include <mpi.h>
int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::cout << "sum " << sum << std::endl;
    return MPI_Finalize();
}
"#;

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.env_remove("LD_LIBRARY_PATH").output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn moved_to(place: PathBuf) -> PathBuf {
    output_of(Command::new("cp").arg("-a").arg(prefix()).arg(&place));
    place.canonicalize().unwrap()
}

/// Runs `program` on three ranks under the tree's `mpiexec`, having checked that it loads that tree's library.
#[track_caller]
fn run_in(tree: &Path, program: &Path) -> String {
    let loaded = output_of(Command::new("ldd").arg(program));
    assert!(loaded.contains(&format!("libmpi_abi.so.1 => {}/lib", tree.display())), "{loaded}");
    output_of(Command::new(tree.join("bin/mpiexec")).args(["-n", "3"]).arg(program).arg("100000"))
}

#[test]
fn no_installed_file_needs_rdma_core() {
    let files = output_of(Command::new("find").arg(prefix()).args(["-type", "f"]));
    let binaries: Vec<_> = files.lines().filter(|file| fs::read(file).unwrap().starts_with(b"\x7fELF")).collect();
    assert!(binaries.len() >= 2, "{files}");
    for binary in binaries {
        let dynamic = output_of(Command::new("readelf").args(["--dynamic", binary]));
        assert!(dynamic.contains("[libc.so.6]"), "{binary}: {dynamic}");
        assert!(!dynamic.contains("[libibverbs") && !dynamic.contains("[librdmacm"), "{binary}: {dynamic}");
    }
}

#[test]
fn a_c_program_runs_on_2_and_on_7_ranks() {
    for ranks in [2, 7] {
        let outcome = Job::ranks(ranks).arg("3000000").c("verified_traffic").success();
        assert_eq!(outcome.stdout().lines().count(), ranks as usize, "{outcome}");
    }
}

#[test]
fn a_moved_tree_builds_and_runs_c_and_cxx() {
    let folder = tempdir().unwrap();
    let tree = moved_to(folder.path().join("it's moved, here"));
    let (source, program) = (folder.path().join("sum.cpp"), folder.path().join("program"));

    output_of(Command::new(tree.join("bin/mpicc")).args(STRICT).args([C_PROGRAM, "-o"]).arg(&program));
    assert!(run_in(&tree, &program).contains("rank 2 of 3"));

    fs::write(&source, CXX_PROGRAM).unwrap();
    output_of(Command::new(tree.join("bin/mpicxx")).args(STRICT).arg(&source).arg("-o").arg(&program));
    assert_eq!(run_in(&tree, &program), "sum 3\n");
}

#[test]
fn pkg_config_finds_a_moved_tree() {
    let folder = tempdir().unwrap();
    let (tree, program) = (moved_to(folder.path().join("moved")), folder.path().join("program"));
    let ask = |options: &[&str]| {
        let mut pkg_config = Command::new("pkg-config");
        output_of(pkg_config.env("PKG_CONFIG_PATH", tree.join("lib/pkgconfig")).args(options).arg("ironrail"))
    };
    assert_eq!(ask(&["--modversion"]).trim(), env!("CARGO_PKG_VERSION"));
    let flags = ask(&["--cflags", "--libs"]);
    output_of(Command::new("cc").args([C_PROGRAM, "-o"]).arg(&program).args(flags.split_whitespace()));
    assert!(run_in(&tree, &program).contains("rank 2 of 3"));
}

#[test]
fn installing_twice_below_a_destdir_and_without_fortran_lays_out_the_documented_files() {
    let (built, destdir) = (tempdir().unwrap(), tempfile::TempDir::with_prefix("dest dir").unwrap());
    for (installed, name) in [
        ("bin/ironrail", "ironrail"),
        ("lib/ironrail/sdn.so", "libironrail_sdn.so"),
        ("lib/libmpi_abi.so.1", "libmpi_abi.so"),
        ("lib/libmpi_abi_fortran.so.1", "libmpi_abi_fortran.so"),
        ("lib/mpich/libironrail_mpich.so.1", "libironrail_mpich.so"),
        ("lib/mpich/libironrail_mpich_fortran.so.1", "libironrail_mpich_fortran.so"),
    ] {
        symlink(prefix().join(installed), built.path().join(name)).unwrap();
    }
    let mut assemble = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../abi/assemble"));
    output_of(assemble.arg(built.path()).env("IRONRAIL_FC", "no-such-compiler"));
    for _ in 0..2 {
        let mut install = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/install"));
        output_of(install.arg(built.path()).arg("/opt/my mpi").arg(destdir.path()));
    }
    let tree = destdir.path().join("opt/my mpi");
    let listing = output_of(Command::new("find").arg(tree).args(["!", "-type", "d", "-printf", "%P %l\n"]));
    let mut files: Vec<_> = listing.lines().map(str::trim).collect();
    files.sort_unstable();
    let expected = [
        "bin/ironrail",
        "bin/mpicc ironrail",
        "bin/mpicxx ironrail",
        "bin/mpiexec ironrail",
        "bin/mpif77 ironrail",
        "bin/mpif90 ironrail",
        "bin/mpifort ironrail",
        "bin/mpirun ironrail",
        "include/ironrail/component.h",
        "include/mpi-ext.h",
        "include/mpi.h",
        "include/mpif.h",
        "lib/ironrail/sdn.so",
        "lib/libmpi_abi.so libmpi_abi.so.1",
        "lib/libmpi_abi.so.1",
        "lib/libmpi_abi_fortran.so libmpi_abi_fortran.so.1",
        "lib/libmpi_abi_fortran.so.1",
        "lib/mpich/libironrail_mpich.so.1",
        "lib/mpich/libironrail_mpich_fortran.so.1",
        "lib/mpich/libmpi.so libironrail_mpich.so.1",
        "lib/mpich/libmpi.so.0",
        "lib/mpich/libmpi.so.12",
        "lib/mpich/libmpich.so.12",
        "lib/mpich/libmpichfort.so.12",
        "lib/mpich/libmpifort.so.0",
        "lib/mpich/libmpifort.so.12",
        "lib/pkgconfig/ironrail.pc",
    ];
    let (shared, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.starts_with("share/"));
    assert_eq!(files, expected);
    for page in ["man/man1/mpiexec.1", "man/man1/mpicc.1", "man/man1/ironrail-doctor.1", "zsh/site-functions/_mpirun"] {
        assert!(shared.contains(&&*format!("share/{page}")), "{page}: {shared:?}");
    }
}
