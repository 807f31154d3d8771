//! Remote access, on every wiring and with each degree of emulation.

mod desk;
mod failures;
mod neighbours;
mod scenarios;
mod services;

use std::collections::BTreeMap;

use ironrail_bootstrap::Settings;
use ironrail_bootstrap::settings::Emulation;
use ironrail_transport::strict::Network;

use self::desk::Desk;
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
        (Wiring::Mixed, Emulation::None, seeds),
        (Wiring::Mixed, Emulation::Atomics, seeds.div_ceil(3)),
        (Wiring::Rc, Emulation::All, seeds.div_ceil(3)),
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
