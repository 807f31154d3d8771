//! Starting the processes of one host's ranks.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, ptr};

use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::process::{Resource, Rlimit, getpid, setrlimit};
use rustix::termios::{self, OptionalActions, OutputModes};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::abi::{Candidate, Variables};
use super::{binding, locate};
use crate::link::protocol::{Assignment, Program, Refusal};
use crate::system::{children, descriptors, signals};

/// A rank that has just started, with the agent's ends of its descriptors, none of which blocks.
pub struct Started {
    pub rank: u32,
    /// Also the id of its process group.
    pub pid: i32,
    pub pmi: OwnedFd,
    pub hotline: OwnedFd,
    /// By stream. There is no standard error if it is joined to standard output.
    pub outputs: [Option<OwnedFd>; 2],
}

/// Starts the ranks of an assignment one by one.
pub struct Spawner {
    assignment: Assignment,
    /// The file, the directory and the loader's variables of each program that has a rank here.
    located: Vec<Option<(PathBuf, PathBuf, Variables)>>,
    cpus: Vec<CpuSet>,
    /// The limit that the agent was given, which is the one that ranks expect.
    file_limit: Rlimit,
    /// Reserves the low numbers under which each rank gets its PMI socket and its hotline.
    slots: [File; 2],
    /// Rank 0's standard input.
    input: Option<Stdio>,
    next: usize,
}

