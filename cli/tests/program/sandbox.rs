//! A directory to run the program in, and ways to watch it that never wait for ever.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

pub const IRONRAIL: &str = env!("CARGO_BIN_EXE_ironrail");

const PATIENCE: Duration = Duration::from_secs(60);

/// Like ssh, it prints a banner, drops the environment and the directory, and hands its words to a shell. It knows
/// which host it is by `MOCK_HOST`.
const REMOTE_SHELL: &str = r#"#!/bin/sh
host=$1; shift
case $host in
down) echo "no route to $host" >&2; exit 255;;
stuck) echo $$ >stuck.pid; exec sleep 600;;
newer) printf '\0ironrail agent\0\77\0\0\0'; exec sleep 600;;
noisy) printf '\0ironrail agent\0\2\0\0\0nonsense'; exec sleep 600;;
esac
echo "$host $*" >>rsh.log
printf 'Welcome to %s\nno newline' "$host"
cd / && exec env -i MOCK_HOST="$host" sh -c "$*"
"#;

/// `./rank` is `sh -c` with functions that speak PMI.
const RANK: &str = r#"#!/bin/sh
tell() { echo "$*" >&"$PMI_FD"; }
ask() { tell "$@"; read -r answer <&"$PMI_FD"; }
init() { ask cmd=init pmi_version=1 pmi_subversion=1; }
barrier() { ask cmd=barrier_in; }
finalize() { ask cmd=finalize; }
is() { [ "$PMI_RANK" = "$1" ]; }
eval "$1"
"#;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::create_dir(sandbox.path("tools")).unwrap();
        for name in ["ironrail", "mpiexec", "mpirun"] {
            symlink(IRONRAIL, sandbox.path("tools").join(name)).unwrap();
        }
        sandbox.script("tools/rsh", REMOTE_SHELL);
        sandbox.script("rank", RANK);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Writes an executable file. Another process does the writing, because a descriptor of ours could be inherited by
    /// another test's child and make the file busy.
    pub fn script(&self, name: &str, text: &str) {
        let mut writer =
            Command::new("tee").arg(self.path(name)).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writer.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(writer.wait().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A bash command line in a clean environment, where the only remote shell is the mock.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command
            .args(["--norc", "-o", "pipefail", "-c", line])
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", format!("{}:{}", self.path("tools").display(), env::var("PATH").unwrap()))
            .env("IRONRAIL_RSH", "rsh")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::new(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }
}

/// Runs a command line in a sandbox of its own.
pub fn run(line: &str) -> Outcome {
    Sandbox::new().run(line)
}

pub struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn new(command: &mut Command) -> Running {
        let mut child = command.spawn().unwrap();
        Running { stdout: child.stdout.take().map(BufReader::new), child }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn signal(&self, signal: i32) {
        kill(self.pid(), signal);
    }

    /// The next output, up to and including `end`.
    pub fn read_until(&mut self, end: u8) -> String {
        let mut stdout = self.stdout.take().unwrap();
        let (stdout, bytes) = in_time(move || {
            let mut bytes = Vec::new();
            stdout.read_until(end, &mut bytes).unwrap();
            (stdout, bytes)
        });
        self.stdout = Some(stdout);
        String::from_utf8(bytes).unwrap()
    }

    /// The process ids on the next lines of output.
    pub fn read_pids(&mut self, lines: usize) -> Vec<i32> {
        pids(&(0..lines).map(|_| self.read_until(b'\n')).collect::<String>())
    }

    /// Waits for the command, and for all that holds its output open.
    pub fn finish(mut self) -> Outcome {
        let read_all = |pipe: Option<Box<dyn Read + Send>>| {
            thread::spawn(move || {
                let mut bytes = Vec::new();
                pipe.map(|mut pipe| pipe.read_to_end(&mut bytes).unwrap());
                String::from_utf8_lossy(&bytes).into_owned()
            })
        };
        let stdout = read_all(self.stdout.take().map(|pipe| Box::new(pipe) as _));
        let stderr = read_all(self.child.stderr.take().map(|pipe| Box::new(pipe) as _));
        let (stdout, stderr) = in_time(|| (stdout.join().unwrap(), stderr.join().unwrap()));
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        Outcome { code: status.code().unwrap_or_else(|| -status.signal().unwrap()), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// The exit status, or minus the fatal signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The output of a command that succeeded without complaint.
    #[track_caller]
    pub fn output(&self) -> &str {
        assert_eq!((self.code, &*self.stderr), (0, ""), "{:.2000}", self.stdout);
        &self.stdout
    }

    #[track_caller]
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.output().lines().collect();
        lines.sort();
        lines
    }

    /// Asserts the exit status, and that standard error is one line with all of `phrases`.
    #[track_caller]
    pub fn says_once(&self, code: i32, phrases: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (code, 1), "{self:?}");
        assert!(phrases.iter().all(|phrase| self.stderr.contains(phrase)), "{self:?} lacks one of {phrases:?}");
    }
}

pub fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(PATIENCE).expect("the expected output never came")
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn kill(target: i32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(target, signal) }, 0);
}

#[track_caller]
pub fn pids(text: &str) -> Vec<i32> {
    let pids: Vec<i32> = text.split_whitespace().map(|word| word.parse().expect(text)).collect();
    assert!(!pids.is_empty());
    pids
}

/// A field of `/proc/PID/status`, if the process exists.
pub fn status_field(pid: i32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn is_alive(pid: i32) -> bool {
    status_field(pid, "State").is_some_and(|state| !state.starts_with('Z'))
}
