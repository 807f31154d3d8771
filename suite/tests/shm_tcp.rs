//! What a job on one host opens to the network, and the `tcp` channel on loopback when it is asked for.

use ironrail_suite::{Job, Outcome};

fn conditions(job: Job, arguments: &str) -> Outcome {
    arguments.split(' ').fold(job, Job::arg).c("tcp_conditions")
}

fn on_tcp() -> Job {
    Job::ranks(2).env("IRONRAIL_CHANNELS", "tcp")
}

#[test]
fn a_job_on_one_host_opens_no_port_unless_it_is_told_to_and_then_only_on_loopback() {
    let outcome = conditions(Job::ranks(2).env("IRONRAIL_CHANNELS", ""), "sockets");
    assert!(outcome.code() == 0 && outcome.stdout().is_empty(), "{outcome}");

    let outcome = conditions(on_tcp(), "sockets").success();
    let loopback = format!("socket tcp {:08X} ", u32::from_ne_bytes([127, 0, 0, 1]));
    assert!(outcome.stdout().lines().all(|line| line.starts_with(&loopback)), "{outcome}");
    assert_eq!(outcome.stdout().matches(" 0A\n").count(), 2, "each rank should listen once: {outcome}");
}

#[test]
fn a_rank_with_no_descriptor_left_raises_its_limit_or_says_how_to() {
    for rank in 0..2 {
        conditions(on_tcp(), &format!("files {rank} soft")).success();
    }
    let outcome = conditions(on_tcp(), "files 1 hard");
    let says = |rank, what| outcome.stdout().lines().any(|line| line.starts_with(rank) && line.contains(what));
    assert!(
        says("rank 1", "100 files open") && says("rank 1", "ulimit -n") && says("rank 0", "open files"),
        "{outcome}"
    );
}

#[test]
fn a_peer_that_leaves_its_window_full_for_longer_than_the_time_out_has_not_failed() {
    conditions(on_tcp().env("IRONRAIL_TCP_TIMEOUT", "5").env("IRONRAIL_HELPER", "0"), "full 8").success();
}
