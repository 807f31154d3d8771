//! Deaths and checkpoints, on every fabric.

use ironrail_suite::{Fabric, Job};

#[test]
fn no_call_waits_for_the_dead() {
    let outcome = Job::ranks(4).env("IRONRAIL_SURVIVE", "1").c("survival");
    assert_eq!((outcome.code(), outcome.stdout().matches("passed").count()), (0, 3), "{outcome}");
    assert!(outcome.stderr().contains("was killed by signal 9 (SIGKILL); the job goes on"), "{outcome}");
    assert!(
        outcome.counter(1, &format!("{}.messages", Fabric::current().channel())) > 0
            || Fabric::current() == Fabric::Hosts
    );
}

#[test]
fn a_job_resumes_with_its_messages_and_windows() {
    let job = Job::ranks(2);
    let job = if Fabric::current() == Fabric::Iwarp { job.env("USES_RDMA_CM", "1") } else { job };
    let outcome = job.c("checkpoint").passed();
    assert_eq!(outcome.counter(1, "checkpoint.resumes"), 2);
}
