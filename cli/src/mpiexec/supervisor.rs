//! The main loop of `mpiexec`, which decides how a job ends.
//!
//! ```text
//!          a failure             a moment: SIGTERM               the grace: SIGKILL            give up on
//! Running ----------> Lingering ------------------> Terminating -------------------> Killing -----------> the links
//!    `----------------------------------------------------^
//!          a signal to mpiexec, which is passed on
//! ```
//!
//! A time limit first asks the ranks what they wait for. In a job that survives, the death of a rank is no failure.
//! The job is over as soon as every agent is done, in whichever phase.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use ironrail_bootstrap::HostId;
use libc::{SIGCHLD, SIGKILL, SIGPIPE, SIGTERM, SIGTSTP};

use super::Plan;
use super::agents::{Agents, Process};
use super::failure::{Failure, Fault};
use super::inquiry::Inquiries;
use super::notices::{Notice, Notices};
use super::pmi_server::PmiServer;
use super::sink::Sink;
use super::stdio::InputReader;
use super::switchboard::{State, Switchboard};
use crate::link::FrameError;
use crate::link::protocol::{Exit, Order, Report, Stream};
use crate::system::poller::Poller;
use crate::system::signals::{self, Signals};

/// How long the others run on after a rank fails. Often all are about to fail, and only one says why.
const LINGER: Duration = Duration::from_millis(250);
/// A signal that comes this soon after another is its echo: `timeout` signals both its child and its process group.
const ECHO: Duration = Duration::from_millis(300);
/// How long an agent gets to report that its ranks are dead, and a remote shell or our output to finish.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// The seconds between `SIGTERM` and `SIGKILL`, after a failure and otherwise, unless a setting gives them.
const GRACES: [u64; 2] = [1, 5];
/// How many pings a host is sent within its time limit.
const PINGS: u32 = 4;

/// The poller's tokens, apart from the hosts' numbers.
const SIGNALS: u64 = u64::MAX;
const NOTICES: u64 = u64::MAX - 1;
const ASKERS: u64 = u64::MAX - 2;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The time is up, and the ranks are being asked.
    Overdue,
    Lingering,
    Terminating,
    Killing,
}

pub struct Supervisor<'a> {
    plan: &'a Plan,
    poller: Poller,
    signals: Signals,
    notices: Notices,
    agents: Agents,
    pmi: PmiServer<'a>,
    switchboard: Switchboard,
    inquiries: Inquiries,
    next_ping: Option<Instant>,
    sinks: [Sink; 2],
    unfinished_sinks: usize,
    /// Streams whose reader has gone.
    closed: Vec<Stream>,
    input: Option<InputReader>,
    exited_ranks: usize,
    phase: Phase,
    /// When the phase ends.
    deadline: Option<Instant>,
    /// The first signal that asked the job to end, and when it came.
    interruption: Option<(i32, Instant)>,
    failure: Option<Failure>,
    /// The first exit with a code that the job has survived.
    grievance: Option<Failure>,
}

