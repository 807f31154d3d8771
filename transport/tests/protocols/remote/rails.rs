//! Several rails: what goes on each, and that no flush or release passes the writes of any.

use std::collections::BTreeMap;

use ironrail_bootstrap::settings::Emulation;
use ironrail_bootstrap::{Noncontiguous, Rendezvous, Settings};
use ironrail_datatype::{Buffer, Primitive};
use ironrail_transport::remote::{Atomic, Delivery, Order, Target};
use ironrail_transport::strict::Network;

use super::desk::{Desk, buffer, span};
use super::{at_desks, scenarios, settings};
use crate::harness::{Member, Wiring, bytes, run};

/// The subnets of two ranks' rails, and which of the first rank's are wired to the second's.
const WIRINGS: [([&[u8]; 2], &[usize]); 7] = [
    ([&[1, 2], &[1, 2]], &[0, 1]),
    ([&[1, 2], &[2, 1]], &[0, 1]),
    ([&[1, 1, 1, 1], &[1, 1, 1, 1]], &[0, 1, 2, 3]),
    ([&[3, 1, 2], &[2, 3]], &[0, 2]),
    ([&[1, 2], &[2, 4, 1, 3]], &[0, 1]),
    ([&[128, 129, 130], &[131, 132]], &[0, 1]),
    ([&[1, 2], &[2]], &[1]),
];

/// Runs each wiring under so many seeds, or `TEST_SEEDS`.
fn each_wiring(seeds: u64, mut test: impl FnMut(&Network, &[usize], u64)) {
    for seed in 0..std::env::var("TEST_SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap()) {
        for (index, (subnets, wired)) in (0..).zip(WIRINGS) {
            let network = Network::new(seed * WIRINGS.len() as u64 + index);
            (0..).zip(subnets).for_each(|(rank, subnets)| network.set_rails(rank, subnets));
            test(&network, wired, seed);
        }
    }
}

/// The bytes of a rank's work requests on each rail.
fn bytes_by_rail(counters: &BTreeMap<String, u64>) -> [u64; 4] {
    std::array::from_fn(|rail| counters.get(&format!("rc.strict{rail}.bytes")).copied().unwrap_or(0))
}

fn rails_with(least: u64, counters: &BTreeMap<String, u64>) -> Vec<usize> {
    (0..4).filter(|&rail| bytes_by_rail(counters)[rail] >= least).collect()
}

/// Has rank 0 repeat something, with rank 1's help, until each of its `wired` rails has carried 100 kB. A rail joins in once it
/// is connected, and how long that takes depends on the scheduler.
fn until_all_carry(me: &Member, wired: &[usize], mut round: impl FnMut(u64)) {
    for number in 0..2000 {
        round(number);
        let carrying = rails_with(100_000, &me.endpoint.counters());
        me.send(1 - me.rank(), 9, &[u8::from(carrying == wired)]);
        let theirs = me.receive(1 - me.rank(), 9, 1) == [1];
        if if me.rank() == 0 { carrying == wired } else { theirs } {
            return;
        }
    }
    panic!("rails {wired:?} should share the bytes: {:?}", bytes_by_rail(&me.endpoint.counters()));
}

#[test]
fn long_messages_are_read_or_written_over_every_wired_rail_and_no_other() {
    let blocks = Primitive::U8.datatype().vector(100, 4000, 4100).unwrap();
    for (rendezvous, gapped) in [(Rendezvous::Read, false), (Rendezvous::Write, false), (Rendezvous::Write, true)] {
        let mut settings = Settings::default();
        (settings.rc.rendezvous, settings.rc.noncontiguous) = (Some(rendezvous), Some(Noncontiguous::MultiW));
        settings.rc.registration_piece = 150_000;
        let sender = u32::from(rendezvous == Rendezvous::Read);
        each_wiring(1, |network, wired, _| {
            let counters = run(Wiring::Rc, 2, &settings, network, &|me: &Member| {
                until_all_carry(me, wired, |round| {
                    let message = bytes(round, 400_000);
                    if me.rank() == sender {
                        return me.send(1 - sender, 0, &message);
                    }
                    let mut room = vec![0; 410_000];
                    let whole = Buffer::new(room.as_mut_ptr(), 1, &blocks).unwrap();
                    let into = if gapped { whole } else { buffer(&mut room[..400_000]) };
                    // SAFETY: the bytes outlive the call.
                    unsafe { me.endpoint.receive(me.pattern(sender, 0), into) }.unwrap();
                    let received = room.chunks(if gapped { 4100 } else { 4000 }).map(|block| &block[..4000]);
                    assert!(received.take(100).eq(message.chunks(4000)), "{rendezvous:?}, gapped: {gapped}");
                });
            });
            assert_eq!(rails_with(1, &counters[0]), wired);
            assert_eq!(counters[1 - sender as usize]["rendezvous.streamed_bytes"], 0);
        });
    }
}

#[test]
fn long_puts_and_gets_and_crowds_of_short_ones_use_every_wired_rail() {
    const LEN: usize = 320_000;
    for (writes, each) in [(true, LEN), (false, LEN), (true, 8000), (false, 8000)] {
        each_wiring(1, |network, wired, _| {
            run(Wiring::Rc, 2, &Settings::default(), network, &|me: &Member| {
                let (desk, mut memory) = (Desk::new(me.endpoint, me.barrier), vec![0; LEN]);
                let exposures = desk.expose(buffer(&mut memory));
                let target = exposures.targets[1];
                until_all_carry(me, wired, |round| {
                    let is_source = writes == (desk.rank == 0);
                    memory.copy_from_slice(&bytes(2 * round + u64::from(is_source), LEN));
                    desk.gather(0);
                    if desk.rank == 0 {
                        move_parts(&desk, target, &mut memory, each, writes);
                        desk.flush(target).unwrap();
                    }
                    desk.meet();
                    assert!(memory == bytes(2 * round + 1, LEN), "writes: {writes}, {each} bytes each");
                });
            });
        });
    }
}

