//! Starting another job. The root runs `mpiexec` as its child, and gives it the name of a port for the new ranks to call.

use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use ironrail_bootstrap::{LAUNCHER_VARIABLE, PARENT_VARIABLE};
use ironrail_trace::{self as trace, Call};
use parking_lot::Mutex;
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use super::link::Link;
use super::port::Port;
use crate::error::{Result, error};
use crate::raw::{Comm, Info, Runtime};

/// The launchers that may still be running.
static LAUNCHERS: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// A program to spawn.
#[derive(Clone, Debug)]
pub struct Program {
    /// Its name or path.
    pub command: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// How many ranks run it.
    pub ranks: i64,
    /// The keys `wdir`, `path`, `host` and `hostfile` count.
    pub info: Info,
}

impl Program {
    fn hint(&self, key: &str) -> Option<&OsStr> {
        self.info.hint(key).filter(|value| !value.is_empty()).map(OsStr::from_bytes)
    }

    fn may_be_remote(&self) -> bool {
        self.hint("host").or(self.hint("hostfile")).is_some()
    }

    /// Looks in the folders of `path`, then in `wdir` and here, and then on `PATH`.
    fn locate(&self) -> Option<PathBuf> {
        let is_bare = !self.command.as_bytes().contains(&b'/');
        let folders = |list: Option<&OsStr>| list.map_or(Vec::new(), |list| std::env::split_paths(list).collect());
        let (given, usual) =
            (folders(self.hint("path")), folders(std::env::var_os("PATH").as_deref().filter(|_| is_bare)));
        let near = self.hint("wdir").map(PathBuf::from).into_iter().chain([PathBuf::new()]);
        let mut candidates = given.into_iter().chain(near).chain(usual).map(|folder| folder.join(&self.command));
        std::path::absolute(candidates.find(|path| is_program(path))?).ok()
    }

    /// Its part of the launcher's command line.
    fn words(&self) -> Result<Vec<OsString>> {
        let Program { command, arguments, ranks, .. } = self;
        if *ranks < 1 {
            return Err(error!(Arg, "maxprocs is {ranks} for {command:?}; it must be 1 or more"));
        }
        if let Some(folder) = self.hint("wdir").filter(|folder| !self.may_be_remote() && !Path::new(folder).is_dir()) {
            return Err(error!(Spawn, "cannot spawn {command:?}: its wdir, {folder:?}, is not a directory"));
        }
        let path = self.locate().map(OsString::from).or_else(|| self.may_be_remote().then(|| command.clone()));
        let path = path.ok_or_else(|| {
            error!(Spawn, "cannot spawn {command:?}: there is no such program here or on PATH, or it may not be run")
        })?;
        let mut words =
            Vec::from(["-n", &ranks.to_string(), "--argc", &arguments.len().to_string()].map(OsString::from));
        for (key, flag) in [("wdir", "-wdir"), ("host", "--host"), ("hostfile", "--hostfile")] {
            words.extend(self.hint(key).into_iter().flat_map(|value| [flag.into(), value.into()]));
        }
        words.extend(["--".into(), path].into_iter().chain(arguments.iter().cloned()));
        Ok(words)
    }
}

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The one that started this process, or else that which was installed with this library, or else one on `PATH`.
fn launcher() -> PathBuf {
    let installed = || {
        let mut found = std::mem::MaybeUninit::uninit();
        // SAFETY: on success the structure is filled, and its name is a string that lasts while this library is loaded.
        let library = unsafe {
            (libc::dladdr(launcher as *const _, found.as_mut_ptr()) != 0)
                .then(|| CStr::from_ptr(found.assume_init().dli_fname))?
        };
        let folder = Path::new(OsStr::from_bytes(library.to_bytes())).parent()?;
        // The MPICH ABI lies a folder deeper.
        Some(["../bin/ironrail", "../../bin/ironrail"].map(|path| folder.join(path)))
    };
    let candidates =
        std::env::var_os(LAUNCHER_VARIABLE).map(PathBuf::from).into_iter().chain(installed().into_iter().flatten());
    candidates.into_iter().find(|path| is_program(path)).unwrap_or_else(|| "ironrail".into())
}

