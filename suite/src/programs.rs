//! The installed tree, and the programs built with it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SUITE: &str = env!("CARGO_MANIFEST_DIR");
const C_FLAGS: [&str; 6] = ["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];
/// A header has many constants that a program does not use, and a callback many arguments.
const FORTRAN_FLAGS: [&str; 7] =
    ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-Wno-unused-dummy-argument"];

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

/// The files of `suite/FOLDER` with one of these extensions.
fn sources(folder: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let folder = Path::new(SUITE).join(folder);
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot list {folder:?}: {error}"));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)));
    paths.sort();
    paths
}

/// The file or folder that `build` makes at the path that it is given. It is made again only when its inputs change.
#[track_caller]
fn cached(name: &str, inputs: impl IntoIterator<Item = PathBuf>, build: impl FnOnce(&Path) -> Command) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (prefix(), C_FLAGS, FORTRAN_FLAGS).hash(&mut hasher);
    for file in inputs {
        fs::read(&file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display())).hash(&mut hasher);
    }
    let folder = target().join(format!("suite/{:016x}", hasher.finish()));
    let made = folder.join(name);
    if !made.exists() {
        // Tests that want it at the same moment each build it aside, so none can start half a file.
        fs::create_dir_all(&folder).expect("the target folder is writable");
        let aside = tempfile::tempdir_in(&folder).expect("the target folder is writable");
        let mut command = build(&aside.path().join(name));
        let output = command.current_dir(&aside).output().expect("the compiler starts");
        assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
        let moved = fs::rename(aside.path().join(name), &made);
        assert!(made.exists(), "cannot make {made:?}: {moved:?}");
    }
    made
}

/// The program that the installed `mpicc` makes of `suite/c/NAME.c`.
#[track_caller]
pub fn c_program(name: &str) -> PathBuf {
    let source = Path::new(SUITE).join(format!("c/{name}.c"));
    let inputs = [source.clone(), prefix().join("include/mpi.h")].into_iter().chain(sources("c", &["h"]));
    cached(name, inputs, |program| {
        let mut mpicc = Command::new(prefix().join("bin/mpicc"));
        mpicc.args(C_FLAGS).arg(&source).arg("-o").arg(program).arg("-lm");
        mpicc
    })
}

/// The program that the installed `mpifort` makes of `suite/fortran/FILE`, and of the C file of the same stem if there is one.
#[track_caller]
pub fn fortran_program(file: &str) -> PathBuf {
    let source = Path::new(SUITE).join("fortran").join(file);
    let companion = Some(source.with_extension("c")).filter(|file| file.exists());
    let headers = ["mpi.h", "mpif.h", "mpi.mod", "mpi_f08.mod"].map(|header| prefix().join("include").join(header));
    let object = companion.map(|companion| {
        cached("companion.o", [companion.clone(), headers[0].clone()], |object| {
            let mut mpicc = Command::new(prefix().join("bin/mpicc"));
            mpicc.args(C_FLAGS).arg("-c").arg(&companion).arg("-o").arg(object);
            mpicc
        })
    });
    let own: Vec<_> = [source].into_iter().chain(object).collect();
    cached(file, own.iter().cloned().chain(headers), |program| {
        let mut mpifort = Command::new(prefix().join("bin/mpifort"));
        mpifort.args(FORTRAN_FLAGS).args(&own).arg("-o").arg(program);
        mpifort
    })
}

/// Headers and libraries like MPICH's. A program that loads those ends with code 99.
pub fn mpich_stand_in() -> PathBuf {
    let script = Path::new(SUITE).join("mpich-stand-in");
    let table = ["mpich-abi.txt", "mpich-abi.h"].map(|file| Path::new(SUITE).join("../abi/table/data").join(file));
    cached("mpich", [script.clone(), prefix().join("include/mpi.h")].into_iter().chain(table), |folder| {
        fs::create_dir(folder).expect("the target folder is writable");
        let mut command = Command::new(&script);
        command.arg(prefix()).arg(folder);
        command
    })
}

/// `suite/FILE`, in C or Fortran, built for the MPICH ABI with an `RPATH` that leads to the [stand-in](mpich_stand_in).
#[track_caller]
pub fn mpich_program(file: &str) -> PathBuf {
    let (source, mpich) = (Path::new(SUITE).join(file), mpich_stand_in());
    let inputs = [source.clone(), mpich.join("mpi.h"), mpich.join("mpif.h")].into_iter().chain(sources("c", &["h"]));
    cached(&file.replace(['/', '.'], "-"), inputs, |program| {
        let is_c = file.ends_with(".c");
        let mut compiler = Command::new(if is_c { "cc" } else { "gfortran" });
        compiler.args(if is_c { &C_FLAGS[..] } else { &FORTRAN_FLAGS }).arg("-I").arg(&mpich).arg(&source);
        compiler.arg("-o").arg(program).args(["-Wl,--disable-new-dtags,-z,now,-rpath", "-Xlinker"]).arg(&mpich);
        compiler.args((!is_c).then(|| mpich.join("libmpichfort.so.12"))).arg(mpich.join("libmpi.so.0")).arg("-lm");
        compiler
    })
}

/// Builds every program that a guest may run.
pub fn build_programs() {
    for source in sources("c", &["c"]) {
        c_program(&source.file_stem().expect("it has an extension").to_string_lossy());
    }
    for source in sources("fortran", &["f", "f90"]) {
        fortran_program(&source.file_name().expect("it has an extension").to_string_lossy());
    }
}
