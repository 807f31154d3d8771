//! The channel on the strict fabric. All ranks run on one thread, in an order that the seed decides.

mod failover;
mod failure;
mod resources;
mod sleep;
mod traffic;
mod world;

use crate::fabric::strict::Network;

/// Seeds from here on stand for iWARP networks.
const IWARP: u64 = 6_000_000;

fn network(seed: u64) -> Network {
    if seed < IWARP { Network::new(seed) } else { Network::iwarp(seed) }
}

/// Runs a test for each of `count` seeds, or of `TEST_SEEDS`, and for half as many on iWARP.
fn for_seeds(count: u64, test: impl FnMut(u64)) {
    run_seeds((0..wanted(count)).chain(IWARP..IWARP + wanted(count).div_ceil(2)), test);
}

/// The same without iWARP.
fn for_roce_seeds(count: u64, test: impl FnMut(u64)) {
    run_seeds(0..wanted(count), test);
}

fn wanted(usual: u64) -> u64 {
    std::env::var("TEST_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}

/// Names the seed that fails.
fn run_seeds(seeds: impl Iterator<Item = u64>, mut test: impl FnMut(u64)) {
    for seed in seeds {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(seed)));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}
