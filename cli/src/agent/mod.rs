//! The agent: the process on each host that starts the ranks there, relays for them, and cleans up after them.
//!
//! It decides nothing about the job. It is a process of its own, in a session of its own, even beside `mpiexec`, so
//! that it is still there to kill the ranks and their descendants however `mpiexec` dies.

mod abi;
mod binding;
mod libraries;
mod locate;
mod rank;
mod spawn;

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGTERM};
use rank::Rank;
use spawn::Spawner;

use crate::link::Link;
use crate::link::protocol::{Assignment, Exit, Order, Refusal, Report, Stream};
use crate::system::children;
use crate::system::poller::{Outlet, Poller};
use crate::system::signals::{self, Signals};

/// The argument that makes the program an agent, whatever name it runs under.
pub const FLAG: &str = "--ironrail-agent";

/// How long processes that the ranks left behind get to finish. One may be a filter that still holds their output.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(500);

/// Serves the `mpiexec` at the other end of standard input and output, and returns the exit status.
pub fn main() -> u8 {
    if io::stdin().is_terminal() {
        crate::complain("ironrail", "the agent needs a remote shell that gives it no terminal, such as `ssh -T`");
        return 1;
    }
    match (io::stdin().as_fd().try_clone_to_owned(), io::stdout().as_fd().try_clone_to_owned()) {
        (Ok(input), Ok(output)) => serve(input, output),
        (Err(error), _) | (_, Err(error)) => status(Err(error)),
    }
}

/// Serves the `mpiexec` at the other end of two descriptors, and returns the exit status.
pub fn serve(input: OwnedFd, output: OwnedFd) -> u8 {
    let outcome = Agent::new(input, output).and_then(Agent::run);
    children::kill_all(|_| false);
    status(outcome)
}

fn status(outcome: io::Result<()>) -> u8 {
    match outcome {
        Ok(()) => return 0,
        // mpiexec has gone, so there is nobody to tell.
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
        Err(error) => crate::complain("ironrail", format_args!("the agent failed: {error}")),
    }
    1
}

/// What a token of the poller stands for.
#[derive(Clone, Copy)]
enum Source {
    Link,
    Signals,
    Input,
    Pmi(u32),
    Hotline(u32),
    Output(u32, Stream),
}

impl Source {
    fn token(self) -> u64 {
        match self {
            Source::Link => 0,
            Source::Signals => 1,
            Source::Input => 2,
            Source::Pmi(rank) => u64::from(rank) << 8 | 3,
            Source::Hotline(rank) => u64::from(rank) << 8 | 6,
            Source::Output(rank, stream) => u64::from(rank) << 8 | (4 + stream as u64),
        }
    }

    fn from_token(token: u64) -> Source {
        let rank = (token >> 8) as u32;
        match token as u8 {
            0 => Source::Link,
            1 => Source::Signals,
            2 => Source::Input,
            3 => Source::Pmi(rank),
            6 => Source::Hotline(rank),
            4 => Source::Output(rank, Stream::Out),
            _ => Source::Output(rank, Stream::Err),
        }
    }
}

enum Phase {
    /// Waits for its assignment, and holds low descriptors for the spawner.
    Unassigned([File; 2]),
    /// Starts one rank each turn, so that it also serves those that run.
    Starting(Box<Spawner>),
    Running,
    /// The ranks have ended, but processes that they started have not.
    Straggling {
        until: Instant,
    },
}

struct Agent {
    poller: Poller,
    signals: Signals,
    link: Link,
    phase: Phase,
    ranks: HashMap<u32, Rank>,
    /// The rank of each process that has not ended.
    running: HashMap<i32, u32>,
    /// Process groups that were sent `SIGTERM`. A program may still be saving its work after its wrapper has died.
    terminating: Vec<i32>,
    /// Rank 0's standard input, and the chunks that wait to enter it.
    input: Option<Outlet>,
    unwritten: VecDeque<VecDeque<u8>>,
    survives: bool,
}

impl Agent {
    fn new(input: OwnedFd, output: OwnedFd) -> io::Result<Agent> {
        let slots = [File::open("/dev/null")?, File::open("/dev/null")?];
        // This fails only in a process group's leader, which a remote shell has already set apart.
        let _ = rustix::process::setsid();
        rustix::process::set_parent_process_death_signal(None)?;
        rustix::thread::set_name(c"ironrail-agent")?;
        children::adopt_orphans()?;
        let (poller, signals) = (Poller::new()?, Signals::catch()?);
        poller.watch(&signals, Source::Signals.token())?;
        Ok(Agent {
            link: Link::new(input, output, &poller, Source::Link.token())?,
            poller,
            signals,
            phase: Phase::Unassigned(slots),
            ranks: HashMap::new(),
            running: HashMap::new(),
            terminating: Vec::new(),
            input: None,
            unwritten: VecDeque::new(),
            survives: false,
        })
    }

    fn run(mut self) -> io::Result<()> {
        self.link.greet();
        while !self.is_over() {
            self.link.flush(&self.poller)?;
            let deadline = match self.phase {
                Phase::Starting(_) => Some(Instant::now()),
                Phase::Straggling { until } if self.terminating.is_empty() => Some(until),
                _ => None,
            };
            self.turn(deadline)?;
            self.start_one()?;
        }
        children::kill_all(|_| false);
        self.ranks.drain().for_each(|(_, rank)| rank.relay_last_output(&mut self.link));
        self.link.send(&Report::Done);
        while !self.link.flush(&self.poller)? {
            self.turn(None)?;
        }
        Ok(())
    }

