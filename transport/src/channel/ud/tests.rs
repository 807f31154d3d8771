//! The channel on the strict fabric. All ranks run on one thread, in virtual time.

use std::os::fd::BorrowedFd;

use ironrail_bootstrap::Settings;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::Ud;
use super::mail::{Mail, seeds};
use crate::channel::board::Board;
use crate::channel::{Channel, Hardware, Urgency};
use crate::counters::Counters;
use crate::fabric::strict::{Network, Weather};

const STORM: Weather = Weather { loss: 0.05, duplication: 0.05, reordering: 0.25 };

struct Rank {
    channel: Ud,
    mail: Mail,
}

impl Rank {
    fn step(&mut self) {
        self.channel.poll(&mut self.mail);
        self.mail.offer(|to, (header, len, urgency), fill| self.channel.try_send(to, header, len, urgency, fill));
    }

    fn counter(&self, name: &str) -> u64 {
        let mut counters = Counters::default();
        self.channel.report(&mut counters);
        counters.0[name]
    }

    fn is_woken(&self) -> bool {
        // SAFETY: the descriptors live as long as the channel.
        let watch = |fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN);
        // The rest is the heartbeat, which follows the real clock.
        rustix::event::poll(&mut [watch(self.channel.descriptors()[0])], Some(&Timespec::default())).unwrap() > 0
    }
}

struct World {
    ranks: Vec<Rank>,
    random: fastrand::Rng,
    seed: u64,
}

impl World {
    fn open(network: &Network, seed: u64, size: u32) -> Result<World, String> {
        let (mut settings, hardware) = (Settings::default(), Hardware::Strict(network.clone()));
        settings.ud.timeout = 3;
        let ranks = Board::jobs(size).into_iter().map(|job| {
            Ud::open(&job, &settings, &hardware).map(|channel| Rank { channel, mail: Mail::new(job.rank()) })
        });
        Ok(World { ranks: ranks.collect::<Result<_, _>>()?, random: fastrand::Rng::with_seed(seed), seed })
    }

    fn pair(seed: u64, weather: Weather, subnets: &[u8]) -> (World, Network) {
        let network = Network::new(seed);
        network.set_weather(weather);
        (0..2).for_each(|rank| network.set_rails(rank, subnets));
        (World::open(&network, seed, 2).unwrap(), network)
    }

    fn queue_for_all(&mut self, count: usize) {
        let size = self.ranks.len() as u32;
        for (from, rank) in (0..).zip(&mut self.ranks) {
            (0..size).filter(|&to| to != from).for_each(|to| rank.mail.queue_mixed(to, count, &mut self.random));
        }
    }

    fn run_until(&mut self, mut done: impl FnMut(&[Rank]) -> bool) {
        for _ in 0..1_000_000 {
            if done(&self.ranks) {
                return;
            }
            for rank in &mut self.ranks {
                rank.mail.is_hungry = self.random.bool();
                if self.random.u8(..4) != 0 {
                    rank.step();
                }
            }
        }
        panic!("the ranks are stuck, with seed {}", self.seed);
    }

    /// Runs until every packet has arrived and is known to have.
    fn settle(&mut self) {
        self.run_until(|ranks| {
            ranks.iter().all(|rank| rank.mail.has_arrived(|to| &ranks[to as usize].mail) && rank.channel.is_flushed())
        });
    }

    fn total(&self, name: &str) -> u64 {
        self.ranks.iter().map(|rank| rank.counter(name)).sum()
    }
}

#[test]
fn every_packet_arrives_once_and_in_order_with_loss_reordering_and_duplication() {
    for seed in seeds(100) {
        let (network, size) = (Network::new(seed), 2 + seed as u32 % 4);
        network.set_weather(STORM);
        (0..size).for_each(|rank| network.set_mtu(rank, 256 << ((seed + u64::from(rank)) % 5)));
        let mut world = World::open(&network, seed, size).unwrap();
        world.queue_for_all(600 / size as usize);
        world.settle();
        for name in ["ud.retransmissions", "ud.duplicates", "ud.reordered"] {
            assert!(world.total(name) > 0, "no {name} with seed {seed}");
        }
    }
}

