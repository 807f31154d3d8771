//! The channel on the strict fabric. All ranks run on one thread, in an order that the seed decides.

mod failover;
mod failure;
mod resources;
mod sleep;
mod traffic;
mod world;

/// Runs a test for each of `count` seeds, or of `TEST_SEEDS`, and names the one that fails.
fn for_seeds(count: u64, mut test: impl FnMut(u64)) {
    for seed in 0..std::env::var("TEST_SEEDS").map_or(count, |seeds| seeds.parse().unwrap()) {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(seed)));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}
