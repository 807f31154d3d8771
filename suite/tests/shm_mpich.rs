//! Programs that were built for other libraries. Those for MPICH have an `RPATH` to a stand-in, which must not be loaded.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ironrail_suite::{Job, c_program, mpich_program, mpich_stand_in, prefix};
use tempfile::tempdir;

#[track_caller]
fn shell(folder: &Path, line: &str) -> String {
    let mut command = Command::new("sh");
    let output = command.args(["-ec", line]).current_dir(folder).env("MPICH", mpich_stand_in()).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn script(folder: &Path, program: &Path) -> PathBuf {
    let path = folder.join("script");
    fs::write(&path, format!("#!/bin/sh\nexec '{}'\n", program.display())).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

#[test]
fn the_chapters_pass() {
    for name in
        ["point_to_point", "requests", "collective_forms", "reductions", "window_objects", "sessions", "processes"]
    {
        Job::ranks(2).program(mpich_program(&format!("c/{name}.c"))).passed();
    }
    for name in ["extensions", "tools"] {
        Job::ranks(1).program(mpich_program(&format!("c/{name}.c"))).passed();
    }
    let folder = tempdir().unwrap();
    Job::ranks(2).arg(folder.path()).program(mpich_program("c/files.c")).passed();
}

#[test]
fn what_only_this_abi_has() {
    Job::ranks(2).program(mpich_program("mpich/particulars.c")).passed();
}

#[test]
fn fortran_passes() {
    Job::ranks(2).arg("spawn").program(mpich_program("fortran/classic.f")).passed();
}

#[test]
fn a_wrapper_is_seen_through_and_a_script_needs_the_flag() {
    let (folder, program) = (tempdir().unwrap(), mpich_program("c/requests.c"));
    Job::ranks(2).arg("A=b").arg(&program).program("env").passed();
    let script = script(folder.path(), &program);
    assert_eq!(Job::ranks(2).program(&script).code(), 99);
    Job::ranks(2).options(["--abi", "mpich"]).program(&script).passed();
}

#[test]
fn a_program_of_the_standard_abi_is_left_alone() {
    let ours = prefix().join("lib/mpich/libmpi.so.12");
    Job::ranks(2).options(["--abi", "mpich"]).env("LD_PRELOAD", ours).program(c_program("requests")).passed();
}

#[test]
fn mpi_is_found_behind_a_library_and_a_tool_keeps_its_place() {
    let folder = tempdir().unwrap();
    let solver = r#"#include <mpi.h>
        int solve(void) { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }"#;
    let tool = r#"#include <mpi.h>
        int puts(const char *); int MPI_Barrier(MPI_Comm comm) { puts("seen"); return PMPI_Barrier(comm); }"#;
    for (name, text) in
        [("solver.c", solver), ("tool.c", tool), ("main.c", "int solve(); int main() { return solve(); }")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let build = r#"for name in solver tool; do
            cc -shared -fPIC -I "$MPICH" $name.c -o lib$name.so "$MPICH/libmpi.so.0" -Wl,--disable-new-dtags,-rpath,"$MPICH"
        done
        cc main.c -o main -L. -Wl,--no-as-needed,-rpath,'$ORIGIN' -ltool -lsolver"#;
    shell(folder.path(), build);
    assert_eq!(Job::ranks(2).program(folder.path().join("main")).success().stdout(), "seen\nseen\n");
    let wrapped = Job::ranks(2).arg("A=b").arg(folder.path().join("main"));
    assert_eq!(wrapped.program("env").success().stdout(), "seen\nseen\n");

    let mpicc = prefix().join("bin/mpicc");
    shell(folder.path(), &format!("'{}' main.c -o both -L. -Wl,--no-as-needed,-rpath,$PWD -lsolver", mpicc.display()));
    let outcome = Job::ranks(2).program(folder.path().join("both"));
    assert!(outcome.code() == 1 && outcome.stderr().contains("needs both"), "{outcome}");
}

#[test]
fn every_name_is_there_in_a_tree_whose_path_the_loader_would_cut() {
    let folder = tempdir().unwrap();
    let (prefix, program) = (prefix(), mpich_program("c/requests.c"));
    let run = format!("cp -a '{}' 'a b:c'; 'a b:c/bin/mpiexec' -n 2 '{}'", prefix.display(), program.display());
    assert_eq!(shell(folder.path(), &run).matches("passed").count(), 2);
    for name in ["libmpi.so", "libmpi.so.0", "libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12"]
    {
        let listing = shell(&prefix.join("lib/mpich"), &format!("ldd -r ./{name}"));
        assert!(!listing.contains("not found") && !listing.contains("undefined"), "{name}: {listing}");
    }
}

#[test]
fn a_program_for_open_mpi_is_refused() {
    let folder = tempdir().unwrap();
    let build = "echo | cc -shared -x c - -o libmpi.so.40 -Wl,-soname,libmpi.so.40
        echo 'int main() {}' | cc -x c - -x none -o main -Wl,--no-as-needed,-rpath,$PWD ./libmpi.so.40";
    shell(folder.path(), build);
    let outcome = Job::ranks(2).program(folder.path().join("main"));
    let says = |words| outcome.stderr().matches(words).count() == 1;
    assert!(outcome.code() == 1 && ["libmpi.so.40", "Open MPI", "rebuild"].into_iter().all(says), "{outcome}");
}
