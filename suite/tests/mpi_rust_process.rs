//! What a Rust rank does to its process and its job: how it fails, what it prints, and what it allocates.

use ironrail::{Any, Communicator, Result, SendMode};
use ironrail_suite::{Job, Outcome, ranks};

#[track_caller]
fn assert_ended(outcome: &Outcome, code: i32, words: &str) {
    assert!(outcome.code() == code && outcome.stderr().contains(words), "expected {code} and {words:?}: {outcome}");
}

/// Rank 1 does `failure`, while rank 0 waits for a message that never comes.
fn strand(failure: fn(&Communicator)) -> Outcome {
    Job::ranks(2).rust(|world| match world.rank() {
        0 => _ = world.probe(Any, 99),
        _ => failure(world),
    })
}

#[test]
fn a_panic_in_one_rank_ends_the_job() {
    assert_ended(&strand(|_| panic!("out of tea")), 101, "out of tea");
}

#[test]
fn abort_ends_the_job_with_its_code() {
    assert_ended(&strand(|world| world.abort(17, "the mesh is torn")), 17, "rank 1: the mesh is torn");
}

#[test]
fn a_panic_in_a_reduction_ends_the_job_even_if_it_would_be_caught() {
    let outcome = Job::ranks(2).rust(|world| {
        let reduce = || world.all_reduce_value(1, |_: i32, _: i32| -> i32 { panic!("does not add up") });
        let _caught = std::panic::catch_unwind(std::panic::AssertUnwindSafe(reduce));
    });
    assert_ended(&outcome, 101, "a reduction's operation panicked: does not add up");
}

#[test]
fn a_failed_scope_whose_send_is_never_received_ends_the_job() {
    let outcome = strand(|world| {
        let _never_returned = world.scope(|scope| {
            scope.send_with(&1, 0, 0, SendMode::Synchronous)?;
            world.send(&1, 5, 0)
        });
    });
    assert_ended(&outcome, 1, "destination rank 5 does not exist");
    assert_ended(&outcome, 1, "1 of the scope's operations had not finished");
}

#[test]
fn a_misspelt_setting_is_named_once() {
    let outcome = Job::ranks(2).env("IRONRAIL_STAST", "1").rust(|world| world.barrier().unwrap()).success();
    assert_eq!(outcome.stderr().matches("IRONRAIL_STAST is not a setting").count(), 1, "{outcome}");
}

#[test]
fn small_messages_do_not_allocate() {
    const ROUNDS: u64 = 200;
    ranks(2, |world| {
        let other = 1 - world.rank();
        let round = |owned: Vec<u64>| -> Result<Vec<u64>> {
            let mut word = 0u64;
            let request = world.start_receive(owned, other, 1)?;
            world.scope(|scope| {
                scope.receive(&mut word, other, 0)?;
                scope.send(&1u64, other, 0).map(drop)
            })?;
            world.send(&word, other, 1)?;
            world.send_receive(&1u64, other, 2, &mut word, other, 2)?;
            assert_eq!(world.all_reduce_value(word, ironrail::op::Sum)?, 2);
            Ok(request.wait()?.0)
        };
        let allocations = || {
            let owned = vec![0];
            let rounds = || assert_eq!((0..ROUNDS).try_fold(owned, |owned, _| round(owned)).unwrap(), [1]);
            allocation_counter::measure(rounds).count_total
        };
        assert!(allocations() > 0, "the first rounds fill the pools, which shows that the counter counts");
        // A pool may still grow now and then, as the ranks' timing changes.
        let later = allocations();
        assert!(later < ROUNDS / 10, "{later} allocations in {ROUNDS} rounds");
    });
}
