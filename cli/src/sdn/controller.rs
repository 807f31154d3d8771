//! The controller's life.
//!
//! ```text
//! meet the switches ─► check the cables ─► route the first steps ─► start the job ─► follow it ─► remove the rules
//! ```
//!
//! Any trouble stops the steering for good: the rules go, the ranks are told why, and the job goes on by itself.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use ironrail_sdn::protocol::{Reply, Request, Signature, Welcome};
use rustix::event::{PollFd, PollFlags};

use super::gauge::Gauge;
use super::job::Job;
use super::openflow::{self, Message};
use super::plan::{Need, Plan};
use super::steering::Steering;
use super::switches::Switches;
use super::topology::{NodeId, Topology};
use super::{Options, routing, rules, survey, wire};
use crate::system::signals::{self, Signals};

/// Between two readings of the ports' counters.
const READING: Duration = Duration::from_millis(250);

/// A cookie's high half is the job's number, and its low half the route's.
const JOB_BITS: u64 = u64::MAX << 32;

struct Controller<'a> {
    options: &'a Options,
    topology: &'a Topology,
    plan: Plan,
    switches: Switches<'a>,
    job: Job,
    number: u32,
    steering: Steering,
    gauge: Gauge,
    /// For each route, its cookie and its switches.
    installed: HashMap<Need, (u64, Vec<NodeId>)>,
    routes_made: u32,
    /// Answers that wait until the switches have carried out their changes, each with its rank.
    owed: Vec<(u32, Reply)>,
    next_reading: Instant,
    next_renewal: Instant,
    /// How many steps began before the switches had confirmed their rules.
    late: u64,
    /// Why the steering has stopped.
    stopped: Option<String>,
}

/// Returns the exit status, which is the job's if there is a command.
pub fn run(options: &Options, topology: &Topology, plan: Plan) -> Result<u8, String> {
    let job = Job::listen(options.listen_job)?;
    let mut switches = options.network.meet(topology)?;
    // Until now a signal leaves nothing behind.
    let signals = Signals::catch().map_err(|error| format!("cannot catch signals: {error}"))?;
    let number = u128::from_ne_bytes(ironrail_transport::random_bytes()) as u32;
    survey::check(&mut switches, plan.circles.iter().flat_map(|circle| circle.hosts.clone()), number)?;
    let mut controller = Controller {
        options,
        topology,
        plan,
        switches,
        job,
        number,
        steering: Steering::default(),
        gauge: Gauge::new(topology.links.len()),
        installed: HashMap::new(),
        routes_made: 0,
        owed: Vec::new(),
        next_reading: Instant::now(),
        next_renewal: Instant::now(),
        late: 0,
        stopped: None,
    };
    let outcome = controller.begin().map(|child| controller.follow(child, &signals));
    let summary = controller.summary();
    controller.stop("the controller has been stopped".into());
    if let Err(problem) = controller.switches.settle() {
        crate::complain("ironrail sdn", format_args!("{problem}; its rules expire within {} s", options.lease));
    }
    outcome.inspect(|_| crate::complain("ironrail sdn", summary))
}

