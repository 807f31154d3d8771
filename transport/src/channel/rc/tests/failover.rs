//! Rails that fail and return, under ranks that have others.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use ironrail_bootstrap::Settings;

use super::world::{World, buffer};
use super::{for_roce_seeds, for_seeds};
use crate::channel::board::LOOKUPS;
use crate::channel::rc::{Access, Registration};
use crate::channel::{Acceptance, Channel, Fetch, Spot, Transfer, Urgency, Verb};
use crate::fabric::Atomic;
use crate::team::PeerId;

const PEER: PeerId = PeerId(1);

fn strangers(seed: u64, size: u32, rails: usize) -> World {
    let network = super::network(seed);
    (0..size).for_each(|rank| network.set_rails(rank, &[1, 2, 3, 4][..rails]));
    World { naps: true, ..World::on(network, seed, size, &Settings::default()) }
}

/// Two ranks with every lane connected.
fn pair(seed: u64, rails: usize) -> World {
    let mut world = strangers(seed, 2, rails);
    (0..2).for_each(|from| world.queue_mixed(from, 1 - from, 20));
    world.run_until(|world| world.total("rc.connections") == 2 * rails as u64);
    world.settle();
    world
}

impl World {
    fn run_for(&mut self, most_turns: u32) {
        let mut turns = self.random.u32(..most_turns);
        self.run_until(|_| turns.checked_sub(1).map(|left| turns = left).is_none());
    }

    /// Breaks one end of a lane, silently or not, and gives its rank.
    fn break_rail(&mut self, rail: usize) -> u32 {
        let rank = self.random.u32(..self.ranks.len() as u32);
        if self.random.bool() {
            self.network.cut_rail(rank, rail)
        } else {
            self.network.close_rail(rank, rail)
        }
        rank
    }

    fn await_total(&mut self, counter: &str, total: u64) {
        self.run_until(|world| {
            world.ranks.iter().for_each(|rank| assert_eq!(rank.inbox.failures.values().next(), None));
            world.total(counter) >= total
        });
    }

    /// Opens words of rank 1 to rank 0.
    fn expose(&self, words: &[AtomicU64]) -> (Registration, impl Fn(usize) -> Spot + use<>) {
        let start = words.as_ptr().cast_mut().cast::<u8>();
        // SAFETY: the words are atomic, and the tests drop the registration first.
        let exposure = unsafe { self.ranks[1].channel.registrar().expose(start, size_of_val(words), true) }.unwrap();
        let (address, keys) = (start.addr(), exposure.remote_key());
        (exposure, move |word| Spot { address: (address + 8 * word) as u64, keys })
    }

    fn write(&mut self, at: Spot, value: u64) -> bool {
        // SAFETY: the channel gives room for the bytes that were asked for.
        self.ranks[0].channel.try_write(PEER, at, 8, |to| unsafe { to.cast::<u64>().write_unaligned(value) })
    }
}

fn words(count: usize) -> Vec<AtomicU64> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

#[test]
fn packets_arrive_once_and_in_order_while_rails_fail_and_return() {
    let mut resent = 0;
    for_seeds(30, |seed| {
        let rails = 2 + seed as usize % 3;
        let mut world = pair(seed, rails);
        for round in 1..=4 {
            (0..2).for_each(|from| world.queue_mixed(from, 1 - from, 400));
            // All but one, so that later ones fail in the middle of a move.
            let mut doomed: Vec<usize> = (0..rails).collect();
            world.random.shuffle(&mut doomed);
            let mut break_later = |&rail: &usize| {
                world.run_for(60);
                (world.break_rail(rail), rail)
            };
            let broken: Vec<_> = doomed[1..].iter().map(&mut break_later).collect();
            world.await_total("rc.failovers", round * 2 * (rails as u64 - 1));
            (0..2).for_each(|from| world.queue_mixed(from, 1 - from, 100));
            broken.into_iter().for_each(|(rank, rail)| world.network.mend_rail(rank, rail));
            world.await_total("rc.returns", round * 2 * (rails as u64 - 1));
        }
        world.settle();
        resent += world.total("rc.resent_packets");
    });
    assert!(resent > 100);
}

#[test]
fn leaving_a_rail_and_coming_back_asks_nothing_of_the_launcher() {
    for_seeds(4, |seed| {
        let (mut world, before) = (pair(seed, 2), LOOKUPS.get());
        let rank = world.break_rail(0);
        world.await_total("rc.failovers", 2);
        world.network.mend_rail(rank, 0);
        world.await_total("rc.returns", 2);
        assert_eq!(LOOKUPS.get(), before);
    });
}

