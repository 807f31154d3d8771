//! Remote access, on every wiring and with each degree of emulation.

mod desk;
mod failures;
mod forwarding;
mod neighbours;
mod promotion;
mod rails;
mod scenarios;
mod services;

use std::collections::BTreeMap;

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Emulation;
use ironrail_datatype::{Buffer, Primitive};
use ironrail_transport::PeerId;
use ironrail_transport::remote::{Atomic, Order, Pinning, Target};
use ironrail_transport::strict::Network;
use parking_lot::Mutex;

use self::desk::{Desk, buffer, span};
use crate::harness::{Member, Wiring, run};

/// On both sides of what goes inline, in one buffer, in one packet, and with no copy. The last has several pieces.
const LENGTHS: [usize; 12] = [0, 1, 8, 64, 65, 193, 8118, 8119, 8193, 16384, 16385, 200_001];

fn settings(emulation: Emulation) -> Settings {
    let mut settings = Settings::default();
    (settings.transport.rma_emulate, settings.rc.registration_piece) = (emulation, 64 << 10);
    settings
}

fn at_desks(
    wiring: Wiring,
    ranks: u32,
    settings: &Settings,
    network: &Network,
    test: impl Fn(&Desk) + Sync,
) -> Vec<BTreeMap<String, u64>> {
    run(wiring, ranks, settings, network, &|me: &Member| test(&Desk::new(me.endpoint, me.barrier)))
}

/// Three ranks, of which under [`Wiring::Mixed`] the first two are neighbours.
fn every_way(seeds: u64, test: impl Fn(&Desk, u64) + Sync) {
    let ways = [
        (Wiring::Shm, Emulation::None, 1),
        (Wiring::Rc, Emulation::None, seeds),
        (Wiring::Rails, Emulation::None, seeds.div_ceil(2)),
        (Wiring::Mixed, Emulation::None, seeds),
        (Wiring::Mixed, Emulation::Atomics, seeds.div_ceil(3)),
        (Wiring::Rc, Emulation::All, seeds.div_ceil(3)),
        (Wiring::Ud, Emulation::None, seeds.div_ceil(3)),
        (Wiring::Tcp, Emulation::None, 1),
    ];
    for (wiring, emulation, seeds) in ways {
        for seed in 0..seeds {
            at_desks(wiring, 3, &settings(emulation), &Network::new(seed), |desk| test(desk, seed));
        }
    }
}

#[test]
fn puts_and_gets_of_any_length_reach_others_and_oneself_and_nothing_beside() {
    every_way(6, |desk, _| [1, 0].into_iter().for_each(|distance| scenarios::copies(desk, distance, &LENGTHS)));
}

#[test]
fn the_two_sides_may_have_gaps_in_different_places() {
    every_way(6, |desk, seed| {
        (0..6).for_each(|at| scenarios::layouts(desk, 6 * seed + at, [300, 20_000][at as usize % 2]))
    });
}

#[test]
fn atomics_are_exact_among_the_owner_its_neighbours_and_remote_ranks() {
    every_way(24, |desk, seed| scenarios::counting(desk, 12, [3, 1100, 2100][seed as usize % 3]));
}

#[test]
fn a_release_passes_nothing() {
    every_way(24, |desk, _| [8, 9000, 70_000].into_iter().for_each(|len| scenarios::releases(desk, len)));
}

#[test]
fn a_release_packet_does_not_pass_a_put_by_taking_the_ring() {
    let mut settings = settings(Emulation::None);
    // Frames for a rank that sleeps never take the ring.
    settings.transport.spin_micros = Some(3_600_000_000);
    for seed in 0..10 {
        let counters = at_desks(Wiring::Rc, 2, &settings, &Network::new(seed), |desk| {
            while desk.gather(desk.counter("rc.ring_packets")).contains(&0) {}
            scenarios::releases(desk, 8);
        });
        assert_eq!(counters[0]["rc.rings"], 1);
    }
}

