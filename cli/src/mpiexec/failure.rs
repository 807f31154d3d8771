//! Why a job failed: its one message, and its exit status.

use std::time::Duration;

use ironrail_bootstrap::HostId;

use super::agents::Agents;
use super::diagnosis;
use super::hosts::Placement;
use crate::link::FrameError;
use crate::link::protocol::{Exit, Refusal, Stream};
use crate::system::signals;

#[derive(Debug)]
pub enum Failure {
    Rank(u32, Fault),
    CannotStart(HostId, Refusal),
    /// The link closed before the agent's greeting.
    Unreachable(HostId),
    /// The link closed while ranks ran.
    Lost(HostId),
    /// It has not answered for so many seconds.
    Silent(HostId, u32),
    BadAgent(HostId, FrameError),
    Unwritable(Stream, std::io::Error),
    Unreadable(std::io::Error),
    /// A signal to `mpiexec` ended the job.
    Interrupted(i32),
    /// The limit, what has set it, and what the ranks were doing.
    TimedOut(Duration, &'static str, String),
}

/// What a rank did wrong.
#[derive(Debug, PartialEq)]
pub enum Fault {
    Ended(Exit),
    Aborted(i32),
    NoFinalize,
    /// It ended without joining the job that others have joined.
    NoInit,
    /// It finalized and ended while others wait for it in a barrier.
    LeftEarly,
    SecondInit,
    /// What it sent on its PMI socket.
    BadRequest(String),
    BadWord,
}

impl Failure {
    pub fn status(&self) -> u8 {
        match *self {
            Failure::Rank(_, Fault::Ended(Exit::Code(code))) => code,
            Failure::Rank(_, Fault::Ended(Exit::Signal(signal))) | Failure::Interrupted(signal) => 128 + signal as u8,
            Failure::Rank(_, Fault::Aborted(code)) => ironrail_bootstrap::exit_status(code),
            Failure::CannotStart(_, Refusal { status, .. }) => status,
            Failure::TimedOut(..) => 124,
            _ => 1,
        }
    }

    pub fn describe(&self, placement: &Placement, agents: &Agents) -> String {
        let name = |host: &HostId| &placement.hosts[host.0 as usize].name;
        let ranks =
            |host: &HostId| diagnosis::list(placement.hosts[host.0 as usize].ranks.iter().map(|&(rank, _)| rank));
        let aftermath = |host: &HostId| match agents.ending(*host) {
            (process, Some(exit)) => format!("{process} {}", ended(exit)),
            (process, None) => format!("{process} closed the connection"),
        };
        match self {
            Failure::Rank(rank, fault) => {
                format!("rank {rank} on {} {}", name(&placement.host_of[*rank as usize]), fault.describe())
            }
            Failure::CannotStart(host, refusal) => format!("on {}, {}", name(host), refusal.reason),
            Failure::Unreachable(host) => format!(
                "cannot start ranks on {}: {}; check that IRONRAIL_RSH reaches that host, and that Ironrail is \
                 installed there under the same path",
                name(host),
                aftermath(host),
            ),
            Failure::Lost(host) => format!("lost {} on {}: {}", ranks(host), name(host), aftermath(host)),
            Failure::Silent(host, seconds) => {
                format!(
                    "lost {} on {}: it has not answered for {seconds}s, which is IRONRAIL_HOST_TIMEOUT",
                    ranks(host),
                    name(host)
                )
            }
            Failure::BadAgent(host, error) => format!("cannot use {}: {error}", name(host)),
            Failure::Unwritable(Stream::Out, error) => format!("cannot write to standard output: {error}"),
            Failure::Unwritable(Stream::Err, error) => format!("cannot write to standard error: {error}"),
            Failure::Unreadable(error) => format!("cannot read standard input: {error}"),
            Failure::TimedOut(limit, source, report) => {
                format!("the job was ended after {limit:?}, which is the limit in {source}\n{report}").trim_end().into()
            }
            Failure::Interrupted(signal) => format!("the job was ended by {}", signals::describe(*signal)),
        }
    }
}

impl Fault {
    fn describe(&self) -> String {
        match self {
            Fault::Ended(exit) => ended(*exit),
            Fault::Aborted(code) => format!("aborted the job with code {code}"),
            Fault::NoFinalize => "exited without calling MPI_Finalize".into(),
            Fault::NoInit => "exited without calling MPI_Init, which other ranks have called".into(),
            Fault::LeftEarly => "exited while other ranks were waiting for it".into(),
            Fault::SecondInit => "started a second MPI program before its first had called MPI_Finalize".into(),
            Fault::BadWord => "wrote to a descriptor that belongs to Ironrail".into(),
            Fault::BadRequest(what) => format!("broke the PMI protocol: it sent {what}"),
        }
    }
}

fn ended(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with code {code}"),
        Exit::Signal(signal) => format!("was killed by {}", signals::describe(signal)),
    }
}
