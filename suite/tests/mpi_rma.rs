//! One-sided communication from C. The counters show which way the locks and the bytes went.

use ironrail_suite::{Fabric, Job};

#[test]
fn every_operation_in_every_epoch_on_every_flavour() {
    Job::ranks(1).c("rma").passed();
    let fabric = Fabric::current();
    let ranks = if fabric.is_slow() && fabric != Fabric::Hosts { 2 } else { 3 };
    Job::ranks(ranks).c("rma").passed().assert_counted(fabric.one_sided_counters());
}

#[test]
fn the_same_where_the_channel_can_only_send() {
    let outcome = Job::ranks(2).env("IRONRAIL_RMA_EMULATE", "all").c("rma").passed();
    outcome.assert_counted(&["remote.emulated_bytes"]);
}

#[test]
fn properties_hints_and_attributes() {
    Job::ranks(1).c("window_objects").passed();
    Job::ranks(3).c("window_objects").passed();
}

#[test]
fn errors_touch_no_memory_and_creation_fails_on_every_rank() {
    Job::ranks(1).c("rma_errors").passed();
    Job::ranks(3).c("rma_errors").passed();
}

#[test]
fn contention_gives_exact_totals() {
    let fabric = Fabric::current();
    let outcome = Job::ranks(4).arg(if fabric.is_slow() { "8" } else { "300" }).c("rma_contention").passed();
    outcome.assert_counted(if fabric.has_atomics() {
        &["lock.adapter_atomics", "lock.waits"]
    } else {
        &["lock.waits"]
    });
}

#[test]
fn every_operation_completes_while_the_target_computes() {
    Job::ranks(2).c("rma_absent_target").passed();
}

/// Where locks need the target's helper, they complete once it runs again.
#[test]
fn lock_put_get_and_unlock_complete_though_the_target_is_stopped() {
    let fabric = Fabric::current();
    let job = Job::ranks(2).on_one_host().env("IRONRAIL_CHANNELS", fabric.channel());
    if fabric.has_atomics() {
        let outcome = job.arg("stopped").c("rma_absent_target").passed();
        assert!(outcome.counter(1, "lock.adapter_atomics") > 0, "{outcome}");
    } else {
        job.arg(if fabric == Fabric::Shm { "stopped" } else { "paused" }).c("rma_absent_target").passed();
    }
}