/// Starts puts or gets of `each` bytes. The caller keeps the memory until they have ended.
fn move_parts(desk: &Desk, target: Target, memory: &mut [u8], each: usize, writes: bool) {
    desk.start(|port, _| {
        for (index, part) in memory.chunks_mut(each).enumerate() {
            let (there, here) = (span(target, index * each, part.len()), buffer(part));
            // SAFETY: see above.
            unsafe { if writes { port.put(target, there, here, None) } else { port.get(target, there, here, None) } }
        }
    });
}

/// The target looks as soon as it hears, and the fabric keeps the writes of other rails from it for as long as it may.
#[test]
fn a_flush_an_atomic_and_a_packet_each_stay_behind_the_puts_of_every_rail() {
    const LEN: usize = 128_000;
    each_wiring(2, |network, wired, seed| {
        let counters = run(Wiring::Rc, 2, &Settings::default(), network, &|me: &Member| {
            let (desk, mut words) = (Desk::new(me.endpoint, me.barrier), vec![0u64; LEN / 8 + 1]);
            let memory = bytemuck::cast_slice_mut::<u64, u8>(&mut words);
            let exposures = desk.expose(buffer(memory));
            let (target, memory) = (exposures.targets[1], &mut memory[..LEN]);
            until_all_carry(me, wired, |round| {
                for (way, each) in (0..4).flat_map(|way| [(way, 8000), (way, 32_000), (way, LEN)]) {
                    let mut expected = bytes(seed + round * 1000 + way + each as u64, LEN);
                    let delivery = Delivery { release: true, summons: way == 3, flushed: false };
                    if desk.rank == 0 {
                        move_parts(&desk, target, &mut expected, each, true);
                        match way {
                            0 => _ = desk.flush(target).unwrap(),
                            1 => _ = desk.atomic(target, LEN as u64, Atomic::FetchAdd(1), Order::Release).unwrap(),
                            _ => _ = desk.start(|port, _| port.send(target.peer, 0, &[], delivery)),
                        }
                    }
                    match (way, desk.rank) {
                        (0 | 1, _) => desk.meet(),
                        (_, 0) => _ = desk.flush(target).unwrap(),
                        _ => _ = desk.until(|clerk| clerk.packets.pop()),
                    }
                    assert!(desk.rank == 0 || memory == expected, "way {way} passed puts of {each} bytes");
                    desk.gather(0);
                }
            });
        });
        assert!(counters[0]["rc.proofs"] > 0);
    });
}

/// Only a first rail is registered for atomics, so the fabric also catches one that takes another.
#[test]
fn locks_and_counters_are_exact_when_ranks_have_different_first_rails() {
    each_wiring(2, |network, _, seed| {
        at_desks(Wiring::Rc, 2, &settings(Emulation::None), network, |desk| {
            scenarios::counting(desk, 5, [3, 2100, 20_000][seed as usize % 3]);
        });
    });
}

#[test]
fn a_lone_put_and_its_unlock_need_no_proof_whichever_rail_has_the_packets() {
    for (seed, subnets) in (0..).zip([[1, 2], [2, 1]]) {
        let network = Network::new(seed);
        network.set_rails(0, &[1, 2]);
        network.set_rails(1, &subnets);
        let counters = at_desks(Wiring::Rc, 2, &Settings::default(), &network, |desk| scenarios::counting(desk, 10, 4));
        assert!(counters.iter().all(|rank| rank["remote.adapter_atomics"] >= 30 && rank["rc.proofs"] == 0));
    }
}

#[test]
fn each_peers_packets_keep_to_one_rail_and_the_peers_are_spread() {
    let network = Network::new(0);
    (0..8).for_each(|rank| network.set_rails(rank, &[1, 2]));
    let counters = run(Wiring::Rc, 8, &Settings::default(), &network, &|me: &Member| {
        for _ in 0..20 {
            match me.rank() {
                0 => (1..8).for_each(|peer| me.send(peer, 0, &me.receive(peer, 0, 1000))),
                _ => _ = (me.send(0, 0, &[7; 1000]), me.receive(0, 0, 1000)),
            }
        }
    });
    let homes: Vec<_> = counters[1..].iter().map(|rank| rails_with(1000, rank)).collect();
    assert!(homes.iter().all(|rails| rails.len() == 1), "{homes:?}");
    assert_eq!(homes.iter().filter(|rails| rails[0] == 0).count(), 4, "{homes:?}");
}

#[test]
fn a_low_limit_on_locked_memory_costs_rails_and_nothing_else() {
    for (limit, rails) in [(256 << 10, 1), (31 << 20, 1), (48 << 20, 3), (1 << 30, 4)] {
        let network = Network::new(0);
        network.limit_locked_memory(limit);
        (0..2).for_each(|rank| network.set_rails(rank, &[1, 2, 3, 4]));
        let counters = run(Wiring::Rc, 2, &Settings::default(), &network, &|me: &Member| match me.rank() {
            0 => me.send(1, 0, &bytes(0, 500_000)),
            _ => assert!(me.receive(0, 0, 500_000) == bytes(0, 500_000)),
        });
        assert_eq!((counters[0]["rc.rails"], counters[1]["rc.rails"]), (rails, rails), "under {limit} bytes");
    }
}
