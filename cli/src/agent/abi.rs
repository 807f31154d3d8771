//! Finding out which MPI a program was built for, and having it load ours.
//!
//! A run path outranks `LD_LIBRARY_PATH`, but the loader never looks for a name that it has already. So each name of
//! the MPICH ABI is preloaded, as an empty library that needs the real one. That one then comes after the program's own
//! libraries, so a tool among those still sees its calls.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::libraries::Linked;
use super::locate;
use crate::installation::Installation;
use crate::link::protocol::{Abi, Program, Refusal};

/// The names in `lib/mpich`, which `abi/assemble` makes.
const MPICH: [&str; 6] =
    ["libmpi.so.12", "libmpich.so.12", "libmpi.so.0", "libmpifort.so.12", "libmpichfort.so.12", "libmpifort.so.0"];

const STANDARD: [&str; 2] = ["libmpi_abi.so.1", "libmpi_abi_fortran.so.1"];

/// How the names of Open MPI's libraries begin. Its early versions took `libmpi.so.12` too, but needed one of these.
const OPEN_MPI: [&str; 7] =
    ["libmpi.so.20", "libmpi.so.40", "libmpi.so.80", "libmpi_mpifh.", "libmpi_usempi", "libopen-pal.", "libopen-rte."];

/// Those of libraries that lead to no MPI.
const RUNTIMES: [&str; 11] = [
    "libgfortran.",
    "libgomp.",
    "libc.",
    "libm.",
    "libdl.",
    "libpthread.",
    "librt.",
    "libgcc_s.",
    "libstdc++.",
    "ld-linux",
    "linux-vdso.",
];

/// How many of a wrapper's arguments may be the program, as in `valgrind -q ./program`.
const WRAPPER_ARGUMENTS: usize = 16;

/// Behind a script, Open MPI would make each rank a job of its own. This has it stop instead, and print the value.
const OPEN_MPI_GUARD: (&str, &str) = ("OMPI_MCA_pml", "this_program_is_built_for_Open_MPI__rebuild_it_with_Ironrail");

enum Wish {
    Ours(Abi),
    OpenMpi(String),
    /// Some of its libraries were built for one of our ABIs, and some for the other.
    Both,
}

fn wish(libraries: &[String]) -> Option<Wish> {
    let foreign = libraries.iter().find(|name| OPEN_MPI.iter().any(|start| name.starts_with(start)));
    let has = |names: &[&str]| libraries.iter().any(|name| names.contains(&name.as_str()));
    match (has(&STANDARD), foreign, has(&MPICH)) {
        (_, Some(library), _) => Some(Wish::OpenMpi(library.clone())),
        (true, _, true) => Some(Wish::Both),
        (true, ..) => Some(Wish::Ours(Abi::Standard)),
        (.., is_mpich) => is_mpich.then_some(Wish::Ours(Abi::Mpich)),
    }
}

/// What the ranks of one program need in order to load our library.
pub type Variables = Vec<(&'static str, OsString)>;

/// A program as it has been found on this host.
pub struct Candidate<'a> {
    pub program: &'a Program,
    pub file: &'a Path,
    pub directory: &'a Path,
    /// Gives the value that its ranks would see.
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
}

