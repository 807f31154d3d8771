//! Transfers finish while ranks compute, and the thread that sees to it is a good guest.

use std::thread;

use ironrail_suite::{Fabric, Job, Outcome};

/// Milliseconds that only a transfer which never moves can exceed.
const PATIENCE: u32 = 60_000;

/// Runs these checks of `suite/c/helper.c`.
#[track_caller]
fn run(job: Job, patience: u32, checks: &[&str]) -> Outcome {
    let meeting_place = tempfile::NamedTempFile::new().unwrap();
    checks.iter().fold(job.arg(meeting_place.path()).arg(patience.to_string()), Job::arg).c("helper")
}

#[track_caller]
fn passed(job: Job, checks: &[&str]) -> Outcome {
    run(job, PATIENCE, checks).passed()
}

/// The first transfer is the first contact, so on `rc` the helper also makes the connection.
#[test]
fn transfers_end_while_either_side_or_both_compute() {
    let rendezvous: &[_] = match Fabric::current() {
        fabric if fabric.has_rdma() => &[("read", "rendezvous.read_bytes"), ("write", "rendezvous.written_bytes")],
        // Shared memory has one rendezvous, in which both sides copy.
        Fabric::Shm => &[("read", "rendezvous.read_bytes")],
        _ => &[("read", "rendezvous.streamed_bytes")],
    };
    for (rendezvous, moved) in rendezvous {
        let outcome = passed(Job::ranks(2).env("IRONRAIL_RENDEZVOUS", rendezvous), &["both", "receiver", "sender"]);
        assert!(outcome.counter(1, "helper.turns") > 0 && outcome.total(moved) > 0, "{outcome}");
    }
}

#[test]
fn without_the_helper_they_stall() {
    for computing in ["receiver", "both"] {
        let outcome = run(Job::ranks(2).env("IRONRAIL_HELPER", "0"), 300, &[computing]);
        assert!(outcome.code() == 1 && outcome.stderr().contains("stalled: 1 x 300001 bytes"), "{outcome}");
    }
}

#[test]
fn traffic_that_needs_no_help_wakes_nobody() {
    let outcome = passed(Job::ranks(2), &["no-help", "ordinary"]);
    outcome.assert_counted(&["rendezvous.messages"]);
    // Where the library itself repairs losses, the helper must always listen, and looks in on a timer.
    let always_listens = matches!(Fabric::current(), Fabric::Ud | Fabric::Rails);
    assert!(always_listens || outcome.total("helper.wakeups") == 0, "{outcome}");
}

#[test]
fn the_helper_takes_no_signal_and_survives_forks() {
    let outcome = passed(Job::ranks(2), &["signals", "forks"]);
    assert!(outcome.counter(1, "helper.turns") > 0, "{outcome}");
}

fn may_use_real_time() -> bool {
    // SAFETY: the call reads its parameter, and changes only this short-lived thread.
    let attempt = || unsafe { libc::sched_setscheduler(0, libc::SCHED_RR, &libc::sched_param { sched_priority: 1 }) };
    thread::spawn(attempt).join().unwrap() == 0
}

/// In the guest it is always allowed.
#[test]
fn round_robin_works_where_it_is_allowed_and_is_explained_where_not() {
    let job = Job::ranks(2).env("IRONRAIL_HELPER_POLICY", "round-robin");
    let outcome = run(job.clone(), PATIENCE, &["unprivileged"]);
    let explains = |line: &str| line.contains("IRONRAIL_HELPER_POLICY=round-robin") && line.contains("ulimit -r");
    assert!(outcome.code() != 0 && outcome.stderr().lines().any(explains), "{outcome}");
    if may_use_real_time() {
        let outcome = passed(job, &["round-robin", "both"]);
        assert!(outcome.counter(1, "helper.turns") > 0, "{outcome}");
    }
}