fn launch(programs: &[Program], port: &Port) -> Result<Child> {
    let parts: Vec<_> = programs.iter().map(Program::words).collect::<Result<_>>()?;
    let mut command = Command::new(launcher());
    command.args(["mpiexec", "--spawned", "--bind-to", "none"]).args(parts.join(&OsString::from(":")));
    command.env(PARENT_VARIABLE, port.name()).stdin(Stdio::null());
    // This rank may be bound to a core. The new ones get the CPUs that its own launcher has.
    if let Some(cpus) = sched_getaffinity(rustix::process::getppid()).ok().filter(|_| ironrail_bootstrap::is_launched())
    {
        // SAFETY: the function makes one system call, which is safe after a fork.
        unsafe { command.pre_exec(move || sched_setaffinity(None, &cpus).or(Ok(()))) };
    }
    let cannot =
        |cause| error!(Spawn, "cannot run the launcher {:?}: {cause}; put Ironrail's bin folder on PATH", launcher());
    command.spawn().map_err(cannot)
}

impl Comm {
    /// `MPI_Comm_spawn_multiple`. Only the root looks at `programs`. The number is that of the ranks that it asked for.
    pub fn spawn(&self, root: i64, programs: impl FnOnce() -> Result<Vec<Program>>) -> (usize, Result<Arc<Comm>>) {
        let _span = trace::enter(Call::Comm_spawn);
        let (mut list, mut total) = (Vec::new(), 0);
        let spawn = || {
            let root = self.leader("MPI_Comm_spawn", root)?;
            total = self.announce(root, || {
                list = programs()?;
                Ok(list.iter().map(|program| program.ranks.max(0) as usize).fold(0, usize::saturating_add))
            })?;
            self.meet(root, || self.runtime().start_job(&list))
        };
        let outcome = { spawn }();
        (total, outcome)
    }
}

impl Runtime {
    fn start_job(&self, programs: &[Program]) -> Result<Link> {
        let Some(first) = programs.first() else {
            return Err(error!(Arg, "there is no program to spawn; give 1 or more"));
        };
        let port = Port::open(&self.settings, programs.iter().any(Program::may_be_remote))?;
        let mut launcher = launch(programs, &port)?;
        let link = port.answer(&self.endpoint, None, || match launcher.try_wait()? {
            Some(status) => {
                Err(io::Error::other(format!("it ended before all its ranks had called MPI_Init, with {status}")))
            }
            None => Ok(()),
        });
        let mut launchers = LAUNCHERS.lock();
        launchers.push(launcher);
        launchers.retain_mut(|launcher| matches!(launcher.try_wait(), Ok(None)));
        link.map_err(|cause| error!(Spawn, "cannot spawn {:?}: {cause}", first.command))
    }

    /// Connects a job that was spawned to its parents. Collective.
    pub(in crate::raw) fn greet_parents(&self) -> Result<()> {
        let port =
            std::env::var_os(PARENT_VARIABLE).filter(|port| !port.is_empty() && ironrail_bootstrap::is_launched());
        if let Some(port) = port {
            let parent = self.world().dial(0, Ok((port.as_bytes(), None)));
            let parent = parent
                .map_err(|cause| error!(Spawn, "cannot reach the job that spawned this one: {}", cause.message()))?;
            parent.set_name(b"MPI_COMM_PARENT");
            *self.abroad.parent.lock() = Some(parent);
        }
        Ok(())
    }
}

/// Waits for the jobs that this process has spawned. Its own launcher would end them, and lose their output.
pub(in crate::raw) fn outlast_children() {
    if let Some(mut launchers) = LAUNCHERS.try_lock().filter(|launchers| !launchers.is_empty()) {
        // SAFETY: a null stream means all streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        launchers.iter_mut().for_each(|launcher| _ = launcher.wait());
    }
}
