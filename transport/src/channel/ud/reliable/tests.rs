//! The protocol alone, on a simulated network with one virtual clock.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::link::Link;
use super::stock::Roomy;
use super::{ABSENCE, Preamble, Reliable, Tuning, Wire};
use crate::channel::ud::mail::{Mail, seeds};
use crate::channel::ud::roads::Way;
use crate::channel::{Sink, Urgency};
use crate::counters::Counters;
use crate::remote::MAX_PACKET;
use crate::team::PeerId;

const TICK: Duration = Duration::from_micros(50);
const PATIENCE: Duration = Duration::from_secs(30);
const TUNING: Tuning =
    Tuning { rank: PeerId(0), timeout: Duration::from_millis(4), receives: 512, buffers: 256, allowance: 2 << 20 };

/// Collects what one rank sends. The way to a peer is its rank.
#[derive(Default)]
struct Outlet {
    segment: usize,
    is_full: bool,
    sent: Vec<(u32, Vec<u8>)>,
}

impl Wire for Outlet {
    type Way = u32;

    fn segment(&self, _: &u32) -> usize {
        self.segment
    }

    fn has_room(&self, _: &u32, _: usize) -> bool {
        !self.is_full
    }

    fn put(&mut self, &to: &u32, preamble: &Preamble, [front, back]: [&[u8]; 2], _: bool) {
        assert!(front.len() + back.len() <= self.segment);
        self.sent.push((to, [bytemuck::bytes_of(preamble), front, back].concat()));
    }

    fn dispatch(&mut self, _: &u32) {}

    fn bear_silence(&mut self, _: &u32, silence: Duration) -> Result<(), String> {
        if silence < PATIENCE { Ok(()) } else { Err("silent".into()) }
    }
}

struct Rank {
    links: Reliable<u32>,
    outlet: Outlet,
    mail: Mail,
    arrived: VecDeque<(u32, Vec<u8>)>,
    is_away: bool,
}

impl Rank {
    fn step(&mut self, now: Duration, most: usize) {
        let Rank { links, outlet, mail, arrived, .. } = self;
        links.release(outlet, now);
        for (from, datagram) in arrived.drain(..most.min(arrived.len())) {
            let datagram = Preamble::parse(&datagram).unwrap();
            links.receive(now, PeerId(from), datagram, |header, payload| mail.deliver(PeerId(from), header, payload));
        }
        links.advance(outlet, now);
        links.failing.drain(..).for_each(|(peer, cause)| mail.peer_failed(peer, cause));
        mail.offer(|to, packet, fill| links.try_send(outlet, now, to, packet, fill));
    }
}

/// The last three are shares of the datagrams.
struct Sim {
    ranks: Vec<Rank>,
    now: Duration,
    /// By time of arrival, and then by number: addressee, sender, bytes.
    flying: BTreeMap<(Duration, u64), (u32, u32, Vec<u8>)>,
    datagrams: u64,
    /// Those that found no buffer.
    overruns: u64,
    random: fastrand::Rng,
    /// Whether ranks miss turns, wires fill, and the MTU changes.
    is_erratic: bool,
    loss: f32,
    duplication: f32,
    reordering: f32,
}

impl Sim {
    fn new(seed: u64, size: u32, segment: usize, tuning: Tuning) -> Sim {
        let rank = |rank| {
            let mut links = Reliable::new(size, Tuning { rank: PeerId(rank), ..tuning });
            (0..size).for_each(|peer| links.admit(PeerId(peer), peer));
            let outlet = Outlet { segment, ..Outlet::default() };
            Rank { links, outlet, mail: Mail::new(rank), arrived: VecDeque::new(), is_away: false }
        };
        Sim {
            ranks: (0..size).map(rank).collect(),
            now: Duration::ZERO,
            flying: BTreeMap::new(),
            datagrams: 0,
            overruns: 0,
            random: fastrand::Rng::with_seed(seed),
            is_erratic: false,
            loss: 0.0,
            duplication: 0.0,
            reordering: 0.0,
        }
    }

