//! `ironrail bench` between two guests.

use ironrail_suite::{Job, prefix};

#[test]
fn names_both_hosts_and_the_channel_between_them() {
    let job = Job::ranks(2).options(["--host", "node1,node2"]).arg("bench").arg("--sizes=8,256K").arg("--time=0");
    let outcome = job.program(prefix().join("bin/ironrail"));
    assert!(outcome.code() == 0 && outcome.stdout().contains("over rc, 2 ranks on node1 and node2"), "{outcome}");
    assert!(outcome.counter(1, "rendezvous.read_bytes") >= 256 << 10, "{outcome}");
}
