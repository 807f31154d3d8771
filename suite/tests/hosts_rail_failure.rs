//! Two guests whose links go down in the middle of a job.

use std::process::Command;

use ironrail_suite::Job;

/// Brings both hosts' links up, however the test ends.
struct Links;

impl Drop for Links {
    fn drop(&mut self) {
        let up = "ip link set eth0 up && ip link set eth1 up";
        let statuses =
            [Command::new("sh").args(["-c", up]).status(), Command::new("/job/rsh").args(["node2", up]).status()];
        assert!(statuses.into_iter().all(|status| status.is_ok_and(|status| status.success())));
    }
}

#[test]
fn each_link_goes_down_and_returns_and_nothing_is_lost() {
    let _links = Links;
    let mut job = Job::ranks(2).options(["--host", "node1,node2"]).env("IRONRAIL_DEVICES", "rxe0,rxe1");
    for link in ["eth0", "eth1"] {
        job = job.arg(link).arg(format!("ip link set {link} down")).arg(format!("ip link set {link} up"));
    }
    let outcome = job.c("rail_failure").success();
    assert_eq!(outcome.stdout().matches(" passed\n").count(), 2, "{outcome}");
    for rank in 0..2 {
        assert!(outcome.counter(rank, "rc.failovers") >= 2 && outcome.counter(rank, "rc.returns") >= 2, "{outcome}");
        for device in ["rxe0", "rxe1"] {
            let warning = format!("warning: rank {rank} avoids {device} ");
            assert_eq!(outcome.stderr().matches(&warning).count(), 1, "{outcome}");
        }
    }
}
