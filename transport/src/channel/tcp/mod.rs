//! The `tcp` channel, for hosts with no adapter: one connection for each pair of ranks, made on first use.
//!
//! | File | Its job |
//! |---|---|
//! | `interfaces`, `card` | Which addresses a rank publishes, and which of a peer's it tries |
//! | `call`, `door`, `greeting` | Calling, being called, and the proof that both ends belong to the job |
//! | `peers` | A peer's state, calls that cross, and failure |
//! | `link`, `frame` | Packets on a connection |
//! | `socket` | The system's part |

mod call;
mod card;
mod door;
pub(crate) mod frame;
mod greeting;
pub(crate) mod interfaces;
mod link;
mod peers;
mod socket;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use ironrail_bootstrap::Job;
use ironrail_bootstrap::settings::TcpSettings;
use ironrail_datatype::Buffer;
use rustc_hash::FxHashMap;
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use self::card::Card;
use self::door::Door;
use self::interfaces::Local;
use self::link::{Commons, End, Link};
use self::peers::{Obituary, Peer};
use self::socket::{Owner, Poller};
use super::{Acceptance, Channel, Header, Limits, Read, Sink, Urgency};
use crate::counters::Counters;
use crate::helper::Need;
use crate::team::PeerId;

const LIMITS: Limits = Limits { packet: 32 << 10, eager: 64 << 10, min_block: None, lists: 0 };

/// The time between two rounds of the calls, the strangers and the links that are owed an acknowledgement.
const ROUND: Duration = Duration::from_millis(250);

pub(crate) struct Tcp {
    job: Arc<dyn Job>,
    locals: Vec<Local>,
    timeout: Duration,
    poller: Poller,
    door: Door,
    peers: FxHashMap<PeerId, Peer>,
    commons: Commons,
    obituaries: VecDeque<Obituary>,
    /// The time of the last poll, by a clock that ticks every few milliseconds.
    now: Duration,
    next_round: Duration,
    /// Whether a sleeper has seen the descriptor readable since the last poll.
    is_roused: bool,
    expects_departures: bool,
    connections: u64,
    polls: u64,
}

/// The interfaces and addresses at which a rank of this host would take calls from other hosts, the likeliest first.
/// The error is for users.
pub fn tcp_addresses(settings: &TcpSettings) -> Result<Vec<(String, IpAddr)>, String> {
    let locals = survey()?;
    let published = interfaces::published(&locals, &settings.interfaces)?;
    Ok(published.into_iter().map(|local| (local.name.clone(), local.subnet.address)).collect())
}

fn survey() -> Result<Vec<Local>, String> {
    interfaces::survey().map_err(|cause| format!("cannot list the network interfaces: {cause}"))
}

