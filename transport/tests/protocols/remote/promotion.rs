//! Remote access while its origins move from `ud` to `rc`, and when there is no connection for them.

use ironrail_transport::remote::{Atomic, Order};
use ironrail_transport::strict::Network;

use super::desk::{Desk, buffer, span};
use super::{at_desks, scenarios};
use crate::harness::Wiring;
use crate::promotion::{promoting, seeds};

/// Adds to the next rank's word, many at a time and in order, until every rank has so many promoted peers.
fn add_until_promoted(desk: &Desk, peers: u64) {
    let mut word = [0u64];
    let exposures = desk.expose(buffer(bytemuck::cast_slice_mut(&mut word)));
    let (target, mut sum) = (exposures.targets[((desk.rank + 1) % desk.size) as usize], 0..);
    while desk.gather(desk.counter("promotion.peers")).iter().any(|&promoted| promoted < peers) {
        let add = |port: &mut ironrail_transport::remote::Port<'_>, token| {
            port.atomic(target, target.handle.base(), Atomic::FetchAdd(1), Order::Relaxed, Some(token));
        };
        let tokens: Vec<_> = (0..100).map(|_| desk.start(add)).collect();
        tokens.into_iter().for_each(|token| assert_eq!(desk.finish(token).ok(), sum.next()));
    }
}

#[test]
fn atomics_keep_their_order_across_the_switch_and_puts_are_then_not_copied() {
    for seed in seeds(10) {
        at_desks(Wiring::Rc, 2, &promoting(4), &Network::new(seed), |desk| {
            add_until_promoted(desk, 1);
            assert!(desk.counter("remote.forwarded_atomics") > 0);
            let mut memory = vec![0; 100_000];
            let exposures = desk.expose(buffer(&mut memory));
            let target = exposures.targets[1 - desk.rank as usize];
            desk.put(target, span(target, 0, 100_000), buffer(&mut scenarios::bytes(1, 100_000))).unwrap();
            desk.flush(target).unwrap();
            desk.gather(0u8);
            assert!(memory == scenarios::bytes(1, 100_000));
            assert_eq!(
                ["remote.zero_copy_bytes", "remote.emulated_bytes"].map(|name| desk.counter(name)),
                [100_000, 0]
            );
        });
    }
}

#[test]
fn a_release_passes_nothing_across_the_switch() {
    for seed in seeds(10) {
        at_desks(Wiring::Rc, 2, &promoting(4), &Network::new(seed), |desk| {
            (0..seed * 5 % 32).for_each(|_| _ = desk.gather(0u8));
            while desk.gather(desk.counter("promotion.peers")).contains(&0) {
                [8, 9000, 70_000].into_iter().for_each(|len| scenarios::releases(desk, len));
            }
        });
    }
}

/// The owner has room for one of the origins, so there are both kinds to the end. Under `Mixed` one is its neighbour.
#[test]
fn a_lock_holds_across_the_switch_and_makes_no_connection_beyond_the_bound() {
    for seed in seeds(8) {
        let wiring = [Wiring::Rc, Wiring::Mixed][seed as usize % 2];
        let counters = at_desks(wiring, 4, &promoting(1), &Network::new(seed), |desk| {
            while desk.gather(desk.counter("promotion.peers"))[0] == 0 {
                scenarios::counting(desk, 10, [3, 2100][seed as usize / 2 % 2]);
            }
            scenarios::counting(desk, 4, 3);
        });
        // One of the owner's connections is to itself.
        assert_eq!(counters[0]["rc.connections"], 2);
        assert_eq!(counters[1..].iter().filter(|rank| rank["remote.adapter_atomics"] > 0).count(), 1);
        assert!(counters[1..].iter().all(|rank| rank["rc.connections"] <= 1));
    }
}
