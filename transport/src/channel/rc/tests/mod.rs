//! The channel on the strict fabric. All ranks run on one thread, in an order that the seed decides.

mod failure;
mod resources;
mod sleep;
mod traffic;
mod world;

/// Runs a test for each of `count` seeds, and names the one that fails.
fn for_seeds(count: u64, test: impl Fn(u64)) {
    for seed in 0..count {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(seed)));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}
