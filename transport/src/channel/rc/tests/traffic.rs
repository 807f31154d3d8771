//! Order and integrity under every pattern, and the work that each path costs.

use ironrail_bootstrap::Settings;

use super::for_seeds;
use super::world::World;
use crate::channel::rc::Access;
use crate::channel::{Acceptance, Channel, Read, Urgency};
use crate::fabric::strict::Network;
use crate::team::PeerId;

const WORK: &str = "rc.strict0.work_requests";

#[test]
fn floods_in_both_directions_keep_their_order_across_ring_and_shared_queue() {
    for_seeds(24, |seed| {
        let mut world = World::new(seed, 2);
        world.queue_mixed(0, 1, 2500);
        world.queue_mixed(1, 0, 2500);
        world.settle();
        assert_eq!((world.ranks[0].received(1), world.ranks[1].received(0)), (2500, 2500));
        assert_eq!(world.total("rc.connections"), 2, "calling each other at once makes one connection");
        assert!(world.total("rc.ring_packets") > 500 && world.total("rc.srq_packets") > 500);
    });
}

#[test]
fn every_length_arrives_whole() {
    for_seeds(3, |seed| {
        let mut world = World::busy_pair(seed);
        for len in 0..=world.ranks[0].channel.limits().packet {
            world.ranks[0].queue(1, len, Urgency::Now);
        }
        world.settle();
    });
}

#[test]
fn a_ring_outlasts_its_sequence_numbers() {
    let mut world = World::busy_pair(1);
    for _ in 0..70_000 {
        world.ranks[0].queue(1, 8, Urgency::Now);
    }
    world.settle();
    assert!(world.ranks[0].counter("rc.ring_packets") > 1 << 15);
}

#[test]
fn all_to_all_with_fewer_rings_than_peers() {
    for_seeds(12, |seed| {
        let mut settings = Settings::default();
        settings.rc.rings = 3;
        let mut world = World::on(Network::new(seed), seed, 9, &settings);
        for (from, to) in (0..81).map(|pair| (pair / 9, pair % 9)).filter(|(from, to)| from != to) {
            world.queue_mixed(from, to, 120);
        }
        world.settle();
        assert!(world.ranks.iter().all(|rank| rank.counter("rc.rings") == 3));
    });
}

#[test]
fn a_thousand_ranks_flood_one_and_are_answered() {
    let mut world = World { naps: true, ..World::new(7, 1000) };
    for rank in 1..1000 {
        world.queue_mixed(rank, 0, 3);
        world.queue_mixed(0, rank, 1);
    }
    world.settle();
    assert_eq!(world.ranks[0].counter("rc.connections"), 999);
    assert!(world.ranks[0].counter("rc.loans") > 0, "there are more peers than buffers");
    assert_eq!(world.ranks[1].counter("rc.connections"), 1, "nothing connects unasked");
}

#[test]
fn a_ping_pong_costs_one_work_request_a_message_and_nothing_else() {
    for_seeds(12, |seed| {
        for len in [8, 4096] {
            let mut world = World::busy_pair(seed);
            let bounce = |world: &mut World, times: usize| {
                for from in (0..2 * times).map(|turn| turn % 2) {
                    while world.ranks[from].try_send(1 - from as u32, len, Urgency::Now) == Acceptance::Refused {
                        world.ranks[from].step();
                    }
                    let sent = world.ranks[from].sent[&(1 - from as u32)];
                    world.run_some(|rank| rank != from, |world| world.ranks[1 - from].received(from as u32) == sent);
                }
            };
            bounce(&mut world, 100);
            let counts = |world: &World| [WORK, "rc.datagrams", "rc.signalled"].map(|name| world.total(name));
            let before = counts(&world);
            bounce(&mut world, 640);
            let [work, datagrams, signalled] = std::array::from_fn(|at| counts(&world)[at] - before[at]);
            assert_eq!((work, datagrams), (1280, 0));
            let must_signal = seed >= super::IWARP && len >= crate::fabric::ZERO_COPY_FROM;
            assert!(must_signal || signalled <= 1280 / 8 + 2, "{signalled} were signalled");
        }
    });
}

#[test]
fn a_burst_sends_its_first_two_packets_at_once_and_the_rest_together() {
    for_seeds(12, |seed| {
        let mut world = World::busy_pair(seed);
        let sender = &mut world.ranks[0];
        sender.step();
        let before = sender.counter(WORK);
        let burst: Vec<_> = (0..64).map(|_| sender.try_send(1, 8, Urgency::NextPoll)).collect();
        assert_eq!(burst, [&[Acceptance::Sent; 2][..], &[Acceptance::Held; 62]].concat());
        sender.step();
        assert_eq!((sender.counter(WORK) - before, sender.counter("rc.coalesced")), (3, 61));
        let sent = sender.sent[&1];
        world.run_some(|rank| rank == 1, |world| world.ranks[1].received(0) == sent);
    });
}

#[test]
fn an_urgent_packet_takes_the_held_ones_along_with_no_further_call() {
    for_seeds(12, |seed| {
        let mut world = World::busy_pair(seed);
        let sender = &mut world.ranks[0];
        assert_eq!((0..5).map(|_| sender.try_send(1, 100, Urgency::NextPoll)).last(), Some(Acceptance::Held));
        assert_eq!(sender.try_send(1, 0, Urgency::Now), Acceptance::Sent);
        let sent = sender.sent[&1];
        world.run_some(|rank| rank == 1, |world| world.ranks[1].received(0) == sent);
    });
}

#[test]
fn reads_of_any_length_and_number_arrive_whole_among_packets() {
    for_seeds(12, |seed| {
        let mut world = World::busy_pair(seed);
        let mut source = vec![0; 400_000];
        world.random.fill(&mut source);
        let exposed = world.ranks[0].register(&mut source, Access::Source).unwrap();
        let lens = (0..100).map(|index| if index == 0 { source.len() } else { world.random.usize(1..30_000) });
        let mut copies: Vec<Vec<u8>> = lens.map(|len| vec![0; len]).collect();

        let mut registrations = Vec::new();
        for (token, copy) in (0..).zip(&mut copies) {
            let registration = world.ranks[1].register(copy, Access::Destination).unwrap();
            let (to, start) = (super::world::buffer(copy), source.len() - copy.len());
            let (remote_key, local_key) = (exposed.remote_key(), registration.local_key());
            let read = Read {
                from: super::world::buffer(&mut source[start..]),
                to,
                len: to.len(),
                remote_key,
                local_key,
                token,
            };
            // SAFETY: the copies are left alone until all the reads have ended.
            unsafe { world.ranks[1].channel.read(PeerId(0), read) };
            registrations.push(registration);
        }
        world.queue_mixed(1, 0, 200);
        assert!(!world.ranks[1].channel.is_flushed());
        world.settle();
        assert_eq!(world.ranks[1].inbox.reads, (0..100).map(|token| (token, true)).collect::<Vec<_>>());
        assert!(copies.iter().all(|copy| source.ends_with(copy)));
    });
}
