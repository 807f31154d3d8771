//! One-sided communication from C. The counters show which way the locks and the bytes went.

use ironrail_suite::{Job, Outcome};

/// Runs a program, and sees that every rank reached its end.
#[track_caller]
fn passes(job: Job, ranks: usize, name: &str) -> Outcome {
    let outcome = job.c(name).success();
    assert_eq!(outcome.stdout().matches(" passed\n").count(), ranks, "{outcome}");
    outcome
}

fn is_on_rc() -> bool {
    std::env::var("SUITE_CHANNELS").is_ok_and(|channels| channels == "rc")
}

#[track_caller]
fn assert_counted(outcome: &Outcome, counters: &[&str]) {
    for counter in counters {
        assert!(outcome.total(counter) > 0, "{counter} is 0: {outcome}");
    }
}

#[test]
fn every_operation_in_every_epoch_on_every_flavour() {
    passes(Job::ranks(1), 1, "rma");
    let ranks = if is_on_rc() { 2 } else { 3 };
    let outcome = passes(Job::ranks(ranks), ranks as usize, "rma");
    match is_on_rc() {
        true => assert_counted(&outcome, &["remote.bounced_bytes", "remote.zero_copy_bytes", "lock.adapter_atomics"]),
        false => assert_counted(&outcome, &["shm.window_written_bytes", "shm.window_read_bytes"]),
    }
}

#[test]
fn the_same_where_the_channel_can_only_send() {
    let outcome = passes(Job::ranks(2).env("IRONRAIL_RMA_EMULATE", "all"), 2, "rma");
    assert_counted(&outcome, &["remote.emulated_bytes"]);
}

#[test]
fn properties_hints_and_attributes() {
    passes(Job::ranks(1), 1, "window_objects");
    passes(Job::ranks(3), 3, "window_objects");
}

#[test]
fn errors_touch_no_memory_and_creation_fails_on_every_rank() {
    passes(Job::ranks(1), 1, "rma_errors");
    passes(Job::ranks(3), 3, "rma_errors");
}

#[test]
fn contention_gives_exact_totals() {
    let outcome = passes(Job::ranks(4).arg(if is_on_rc() { "8" } else { "300" }), 4, "rma_contention");
    assert_counted(&outcome, if is_on_rc() { &["lock.adapter_atomics", "lock.waits"] } else { &["lock.waits"] });
}

#[test]
fn every_operation_completes_while_the_target_computes() {
    passes(Job::ranks(2), 2, "rma_absent_target");
}

#[test]
fn lock_put_get_and_unlock_complete_while_the_target_is_stopped() {
    let outcome = passes(Job::ranks(2).arg("stopped"), 2, "rma_absent_target");
    if is_on_rc() {
        assert!(outcome.counter(1, "lock.adapter_atomics") > 0, "{outcome}");
    }
}