#[test]
fn a_sender_whose_journal_is_full_wakes_a_listener() {
    let mut world = pair(0, 2);
    world.ranks.iter_mut().for_each(|rank| rank.channel.expect_departures());
    world.ranks[1].channel.acknowledge();
    world.ranks[1].channel.listen();
    while world.ranks[0].try_send(1, 8, Urgency::NextPoll) != Acceptance::Refused || world.ranks[0].step() {}
    world.run_some(|rank| rank == 0, |world| world.ranks[1].is_woken());
}

#[test]
fn frames_that_a_removed_adapter_had_acknowledged_are_sent_again() {
    for_seeds(30, |seed| {
        let mut world = pair(seed, 2);
        world.queue_mixed(0, 1, 30);
        let mut turns = 0..200;
        world.run_some(|rank| rank == 0, |_| turns.next().is_none());
        world.network.remove_rail(1, 0);
        world.await_total("rc.failovers", 2);
        world.settle();
    });
}

#[test]
fn a_write_has_landed_when_its_packet_arrives_and_never_lands_again() {
    let mut rewrites = 0;
    for_seeds(60, |seed| {
        let (mut world, words) = (pair(seed, 2), words(3000));
        let (_exposure, spot) = world.expose(&words);
        let (base, batch, moment) =
            (world.ranks[1].received(0), [1, 10, 1000][seed as usize % 3], world.random.usize(..2900));
        let (mut written, mut told, mut taken, mut has_broken) = (0, 0, 0, false);
        while taken < words.len() {
            for _ in 0..world.random.u8(..40) {
                if written == told + batch {
                    told +=
                        batch * usize::from(world.ranks[0].try_send(1, 0, Urgency::BehindWrites) == Acceptance::Sent);
                } else if written < words.len() {
                    written += usize::from(world.write(spot(written), 1));
                }
            }
            if written > moment && !std::mem::replace(&mut has_broken, true) {
                world.break_rail(seed as usize / 3 % 2);
            }
            world.run_for(3);
            assert_eq!(world.ranks[0].inbox.failures.values().next(), None);
            let arrived = (world.ranks[1].received(0) - base) as usize * batch;
            assert!(words[taken..arrived].iter().all(|word| word.swap(2, SeqCst) == 1), "a packet passed a write");
            taken = arrived;
        }
        world.await_total("rc.failovers", 2);
        world.run_for(2000);
        assert!(words.iter().all(|word| word.load(SeqCst) == 2), "a write landed after its packet");
        rewrites += world.total("rc.rewrites");
    });
    assert!(rewrites > 100);
}

#[test]
fn transfers_end_once_with_every_byte_and_touch_nothing_afterwards() {
    for_seeds(40, |seed| {
        let (mut world, verb) = (pair(seed, 2), [Verb::Read, Verb::Write][seed as usize % 2]);
        let (mut source, mut copy) = (vec![0; 600_000], vec![0; 600_000]);
        world.random.fill(&mut source);
        let (reader, access) = if verb == Verb::Read { (0, Access::Destination) } else { (1, Access::Target) };
        let from = (world.ranks[1 - reader].register(&mut source, Access::Source).unwrap(), buffer(&mut source));
        let to = (world.ranks[reader].register(&mut copy, access).unwrap(), buffer(&mut copy));
        let (ours, theirs) = if verb == Verb::Read { (&to, &from) } else { (&from, &to) };
        let (local_keys, remote_keys, range) = (ours.0.local_keys(), theirs.0.remote_keys(), 0..source.len());
        let transfer = Transfer { verb, here: ours.1, local_keys, there: theirs.1, remote_keys, range, token: 7 };
        // SAFETY: both buffers are left alone until it has ended.
        unsafe { world.ranks[0].channel.transfer(PEER, transfer) };
        world.run_for(20);
        world.break_rail(seed as usize / 2 % 2);
        world.run_until(|world| !world.ranks[0].inbox.reads.is_empty());
        assert!(copy == source);
        copy.fill(0);
        world.await_total("rc.failovers", 2);
        world.run_for(2000);
        assert!(world.ranks[0].inbox.reads == [(7, true)] && copy.iter().all(|&byte| byte == 0));
    });
}