impl Controller<'_> {
    fn begin(&mut self) -> Result<Option<Child>, String> {
        // Two readings tell how busy the links are.
        let until = Instant::now() + READING + READING / 4;
        while Instant::now() < until {
            self.tend_switches()?;
            wire::wait(self.switches.watched(), READING / 25);
        }
        (0..self.plan.circles.len()).for_each(|circle| self.prepare(circle));
        self.switches.settle()?;
        match self.options.command.split_first() {
            Some((program, arguments)) => self.job.start(program, arguments).map(Some),
            None => {
                crate::print("ironrail", self.job.exports().as_bytes());
                Ok(None)
            }
        }
    }

    fn follow(&mut self, mut child: Option<Child>, signals: &Signals) -> u8 {
        let mut has_been_signalled = false;
        loop {
            let watched =
                self.switches.watched().chain(self.job.watched()).chain([PollFd::new(signals, PollFlags::IN)]);
            wire::wait(watched, self.next_reading.saturating_duration_since(Instant::now()));
            // Asked first, so that all that the ranks said before they ended is heard.
            let ended = child.as_mut().and_then(|child| child.try_wait().ok()?);
            let heard = self.job.hear().into_iter().try_for_each(|(rank, request)| self.serve(rank, request));
            if let Err(why) = heard.and(self.tend_switches()) {
                self.stop(why);
            }
            if self.switches.is_settled() {
                self.owed.drain(..).for_each(|(rank, reply)| self.job.tell(Some(rank), &reply));
            }
            match (signals.take(), &child) {
                (Some(libc::SIGTSTP), _) => signals::succumb(libc::SIGTSTP),
                (Some(signal), None) if signals::ENDING.contains(&signal) => return 128 + signal as u8,
                (Some(signal), Some(child)) if signals::ENDING.contains(&signal) => {
                    if std::mem::replace(&mut has_been_signalled, true) && ended.is_none() {
                        signals::send(child.id() as i32, signal);
                    }
                    self.stop(format!("the controller got {}", signals::describe(signal)));
                }
                _ => {}
            }
            match (ended, &child) {
                (Some(status), _) => {
                    return status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
                }
                (None, None) if self.job.is_over() => return 0,
                (None, Some(_)) if self.job.is_over() && !self.installed.is_empty() => self.withdraw(),
                _ => {}
            }
        }
    }

    fn serve(&mut self, rank: u32, request: Request) -> Result<(), String> {
        let departure = |how: String| format!("the program has departed from its sequence: {how}");
        match request {
            _ if let Some(why) = &self.stopped => self.job.tell(Some(rank), &Reply::Stop(why.clone())),
            Request::Join { members } => {
                let circle = self.plan.circles.iter().position(|circle| circle.ranks == members).ok_or_else(|| {
                    departure(format!("rank {rank} uses a communicator of {} ranks that is not there", members.len()))
                })?;
                let welcome = Welcome {
                    circle: circle as u32,
                    least_bytes: self.options.least_broadcast,
                    group: rules::group(self.number, circle),
                    token: (u128::from_ne_bytes(ironrail_transport::random_bytes()) as u64).to_ne_bytes(),
                    addresses: self.plan.circles[circle]
                        .hosts
                        .iter()
                        .map(|&host| self.topology.address(host))
                        .collect(),
                };
                self.owed.push((rank, Reply::Welcome(welcome)));
            }
            Request::Step { circle, signature, asks } if (circle as usize) < self.plan.circles.len() => {
                let how = |how| departure(format!("on a communicator of rank {rank}, {how}"));
                self.step(circle as usize, &signature, asks.then_some(rank)).map_err(how)?
            }
            Request::Trouble(why) => return Err(crate::markup::plain(&why)),
            Request::Hello { .. } | Request::Step { .. } => {
                return Err("the controller does not understand the component".into());
            }
        }
        Ok(())
    }

    fn step(&mut self, circle: usize, signature: &Signature, asker: Option<u32>) -> Result<(), String> {
        let begun = self.plan.circles[circle].track.ahead.clone();
        self.plan.circles[circle].track.follow(signature)?;
        begun.iter().for_each(|&stage| {
            self.gauge.expect(&routing::loads(&self.plan.stages[stage].needs, &self.steering.routes))
        });
        let is_ready = self.switches.is_settled();
        self.late += u64::from(!is_ready);
        match asker {
            Some(rank) if is_ready => self.job.tell(Some(rank), &Reply::Go),
            Some(rank) => self.owed.push((rank, Reply::Go)),
            None => {}
        }
        self.prepare(circle);
        Ok(())
    }

    /// Puts in the rules of the steps that a circle comes to next.
    fn prepare(&mut self, circle: usize) {
        for stage in self.plan.circles[circle].track.ahead.clone() {
            for (need, route) in self.steering.prepare(self.topology, &self.plan, &self.gauge.taken, stage) {
                self.routes_made += 1;
                let cookie = u64::from(self.number) << 32 | u64::from(self.routes_made);
                let rules = rules::along(self.topology, self.number, need, &route);
                rules.iter().for_each(|rule| self.switches.install(rule, cookie, self.options.lease));
                let old = self.installed.insert(need, (cookie, rules.iter().map(|rule| rule.switch).collect()));
                self.remove(old);
            }
        }
    }

    fn remove(&mut self, route: Option<(u64, Vec<NodeId>)>) {
        let Some((cookie, switches)) = route else { return };
        switches.into_iter().for_each(|switch| self.switches.change(switch, &openflow::delete(cookie, u64::MAX)));
    }

    fn tend_switches(&mut self) -> Result<(), String> {
        let now = Instant::now();
        if now >= self.next_reading {
            self.next_reading = now + READING;
            (0..self.topology.switches).for_each(|switch| self.switches.send(switch, &openflow::ask_counters()));
        }
        if now >= self.next_renewal && !self.installed.is_empty() {
            self.next_renewal = now + Duration::from_secs(self.options.lease.into()) / 3;
            self.renew();
        }
        for (switch, message) in self.switches.exchange()? {
            match message {
                Message::Removed(cookie) if self.installed.values().any(|route| route.0 == cookie) => {
                    return Err(format!(
                        "the job's rules have vanished from the switch {}",
                        self.topology.name(switch)
                    ));
                }
                Message::Counters(counters) => {
                    counters.into_iter().for_each(|(port, sent)| self.count(switch, port, sent))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn count(&mut self, switch: NodeId, port: u32, sent: u64) {
        if let Some(link) = self.topology.link_at(switch, port).filter(|&link| self.topology.is_trunk(link))
            && self.gauge.read(link, self.topology.links[link].rate, Instant::now(), sent)
        {
            self.steering.unsettle();
        }
    }

    /// Renews the rules that are in use, and removes the others.
    fn renew(&mut self) {
        for need in self.steering.sweep(&self.plan) {
            let unused = self.installed.remove(&need);
            self.remove(unused);
        }
        for (need, route) in &self.steering.routes {
            for rule in rules::along(self.topology, self.number, *need, route) {
                self.switches.send(rule.switch, &openflow::add(&rule, self.installed[need].0, self.options.lease));
            }
        }
    }

    fn withdraw(&mut self) {
        (self.installed, self.steering) = Default::default();
        self.switches.remove(u64::from(self.number) << 32, JOB_BITS);
    }

    fn stop(&mut self, why: String) {
        if self.stopped.is_none() {
            self.job.tell(None, &Reply::Stop(why.clone()));
            self.stopped = Some(why);
            self.owed.clear();
            self.withdraw();
        }
    }

    fn summary(&self) -> String {
        let tracks = || self.plan.circles.iter().map(|circle| &circle.track);
        let (steps, routes) = (tracks().map(|track| track.followed).sum::<u64>(), self.routes_made);
        let counts =
            format!("steered {steps} collectives by {routes} routes; {} found their rules in place", steps - self.late);
        let address = self.options.listen_job.ip();
        match &self.stopped {
            Some(_) => format!("{counts}; then the job went on by itself"),
            None if tracks().all(|track| track.is_done()) => counts,
            None if address.is_loopback() => {
                format!(
                    "{counts}; the sequence has more, and ranks of other hosts cannot reach {address}: see --listen-job"
                )
            }
            None => format!("{counts}; the sequence has more"),
        }
    }
}