impl Spawner {
    /// Checks all that can be checked before any rank starts.
    pub fn new(assignment: Assignment, input: Stdio, slots: [File; 2]) -> Result<Spawner, Refusal> {
        let origin = Path::new(&assignment.origin);
        let mut located = vec![None; assignment.programs.len()];
        let mut threads = 1;
        for &(_, index) in &assignment.ranks {
            let (program, place) = (&assignment.programs[index as usize], &mut located[index as usize]);
            if place.is_none() {
                let directory = locate::directory(program, origin)?;
                let search_path = variable(&assignment, program, "PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
                let file = locate::executable(&program.name, &search_path, &directory, origin)?;
                let variable = &|name: &str| variable(&assignment, program, name);
                let candidate = Candidate { program, file: &file, directory: &directory, variable };
                let loading = candidate.prepare(assignment.abi, assignment.job_size)?;
                *place = Some((file, directory, loading));
                threads = threads.max(openmp_threads(&assignment, program).unwrap_or(1));
            }
        }
        let file_limit = descriptors::make_room(4 * assignment.ranks.len()).map_err(Refusal::new)?;
        let cpus = binding::assign(assignment.binding, assignment.ranks.len(), threads);
        Ok(Spawner { assignment, located, cpus, file_limit, slots, input: Some(input), next: 0 })
    }

    /// Starts the next rank, if one is left.
    pub fn start_next(&mut self) -> Option<Result<Started, Refusal>> {
        let &(rank, index) = self.assignment.ranks.get(self.next)?;
        let started = self.start(rank, index as usize);
        self.next += 1;
        Some(started.map_err(|error| explain(rank, &self.assignment.programs[index as usize].name, &error)))
    }

    fn start(&mut self, rank: u32, index: usize) -> io::Result<Started> {
        let Assignment { job_size, ranks, programs, environment, wiring, .. } = &self.assignment;
        let (file, directory, loading) =
            self.located[index].as_ref().expect("every program with a rank here was located");
        let ((pmi, their_pmi), (hotline, their_hotline)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (out, their_out) = wiring.terminal.and_then(|size| terminal(size).ok()).map_or_else(pipe, Ok)?;
        let (err, their_err) = if wiring.joined {
            (None, their_out.try_clone()?)
        } else {
            pipe().map(|(ours, theirs)| (Some(ours), theirs))?
        };
        [&pmi, &hotline].into_iter().try_for_each(|socket| socket.set_nonblocking(true))?;
        [&out].into_iter().chain(&err).try_for_each(|fd| ioctl_fionbio(fd, true))?;

        let (sockets, slots) =
            ([their_pmi.as_raw_fd(), their_hotline.as_raw_fd()], self.slots.each_ref().map(File::as_raw_fd));
        let mut command = Command::new(file);
        command
            .arg0(&programs[index].name)
            .args(&programs[index].arguments)
            .current_dir(directory)
            .envs(environment.iter().chain(&programs[index].environment).map(|(name, value)| (name, value)))
            .envs(loading.iter().cloned())
            .env("PMI_FD", slots[0].to_string())
            .env(ironrail_bootstrap::hotline::VARIABLE, slots[1].to_string())
            .env("PMI_RANK", rank.to_string())
            .env("PMI_SIZE", job_size.to_string())
            .env("MPI_LOCALRANKID", self.next.to_string())
            .env("MPI_LOCALNRANKS", ranks.len().to_string())
            .stdin(self.input.take_if(|_| rank == 0).unwrap_or_else(Stdio::null))
            .stdout(their_out)
            .stderr(their_err)
            .process_group(0);
        if env::var_os("PWD").is_none_or(|old| Path::new(&old).canonicalize().ok().as_ref() != Some(directory)) {
            command.env("PWD", directory.canonicalize()?);
        }
        let (agent, cpus, file_limit) = (getpid(), self.cpus.get(self.next).copied(), self.file_limit);
        let prepare = move || {
            children::die_with(agent)?;
            signals::restore_defaults();
            for (socket, slot) in sockets.into_iter().zip(slots) {
                // SAFETY: the slot is reserved for this, and only the child's copy of it is replaced.
                if unsafe { libc::dup2(socket, slot) } < 0 {
                    return Err(io::Error::last_os_error());
                }
            }
            // A sandbox may forbid binding, and the rank is only slower without it.
            let _ = cpus.map(|cpus| sched_setaffinity(None, &cpus));
            Ok(setrlimit(Resource::Nofile, file_limit)?)
        };
        // SAFETY: `prepare` makes only system calls. It neither allocates nor locks.
        let pid = unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32;
        Ok(Started { rank, pid, pmi: pmi.into(), hotline: hotline.into(), outputs: [Some(out), err] })
    }
}

/// The value that the ranks of `program` will see.
fn variable(assignment: &Assignment, program: &Program, name: &str) -> Option<OsString> {
    let given = assignment.environment.iter().chain(&program.environment).rfind(|(other, _)| other == name);
    given.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
}

fn openmp_threads(assignment: &Assignment, program: &Program) -> Option<usize> {
    variable(assignment, program, "OMP_NUM_THREADS")?.to_str()?.split(',').next()?.trim().parse().ok()
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// Like a pipe, but the writer sees a terminal. Bytes pass through it unchanged.
fn terminal((rows, columns): (u16, u16)) -> io::Result<(OwnedFd, OwnedFd)> {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let (mut reader, mut writer) = (-1, -1);
    // SAFETY: the pointers are valid, or null where that is allowed.
    if unsafe { libc::openpty(&mut reader, &mut writer, ptr::null_mut(), ptr::null(), &size) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: both descriptors are new, so nothing else owns them.
    let (reader, writer) = unsafe { (OwnedFd::from_raw_fd(reader), OwnedFd::from_raw_fd(writer)) };
    [&reader, &writer].into_iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    Ok((reader, writer))
}

fn explain(rank: u32, name: &OsStr, error: &io::Error) -> Refusal {
    let (status, why) = match error.kind() {
        ErrorKind::NotFound => {
            (127, "its interpreter was not found; check its #! line, and that its lines do not end in CR LF".into())
        }
        ErrorKind::WouldBlock => (1, "there are too many processes; use fewer ranks, or raise ulimit -u".into()),
        _ => (126, error.to_string()),
    };
    Refusal { status, reason: format!("cannot run {name:?} as rank {rank}: {why}") }
}