    fn is_over(&mut self) -> bool {
        if matches!(self.phase, Phase::Running) && self.running.is_empty() {
            self.phase = Phase::Straggling { until: Instant::now() + STRAGGLER_PATIENCE };
        }
        let Phase::Straggling { until } = self.phase else { return false };
        while self.terminating.pop_if(|group| !signals::send(-*group, 0)).is_some() {}
        !children::any() || self.terminating.is_empty() && Instant::now() >= until
    }

    fn turn(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        for token in self.poller.wait(deadline)? {
            match Source::from_token(token) {
                Source::Link => self.take_orders()?,
                Source::Signals => self.take_signals(),
                Source::Input => self.feed_input(),
                Source::Pmi(rank) => {
                    if let Some(rank) = self.ranks.get_mut(&rank) {
                        rank.relay_requests(&mut self.link);
                    }
                }
                Source::Hotline(rank) => {
                    if let Some(rank) = self.ranks.get_mut(&rank) {
                        rank.relay_words(&mut self.link);
                        rank.notify(&[], &self.poller)?;
                    }
                }
                Source::Output(rank, stream) => {
                    if let Some(rank) = self.ranks.get_mut(&rank) {
                        rank.relay_output(stream, &mut self.link, &self.poller)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn take_orders(&mut self) -> io::Result<()> {
        if !self.link.fill() {
            return Err(ErrorKind::BrokenPipe.into());
        }
        while let Some(order) = self.link.incoming.take().map_err(io::Error::other)? {
            match order {
                Order::Start(assignment) => self.accept(*assignment)?,
                Order::Pmi { rank, bytes } => {
                    self.ranks.get_mut(&rank).into_iter().for_each(|rank| rank.answer(&bytes))
                }
                Order::Hotline { rank, bytes } => {
                    self.ranks.get_mut(&rank).map_or(Ok(()), |rank| rank.notify(&bytes, &self.poller))?;
                }
                Order::Ping => self.link.send(&Report::Pong),
                Order::Input(bytes) => {
                    self.unwritten.push_back(bytes.into());
                    self.feed_input();
                }
                Order::Written { rank, stream, len } => {
                    self.ranks.get_mut(&rank).map_or(Ok(()), |rank| rank.credit(stream, len, &self.poller))?;
                }
                Order::CloseOutput { rank, stream } => {
                    self.ranks.get_mut(&rank).into_iter().for_each(|rank| rank.close_output(stream))
                }
                Order::Signal(signal) => self.signal(signal),
                Order::Terminate(signal) => self.terminate(signal),
            }
        }
        Ok(())
    }

    fn accept(&mut self, assignment: Assignment) -> io::Result<()> {
        let Phase::Unassigned(slots) = std::mem::replace(&mut self.phase, Phase::Running) else {
            return Err(io::Error::other("mpiexec sent an assignment out of turn"));
        };
        self.survives = assignment.survives;
        let input = if assignment.wiring.inherit_input {
            Stdio::inherit()
        } else {
            let (reader, writer) = io::pipe()?;
            self.input = Some(Outlet::new(writer.into(), Source::Input.token())?);
            reader.into()
        };
        match Spawner::new(assignment, input, slots) {
            Ok(spawner) => self.phase = Phase::Starting(Box::new(spawner)),
            Err(refusal) => self.refuse(refusal),
        }
        Ok(())
    }

    fn start_one(&mut self) -> io::Result<()> {
        let Phase::Starting(spawner) = &mut self.phase else { return Ok(()) };
        match spawner.start_next() {
            Some(Ok(started)) => {
                self.running.insert(started.pid, started.rank);
                self.ranks.insert(started.rank, Rank::new(started, &self.poller)?);
            }
            Some(Err(refusal)) => self.refuse(refusal),
            None => self.phase = Phase::Running,
        }
        Ok(())
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.link.send(&Report::CannotStart(refusal));
        self.phase = Phase::Running;
    }

    fn feed_input(&mut self) {
        while let (Some(pipe), Some(chunk)) = (&mut self.input, self.unwritten.front_mut()) {
            let is_end = chunk.is_empty();
            match pipe.drain(chunk, &self.poller) {
                Ok(false) => return,
                Ok(true) if !is_end => {
                    self.unwritten.pop_front();
                    self.link.send(&Report::InputTaken);
                }
                _ => self.input = None,
            }
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.take() {
            if signal == SIGCHLD {
                self.reap();
            } else if signals::ENDING.contains(&signal) {
                self.signal(signal);
            }
        }
    }

    fn reap(&mut self) {
        while let Some((pid, exit)) = children::reap() {
            if let Some(rank) = self.running.remove(&pid) {
                // It may have been a script, whose program the others are about to take for dead.
                if self.survives && exit != Exit::Code(0) && self.terminating.is_empty() {
                    signals::send(-pid, SIGKILL);
                }
                self.ranks.get_mut(&rank).into_iter().for_each(|rank| rank.relay_last_requests(&mut self.link));
                self.link.send(&Report::Exited { rank, exit });
            }
        }
    }

    /// Signals each rank's process group, as a terminal would, or the rank alone if it has left its group.
    fn signal(&self, signal: i32) {
        for &pid in self.running.keys() {
            let _ = signals::send(-pid, signal) || signals::send(pid, signal);
        }
    }

    fn terminate(&mut self, signal: i32) {
        self.signal(signal);
        self.signal(SIGCONT);
        self.terminating = self.running.keys().copied().filter(|_| signal == SIGTERM).collect();
        if signal == SIGKILL {
            self.running.keys().for_each(|&pid| _ = signals::send(pid, SIGKILL));
        }
        if matches!(self.phase, Phase::Unassigned(_) | Phase::Starting(_)) {
            self.phase = Phase::Running;
        }
    }
}
