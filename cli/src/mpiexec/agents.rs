//! Starting an agent on each host, and the links to them.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::Command;

use ironrail_bootstrap::HostId;
use rustix::process::getpid;

use super::hosts::Host;
use super::slurm;
use crate::link::Link;
use crate::link::protocol::{Exit, Order};
use crate::system::poller::Poller;
use crate::system::{children, descriptors, session, signals};
use crate::{agent, shell};

/// An agent, or the remote shell that leads to one, with our ends of its pipes.
pub struct Process {
    pid: i32,
    from: PipeReader,
    to: PipeWriter,
}

/// Starts the agent of this host as a copy of this process, which is quicker than running the program again.
///
/// # Safety
/// The process must have only one thread.
pub unsafe fn fork_local() -> io::Result<Process> {
    let ((from, their_output), (their_input, to)) = (io::pipe()?, io::pipe()?);
    // SAFETY: with one thread, no lock is held and the child can do all that the parent could.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            drop((from, to));
            std::process::exit(agent::serve(their_input.into(), their_output.into()).into())
        }
        pid => Ok(Process { pid, from, to }),
    }
}

/// Runs `REMOTE_SHELL [-p PORT] HOST /path/to/ironrail --ironrail-agent`. Nothing of the user's passes through the shell there.
fn start_remote(remote_shell: &str, host: &Host) -> io::Result<Process> {
    let program = std::env::current_exe()?;
    let ((from, their_output), (their_input, to)) = (io::pipe()?, io::pipe()?);
    let words = shell::split(remote_shell).map_err(io::Error::other)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if remote_shell == slurm::SRUN {
        command.arg(format!("--nodelist={}", host.name)).arg(program);
    } else {
        command.args(host.reach.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        command.arg(&host.name).arg(shell::quote(program.as_os_str()));
    }
    command.arg(agent::FLAG).stdin(their_input).stdout(their_output);
    let launcher = getpid();
    let prepare = move || {
        signals::ignore_relayed();
        children::die_with(launcher)
    };
    // SAFETY: `prepare` makes only system calls. It neither allocates nor locks.
    let pid = unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32;
    Ok(Process { pid, from, to })
}

struct Agent {
    pid: i32,
    is_local: bool,
    link: Option<Link>,
    has_greeted: bool,
    /// How many pings have been sent since it was last heard.
    silence: u32,
    exit: Option<Exit>,
}

/// The agents, by host. The poller's token for a link is its host's number.
pub struct Agents {
    agents: Vec<Agent>,
    remote_shell: String,
    /// The host of each process that has not ended.
    running: HashMap<i32, HostId>,
    open_links: usize,
    /// Hosts whose links may have bytes to write.
    unflushed: Vec<HostId>,
}

impl Agents {
    /// Starts an agent for each of `hosts` but the local one, which is `local`.
    pub fn start(
        hosts: &[Host],
        mut local: Option<Process>,
        remote_shell: &str,
        poller: &Poller,
    ) -> io::Result<Agents> {
        descriptors::make_room(2 * hosts.len()).map_err(io::Error::other)?;
        let (mut agents, mut running) = (Vec::new(), HashMap::new());
        for (id, host) in (0..).zip(hosts) {
            let Process { pid, from, to } = match local.take_if(|_| host.is_local) {
                Some(process) => process,
                None => start_remote(remote_shell, host).map_err(|error| {
                    io::Error::other(format!(
                        "cannot run {remote_shell:?} to reach {}: {error}; IRONRAIL_RSH names the remote shell",
                        host.name
                    ))
                })?,
            };
            let link = Link::new(from.into(), to.into(), poller, id.into())?;
            agents.push(Agent {
                pid,
                is_local: host.is_local,
                link: Some(link),
                has_greeted: false,
                silence: 0,
                exit: None,
            });
            running.insert(pid, HostId(id));
        }
        let remote_shell = if remote_shell == slurm::SRUN { "srun" } else { remote_shell }.to_owned();
        Ok(Agents { agents, remote_shell, running, open_links: hosts.len(), unflushed: Vec::new() })
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.agents.len() as u32).map(HostId)
    }

    /// The link to `host`, unless it is closed. It will be flushed.
    pub fn link(&mut self, host: HostId) -> Option<&mut Link> {
        if self.unflushed.last() != Some(&host) {
            self.unflushed.push(host);
        }
        self.agents[host.0 as usize].link.as_mut()
    }

    pub fn has_greeted(&self, host: HostId) -> bool {
        self.agents[host.0 as usize].has_greeted
    }

    pub fn note_greeting(&mut self, host: HostId) {
        self.agents[host.0 as usize].has_greeted = true;
    }

    pub fn note_life(&mut self, host: HostId) {
        self.agents[host.0 as usize].silence = 0;
    }

    /// Pings the other hosts, and gives those that have ignored so many pings. Time in which we were stopped does not count.
    pub fn ping(&mut self, patience: u32) -> Vec<HostId> {
        let mut silent = Vec::new();
        for host in self.hosts() {
            let agent = &mut self.agents[host.0 as usize];
            if agent.has_greeted && agent.link.is_some() && !agent.is_local {
                silent.extend((agent.silence >= patience).then_some(host));
                agent.silence += 1;
                self.send(host, &Order::Ping);
            }
        }
        silent
    }

    /// Queues `order`, if the agent can hear it.
    pub fn send(&mut self, host: HostId, order: &Order) {
        if self.has_greeted(host)
            && let Some(link) = self.link(host)
        {
            link.send(order);
        }
    }

    pub fn broadcast(&mut self, order: &Order) {
        self.hosts().for_each(|host| self.send(host, order));
    }

    pub fn flush(&mut self, poller: &Poller) {
        for host in self.unflushed.drain(..) {
            // An agent that has gone may have left reports, so its loss is noticed on reading.
            let _ = self.agents[host.0 as usize].link.as_mut().map(|link| link.flush(poller));
        }
    }

    /// Closes the link, which makes the agent kill whatever it still has.
    pub fn close(&mut self, host: HostId) {
        self.open_links -= usize::from(self.agents[host.0 as usize].link.take().is_some());
    }

    /// Closes the link and kills the remote shell, which may be stuck. A local agent must live to clean up.
    pub fn abandon(&mut self, host: HostId) {
        self.close(host);
        let agent = &self.agents[host.0 as usize];
        if !agent.is_local && agent.exit.is_none() {
            signals::send(agent.pid, libc::SIGKILL);
        }
    }

    pub fn any_link_is_open(&self) -> bool {
        self.open_links > 0
    }

    pub fn any_is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn reap(&mut self) {
        while let Some((pid, exit)) = children::reap() {
            if let Some(host) = self.running.remove(&pid) {
                self.agents[host.0 as usize].exit = Some(exit);
            }
        }
    }

    /// If the local agent was killed, its descendants have become our children, and this kills them. Children in our
    /// own session are not the job's: a shell can leave us some, as for `mpiexec ... > >(tee log)`.
    pub fn kill_orphans(&self) {
        if self.agents.iter().any(|agent| agent.is_local && matches!(agent.exit, Some(Exit::Signal(_)))) {
            children::kill_all(session::is_ours);
        }
    }

    /// What to call the process that stands for `host`, and how it ended.
    pub fn ending(&self, host: HostId) -> (String, Option<Exit>) {
        let agent = &self.agents[host.0 as usize];
        (if agent.is_local { "their agent".into() } else { format!("`{}`", self.remote_shell) }, agent.exit)
    }
}