    fn tick(&mut self) {
        let is_still = self.flying.is_empty() && self.ranks.iter().all(|rank| rank.is_away || rank.arrived.is_empty());
        self.now += if is_still { 4 * TICK } else { TICK };
        while let Some(entry) = self.flying.first_entry().filter(|entry| entry.key().0 <= self.now) {
            let (to, from, bytes) = entry.remove();
            let rank = &mut self.ranks[to as usize];
            if rank.arrived.len() < rank.links.common.tuning.receives as usize {
                rank.arrived.push_back((from, bytes));
            } else {
                self.overruns += 1;
            }
        }
        let random = &mut self.random;
        for (from, rank) in (0..).zip(&mut self.ranks).filter(|(_, rank)| !rank.is_away) {
            if self.is_erratic {
                rank.outlet.is_full = random.u8(..8) == 0;
                if random.u8(..) == 0 {
                    rank.outlet.segment = [216, 984, 4056][random.usize(..3)];
                }
            }
            if !self.is_erratic || random.u8(..4) != 0 {
                rank.step(self.now, 32);
            }
            for (to, bytes) in rank.outlet.sent.drain(..) {
                let copies = if random.f32() < self.loss { 0 } else { 1 + u32::from(random.f32() < self.duplication) };
                for _ in 0..copies {
                    let delay = if random.f32() < self.reordering { TICK * (1 << random.u32(..9)) } else { TICK };
                    self.datagrams += 1;
                    self.flying.insert((self.now + delay, self.datagrams), (to, from, bytes.clone()));
                }
            }
        }
    }

    fn run_until(&mut self, done: impl Fn(&Sim) -> bool) {
        let deadline = self.now + 4 * PATIENCE;
        while !done(self) {
            assert!(self.now < deadline, "the ranks are stuck");
            self.tick();
        }
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        self.run_until(|sim| sim.now >= end);
    }

    /// Runs until all has arrived and is acknowledged, which must never be said too soon.
    fn settle(&mut self) {
        self.run_until(|sim| {
            let is_settled = |(from, rank): (u32, &Rank)| {
                for (&to, &count) in rank.mail.sent.iter().filter(|&(&to, _)| rank.links.is_acknowledged(PeerId(to))) {
                    assert_eq!(sim.ranks[to as usize].mail.received(from), count, "a receipt came before delivery");
                }
                rank.mail.has_arrived(|to| &sim.ranks[to as usize].mail) && rank.links.is_flushed()
            };
            (0..).zip(&sim.ranks).map(is_settled).fold(true, std::ops::BitAnd::bitand)
        });
        for Rank { links, .. } in &self.ranks {
            assert_eq!((links.common.flows.counted, links.common.assemblies.counted), (0, 0));
        }
    }

    fn queue(&mut self, from: u32, to: u32, count: usize, len: usize) {
        self.ranks[from as usize].mail.queue(to, count, len, Urgency::Now);
    }

    fn total(&self, name: &str) -> u64 {
        let mut counters = Counters::default();
        self.ranks.iter().for_each(|rank| rank.links.report(&mut counters));
        counters.0[name]
    }
}

#[test]
fn every_packet_arrives_once_and_in_order_in_any_weather_and_with_any_memory() {
    let mut seen = BTreeMap::<_, u64>::new();
    for seed in seeds(40) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (receives, buffers) = ([8, 64, 512][random.usize(..3)], [1, 2, 256][random.usize(..3)]);
        let tuning = Tuning { receives, buffers, allowance: [0, 64 << 10, 2 << 20][random.usize(..3)], ..TUNING };
        let size = random.u32(2..6);
        let mut sim = Sim::new(seed, size, 216, tuning);
        (sim.is_erratic, sim.loss) = (true, [0.0, 0.05, 0.05, 0.2][random.usize(..4)]);
        (sim.duplication, sim.reordering) = (0.05, [0.0, 0.05, 0.5][random.usize(..3)]);
        for _ in 0..12 {
            let (from, step) = (random.u32(..size), random.u32(1..size));
            sim.ranks[from as usize].mail.queue_mixed((from + step) % size, random.usize(..60), random);
            sim.ranks.iter_mut().for_each(|rank| rank.is_away = random.u8(..4) == 0);
            sim.run_for(if random.u8(..8) == 0 { 2 * ABSENCE } else { TICK * random.u32(..40) });
        }
        sim.ranks.iter_mut().for_each(|rank| rank.is_away = false);
        sim.settle();
        for name in ["ud.retransmissions", "ud.duplicates", "ud.reordered", "ud.refused", "ud.evictions"] {
            *seen.entry(name).or_default() += sim.total(name);
        }
    }
    assert!(seen.values().all(|&count| count > 0), "{seen:?}");
}

