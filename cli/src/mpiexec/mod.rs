//! `mpiexec`: starts a job, serves it PMI, and stands for it as one Unix command.
//!
//! ```text
//! mpiexec --- pipes ---------- agent --- ranks on this host
//!    `------- remote shell --- agent --- ranks on another
//! ```

mod agents;
mod diagnosis;
mod environment;
mod failure;
mod host_file;
mod hosts;
mod inquiry;
mod lines;
mod notices;
mod options;
mod pmi_server;
mod sink;
mod slurm;
mod stdio;
mod supervisor;
mod switchboard;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use environment::Environment;
use failure::Failure;
use hosts::Placement;
use ironrail_bootstrap::HostId;
pub use options::definition;
use options::{Options, Request};
use supervisor::Supervisor;

use crate::link::protocol::{Assignment, Wiring};
use crate::system::{children, signals};

/// The exit status for a mistake in the command line or the settings.
const USAGE: u8 = 2;

/// Runs `mpiexec` with the arguments after its name, and returns the exit status.
///
/// It takes over the process's signals and children. To start a job from other code, run `ironrail mpiexec` as a child.
///
/// # Safety
/// The process must have only one thread.
pub unsafe fn main(arguments: &[OsString]) -> u8 {
    let plan = match options::parse(arguments) {
        Ok(Request::Help) => return crate::print("mpiexec", options::HELP),
        Ok(Request::Version) => return crate::print("mpiexec", format!("mpiexec (Ironrail) {}\n", crate::VERSION)),
        Ok(Request::Run(options)) => Plan::new(options),
        Err(mistake) => Err(mistake),
    };
    // SAFETY: the caller vouches for the one thread, and planning starts none.
    match plan.map(|plan| unsafe { run(&plan) }) {
        Ok(Ok(None)) => 0,
        Ok(Ok(Some(failure))) => {
            // A shell leaves a loop at Ctrl-C only if the command died of it.
            if matches!(failure, Failure::Interrupted(libc::SIGINT)) {
                signals::succumb(libc::SIGINT);
            }
            failure.status()
        }
        Ok(Err(error)) => {
            crate::complain("mpiexec", error);
            1
        }
        Err(mistake) => {
            crate::complain("mpiexec", mistake);
            USAGE
        }
    }
}

/// The different hosts that options such as `--host a,b` name. With none, those of a job without them.
pub fn hosts_of(options: &[OsString]) -> Result<Vec<String>, String> {
    let Request::Run(options) = options::parse(&[options, &["-ppn".into(), "1".into(), "true".into()]].concat())?
    else {
        return Ok(Vec::new());
    };
    Ok(Plan::new(options)?.placement.hosts.into_iter().map(|host| host.name).collect())
}

/// # Safety
/// The process must have only one thread.
unsafe fn run(plan: &Plan) -> io::Result<Option<Failure>> {
    children::adopt_orphans()?;
    // First, so that it inherits none of our descriptors and limits.
    // SAFETY: the caller vouches for the one thread.
    let local = plan.placement.hosts.iter().any(|host| host.is_local).then(|| unsafe { agents::fork_local() });
    Supervisor::new(plan, local.transpose()?)?.run()
}

/// All that is decided before any process starts.
struct Plan {
    options: Options,
    placement: Placement,
    environment: Environment,
    origin: OsString,
    wiring: Wiring,
    /// With what has set it.
    time_limit: Option<(Duration, &'static str)>,
    remote_shell: String,
}

/// From the options, or else from `MPIEXEC_TIMEOUT`, which other launchers read too.
fn time_limit(options: &Options) -> Result<Option<(Duration, &'static str)>, String> {
    if let Some(seconds) = options.timeout {
        return Ok((seconds > 0).then(|| (Duration::from_secs(seconds.into()), "--timeout")));
    }
    let Some(text) = std::env::var_os("MPIEXEC_TIMEOUT").filter(|text| !text.is_empty()) else { return Ok(None) };
    let seconds = text.to_str().and_then(|text| text.trim().parse::<i32>().ok());
    let seconds =
        seconds.ok_or_else(|| format!("MPIEXEC_TIMEOUT is {text:?}; give a number of seconds, or 0 for no limit"))?;
    Ok((seconds > 0).then(|| (Duration::from_secs(seconds as u64), "MPIEXEC_TIMEOUT")))
}

impl Plan {
    fn new(mut options: Options) -> Result<Plan, String> {
        if slurm::is_allocated() && !options.is_spawned && options.parts[0].hosts.is_empty() {
            options.parts[0].hosts = slurm::slots()?;
        }
        let placement = hosts::place(&options, &rustix::system::uname().nodename().to_string_lossy())?;
        let origin = std::env::current_dir().map_err(|error| format!("cannot find the current directory: {error}"))?;
        let environment = Environment::prepare(&options)?;
        let usual_shell = if slurm::is_allocated() { slurm::SRUN } else { "ssh" };
        Ok(Plan {
            remote_shell: Some(&*environment.settings.rsh).filter(|it| !it.is_empty()).unwrap_or(usual_shell).into(),
            environment,
            origin: origin.into(),
            time_limit: time_limit(&options)?,
            wiring: stdio::wiring(placement.hosts[0].is_local),
            placement,
            options,
        })
    }

    fn size(&self) -> usize {
        self.placement.host_of.len()
    }

    fn assignment(&self, host: HostId) -> Assignment {
        let host = &self.placement.hosts[host.0 as usize];
        let mut environment =
            if host.is_local { self.environment.given.clone() } else { self.environment.for_remote_host() };
        environment.extend(host.reach.address.map(|ip| ("IRONRAIL_TCP_INTERFACES".into(), ip.to_string().into())));
        Assignment {
            job_size: self.size() as u32,
            ranks: host.ranks.clone(),
            programs: self.options.parts.iter().map(|part| part.program.clone()).collect(),
            origin: self.origin.clone(),
            environment,
            binding: self.options.binding,
            abi: self.options.abi,
            wiring: self.wiring,
            survives: self.environment.settings.survive,
        }
    }
}
