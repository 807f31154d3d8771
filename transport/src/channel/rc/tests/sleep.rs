//! A sleeper is woken by whatever it could be waiting for.

use super::world::World;
use super::{for_roce_seeds, for_seeds};
use crate::channel::{Acceptance, Urgency};

#[test]
fn a_ring_peer_wakes_a_sleeper_without_polling_first() {
    for_seeds(20, |seed| {
        let mut world = World::busy_pair(seed);
        for _ in 0..8 {
            world.ranks[1].fall_asleep();
            assert_eq!(world.ranks[0].try_send(1, 8, Urgency::Now), Acceptance::Sent);
            assert!(world.ranks[1].is_woken());
            world.deliver_all();
        }
    });
}

#[test]
fn sleeping_for_every_message_writes_one_flag_and_staying_awake_returns_to_the_ring() {
    for_roce_seeds(20, |seed| {
        let mut world = World::busy_pair(seed);
        let counts =
            |world: &World| (world.ranks[1].counter("rc.strict0.work_requests"), world.total("rc.ring_packets"));
        let (work, ring_packets) = counts(&world);
        for _ in 0..100 {
            world.ranks[1].fall_asleep();
            world.ranks[0].queue(1, 8, Urgency::Now);
            world.deliver_all();
        }
        assert_eq!(counts(&world), (work + 1, ring_packets));
        for _ in 0..100 {
            world.ranks[0].queue(1, 8, Urgency::Now);
            world.deliver_all();
        }
        assert_eq!(counts(&world).0, work + 2);
        assert!(counts(&world).1 > ring_packets + 50);
    });
}

#[test]
fn ranks_that_run_only_when_woken_need_naps_only_for_lost_datagrams() {
    for_seeds(20, |seed| {
        let mut world = World::new(seed, 4);
        for from in 1..4 {
            world.queue_mixed(from, 0, 600);
            world.queue_mixed(0, from, 100);
        }
        world.ranks.iter_mut().for_each(|rank| rank.fall_asleep());
        let mut naps = 0;
        loop {
            if let Some(rank) = world.ranks.iter_mut().find(|rank| rank.is_woken()) {
                rank.fall_asleep();
            } else if let Some(rank) = world.ranks.iter_mut().find(|rank| rank.has_backlog()) {
                // Only senders nap here, so a packet that woke nobody would never arrive.
                rank.fall_asleep();
                naps += 1;
                assert!(naps < world.total("rc.datagrams"));
            } else {
                break;
            }
        }
        assert!(
            (1..4).all(|rank| world.ranks[0].received(rank) == 600 && world.ranks[rank as usize].received(0) == 100)
        );
    });
}

#[test]
fn bursts_keep_their_order_while_flags_come_and_go() {
    for_seeds(24, |seed| {
        let mut world = World { naps: true, ..World::new(seed, 3) };
        for _ in 0..100 {
            let (from, count) = (world.random.u32(..3), world.random.usize(..60));
            let to = (from + world.random.u32(1..3)) % 3;
            world.queue_mixed(from, to, count);
            let mut rounds = 0..world.random.u8(..40);
            world.run_until(|_| rounds.next().is_none());
        }
        world.settle();
        assert!(world.total("rc.ring_packets") > 0);
    });
}

#[test]
fn a_peer_that_computes_for_an_hour_has_not_failed() {
    for_seeds(2, |seed| {
        for mut world in [World::new(seed, 2), World::busy_pair(seed)] {
            world.queue_mixed(0, 1, 1000);
            // Each sleep takes at least a quarter of a second.
            (0..4 * 3600).for_each(|_| world.ranks[0].fall_asleep());
            assert!(world.ranks[0].has_backlog());
            world.settle();
        }
    });
}