impl Candidate<'_> {
    /// `chosen` is the user's word.
    pub fn prepare(&self, chosen: Option<Abi>, job_size: u32) -> Result<Variables, Refusal> {
        let own = match self.wish_of(self.file) {
            Some(Wish::OpenMpi(library)) => {
                return Err(Refusal::new(format!(
                    "cannot run {:?}: it needs {library}, so it was built for Open MPI's own ABI, which Ironrail does \
                     not have; rebuild it with Ironrail's mpicc or mpifort, or take a build for MPICH",
                    self.program.name
                )));
            }
            Some(Wish::Both) => {
                return Err(Refusal::new(format!(
                    "cannot run {:?}: it needs both libmpi_abi.so.1 and MPICH's library, whose handles differ; build it \
                     and its libraries all with Ironrail's mpicc, or all with MPICH's",
                    self.program.name
                )));
            }
            Some(Wish::Ours(abi)) => Some(abi),
            None => None,
        };
        let mut variables = Variables::new();
        let others = (self.variable)("LD_PRELOAD").unwrap_or_default();
        // An `mpiexec` that a rank runs, as `MPI_Comm_spawn` does, inherits what that rank was given.
        let words = || others.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
        let is_ours =
            |word: &&OsStr| Path::new(word).file_name().is_some_and(|file| MPICH.iter().any(|name| file == *name));
        let mut preloaded: Vec<OsString> =
            words().filter(|word| !word.is_empty() && !is_ours(word)).map(Into::into).collect();
        let inherited = words().any(|word| is_ours(&word)).then_some(Abi::Mpich);

        match own.or(chosen).or_else(|| self.wrapped()).or(inherited) {
            Some(Abi::Mpich) => {
                let folder =
                    reach(Installation::find(&["lib/mpich/libmpi.so.12"]).map_err(Refusal::new)?.lib.join("mpich"))?;
                preloaded.extend(MPICH.map(|name| folder.join(name).into()));
                variables.push(("LD_PRELOAD", preloaded.join(OsStr::new(":"))));
                // For those that load `libmpi.so` themselves.
                variables.push(self.search_first(folder));
            }
            Some(Abi::Standard) => {
                variables.extend(inherited.map(|_| ("LD_PRELOAD", preloaded.join(OsStr::new(":")))));
                if chosen == Some(Abi::Standard) {
                    let folder = reach(Installation::find(&["lib/libmpi_abi.so.1"]).map_err(Refusal::new)?.lib)?;
                    variables.push(self.search_first(folder));
                }
            }
            None => {}
        }
        if own.is_none() && job_size > 1 {
            variables.push((OPEN_MPI_GUARD.0, OPEN_MPI_GUARD.1.into()));
        }
        Ok(variables)
    }

    fn search_first(&self, folder: PathBuf) -> (&'static str, OsString) {
        let others = (self.variable)("LD_LIBRARY_PATH").filter(|others| !others.is_empty());
        ("LD_LIBRARY_PATH", [folder.into()].into_iter().chain(others).collect::<Vec<OsString>>().join(OsStr::new(":")))
    }

    fn wish_of(&self, file: &Path) -> Option<Wish> {
        let linked = Linked::read(file)?;
        let is_known = |name: &String| RUNTIMES.iter().chain(&STANDARD).any(|start| name.starts_with(start));
        // Any other library may lead to an MPI.
        let is_plain = linked.needed.iter().all(is_known);
        let further =
            if is_plain { Vec::new() } else { linked.all(self.directory, (self.variable)("LD_LIBRARY_PATH")) };
        match (wish(&linked.needed), wish(&further)) {
            // Another library's standard ABI may be a layer on its own.
            (own @ Some(Wish::Ours(Abi::Standard)), Some(Wish::OpenMpi(_))) => own,
            (own, further) => further.or(own),
        }
    }

    /// The ABI of a program that is among the arguments.
    fn wrapped(&self) -> Option<Abi> {
        let search_path = (self.variable)("PATH").unwrap_or_default();
        self.program.arguments.iter().take(WRAPPER_ARGUMENTS).find_map(|argument| {
            match self.wish_of(&locate::executable(argument, &search_path, self.directory, self.directory).ok()?)? {
                Wish::Ours(abi) => Some(abi),
                Wish::OpenMpi(_) | Wish::Both => None,
            }
        })
    }
}

/// A path to `folder` that can stand in the loader's lists, which have no quoting.
fn reach(folder: PathBuf) -> Result<PathBuf, Refusal> {
    if !folder.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
        return Ok(folder);
    }
    let open = File::open(&folder).map_err(|error| Refusal::new(format!("cannot open {folder:?}: {error}")))?;
    // It stays open, and the agent outlives the ranks.
    Ok(format!("/proc/{}/fd/{}", std::process::id(), open.into_raw_fd()).into())
}
