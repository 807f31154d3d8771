//! The installed tree, and the C programs built with it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/c");
const FLAGS: [&str; 6] = ["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];

/// Cargo's target folder, which holds this program.
fn target() -> PathBuf {
    let program = env::current_exe().expect("the running program has a path");
    let profile = program.ancestors().skip(1).find(|folder| folder.join("deps").is_dir());
    profile.and_then(Path::parent).expect("the running program is in cargo's target folder").to_owned()
}

/// The installed tree under test.
#[track_caller]
pub fn prefix() -> PathBuf {
    let prefix = env::var_os("SUITE_PREFIX").map_or_else(|| target().join("stage"), PathBuf::from);
    assert!(
        prefix.join("bin/mpiexec").exists(),
        "{} holds no installed tree: run `make stage`, or set SUITE_PREFIX to an absolute path",
        prefix.display()
    );
    prefix.canonicalize().expect("the prefix exists")
}

fn sources_ending_in(extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(SOURCES).unwrap_or_else(|error| panic!("cannot list {SOURCES}: {error}"));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

/// The program that the installed `mpicc` makes of `suite/c/NAME.c`. It is built again only when its inputs change.
#[track_caller]
pub fn c_program(name: &str) -> PathBuf {
    let (prefix, source) = (prefix(), Path::new(SOURCES).join(format!("{name}.c")));
    let mut inputs = DefaultHasher::new();
    (&prefix, FLAGS).hash(&mut inputs);
    for file in [source.clone(), prefix.join("include/mpi.h")].into_iter().chain(sources_ending_in("h")) {
        fs::read(&file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display())).hash(&mut inputs);
    }
    let folder = target().join(format!("suite/{:016x}", inputs.finish()));
    let program = folder.join(name);
    if !program.exists() {
        // Tests that want it at the same moment each build it aside, so none can start half a file.
        fs::create_dir_all(&folder).expect("the target folder is writable");
        let aside = tempfile::tempdir_in(&folder).expect("the target folder is writable");
        let built = aside.path().join(name);
        let mut mpicc = Command::new(prefix.join("bin/mpicc"));
        let output = mpicc.args(FLAGS).arg(&source).arg("-o").arg(&built).arg("-lm").output().expect("mpicc starts");
        assert!(output.status.success(), "{mpicc:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(built, &program).expect("the target folder is writable");
    }
    program
}

/// Builds every program in `suite/c`.
pub fn build_programs() {
    for source in sources_ending_in("c") {
        c_program(&source.file_stem().expect("it has an extension").to_string_lossy());
    }
}
