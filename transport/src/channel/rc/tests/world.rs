//! Ranks that drive the channel as the engine does, and check every packet that arrives.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use ironrail_bootstrap::{Job, Settings};
use ironrail_datatype::Buffer;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::channel::board::Board;
use crate::channel::rc::{Access, Rc, Registration};
use crate::channel::{Acceptance, Channel, Header, Sink, Urgency};
use crate::counters::Counters;
use crate::fabric::strict::Network;
use crate::team::PeerId;

pub fn buffer(bytes: &mut [u8]) -> Buffer {
    Buffer::bytes(bytes.as_mut_ptr(), bytes.len())
}

/// The header of a sender's packet with this number.
fn header_of(from: u32, to: u32, number: u64, len: usize) -> Header {
    Header { kind: (number % 128) as u8, words: [u64::from(from) << 48 | u64::from(to) << 32 | number, len as u64] }
}

fn payload_of(Header { words: [seed, len], .. }: Header) -> Vec<u8> {
    // Runs of equal payloads make a ring's stale bytes look as much like new ones as they can.
    let mut payload = vec![0; len as usize];
    if seed & 1024 == 0 {
        fastrand::Rng::with_seed(seed).fill(&mut payload);
    }
    payload
}

#[derive(Default)]
pub struct Inbox {
    rank: u32,
    pub hungry: bool,
    /// How many packets have come from each peer.
    pub received: HashMap<u32, u64>,
    pub reads: Vec<(u32, bool)>,
    pub doubts: Vec<String>,
    pub failures: BTreeMap<u32, String>,
    /// How many reads had ended at each failure.
    pub reads_before_failure: usize,
}

impl Sink for Inbox {
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]) {
        assert!(!self.failures.contains_key(&from.0), "a packet came from a failed peer");
        let number = self.received.entry(from.0).or_default();
        let expected = header_of(from.0, self.rank, *number, payload.len());
        assert_eq!(header, expected, "packet {number} from rank {} is out of order", from.0);
        assert!(payload == payload_of(header), "packet {number} from rank {} is damaged", from.0);
        *number += 1;
    }

    fn is_hungry(&self) -> bool {
        self.hungry
    }

    fn transfer_ended(&mut self, token: u32, succeeded: bool) {
        self.reads.push((token, succeeded));
    }

    fn fetched(&mut self, token: u32, _: &[u8]) {
        self.reads.push((token, true));
    }

    fn atomic_in_doubt(&mut self, _: u32, cause: String) {
        self.doubts.push(cause);
    }

    fn peer_failed(&mut self, peer: PeerId, cause: String) {
        self.reads_before_failure = self.reads.len();
        assert_eq!(self.failures.insert(peer.0, cause), None, "a failure was reported twice");
    }
}

pub struct Rank {
    pub channel: Rc,
    pub inbox: Inbox,
    /// How many packets have been accepted for each peer.
    pub sent: HashMap<u32, u64>,
    backlog: BTreeMap<u32, VecDeque<(usize, Urgency)>>,
}

impl Rank {
    pub fn new(channel: Rc, rank: u32) -> Rank {
        Rank { channel, inbox: Inbox { rank, ..Inbox::default() }, sent: HashMap::new(), backlog: BTreeMap::new() }
    }

    pub fn try_send(&mut self, to: u32, len: usize, urgency: Urgency) -> Acceptance {
        let number = self.sent.entry(to).or_default();
        let header = header_of(self.inbox.rank, to, *number, len);
        // SAFETY: the channel gives room for `len` bytes.
        let fill = |at: *mut u8| unsafe { at.copy_from(payload_of(header).as_ptr(), len) };
        let acceptance = self.channel.try_send(PeerId(to), header, len, urgency, fill);
        assert!(acceptance != Acceptance::Held || urgency == Urgency::NextPoll);
        *number += u64::from(acceptance != Acceptance::Refused);
        acceptance
    }

    /// Adds a packet to those that [`Rank::step`] offers.
    pub fn queue(&mut self, to: u32, len: usize, urgency: Urgency) {
        self.backlog.entry(to).or_default().push_back((len, urgency));
    }

