//! The channel over any fabric: it carries datagrams between the rails and the protocol, and tells that the time.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use ironrail_bootstrap::{Job, Settings};
use rustc_hash::FxHashSet;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::detour::Signal;
use super::group::Group;
use super::rail::{Find, Rail};
use super::reliable::{Preamble, Reliable, Tuning};
use super::roads::{Roads, Way};
use crate::channel::{Acceptance, Channel, Header, Limits, Read, Sink, Urgency};
use crate::counters::Counters;
use crate::fabric::{Depths, Fabric, Fault, LockedLimit};
use crate::helper::Need;
use crate::remote::MAX_PACKET;
use crate::team::PeerId;

/// Every byte is copied in any case, so a rendezvous only keeps long messages from waiting in the receiver's memory.
const EAGER_LIMIT: usize = 64 << 10;

/// The shortest wait for a receipt. It is far above a round trip, because a receipt needs the peer's CPU.
const TIMEOUT: Duration = Duration::from_millis(4);
const SOFTWARE_TIMEOUT: Duration = Duration::from_millis(20);

/// See [`Tuning`].
const BUFFERS: usize = 256;
const ALLOWANCE: usize = 2 << 20;

/// The most completions that one poll takes from one rail.
const TURN: usize = 32;

/// Polls between looks at the clock, while no timer runs. A sleeper also looks before each nap.
const WATCH_POLLS: u32 = 1024;

/// A round of visits takes this many peers at a time, with this pause, and is followed by this rest.
const BATCH: usize = 16;
const PAUSE: Duration = Duration::from_millis(50);
const REST: Duration = Duration::from_secs(1);

/// Wakes a listener once a second. Without it, datagrams that wake nobody could take every buffer of a rank that computes,
/// and then the probes that would wake it are dropped.
struct Heartbeat(OwnedFd);