#[test]
fn packets_keep_their_order_however_many_wait() {
    every_way(3, |desk, _| scenarios::packets(desk, 200));
}

#[test]
fn the_adapter_needs_nothing_of_the_targets_cpu() {
    let mut settings = settings(Emulation::None);
    settings.transport.helper = false;
    for seed in 0..20 {
        at_desks(Wiring::Rc, 2, &settings, &Network::new(seed), |desk| {
            scenarios::unattended(desk, &[8, 5000, 16384, 100_000]);
        });
    }
}

#[test]
fn a_flush_stays_behind_more_writes_than_the_adapter_has_room_for() {
    const BLOCKS: usize = 100;
    let blocks = Primitive::U8.datatype().vector(BLOCKS, 4096, 4100).unwrap();
    for seed in 0..10 {
        let counters = at_desks(Wiring::Rc, 2, &Settings::default(), &Network::new(seed), |desk| {
            let (mut memory, mut source) = (vec![0; BLOCKS * 4100], scenarios::bytes(0, BLOCKS * 4096));
            let exposures = desk.expose(buffer(&mut memory));
            let target = exposures.targets[1];
            if desk.rank == 0 {
                let there = Buffer::new(span(target, 0, 0).base(), 1, &blocks).unwrap();
                // SAFETY: the flush waits.
                desk.start(|port, _| unsafe { port.put(target, there, buffer(&mut source), None) });
                desk.flush(target).unwrap();
            }
            desk.meet();
            assert!(desk.rank == 0 || memory.chunks(4100).map(|block| &block[..4096]).eq(source.chunks(4096)));
        });
        assert_eq!(counters[0]["remote.zero_copy_bytes"], BLOCKS as u64 * 4096);
    }
}

/// The handles travel outside the endpoints. With little memory to lock, most ranks must borrow the credit that tells
/// them that the other end is connected.
#[test]
fn ranks_that_have_never_spoken_can_all_call_each_other_at_once() {
    const RANKS: u32 = 5;
    for seed in 0..20 {
        let (network, targets) = (Network::new(seed), Mutex::new(Vec::new()));
        if seed % 2 == 1 {
            network.limit_locked_memory(128 << 10);
        }
        at_desks(Wiring::Rc, RANKS, &Settings::default(), &network, |desk| {
            let mut word = 0u64;
            // SAFETY: the word outlives the exposure.
            let exposure = unsafe { desk.endpoint.expose((&raw mut word).cast(), 8, Pinning::Required) }.unwrap();
            targets.lock().push(Target { peer: PeerId(desk.rank), handle: exposure.handle() });
            desk.meet();
            let add = |target: Target| {
                let address = target.handle.base();
                desk.start(|port, token| port.atomic(target, address, Atomic::FetchAdd(1), Order::Relaxed, Some(token)))
            };
            let all = targets.lock().clone();
            all.into_iter().map(add).collect::<Vec<_>>().into_iter().for_each(|token| _ = desk.finish(token).unwrap());
            desk.meet();
            assert_eq!(word, RANKS.into());
        });
    }
}

#[test]
fn counters_show_what_was_emulated() {
    for (wiring, emulation, expected) in [
        (Wiring::Rc, Emulation::None, [false, false, true, true]),
        (Wiring::Rc, Emulation::Atomics, [false, true, true, false]),
        (Wiring::Rc, Emulation::All, [true, true, false, false]),
        (Wiring::Shm, Emulation::None, [true, true, false, false]),
    ] {
        let counters =
            at_desks(wiring, 2, &settings(emulation), &Network::new(1), |desk| scenarios::counting(desk, 3, 2));
        let names = ["emulated_bytes", "emulated_atomics", "bounced_bytes", "adapter_atomics"];
        assert_eq!(names.map(|name| counters[1][&format!("remote.{name}")] > 0), expected, "{wiring:?}, {emulation:?}");
        assert_eq!(
            counters[1]["remote.adapter_flushes"] + counters[1]["remote.emulated_flushes"],
            0,
            "unlocking is enough"
        );
    }
}