    pub fn register(&self, bytes: &mut [u8], access: Access) -> Option<Registration> {
        // SAFETY: the buffer has no datatype.
        unsafe { self.channel.registrar().register(buffer(bytes), 0..bytes.len(), access) }
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Polls, then sends what the channel will take. Says whether anything happened.
    pub fn step(&mut self) -> bool {
        let mut happened = self.channel.poll(&mut self.inbox);
        let mut backlog = std::mem::take(&mut self.backlog);
        backlog.retain(|&to, packets| {
            while !self.inbox.failures.contains_key(&to)
                && let Some(&(len, urgency)) = packets.front()
            {
                if self.try_send(to, len, urgency) == Acceptance::Refused {
                    return true;
                }
                happened = true;
                packets.pop_front();
            }
            false
        });
        self.backlog = backlog;
        happened
    }

    /// Arms the channel, which lets time pass if it is idle, and takes a step.
    pub fn nap(&mut self) -> bool {
        self.channel.acknowledge();
        self.channel.arm();
        self.step()
    }

    /// Works until there is nothing to do, and leaves the channel armed.
    pub fn fall_asleep(&mut self) {
        for _ in 0..10_000 {
            if !self.nap() && !self.is_woken() {
                return;
            }
        }
        panic!("the rank never falls asleep");
    }

    pub fn is_woken(&self) -> bool {
        let descriptors = self.channel.descriptors();
        // SAFETY: the descriptors live as long as the channel.
        let watch = |&fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN);
        let mut watched: Vec<PollFd> = descriptors.iter().map(watch).collect();
        rustix::event::poll(&mut watched, Some(&Timespec::default())).unwrap() > 0
    }

    pub fn received(&self, from: u32) -> u64 {
        self.inbox.received.get(&from).copied().unwrap_or(0)
    }

    pub fn counter(&self, name: &str) -> u64 {
        let mut counters = Counters::default();
        self.channel.report(&mut counters);
        counters.0[name]
    }
}

pub struct World {
    pub network: Network,
    pub ranks: Vec<Rank>,
    pub random: fastrand::Rng,
    /// Whether idle ranks sometimes nap, which sets doze flags and makes timers run out sooner.
    pub naps: bool,
}

impl World {
    pub fn new(seed: u64, size: u32) -> World {
        World::on(super::network(seed), seed, size, &Settings::default())
    }

    pub fn on(network: Network, seed: u64, size: u32, settings: &Settings) -> World {
        let open = |job: &Arc<dyn Job>| Rank::new(Rc::open_strict(job, settings, &network).unwrap(), job.rank());
        let ranks = Board::jobs(size).iter().map(open).collect();
        World { network, ranks, random: fastrand::Rng::with_seed(seed), naps: false }
    }

    /// Mostly short, with every length possible and the longest common.
    pub fn any_len(&mut self) -> usize {
        let longest = self.ranks[0].channel.limits().packet;
        match self.random.u8(..16) {
            0 => longest - self.random.usize(..4),
            1 => self.random.usize(..=longest),
            2..5 => self.random.usize(..2100),
            _ => self.random.usize(..100),
        }
    }

    /// Queues packets of any length and urgency.
    pub fn queue_mixed(&mut self, from: u32, to: u32, count: usize) {
        for _ in 0..count {
            let (len, urgency) = (self.any_len(), if self.random.bool() { Urgency::Now } else { Urgency::NextPoll });
            self.ranks[from as usize].queue(to, len, urgency);
        }
    }

    /// Gives most of the ranks that `runs` allows a turn, until `done`.
    pub fn run_some(&mut self, runs: impl Fn(usize) -> bool, mut done: impl FnMut(&World) -> bool) {
        for _ in 0..1_000_000 / self.ranks.len().isqrt() {
            if done(self) {
                return;
            }
            for (index, rank) in self.ranks.iter_mut().enumerate() {
                if runs(index) && self.random.u8(..4) != 0 {
                    rank.inbox.hungry = self.random.bool();
                    if !rank.step() && self.naps && self.random.u8(..16) == 0 {
                        (0..2).for_each(|_| rank.channel.arm());
                    }
                }
            }
        }
        panic!("the ranks are stuck");
    }

    pub fn run_until(&mut self, done: impl FnMut(&World) -> bool) {
        self.run_some(|_| true, done);
    }

    /// Runs until every packet has arrived, with no failure.
    pub fn deliver_all(&mut self) {
        self.run_until(|world| {
            world.ranks.iter().all(|rank| {
                assert_eq!(rank.inbox.failures, BTreeMap::new());
                let arrived = |(&to, &count): (&u32, &u64)| world.ranks[to as usize].received(rank.inbox.rank) == count;
                !rank.has_backlog() && rank.sent.iter().all(arrived)
            })
        });
    }

    /// Delivers everything and flushes, as the engine does before it closes.
    pub fn settle(&mut self) {
        self.deliver_all();
        self.run_until(|world| world.ranks.iter().filter(|rank| !rank.channel.is_flushed()).count() == 0);
    }

    /// Two ranks, with a ring each way.
    pub fn busy_pair(seed: u64) -> World {
        let mut world = World::new(seed, 2);
        while world.ranks.iter().any(|rank| rank.counter("rc.ring_packets") == 0) {
            for from in 0..2 {
                world.ranks[from].queue(1 - from as u32, 8, Urgency::Now);
                world.deliver_all();
            }
        }
        world.settle();
        world
    }

    pub fn total(&self, counter: &str) -> u64 {
        self.ranks.iter().map(|rank| rank.counter(counter)).sum()
    }
}