#[test]
fn traffic_leaves_a_rail_that_fails_and_comes_back_when_it_returns() {
    for seed in seeds(18) {
        let (mut world, network) = World::pair(seed, STORM, &[1, 2]);
        world.queue_for_all(200);
        let moment = world.random.u64(1..100);
        world.run_until(|ranks| ranks[1].mail.received(0) >= moment);
        let (rank, fail) = (seed as u32 % 2, [Network::cut_rail, Network::close_rail, Network::remove_rail]);
        fail[seed as usize % 3](&network, rank, 0);
        world.settle();
        assert!(world.ranks.iter().all(|rank| rank.counter("ud.strict1.datagrams") > 0), "seed {seed}");
        if seed % 3 == 2 {
            continue;
        }
        network.mend_rail(rank, 0);
        let mut is_home_after_a_rest = || {
            let (before, mut turns) = (world.total("ud.strict1.bytes"), 0..30_000);
            world.run_until(|_| turns.next().is_none());
            world.queue_for_all(50);
            world.settle();
            world.total("ud.strict1.bytes") < before + 1000
        };
        assert!((0..10).any(|_| is_home_after_a_rest()), "seed {seed}");
    }
}

#[test]
fn losing_the_last_path_is_an_error_that_names_the_rails_even_for_a_rank_that_only_waits() {
    for seed in seeds(4) {
        let (mut world, network) = World::pair(seed, STORM, &[1, 2]);
        world.queue_for_all(10);
        world.settle();
        network.fail_link(0, 1);
        world.ranks[0].mail.queue(1, 1, 8, Urgency::Now);
        world.run_until(|ranks| ranks.iter().all(|rank| !rank.mail.failures.is_empty()));
        for (rank, other) in world.ranks.iter().zip([1, 0]) {
            let cause = &rank.mail.failures[&other];
            assert!(cause.contains("strict0 or strict1 for 3 seconds"), "{cause}");
            assert!(rank.channel.is_flushed());
        }
    }
}

#[test]
fn a_peer_that_has_not_opened_it_is_reported_at_once() {
    let network = Network::new(0);
    let (hardware, jobs) = (Hardware::Strict(network), Board::jobs(2));
    let mut rank = Rank { channel: Ud::open(&jobs[0], &Settings::default(), &hardware).unwrap(), mail: Mail::new(0) };
    rank.mail.queue(1, 1, 8, Urgency::Now);
    (0..2).for_each(|_| rank.step());
    assert!(rank.mail.failures[&1].contains("has not opened the ud channel"), "{:?}", rank.mail.failures);
}

#[test]
fn a_sleeper_is_woken_by_any_packet_and_a_listener_by_a_summons() {
    for seed in seeds(10) {
        let (mut world, _) = World::pair(seed, Weather::CALM, &[1]);
        for (prepare, urgency, wakes) in [
            (Ud::arm as fn(&mut Ud), Urgency::Now, true),
            (Ud::listen, Urgency::Summons, true),
            (Ud::listen, Urgency::Now, false),
        ] {
            let [sender, receiver] = &mut world.ranks[..] else { unreachable!() };
            receiver.channel.acknowledge();
            prepare(&mut receiver.channel);
            assert!(!receiver.is_woken());
            sender.mail.queue(1, 1, 8, urgency);
            sender.step();
            assert_eq!(receiver.is_woken(), wakes, "seed {seed}, {urgency:?}");
            world.settle();
        }
    }
}

#[test]
fn it_works_in_little_locked_memory_and_explains_when_there_is_too_little() {
    let open = |bytes| {
        let network = Network::new(0);
        network.limit_locked_memory(bytes);
        World::open(&network, 0, 3)
    };
    let mut world = open(64 << 10).unwrap();
    world.queue_for_all(100);
    world.settle();
    let error = open(16 << 10).err().unwrap();
    assert!(error.contains("RLIMIT_MEMLOCK") && error.contains("ud"), "{error}");
}
