//! Two guests whose links go down in the middle of a job.

use ironrail_suite::{HostChange, Job};

#[test]
fn each_link_goes_down_and_returns_and_nothing_is_lost() {
    let _links = HostChange::new("true", "ip link set eth0 up && ip link set eth1 up");
    let mut job = Job::ranks(2).env("IRONRAIL_DEVICES", "rxe0,rxe1");
    for link in ["eth0", "eth1"] {
        job = job.arg(link).arg(format!("ip link set {link} down")).arg(format!("ip link set {link} up"));
    }
    let outcome = job.c("rail_failure").passed();
    for rank in 0..2 {
        assert!(outcome.counter(rank, "rc.failovers") >= 2 && outcome.counter(rank, "rc.returns") >= 2, "{outcome}");
        for device in ["rxe0", "rxe1"] {
            let warning = format!("warning: rank {rank} avoids {device} ");
            assert_eq!(outcome.stderr().matches(&warning).count(), 1, "{outcome}");
        }
    }
}