impl Supervisor<'_> {
    /// Starts the agents of the other hosts.
    pub fn new(plan: &Plan, local: Option<Process>) -> io::Result<Supervisor<'_>> {
        let (poller, signals, notices) = (Poller::new()?, Signals::catch()?, Notices::new()?);
        poller.watch(&signals, SIGNALS)?;
        poller.watch(&notices, NOTICES)?;
        Ok(Supervisor {
            plan,
            agents: Agents::start(&plan.placement.hosts, local, &plan.remote_shell, &poller)?,
            pmi: PmiServer::new(&plan.placement),
            switchboard: Switchboard::new(plan.size()),
            inquiries: Inquiries::new(&poller, ASKERS),
            next_ping: (plan.environment.settings.host_timeout > 0
                && plan.placement.hosts.iter().any(|host| !host.is_local))
            .then(Instant::now),
            sinks: Stream::BOTH.map(|stream| Sink::new(stream, plan.size(), notices.notifier.clone())),
            poller,
            signals,
            notices,
            unfinished_sinks: 0,
            closed: Vec::new(),
            input: None,
            exited_ranks: 0,
            phase: Phase::Running,
            deadline: plan.time_limit.map(|(limit, _)| Instant::now() + limit),
            interruption: None,
            failure: None,
            grievance: None,
        })
    }

    /// Runs the job to its end, and says why it failed if it did.
    pub fn run(mut self) -> io::Result<Option<Failure>> {
        while self.agents.any_link_is_open() {
            self.turn([self.deadline, self.inquiries.deadline, self.next_ping].into_iter().flatten().min())?;
            self.ping();
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                self.escalate();
            }
            if let Some(report) = self.inquiries.conclude(&self.switchboard, &self.plan.placement)
                && let (Phase::Overdue, Some((limit, source))) = (self.phase, self.plan.time_limit)
            {
                self.record(Failure::TimedOut(limit, source, report));
                self.terminate(SIGTERM);
            }
        }
        let deadline = Instant::now() + LAST_WAIT;
        while self.agents.any_is_running() && Instant::now() < deadline {
            self.turn(Some(deadline))?;
        }
        self.agents.hosts().for_each(|host| self.agents.abandon(host));
        self.agents.kill_orphans();
        if let Some((signal, _)) = self.interruption.filter(|_| self.exited_ranks < self.plan.size()) {
            self.record(Failure::Interrupted(signal));
        }
        self.finish_output()?;
        Ok(self.failure.or(self.grievance))
    }

    /// Writes the rest of the output, and the failure last. Only a signal makes it give up on a slow reader.
    fn finish_output(&mut self) -> io::Result<()> {
        let had_failed = self.failure.is_some();
        let mut message = self.message();
        let last_stream = if self.plan.wiring.joined { Stream::Out } else { Stream::Err };
        for (sink, stream) in self.sinks.iter_mut().zip(Stream::BOTH) {
            self.unfinished_sinks += usize::from(sink.finish(message.take_if(|_| stream == last_stream))?);
        }
        let start = Instant::now();
        while self.unfinished_sinks > 0 {
            let deadline = self.interruption.map(|(_, time)| if time < start { start + LAST_WAIT } else { time });
            if let Some((signal, _)) = self.interruption.filter(|_| deadline <= Some(Instant::now())) {
                self.record(Failure::Interrupted(signal));
                return Ok(());
            }
            self.turn(deadline)?;
        }
        if let Some(message) = self.message().filter(|_| !had_failed) {
            let _ = io::Write::write_all(&mut io::stderr(), (message + "\n").as_bytes());
        }
        Ok(())
    }

    fn message(&self) -> Option<String> {
        match self.failure.as_ref()? {
            // As with any command whose reader has had enough.
            Failure::Rank(_, Fault::Ended(Exit::Signal(SIGPIPE))) if !self.closed.is_empty() => None,
            failure => Some(format!("mpiexec: {}", failure.describe(&self.plan.placement, &self.agents))),
        }
    }

    fn turn(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        let host_of = |rank: u32| self.plan.placement.host_of[rank as usize];
        for (rank, answer) in self.pmi.answers.drain(..) {
            self.agents.send(host_of(rank), &Order::Pmi { rank, bytes: answer.to_bytes() });
        }
        for (rank, bytes) in self.switchboard.notices.drain(..) {
            self.agents.send(host_of(rank), &Order::Hotline { rank, bytes });
        }
        self.agents.flush(&self.poller);
        for token in self.poller.wait(deadline)? {
            match token {
                SIGNALS => self.take_signals(),
                NOTICES => self.notices.take().into_iter().for_each(|notice| self.heed(notice)),
                ASKERS => self.inquiries.admit(&mut self.switchboard),
                host => self.read_link(HostId(host as u32))?,
            }
        }
        Ok(())
    }

    fn read_link(&mut self, host: HostId) -> io::Result<()> {
        self.agents.note_life(host);
        let has_greeted = self.agents.has_greeted(host);
        let Some(link) = self.agents.link(host) else { return Ok(()) };
        if !link.fill() {
            self.agents.close(host);
            self.lose(host, if has_greeted { Failure::Lost(host) } else { Failure::Unreachable(host) });
            return Ok(());
        }
        if !has_greeted {
            match link.incoming.take_greeting() {
                Ok(true) => self.assign(host)?,
                Ok(false) => return Ok(()),
                Err(error) => self.reject(host, error),
            }
        }
        while let Some(report) = self.agents.link(host).and_then(|link| link.incoming.take().transpose()) {
            match report {
                Ok(report) => self.take_report(host, report)?,
                Err(error) => self.reject(host, error),
            }
        }
        Ok(())
    }

    fn ping(&mut self) {
        let Some(due) = self.next_ping.as_mut().filter(|due| Instant::now() >= **due) else { return };
        let seconds = self.plan.environment.settings.host_timeout;
        *due = Instant::now() + Duration::from_secs(seconds.into()) / PINGS;
        for host in self.agents.ping(PINGS) {
            self.agents.abandon(host);
            self.lose(host, Failure::Silent(host, seconds));
        }
    }

    fn lose(&mut self, host: HostId, failure: Failure) {
        let ranks = self.plan.placement.hosts[host.0 as usize].ranks.iter().map(|&(rank, _)| rank);
        let living: Vec<_> = ranks.filter(|&rank| self.switchboard.state(rank) != State::Dead).collect();
        if !living.is_empty() {
            self.mourn(&living, failure);
        }
    }

    /// Lets the job go on without these ranks if it can, and otherwise ends it.
    fn mourn(&mut self, ranks: &[u32], failure: Failure) {
        let are_dispensable = ranks.iter().all(|&rank| self.switchboard.state(rank) == State::Ready);
        if !are_dispensable
            || self.phase != Phase::Running
            || self.switchboard.deaths() + ranks.len() == self.plan.size()
        {
            return self.fail(failure);
        }
        let cause = failure.describe(&self.plan.placement, &self.agents);
        crate::complain("mpiexec", format_args!("{cause}; the job goes on"));
        self.switchboard.bury(ranks, cause);
        ranks.iter().for_each(|&rank| self.pmi.bury(rank));
        // A rank that has chosen to fail still decides the exit status, unless something worse happens.
        if let Failure::Rank(_, Fault::Ended(Exit::Code(_)) | Fault::NoFinalize) = failure {
            self.grievance.get_or_insert(failure);
        }
    }

    fn assign(&mut self, host: HostId) -> io::Result<()> {
        self.agents.note_greeting(host);
        self.agents.send(host, &Order::Start(Box::new(self.plan.assignment(host))));
        if host == self.plan.placement.host_of[0] && !self.plan.wiring.inherit_input {
            self.input = Some(InputReader::start(self.notices.notifier.clone())?);
        }
        Ok(())
    }

    fn reject(&mut self, host: HostId, error: FrameError) {
        self.agents.abandon(host);
        self.fail(Failure::BadAgent(host, error));
    }

    fn take_report(&mut self, host: HostId, report: Report) -> io::Result<()> {
        match report {
            Report::Pmi { rank, .. }
            | Report::Hotline { rank, .. }
            | Report::Output { rank, .. }
            | Report::Exited { rank, .. }
                if self.plan.placement.host_of.get(rank as usize) != Some(&host) =>
            {
                self.reject(host, FrameError::Garbled);
            }
            Report::Pmi { rank, bytes } => self.pmi.receive(rank, &bytes).unwrap_or_else(|failure| self.fail(failure)),
            Report::Hotline { rank, bytes } => {
                self.switchboard
                    .receive(rank, &bytes)
                    .unwrap_or_else(|_| self.fail(Failure::Rank(rank, Fault::BadWord)));
            }
            Report::Pong => {}
            // From a rank that started after the stream was closed, or had already written.
            Report::Output { rank, stream, .. } if self.closed.contains(&stream) => {
                self.agents.send(host, &Order::CloseOutput { rank, stream });
            }
            Report::Output { rank, stream, bytes } => self.sinks[stream as usize].push(rank, bytes)?,
            Report::Exited { rank, exit } => {
                self.exited_ranks += 1;
                // After MPI_Finalize the others are left to finish, for they may be writing the results.
                if exit != Exit::Code(0) && self.pmi.has_finalized(rank) {
                    self.record(Failure::Rank(rank, Fault::Ended(exit)));
                }
                self.pmi.exited(rank, exit).unwrap_or_else(|failure| self.mourn(&[rank], failure));
            }
            Report::InputTaken => self.input.iter().for_each(InputReader::credit),
            Report::CannotStart(refusal) => self.fail(Failure::CannotStart(host, refusal)),
            Report::Done => self.agents.close(host),
        }
        Ok(())
    }

    fn heed(&mut self, notice: Notice) {
        let host_of = &self.plan.placement.host_of;
        match notice {
            Notice::Written { rank, stream, len } => {
                self.agents.send(host_of[rank as usize], &Order::Written { rank, stream, len });
            }
            Notice::WriteFailed(stream, error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed.push(stream);
                (0..)
                    .zip(host_of)
                    .for_each(|(rank, &host)| self.agents.send(host, &Order::CloseOutput { rank, stream }));
            }
            Notice::WriteFailed(stream, error) => self.fail(Failure::Unwritable(stream, error)),
            Notice::SinkFinished => self.unfinished_sinks -= 1,
            Notice::Input(bytes) => self.agents.send(host_of[0], &Order::Input(bytes)),
            Notice::ReadFailed(error) => self.fail(Failure::Unreadable(error)),
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.take() {
            match signal {
                SIGCHLD => self.agents.reap(),
                _ if signals::ENDING.contains(&signal) => self.interrupt(signal),
                _ => self.agents.broadcast(&Order::Signal(signal)),
            }
            if signal == SIGTSTP {
                self.agents.flush(&self.poller);
                signals::succumb(SIGTSTP);
                // Either we have been continued, or the kernel declined to stop a process that no shell could continue.
                self.agents.broadcast(&Order::Signal(libc::SIGCONT));
            }
        }
    }

    fn interrupt(&mut self, signal: i32) {
        let is_echo = self.interruption.is_some_and(|(_, time)| time.elapsed() < ECHO);
        self.interruption.get_or_insert((signal, Instant::now()));
        match self.phase {
            Phase::Running | Phase::Overdue | Phase::Lingering => self.terminate(signal),
            Phase::Terminating | Phase::Killing if !is_echo => self.escalate(),
            Phase::Terminating | Phase::Killing => {}
        }
    }

    /// Notes a failure that ends the job.
    fn fail(&mut self, failure: Failure) {
        self.record(failure);
        if matches!(self.phase, Phase::Running | Phase::Overdue) {
            self.enter(Phase::Lingering, LINGER);
        }
    }

    /// Keeps `failure` if it is the best explanation so far, which is nearly always the first.
    fn record(&mut self, failure: Failure) {
        let is_better = match (&self.failure, &failure) {
            (None, _) => true,
            // A rank can notice another's death, and abort, before we hear of that death.
            (Some(Failure::Rank(first, Fault::Aborted(_))), Failure::Rank(dead, Fault::Ended(Exit::Signal(_)))) => {
                self.phase == Phase::Lingering && first != dead
            }
            _ => false,
        };
        if is_better {
            self.failure = Some(match (self.interruption, failure) {
                (_, chosen @ Failure::Rank(_, Fault::Ended(Exit::Code(_)) | Fault::Aborted(_))) => chosen,
                (Some((signal, _)), _) => Failure::Interrupted(signal),
                (None, failure) => failure,
            });
        }
    }

    fn escalate(&mut self) {
        match self.phase {
            Phase::Running | Phase::Overdue => {
                self.inquiries.begin(&mut self.switchboard);
                (self.phase, self.deadline) = (Phase::Overdue, None);
            }
            Phase::Lingering => self.terminate(SIGTERM),
            Phase::Terminating => {
                self.agents.broadcast(&Order::Terminate(SIGKILL));
                self.enter(Phase::Killing, LAST_WAIT);
            }
            Phase::Killing => self.agents.hosts().for_each(|host| self.agents.abandon(host)),
        }
    }

    fn terminate(&mut self, signal: i32) {
        for host in self.agents.hosts() {
            if self.agents.has_greeted(host) {
                self.agents.send(host, &Order::Terminate(signal));
            } else {
                self.agents.abandon(host);
            }
        }
        let usual = GRACES[usize::from(self.phase != Phase::Lingering || self.interruption.is_some())];
        self.enter(
            Phase::Terminating,
            Duration::from_secs(self.plan.environment.settings.grace_seconds.unwrap_or(usual)),
        );
    }

    fn enter(&mut self, phase: Phase, length: Duration) {
        (self.phase, self.deadline) = (phase, Some(Instant::now() + length));
    }
}