#[test]
fn an_atomic_applies_once_or_is_in_doubt_and_writes_before_it_are_not_repeated() {
    let (mut doubts, mut failures) = (0, 0);
    for_roce_seeds(40, |seed| {
        let (mut world, words) = (pair(seed, 2), words(2));
        let (_exposure, spot) = world.expose(&words);
        let (mut posted, moment) = (0, world.random.u64(1..50));
        while world.ranks[0].channel.takes_atomics(PEER) && world.ranks[0].inbox.failures.is_empty() {
            if seed % 2 == 1 {
                world.write(spot(1), posted);
            }
            if world.ranks[0].channel.try_fetch(PEER, Fetch::Atomic(spot(0), Atomic::FetchAdd(1)), 0) {
                posted += 1;
                (posted == moment).then(|| world.break_rail(0));
            }
            world.run_for(4);
        }
        world.run_until(|world| {
            let inbox = &world.ranks[0].inbox;
            (inbox.reads.len() + inbox.doubts.len()) as u64 == posted
        });
        let inbox = &world.ranks[0].inbox;
        let known = inbox.reads.iter().filter(|read| read.1).count() as u64;
        assert!((known..=posted).contains(&words[0].load(SeqCst)));
        let mut causes = inbox.doubts.iter().chain(inbox.failures.values());
        assert!(causes.all(|cause| cause.contains("outcome is unknown") && cause.contains("strict0")));
        assert!(inbox.failures.is_empty() || seed % 2 == 1);
        assert_eq!(world.total("rc.rewrites"), 0);
        (doubts, failures) = (doubts + inbox.doubts.len(), failures + inbox.failures.len());
    });
    assert!(doubts > 0 && failures > 0);
}

#[test]
fn a_rail_that_is_dead_before_the_first_connection_is_passed_over_and_used_when_it_returns() {
    for_seeds(12, |seed| {
        let (mut world, rail) = (strangers(seed, 2, 2), seed as usize % 2);
        let rank = world.break_rail(rail);
        world.queue_mixed(0, 1, 50);
        world.deliver_all();
        world.await_total("rc.failovers", 2);
        world.network.mend_rail(rank, rail);
        world.await_total("rc.returns", 2);
        world.break_rail(1 - rail);
        world.queue_mixed(0, 1, 50);
        world.deliver_all();
    });
}

#[test]
fn a_peer_that_computes_fails_no_lane() {
    let mut world = strangers(0, 2, 2);
    world.queue_mixed(0, 1, 1);
    (0..1000).for_each(|_| _ = world.ranks[0].nap());
    world.deliver_all();
    world.run_until(|world| world.total("rc.connections") == 4);
    assert_eq!(world.total("rc.failovers"), 0);

    world.network.cut_rail(0, 0);
    world.queue_mixed(0, 1, 10);
    (0..1000).for_each(|_| _ = world.ranks[0].nap());
    world.deliver_all();
}

#[test]
fn losing_the_last_rail_fails_the_peer_on_both_sides_and_names_every_rail() {
    for_seeds(20, |seed| {
        let mut world = pair(seed, 2);
        world.queue_mixed(0, 1, 300);
        for rail in [seed as usize % 2, 1 - seed as usize % 2] {
            world.run_for(100);
            world.break_rail(rail);
        }
        world.run_until(|world| world.ranks.iter().all(|rank| !rank.inbox.failures.is_empty()));
        for cause in world.ranks.iter().flat_map(|rank| rank.inbox.failures.values()) {
            assert!(["strict0", "strict1"].iter().all(|word| cause.contains(word)), "{cause}");
        }
        assert!(world.ranks.iter().all(|rank| rank.channel.is_flushed()));
    });
}

#[test]
fn a_peer_that_dies_before_a_second_lane_is_connected_fails() {
    for_seeds(10, |seed| {
        let mut world = strangers(seed, 2, 2);
        world.network.cut_rail(1, 1);
        world.queue_mixed(0, 1, 5);
        world.deliver_all();
        world.ranks.pop();
        // With some seeds, the rail has been given up already.
        let before = world.total("rc.failovers");
        world.run_until(|world| !world.ranks[0].inbox.failures.is_empty());
        let cause = &world.ranks[0].inbox.failures[&1];
        assert!(cause.contains("strict0") && cause.contains("strict1"), "{cause}");
        assert_eq!(world.total("rc.failovers"), before);
    });
}