impl Heartbeat {
    fn start() -> rustix::io::Result<Heartbeat> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let (timer, second) =
            (rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?, Timespec { tv_sec: 1, tv_nsec: 0 });
        let beat = Itimerspec { it_interval: second, it_value: second };
        rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &beat).map(|_| Heartbeat(timer))
    }

    /// The read fails only if it has not beaten.
    fn acknowledge(&self) {
        _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

pub(crate) struct Driver<F: Fabric> {
    pub(super) links: Reliable<Way>,
    pub(super) roads: Roads<F>,
    /// Declared after the rails, whose work may name its route.
    pub(super) group: Option<Group<F>>,
    pub(super) job: Arc<dyn Job>,
    ranks: u32,
    /// The peers to which no way was found.
    unreachable: FxHashSet<PeerId>,
    /// Whether a packet has been refused since a poll last said that something happened.
    pub(super) has_refused: bool,
    polls: u32,
    /// The place in the list of peers where the visits go on, and when.
    next_visit: (usize, Duration),
    heartbeat: Option<Heartbeat>,
    moves: u64,
}

impl<F: Fabric> Driver<F> {
    /// Opens those of so many rails that can be opened, and publishes this rank's card.
    pub fn open(
        job: &Arc<dyn Job>,
        settings: &Settings,
        limit: LockedLimit,
        count: usize,
        mut open: impl FnMut(usize, Depths) -> Result<F, Fault>,
    ) -> Result<Driver<F>, String> {
        // The rest is for `rc` and for the program's own buffers.
        let budget = limit.enforced().map_or(usize::MAX, |bytes| bytes / 8 / count);
        let (mut rails, mut reasons) = (Vec::new(), Vec::new());
        for index in 0..count {
            match Rail::open(job.size(), (limit, budget), |depths| open(index, depths)) {
                Ok(rail) => rails.push(rail),
                Err(reason) => reasons.push(reason),
            }
        }
        let receives = rails.iter().map(|rail| rail.receives.count).min().ok_or_else(|| reasons.join("; "))?;
        let patience = Some(Duration::from_secs(settings.ud.timeout)).filter(|patience| !patience.is_zero());
        let roads = Roads::new(rails, job.rank(), patience);
        let heartbeat = settings.transport.helper.then(Heartbeat::start).transpose();
        let heartbeat = heartbeat.map_err(|cause| format!("cannot make a timer: {cause}"))?;
        roads.publish(&**job, heartbeat.is_some())?;
        let timeout = if roads.is_software() { SOFTWARE_TIMEOUT } else { TIMEOUT };
        let tuning = Tuning { rank: PeerId(job.rank()), timeout, receives, buffers: BUFFERS, allowance: ALLOWANCE };
        Ok(Driver {
            links: Reliable::new(job.size(), tuning),
            roads,
            group: None,
            job: Arc::clone(job),
            ranks: job.size(),
            unreachable: FxHashSet::default(),
            has_refused: false,
            polls: 0,
            next_visit: (0, Duration::ZERO),
            heartbeat,
            moves: 0,
        })
    }

    /// Peers may leave from now on, so silence means nothing.
    pub fn expect_departures(&mut self) {
        (self.roads.patience, self.next_visit.1) = (None, Duration::MAX);
    }

    /// Sees that a peer has a link, or else arranges to report why it cannot.
    #[inline]
    fn reach(&mut self, id: PeerId) -> bool {
        self.links.way(id).is_some() || self.admit(id)
    }

    #[cold]
    fn admit(&mut self, id: PeerId) -> bool {
        if !self.unreachable.contains(&id) {
            match self.roads.find(&*self.job, id) {
                Ok(way) => self.links.admit(id, way),
                Err(cause) => {
                    self.unreachable.insert(id);
                    self.links.failing.push((id, cause));
                }
            }
        }
        self.links.way(id).is_some()
    }

    /// False only if the rail has nothing left, and had nothing that the engine could care about.
    #[inline]
    fn poll_rail(&mut self, rail: usize, now: &mut Option<Duration>, sink: &mut impl Sink) -> bool {
        let mut happened = false;
        for _ in 0..TURN {
            match self.roads.rails[rail].poll() {
                None => return happened,
                Some(Find::Other) => happened |= self.has_refused,
                Some(Find::Datagram(buffer, len)) => {
                    let now = *now.get_or_insert_with(|| self.roads.now());
                    // SAFETY: `accept` neither keeps the bytes nor tends the rail.
                    let datagram = unsafe { self.roads.rails[rail].datagram(buffer, len) };
                    let is_news = self.accept(rail, datagram, now, sink);
                    self.roads.rails[rail].recycle(buffer);
                    happened |= is_news || self.has_refused;
                    if is_news && !sink.is_hungry() {
                        break;
                    }
                }
            }
        }
        true
    }

    #[inline(never)]
    fn accept(&mut self, rail: usize, datagram: &[u8], now: Duration, sink: &mut impl Sink) -> bool {
        let Some((from, datagram)) = self.roads.unseal(datagram, self.ranks).filter(|&(from, _)| self.reach(from))
        else {
            return self.group.as_ref().is_some_and(|group| group.accept(datagram, self.ranks, sink));
        };
        let Some((preamble, segment)) = Preamble::parse(datagram) else {
            Signal::parse(datagram).into_iter().for_each(|signal| self.heed(rail, from, Some(signal), now));
            return false;
        };
        if preamble.is_probe() {
            self.heed(rail, from, None, now);
        }
        self.links.receive(now, from, (preamble, segment), |header, payload| sink.deliver(from, header, payload))
    }

    /// Acts on a signal, or else on the rail that a probe has come by.
    #[cold]
    fn heed(&mut self, rail: usize, from: PeerId, signal: Option<Signal>, now: Duration) {
        let silence = self.links.silence(from);
        let Some(way) = self.links.way(from) else { return };
        let Some(lane) = self.roads.lane_on(way, rail) else { return };
        match signal {
            None => self.moves += u64::from(std::mem::replace(&mut way.current, lane) != lane),
            Some(Signal::Scout) => self.roads.signal(way, way.lanes()[usize::from(lane)], Signal::Echo),
            Some(Signal::Echo) if self.roads.consider(way, lane, silence) => {
                self.moves += 1;
                self.links.resume(from, now);
            }
            Some(Signal::Echo) => {}
        }
    }

    /// Sends all that waits for company, because no poll may come for long.
    fn send_all(&mut self) {
        let now = self.roads.now();
        self.links.release(&mut self.roads, now);
        self.links.end_patience();
        self.links.catch_up(&mut self.roads, now);
    }

    /// Looks after the rails, and asks silent peers whether they are there: a rank that only waits has nothing on the
    /// wire whose loss would tell it.
    #[cold]
    fn keep_watch(&mut self) {
        let (now, (next, due)) = (self.roads.now(), self.next_visit);
        let is_due = now >= due;
        for rail in self.roads.rails.iter_mut().filter(|rail| is_due || rail.is_broken()) {
            rail.tend(now);
        }
        if !is_due {
            return;
        }
        let end = self.links.known.len().min(next + BATCH);
        for index in next..end {
            let id = self.links.known[index];
            let way = self.links.way(id).expect("the peer is known");
            self.roads.scout_homeward(way);
            if way.is_attended && self.roads.patience.is_some() || self.roads.rail(way.lane()).trouble().is_some() {
                self.links.visit(id, now);
            }
        }
        self.next_visit = if end < self.links.known.len() { (end, now + PAUSE) } else { (0, now + REST) };
    }

    #[cold]
    fn report_failures(&mut self, sink: &mut impl Sink) -> bool {
        self.links.failing.drain(..).for_each(|(peer, cause)| sink.peer_failed(peer, cause));
        true
    }

    fn ask_rails(&mut self, ask: fn(&mut F) -> Result<(), Fault>) {
        for rail in self.roads.rails.iter_mut().filter(|rail| !rail.is_dead()) {
            let asked = ask(&mut rail.fabric);
            rail.check(asked);
        }
    }
}

impl<F: Fabric> Channel for Driver<F> {
    fn limits(&self) -> Limits {
        Limits { packet: MAX_PACKET, eager: EAGER_LIMIT, min_block: None, lists: 0 }
    }

    #[inline]
    fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        if !self.reach(to) {
            return Acceptance::Refused;
        }
        let now = self.roads.now();
        let acceptance = self.links.try_send(&mut self.roads, now, to, (header, len, urgency), fill);
        self.has_refused |= acceptance == Acceptance::Refused;
        acceptance
    }

    unsafe fn read(&mut self, _: PeerId, _: Read) {
        unreachable!("its limits offer no reads");
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut now = self.links.is_busy().then(|| self.roads.now());
        now.into_iter().for_each(|now| self.links.release(&mut self.roads, now));
        let mut happened = false;
        for rail in 0..self.roads.rails.len() {
            happened |= self.poll_rail(rail, &mut now, sink);
        }
        if let Some(now) = now {
            happened |= self.links.advance(&mut self.roads, now) && self.has_refused;
        }
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(WATCH_POLLS) {
            self.keep_watch();
        }
        if !self.links.failing.is_empty() {
            happened = self.report_failures(sink);
        }
        self.has_refused &= !happened;
        happened
    }

    /// Even an idle rank must answer, or its peers would take it for dead.
    #[inline]
    fn need(&self) -> Need {
        if self.links.needs_polls() { Need::Everything } else { Need::Answers }
    }

    fn is_flushed(&self) -> bool {
        self.links.is_flushed()
    }

    fn arm(&mut self) {
        self.send_all();
        self.keep_watch();
        self.ask_rails(F::arm);
    }

    fn disarm(&mut self) {}

    fn listen(&mut self) {
        self.send_all();
        self.ask_rails(F::listen);
    }

    fn acknowledge(&mut self) {
        self.heartbeat.iter().for_each(Heartbeat::acknowledge);
        let now = self.roads.now();
        self.links.release(&mut self.roads, now);
        for rail in &mut self.roads.rails {
            rail.fabric.acknowledge();
            rail.tend(now);
        }
    }

    fn descriptors(&self) -> Vec<RawFd> {
        let rails = self.roads.rails.iter().flat_map(|rail| rail.fabric.descriptors());
        rails.chain(self.heartbeat.as_ref().map(|heartbeat| heartbeat.0.as_raw_fd())).collect()
    }

    fn report(&self, counters: &mut Counters) {
        self.links.report(counters);
        self.roads.rails.iter().for_each(|rail| rail.report(counters));
        counters.add("ud.routes", self.roads.routes() as u64);
        counters.add("ud.moves", self.moves);
    }
}
