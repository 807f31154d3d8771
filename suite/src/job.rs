//! Describes a job, and runs it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::journal::{Entry, RANK_OF, Role};
use crate::{Fabric, Outcome, c_program, prefix};

/// Enough for an emulated CPU on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(240);

/// A job to run under the installed `mpiexec`, with its counters on.
///
/// ```no_run
/// # use ironrail_suite::Job;
/// let outcome = Job::ranks(3).arg("65536").c("verified_traffic").success();
/// assert!(outcome.counter(1, "rendezvous.messages") > 0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    pub(crate) ranks: u32,
    /// Those that must carry messages.
    channels: String,
    environment: Vec<(OsString, OsString)>,
    options: Vec<OsString>,
    arguments: Vec<OsString>,
    input: Vec<u8>,
}

impl Job {
    /// A job of so many ranks, on the [current](Fabric::current) fabric.
    pub fn ranks(ranks: u32) -> Job {
        let (environment, options, arguments, input) = Default::default();
        let job = Job { ranks, channels: String::new(), environment, options, arguments, input };
        match (Fabric::current(), ranks) {
            (Fabric::Hosts, ..=2) => job.expecting("rc").options(["--host", "node1,node2"]),
            (Fabric::Hosts, _) => {
                job.expecting("shm,rc").options(["--host", &format!("node1:{0},node2:{0}", ranks.div_ceil(2))])
            }
            (fabric, _) => job.env("IRONRAIL_CHANNELS", fabric.channel()),
        }
    }

    /// Names the channels that must carry messages for a [success](Outcome::success), and leaves the choice to Ironrail.
    pub fn expecting(mut self, channels: &str) -> Job {
        self.channels = channels.into();
        self
    }

    /// Keeps all the ranks on this host.
    pub fn on_one_host(self) -> Job {
        self.options(["--host", "localhost"])
    }

    /// Sets a variable for `mpiexec`, whose ranks inherit it. `IRONRAIL_CHANNELS` replaces the fabric's channels.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Job {
        let (name, value) = (name.as_ref(), value.as_ref());
        if name == "IRONRAIL_CHANNELS" {
            self.channels = value.to_string_lossy().into_owned();
        }
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Adds an argument for the program.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Job {
        self.arguments.push(argument.as_ref().into());
        self
    }

    /// Sets the arguments for `mpiexec` itself, such as `["--host", "node1,node2"]`, in place of the fabric's.
    pub fn options(mut self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> Job {
        self.options = options.into_iter().map(|option| option.as_ref().into()).collect();
        self
    }

    /// Sets the job's standard input, which is otherwise empty.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Job {
        self.input = input.into();
        self
    }

    /// Runs `suite/c/NAME.c`.
    #[track_caller]
    #[must_use = "a job that failed fails no test until its outcome is checked"]
    pub fn c(&self, name: &str) -> Outcome {
        self.program(c_program(name))
    }

    /// Runs any program.
    #[track_caller]
    #[must_use = "a job that failed fails no test until its outcome is checked"]
    pub fn program(&self, program: impl AsRef<OsStr>) -> Outcome {
        let (entry, role) = Entry::next();
        match role {
            Role::Launch => self.launch(&entry, &[program.as_ref()]),
            Role::Replay => self.outcome(&entry),
            Role::Rank => panic!("the test took another path in this rank than where it started the job"),
        }
    }

    #[track_caller]
    pub(crate) fn launch(&self, entry: &Entry, program: &[&OsStr]) -> Outcome {
        let create = |part| File::create(entry.file(part)).expect("the temporary folder is writable");
        entry.write("stdin", &self.input);
        let mut command = Command::new(prefix().join("bin/mpiexec"));
        command.args(["-n", &self.ranks.to_string()]).args(&self.options).args(program).args(&self.arguments);
        command.env("IRONRAIL_STATS", "1").envs(self.environment.clone());
        command.env(RANK_OF, entry.name());
        command.stdin(File::open(entry.file("stdin")).expect("it was just written"));
        command.stdout(create("stdout")).stderr(create("stderr"));
        entry.write("command", format!("{command:?}"));

        let mut mpiexec = command.spawn().expect("mpiexec starts");
        let deadline = Instant::now() + TIME_LIMIT;
        while mpiexec.try_wait().expect("it is our child").is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        // Its ranks die with it. This does nothing if it has ended.
        mpiexec.kill().expect("it is our child");
        let status = mpiexec.wait().expect("it is our child");
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).expect("it has ended");
        entry.write("code", code.to_string());
        let outcome = self.outcome(entry);
        assert!(status.code().is_some() || Instant::now() < deadline, "killed after {TIME_LIMIT:?}: {outcome}");
        outcome
    }

    pub(crate) fn outcome(&self, entry: &Entry) -> Outcome {
        // A rank alone sends nothing through a channel.
        let channels = self.channels.split(',').filter(|_| self.ranks > 1);
        Outcome::read(entry, self.ranks, channels.map(|channel| channel.trim().to_lowercase()).collect())
    }
}
