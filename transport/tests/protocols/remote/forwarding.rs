//! Origins that cannot give an atomic to the owner's adapter, beside those that can.

use ironrail_bootstrap::settings::Emulation;
use ironrail_transport::remote::{Atomic, Order};
use ironrail_transport::strict::Network;

use super::desk::buffer;
use super::{at_desks, scenarios, settings};
use crate::harness::Wiring;

/// The strict fabric loses an update that the owner's CPU makes during one of its adapter's.
#[test]
fn both_kinds_of_origin_exclude_each_other() {
    for seed in 0..16 {
        let (network, wiring) = (Network::new(seed), [Wiring::Rc, Wiring::Mixed][seed as usize % 2]);
        [1, 3].into_iter().for_each(|rank| network.deny_atomics(rank));
        let counters = at_desks(wiring, 4, &settings(Emulation::None), &network, |desk| {
            scenarios::counting(desk, 10, [3, 2100][seed as usize / 2 % 2]);
        });
        let count = |rank: usize, name| counters[rank][&format!("remote.{name}_atomics")];
        assert_eq!(count(0, "forwarded"), count(1, "emulated") + count(3, "emulated"));
        assert_eq!([0, 1, 2, 3].map(|rank| count(rank, "adapter") > 0), [true, false, true, false]);
    }
}

#[test]
fn a_forwarded_release_passes_nothing() {
    for seed in 0..12 {
        let network = Network::new(seed);
        network.deny_atomics(1);
        let counters = at_desks(Wiring::Rc, 3, &settings(Emulation::None), &network, |desk| {
            [8, 9000, 70_000].into_iter().for_each(|len| scenarios::releases(desk, len));
        });
        assert_eq!(counters[2]["remote.forwarded_atomics"], 3);
    }
}

#[test]
fn the_owners_cpu_takes_over_from_an_adapter_that_has_stopped() {
    for seed in 0..12 {
        let network = Network::new(seed);
        network.deny_atomics(1);
        let counters = at_desks(Wiring::Mixed, 3, &settings(Emulation::None), &network, |desk| {
            let mut word = [0u64];
            let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut word)));
            let add = || desk.atomic(exposures.targets[0], 0, Atomic::FetchAdd(1), Order::Relaxed).unwrap();
            assert!(desk.rank != 1 || add() == 0);
            desk.gather(0u8);
            desk.meet();
            if desk.rank == 0 {
                network.fail_adapter(0);
                desk.until(|clerk| clerk.failed.contains(&ironrail_transport::PeerId(0)).then_some(()));
            }
            desk.meet();
            assert!(desk.rank != 1 || add() == 1);
            desk.meet();
            assert!(desk.rank != 0 || word == [2]);
        });
        assert_eq!(counters[0]["remote.forwarded_atomics"], 1);
    }
}
