//! Broken links and adapters, absent peers, and strangers.

use ironrail_bootstrap::Settings;

use super::for_seeds;
use super::world::{Rank, World};
use crate::channel::board::Board;
use crate::channel::rc::directory::Entry;
use crate::channel::rc::notice::Card;
use crate::channel::rc::{Access, Rc};
use crate::channel::{Acceptance, Channel, Read, Urgency};
use crate::fabric::strict::Network;
use crate::team::PeerId;

#[test]
fn a_link_that_fails_in_a_flood_fails_its_two_ends_and_no_others() {
    for_seeds(40, |seed| {
        let mut world = World::new(seed, 3);
        for (from, to) in [(0, 1), (1, 0), (0, 2), (2, 0)] {
            world.queue_mixed(from, to, 1500);
        }
        let moment = world.random.u64(1..300);
        world.run_until(|world| world.ranks[1].received(0).min(world.ranks[0].received(1)) >= moment);
        world.network.fail_link(0, 1);
        world.queue_mixed(0, 1, 1000);
        world.queue_mixed(1, 0, 1000);
        world.run_until(|world| {
            let finished = |rank: &Rank| !rank.has_backlog() && rank.channel.is_flushed();
            world.ranks.iter().all(finished) && world.ranks[0].received(2) + world.ranks[2].received(0) == 3000
        });
        let failed: Vec<Vec<u32>> =
            world.ranks.iter().map(|rank| rank.inbox.failures.keys().copied().collect()).collect();
        assert_eq!(failed, [vec![1], vec![0], vec![]]);
        assert!(world.ranks[0].inbox.failures[&1].contains("strict0 got no answer"));
        assert_eq!(world.ranks[0].try_send(1, 8, Urgency::Now), Acceptance::Refused);
    });
}

#[test]
fn every_read_ends_once_before_the_failure_is_reported() {
    for_seeds(40, |seed| {
        let mut world = World::busy_pair(seed);
        let (mut source, mut copy) = (vec![7; 20_000], vec![0; 50 * 20_000]);
        let exposed = world.ranks[0].register(&mut source, Access::Source).unwrap();
        let target = world.ranks[1].register(&mut copy, Access::Destination).unwrap();
        let (from, remote_key, local_key) =
            (super::world::buffer(&mut source), exposed.remote_key(), target.local_key());
        for (token, part) in (0..).zip(copy.chunks_mut(20_000)) {
            let read = Read { from, to: super::world::buffer(part), len: part.len(), remote_key, local_key, token };
            // SAFETY: the copy is left alone until all the reads have ended.
            unsafe { world.ranks[1].channel.read(PeerId(0), read) };
        }
        let moment = world.random.usize(..10);
        world.run_until(|world| world.ranks[1].inbox.reads.len() >= moment);
        world.network.fail_link(0, 1);
        world.run_until(|world| !world.ranks[1].inbox.failures.is_empty());
        drop(target);
        (0..100).for_each(|_| _ = world.ranks[1].step());

        let inbox = &world.ranks[1].inbox;
        assert_eq!(inbox.reads.iter().map(|read| read.0).collect::<Vec<_>>(), (0..50).collect::<Vec<_>>());
        assert_eq!((inbox.reads_before_failure, inbox.reads[49].1), (50, false));
        assert!(
            inbox.reads.iter().zip(copy.chunks(20_000)).all(|(&(_, succeeded), part)| !succeeded || part == source)
        );
    });
}

#[test]
fn a_sender_that_waits_for_credit_finds_out_that_its_peer_has_died() {
    for_seeds(10, |seed| {
        let mut world = World::busy_pair(seed);
        (0..100).for_each(|_| world.ranks[0].queue(1, 8000, Urgency::Now));
        world.ranks[0].fall_asleep();
        world.run_some(|rank| rank == 0, |world| world.ranks[0].channel.is_flushed());
        assert!(world.ranks[0].has_backlog());
        world.ranks.pop();
        world.run_until(|world| world.ranks[0].inbox.failures.contains_key(&1));
    });
}

#[test]
fn a_rank_that_only_waits_finds_a_cut_whether_it_sleeps_spins_or_talks_to_another() {
    for_seeds(9, |seed| {
        let mut world = World::new(seed, 3);
        (1..3).for_each(|from| world.queue_mixed(from, 0, [1, 200][seed as usize % 2]));
        world.settle();
        world.network.fail_link(0, 1);
        world.ranks[0].inbox.hungry = true;
        // As it waits, each poll reaches the fabric, so these are at least 25 of its seconds.
        for _ in 0..500_000 {
            match seed % 3 {
                _ if !world.ranks[0].inbox.failures.is_empty() => break,
                0 => world.ranks[0].fall_asleep(),
                1 => _ = world.ranks[0].step(),
                _ => {
                    world.ranks[2].queue(0, 8, Urgency::Now);
                    [2, 0].into_iter().for_each(|rank| _ = world.ranks[rank].step());
                }
            }
        }
        let failures = &world.ranks[0].inbox.failures;
        assert!(failures.len() == 1 && failures[&1].contains("strict0 got no answer"), "{failures:?}");
    });
}

