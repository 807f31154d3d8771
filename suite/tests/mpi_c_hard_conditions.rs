//! Awkward memory, restricted processes and a flood of messages.

use ironrail_suite::{Fabric, Job};

/// Without the direct reads, a stale registration could not show.
#[test]
fn remapped_read_only_and_forked_memory_is_sent_right() {
    let outcome = Job::ranks(2).c("hard_conditions").passed();
    let moved = if Fabric::current().copies_in_place() { "rendezvous.read_bytes" } else { "rendezvous.streamed_bytes" };
    outcome.assert_counted(&["rendezvous.messages", moved]);
}

#[test]
fn a_sandbox_may_deny_access_to_other_processes() {
    let job = Job::ranks(2).on_one_host().env("IRONRAIL_CHANNELS", "shm");
    let outcome = job.arg("sandbox").c("hard_conditions").passed();
    assert!(outcome.total("rendezvous.read_bytes") == 0 && outcome.total("rendezvous.streamed_bytes") > 0, "{outcome}");
}

#[test]
fn a_low_limit_on_locked_memory_works_or_is_explained() {
    for limit in [64 << 10, 8 << 20] {
        let job = Job::ranks(2).env("IRONRAIL_CHANNELS", Fabric::current().channel());
        let outcome = job.arg("memlock").arg(limit.to_string()).c("hard_conditions");
        if outcome.code() == 0 || limit == 8 << 20 {
            outcome.passed();
            continue;
        }
        let explains = |line: &str| line.contains("RLIMIT_MEMLOCK") && line.contains("64 KiB") && line.contains("need");
        assert!(outcome.stderr().lines().any(explains), "{outcome}");
    }
}

/// The flood is 16 times the limit, so only a sender that was held back can pass.
#[test]
fn a_flood_of_unexpected_messages_takes_bounded_memory() {
    const LIMIT: u64 = 2 << 20;
    let job = Job::ranks(2).env("IRONRAIL_UNEXPECTED_LIMIT", LIMIT.to_string());
    let outcome = job.arg((16 * LIMIT / 4096).to_string()).c("flood").passed();
    let peak = outcome.counter(0, "unexpected.peak_bytes");
    assert!((LIMIT / 8..=2 * LIMIT).contains(&peak), "{outcome}");
    let growth = outcome.stdout().lines().find_map(|line| line.strip_prefix("grew by ")?.strip_suffix(" KiB"));
    assert!(growth.unwrap().parse::<u64>().unwrap() * 1024 <= 8 * LIMIT, "{outcome}");
}