#[test]
fn a_ping_pong_sends_nothing_but_its_packets() {
    let mut sim = Sim::new(0, 2, 984, TUNING);
    for round in 1..=1000 {
        for from in 0..2 {
            sim.queue(from, 1 - from, 1, 8);
            sim.run_until(|sim| sim.ranks[1 - from as usize].mail.received(from) == round);
        }
    }
    assert_eq!(sim.datagrams, 2000);
    sim.settle();
    assert_eq!((sim.total("ud.receipts"), sim.total("ud.probes")), (1, 0));
}

#[test]
fn a_burst_shares_datagrams_and_a_stream_fills_them() {
    let mut sim = Sim::new(0, 2, 4056, TUNING);
    sim.ranks[0].mail.queue(1, 100, 8, Urgency::NextPoll);
    sim.settle();
    assert_eq!(sim.datagrams - sim.total("ud.receipts"), 3);

    let mut sim = Sim::new(0, 2, 4056, TUNING);
    sim.ranks[0].mail.queue(1, 1000, MAX_PACKET, Urgency::NextPoll);
    sim.settle();
    let receipts = sim.total("ud.receipts");
    assert!(sim.datagrams - receipts < 2100 && receipts < 200, "{} with {receipts} receipts", sim.datagrams);
    assert_eq!(sim.total("ud.retransmissions"), 0);
}

#[test]
fn only_what_is_lost_is_sent_again_and_no_timer_is_needed() {
    let mut sim = Sim::new(0, 2, 216, TUNING);
    sim.queue(0, 1, 1, MAX_PACKET);
    sim.tick();
    sim.flying.retain(|&(_, number), _| ![1, 7, 20].contains(&number));
    sim.settle();
    assert_eq!((sim.total("ud.retransmissions"), sim.total("ud.probes"), sim.total("ud.duplicates")), (3, 0, 0));
}

#[test]
fn the_timer_follows_the_round_trip() {
    let mut sim = Sim::new(0, 2, 216, TUNING);
    let mut send_slowly = |count| {
        for _ in 0..count {
            sim.queue(0, 1, 1, 8);
            sim.ranks[1].is_away = true;
            sim.run_for(5 * TUNING.timeout);
            sim.ranks[1].is_away = false;
            sim.flying.clear();
            sim.ranks[1].arrived.truncate(1);
            sim.settle();
        }
        sim.total("ud.probes")
    };
    let while_learning = send_slowly(30);
    assert!(while_learning > 0);
    assert_eq!(send_slowly(30), while_learning);
}

#[test]
fn many_senders_overrun_one_receiver_only_at_first() {
    let mut sim = Sim::new(0, 33, 984, Tuning { receives: 256, ..TUNING });
    (1..33).for_each(|from| sim.queue(from, 0, 400, 900));
    sim.run_for(100 * TICK);
    let at_first = sim.overruns;
    sim.settle();
    assert!(at_first > 0);
    assert_eq!(sim.overruns, at_first);
}

#[test]
fn absent_receivers_hold_bounded_memory_and_starve_nobody() {
    let tuning = Tuning { buffers: 4, allowance: 64 << 10, ..TUNING };
    let mut sim = Sim::new(0, 14, 4056, tuning);
    for to in 1..13 {
        sim.queue(0, to, 100, MAX_PACKET);
        sim.ranks[to as usize].is_away = true;
    }
    sim.queue(0, 13, 100, MAX_PACKET);
    sim.run_until(|sim| sim.ranks[13].mail.received(0) == 100);
    let flows = sim.ranks[0].links.links.iter().flatten().filter_map(|link| link.flow.as_ref());
    assert!(flows.map(|flow| flow.capacity()).sum::<usize>() <= 13 * (16 << 10) + tuning.allowance);
    sim.ranks.iter_mut().for_each(|rank| rank.is_away = false);
    sim.settle();
}