#[test]
fn silent_peers_are_probed_a_few_at_a_time_and_are_not_woken() {
    let mut world = World::new(0, 41);
    (1..41).for_each(|from| world.queue_mixed(from, 0, 1));
    world.settle();
    world.ranks[1].channel.expect_departures();
    world.ranks[1].fall_asleep();
    (2..41).for_each(|rank| world.network.fail_link(0, rank));
    for _ in 0..100 {
        let rank = &mut world.ranks[0];
        let before = rank.counter("rc.probes");
        rank.channel.arm();
        assert!(rank.counter("rc.probes") - before <= 16);
        while rank.step() {}
    }
    assert!(world.ranks[0].inbox.failures.keys().copied().eq(2..41));
    assert!(world.ranks[0].counter("rc.probes") > 40 && !world.ranks[1].is_woken());
}

#[test]
fn a_peer_that_has_finished_and_left_is_an_error_only_if_it_is_used_again() {
    for_seeds(20, |seed| {
        let mut world = World::busy_pair(seed);
        let before = world.ranks[0].received(1);
        (0..40).for_each(|_| world.ranks[1].queue(0, 8, Urgency::Now));
        world.run_some(|rank| rank == 1, |world| !world.ranks[1].has_backlog() && world.ranks[1].channel.is_flushed());
        world.ranks[0].channel.expect_departures();
        world.ranks.pop();

        let rank = &mut world.ranks[0];
        (0..100).for_each(|_| rank.fall_asleep());
        assert_eq!(rank.received(1), before + 40, "what it flushed is still delivered");
        assert!(rank.inbox.failures.is_empty() && rank.channel.is_flushed());
        rank.queue(1, 8, Urgency::Now);
        world.run_until(|world| world.ranks[0].inbox.failures.contains_key(&1));
    });
}

#[test]
fn a_broken_adapter_wakes_its_rank_and_fails_old_and_new_peers() {
    for_seeds(10, |seed| {
        let mut world = World::new(seed, 3);
        world.queue_mixed(1, 0, 50);
        world.settle();
        world.ranks[0].fall_asleep();
        world.network.fail_adapter(0);
        let rank = &mut world.ranks[0];
        assert!(rank.is_woken());
        rank.queue(2, 8, Urgency::Now);
        rank.fall_asleep();
        rank.step();
        assert!([1, 2].iter().all(|peer| rank.inbox.failures[peer].contains("the RDMA device strict0 has failed")));
    });
}

#[test]
fn a_peer_with_no_card_is_named_once() {
    let channel = Rc::open_strict(&Board::jobs(2)[0], &Settings::default(), &Network::new(0)).unwrap();
    let mut rank = Rank::new(channel, 0);
    for _ in 0..3 {
        assert_eq!(rank.try_send(1, 8, Urgency::Now), Acceptance::Refused);
        rank.step();
    }
    assert!(rank.inbox.failures[&1].contains("has not opened the rc channel"));
}

#[test]
fn notices_from_another_job_are_ignored() {
    for_seeds(5, |seed| {
        let (network, ours, theirs) = (Network::new(seed), Board::jobs(2), Board::jobs(2));
        let open = |job| Rc::open_strict(job, &Settings::default(), &network).unwrap();
        let (mut rank, mut stranger) = (Rank::new(open(&ours[1]), 1), Rank::new(open(&theirs[0]), 0));
        // The stranger's own rank 1 had this address and queue-pair number before us.
        let mut entry: Entry = bytemuck::pod_read_unaligned(&ours[0].lookup(1, Card::KEY).unwrap().unwrap());
        entry.card.secret ^= 1;
        theirs[1].publish(Card::KEY, bytemuck::bytes_of(&entry)).unwrap();
        stranger.queue(1, 8, Urgency::Now);
        for _ in 0..600 {
            stranger.fall_asleep();
            rank.step();
        }
        assert!(stranger.counter("rc.datagrams") > 256, "more than can be waiting, so some were read");
        assert_eq!((rank.counter("rc.connections"), rank.counter("rc.datagrams")), (0, 0));
    });
}
