//! Scarce buffers and locked memory.

use ironrail_bootstrap::Settings;

use super::for_seeds;
use super::world::World;
use crate::channel::board::Board;
use crate::channel::rc::memory::page_size;
use crate::channel::rc::{Access, Rc};
use crate::channel::{Acceptance, Urgency};
use crate::fabric::strict::Network;

/// Room for the smallest pools and no more.
fn cramped(seed: u64, size: u32) -> World {
    let network = Network::new(seed);
    network.limit_locked_memory(14 * 4096 + 2 * page_size());
    World { naps: seed > 1, ..World::on(network, seed, size, &Settings::default()) }
}

#[test]
fn the_smallest_pools_carry_an_all_to_all_without_deadlock() {
    for_seeds(20, |seed| {
        let mut world = cramped(seed, 8);
        for (from, to) in (0..64).map(|pair| (pair / 8, pair % 8)).filter(|(from, to)| from != to) {
            world.queue_mixed(from, to, 40);
        }
        world.settle();
        assert_eq!(world.total("rc.rings"), 0);
        assert!(world.total("rc.loans") > 0);
    });
}

#[test]
fn peers_that_leave_to_compute_keep_no_others_out() {
    for_seeds(20, |seed| {
        let mut world = cramped(seed, 12);
        for from in 1..12 {
            world.queue_mixed(from, 0, 40);
            world.run_some(|rank| rank == 0 || rank == from as usize, |world| world.ranks[0].received(from) == 40);
        }
    });
}

#[test]
fn a_loan_that_is_not_used_comes_back() {
    for_seeds(6, |seed| {
        let mut world = cramped(seed, 9);
        for from in 1..8 {
            assert_eq!(world.ranks[from].try_send(0, 8, Urgency::Now), Acceptance::Refused);
        }
        world.run_until(|world| world.ranks[0].counter("rc.loans") >= 3);
        world.queue_mixed(8, 0, 10);
        world.deliver_all();
    });
}

#[test]
fn a_buffer_that_cannot_be_locked_is_refused_and_one_that_was_dropped_is_not_charged() {
    let network = Network::new(0);
    network.limit_locked_memory(1 << 20);
    let world = World::on(network, 0, 1, &Settings::default());
    let mut buffer = vec![0u8; 600 << 10];
    let mut register = || world.ranks[0].register(&mut buffer, Access::Source);
    let first = register();
    assert!(first.is_some() && register().is_none());
    drop(first);
    assert!(register().is_some());
}

#[test]
fn too_low_a_limit_gives_one_error_with_the_limit_and_the_need() {
    let network = Network::new(0);
    network.limit_locked_memory(32 << 10);
    let error = Rc::open_strict(&Board::jobs(2)[0], &Settings::default(), &network).err().unwrap();
    let need = (13 * 4096usize).next_multiple_of(page_size()) + page_size();
    for part in ["RLIMIT_MEMLOCK) is 32 KiB", &format!("needs {} KiB", need / 1024), "ulimit -l"] {
        assert!(error.contains(part), "{error}");
    }
}