/// Reading it takes a few loads, and no system call.
fn coarse_time() -> Duration {
    let time = clock_gettime(ClockId::MonotonicCoarse);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Tcp {
    /// Listens, on loopback alone if the job has one host, and publishes this rank's card. The error is for users.
    pub fn open(job: &Arc<dyn Job>, settings: &TcpSettings) -> Result<Self, String> {
        let (mut locals, mut addresses) = (Vec::new(), Vec::new());
        if job.neighbours().len() < job.size() as usize {
            locals = survey()?;
            addresses.extend(interfaces::published(&locals, &settings.interfaces)?.iter().map(|it| it.subnet.address));
        }
        let poller = Poller::new().map_err(socket::explain)?;
        let door = Door::open(PeerId(job.rank()), addresses, settings.ports.clone(), &poller)?;
        job.publish(Card::KEY, &door.card.encode()).map_err(|cause| format!("cannot publish its address: {cause}"))?;
        Ok(Self {
            job: job.clone(),
            locals,
            timeout: Duration::from_secs(settings.timeout),
            poller,
            door,
            peers: FxHashMap::default(),
            commons: Commons::default(),
            obituaries: VecDeque::new(),
            now: coarse_time(),
            next_round: Duration::ZERO,
            is_roused: false,
            expects_departures: false,
            connections: 0,
            polls: 0,
        })
    }

    /// See [`Channels::expect_departures`](super::Channels::expect_departures).
    pub fn expect_departures(&mut self) {
        self.expects_departures = true;
    }

    /// See [`Channels::try_stream`](super::Channels::try_stream), for its safety too.
    pub unsafe fn try_stream(
        &mut self,
        to: PeerId,
        header: Header,
        buffer: &Buffer,
        left: Range<usize>,
    ) -> (Acceptance, usize) {
        let len = left.len().min(frame::PIECE);
        let acceptance = self.with_link(to, |link, commons| match buffer.contiguous() {
            Some(start) if len > 0 => {
                // SAFETY: the caller vouches for the range, and nobody writes a buffer that is being sent.
                link.send_in_place(commons, header, unsafe { std::slice::from_raw_parts(start.add(left.start), len) });
                Acceptance::Sent
            }
            // SAFETY: as the caller promises, and the link gives room for the bytes that were asked for.
            _ => link.send(commons, header, len, Urgency::Now, |room| unsafe { buffer.pack(left.start, room, len) }),
        });
        (acceptance, len)
    }

    #[inline]
    fn with_link(&mut self, to: PeerId, send: impl FnOnce(&mut Link, &mut Commons) -> Acceptance) -> Acceptance {
        match self.peers.get_mut(&to) {
            Some(Peer::Up(link)) if link.is_open() => return send(link, &mut self.commons),
            Some(Peer::Up(_)) => {}
            _ => {
                self.now = self.now.max(coarse_time());
                self.seek(to);
            }
        }
        Acceptance::Refused
    }

    #[inline(never)]
    fn poll_at(&mut self, now: Duration, sink: &mut impl Sink) -> bool {
        (self.now, self.is_roused) = (self.now.max(now), false);
        self.polls += 1;
        let mut progressed = false;
        while let Some(peer) = self.commons.holding.pop() {
            if let Some(Peer::Up(link)) = self.peers.get_mut(&peer) {
                progressed |= link.flush(&mut self.commons);
            }
        }
        for (owner, events) in self.poller.news(&mut [MaybeUninit::uninit(); _]) {
            progressed |= match owner {
                Owner::Peer(peer) => self.serve(peer, events, sink),
                Owner::Door => self.door.accept(self.now).is_some_and(|visitor| self.welcome(visitor)),
                Owner::Stranger(raw) => self.door.hear(raw).is_some_and(|visitor| self.welcome(visitor)),
            };
            self.door.restock();
        }
        if self.now >= self.next_round {
            progressed |= self.make_round(sink);
        }
        progressed
    }

    fn serve(&mut self, peer: PeerId, events: EventFlags, sink: &mut impl Sink) -> bool {
        let Some(Peer::Up(link)) = self.peers.get_mut(&peer) else { return self.pursue(peer) };
        let wrote = events.contains(EventFlags::OUT) && link.flush(&mut self.commons);
        if events == EventFlags::OUT {
            return wrote;
        }
        let address = link.address;
        link.receive(&mut self.commons, sink).map(|read| wrote | read).unwrap_or_else(|end| {
            self.lose(peer, address, end);
            true
        })
    }

    /// Does what depends on the time.
    #[cold]
    fn make_round(&mut self, sink: &mut impl Sink) -> bool {
        self.next_round = self.now + ROUND;
        self.door.tidy(self.now);
        let (mut calling, mut dead) = (Vec::new(), Vec::new());
        for (&peer, state) in &mut self.peers {
            match state {
                Peer::Calling(_) => calling.push(peer),
                Peer::Up(link) => dead.extend(link.is_dead(self.timeout).then_some((peer, link.address))),
                Peer::Left(_) | Peer::Failed => {}
            }
        }
        let mut progressed = false;
        calling.into_iter().for_each(|peer| progressed |= self.pursue(peer));
        dead.into_iter().for_each(|(peer, address)| self.lose(peer, address, End::Error(Errno::TIMEDOUT)));
        while let Some(Obituary { peer, cause, .. }) = self.obituaries.pop_front_if(|notice| notice.due <= self.now) {
            sink.peer_failed(peer, cause);
            progressed = true;
        }
        progressed
    }
}

impl Channel for Tcp {
    fn limits(&self) -> Limits {
        LIMITS
    }

    #[inline(never)]
    fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        self.with_link(to, |link, commons| link.send(commons, header, len, urgency, fill))
    }

    unsafe fn read(&mut self, _: PeerId, _: Read) {
        unreachable!("long messages are streamed on this path")
    }

    /// Only the kernel knows whether a socket has news. A rank that has no peer here asks once for each tick of the clock.
    #[inline(never)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let now = coarse_time();
        (now > self.now || self.is_roused || !self.peers.is_empty()) && self.poll_at(now, sink)
    }

    /// Output that a socket has not taken must leave while the program is away.
    #[inline]
    fn need(&self) -> Need {
        if self.is_flushed() { Need::Nothing } else { Need::Everything }
    }

    #[inline]
    fn is_flushed(&self) -> bool {
        self.commons.unflushed == 0
    }

    /// The descriptor is readable whenever there is something to poll.
    fn arm(&mut self) {}

    fn disarm(&mut self) {}

    fn listen(&mut self) {}

    fn acknowledge(&mut self) {
        self.is_roused = true;
    }

    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.poller.descriptor()]
    }

    fn report(&self, counters: &mut Counters) {
        let tally = &self.commons.tally;
        counters.add("tcp.messages", tally.messages);
        counters.add("tcp.bytes", tally.bytes);
        counters.add("tcp.uncopied_bytes", tally.uncopied_bytes);
        counters.add("tcp.writes", tally.writes);
        counters.add("tcp.stalls", tally.stalls);
        counters.add("tcp.connections", self.connections);
        counters.add("tcp.accepted", self.door.accepted);
        counters.add("tcp.polls", self.polls);
    }
}