#[test]
fn senders_that_leave_in_the_middle_of_a_packet_starve_nobody() {
    let mut sim = Sim::new(0, 4, 984, Tuning { buffers: 2, ..TUNING });
    (1..3).for_each(|from| sim.queue(from, 0, 1, MAX_PACKET));
    sim.tick();
    sim.flying.retain(|&(_, number), _| number % 4 != 0);
    (1..3).for_each(|rank| sim.ranks[rank].is_away = true);
    sim.run_for(10 * TICK);
    sim.queue(3, 0, 1, MAX_PACKET);
    sim.run_until(|sim| sim.ranks[0].mail.received(3) == 1);
    assert_eq!(sim.total("ud.evictions"), 2);
    (1..3).for_each(|rank| sim.ranks[rank].is_away = false);
    sim.settle();
}

#[test]
fn a_peer_fails_after_so_much_silence_and_not_because_we_were_stopped() {
    let mut sim = Sim::new(0, 2, 216, TUNING);
    sim.queue(0, 1, 1, 8);
    sim.ranks[1].is_away = true;
    sim.run_for(PATIENCE / 2);
    sim.now += 100 * PATIENCE;
    sim.run_for(PATIENCE / 4);
    sim.ranks[1].is_away = false;
    sim.settle();

    // Rank 0 only waits.
    (sim.loss, sim.now) = (1.0, sim.now + PATIENCE);
    let start = sim.now;
    (0..2).for_each(|_| sim.ranks[0].links.visit(PeerId(1), start));
    sim.run_until(|sim| !sim.ranks[0].mail.failures.is_empty());
    assert!((PATIENCE..PATIENCE + Duration::from_secs(2)).contains(&(sim.now - start)));
    assert!(!sim.ranks[0].links.needs_polls() && sim.ranks[0].links.common.flows.counted == 0);
}

#[test]
fn a_peer_that_gets_only_short_datagrams_fails_though_it_keeps_answering() {
    let mut sim = Sim::new(0, 2, 4056, TUNING);
    sim.queue(0, 1, 1, 4000);
    while sim.ranks[0].mail.failures.is_empty() {
        assert!(sim.now < 2 * PATIENCE);
        sim.queue(1, 0, 1, 8);
        for _ in 0..1000 {
            sim.tick();
            sim.flying.retain(|_, (.., bytes)| bytes.len() <= 1500);
        }
    }
    assert!(sim.now >= PATIENCE && sim.ranks[0].mail.received(1) > 100);
}

#[test]
fn damaged_datagrams_cause_no_panic() {
    let mut garbled = 0;
    for seed in seeds(60) {
        let mut sim = Sim::new(seed, 2, 216, TUNING);
        let random = &mut fastrand::Rng::with_seed(seed);
        (0..2).for_each(|from| sim.ranks[from].mail.queue_mixed(1 - from as u32, 40, random));
        for _ in 0..200 {
            sim.now += TICK * random.u32(..40);
            let from = random.usize(..2);
            sim.ranks[from].step(sim.now, 0);
            for (to, mut bytes) in std::mem::take(&mut sim.ranks[from].outlet.sent) {
                let at = random.usize(..bytes.len().min(60));
                bytes[at] ^= if random.u8(..8) == 0 { 1 << random.u8(..8) } else { 0 };
                let links = &mut sim.ranks[to as usize].links;
                Preamble::parse(&bytes)
                    .map(|datagram| links.receive(sim.now, PeerId(from as u32), datagram, |_, _| ()));
            }
        }
        garbled += sim.ranks.iter().flat_map(|rank| rank.mail.failures.values()).count();
    }
    assert!(garbled > 0);
}

#[test]
fn an_idle_peer_is_small() {
    assert!(size_of::<Link<Way>>() <= 144, "{}", size_of::<Link<Way>>());
}
