//! Jobs that lose ranks, hang, or disagree.

use std::process::{Command, Stdio};

use ironrail::op::Sum;
use ironrail::{Any, ErrorClass};
use ironrail_suite::{Job, c_program, prefix};

const CYCLE: &str = "deadlock: each waits for the next in rank 0 -> rank 1 -> rank 2 -> rank 0";

#[test]
fn the_solver_loses_a_rank_and_finishes() {
    let outcome = Job::ranks(4).options(["--survive"]).arg("20").c("example_solver");
    assert_eq!((outcome.code(), outcome.stdout()), (0, "1000 of 1000 unknowns are right, on 3 ranks\n"), "{outcome}");

    let outcome = Job::ranks(4).arg("20").c("example_solver");
    assert_eq!((outcome.code(), outcome.stdout()), (137, ""), "{outcome}");
    assert!(outcome.stderr().contains("mpiexec: rank 3 on "), "{outcome}");
    assert!(Job::ranks(3).c("example_solver").success().stdout().contains("1000 of 1000"));
}

#[test]
fn chaos() {
    let mut deaths = 0;
    for (seed, channel) in (1..=8).zip(["shm", "tcp"].into_iter().cycle()) {
        let job = Job::ranks(5).env("IRONRAIL_CHANNELS", channel).options(["--survive", "--timeout", "100"]);
        let outcome = job.arg(seed.to_string()).arg("40").c("chaos");
        assert!(outcome.code() == 0 && outcome.stdout().contains("passed"), "{outcome}");
        deaths += outcome.stderr().matches("the job goes on").count();
    }
    assert!(deaths > 0);
}

#[test]
fn rust_survives() {
    let outcome = Job::ranks(3).options(["--survive"]).rust(|world| {
        let mut word = 0;
        let posted = world.start_receive(vec![0u8; 4], Any, 1).unwrap();
        assert_eq!(world.agree(!(1 << world.rank())).unwrap(), !7);
        if world.rank() == 1 {
            Command::new("kill").args(["-KILL", &std::process::id().to_string()]).status().unwrap();
        }
        assert_eq!(posted.wait().unwrap_err().class(), ErrorClass::ProcFailed);
        assert_eq!(world.receive(&mut word, 1, 0).unwrap_err().class(), ErrorClass::ProcFailed);
        assert_eq!((world.failed().size(), world.acknowledge_failed(9)), (1, 1));
        world.agree(0).unwrap();
        world.revoke().unwrap();
        assert!(world.is_revoked());
        assert_eq!(world.shrink().unwrap().all_reduce_value(world.rank(), Sum).unwrap(), 2);
        println!("survived");
    });
    assert_eq!((outcome.code(), outcome.stdout().matches("survived").count()), (0, 2), "{outcome}");
}

#[test]
fn a_time_limit_reports_the_cycle() {
    let outcome = Job::ranks(4).options(["--timeout", "3"]).arg("deadlock").c("mistakes");
    assert_eq!(outcome.code(), 124);
    for line in [
        "waits in MPI_Recv",
        "a receive from rank 1 with tag 7, on MPI_COMM_WORLD",
        "unmatched: 4 bytes from rank 1 with tag 8, on MPI_COMM_WORLD",
        "the lock of rank 0 in ledger, held by rank 2",
        "a collective on MPI_COMM_WORLD, which lacks ranks 0-1, 3",
        "a receive from any rank with tag 9",
        CYCLE,
    ] {
        assert!(outcome.stderr().contains(line), "{line}: {outcome}");
    }
}

#[test]
fn status_reports_on_a_live_job() {
    let mut job = Command::new(prefix().join("bin/mpiexec"));
    job.args(["-n", "3", "--timeout", "100"]).arg(c_program("mistakes")).arg("deadlock");
    let mut job = job.stderr(Stdio::null()).spawn().unwrap();
    let pid = job.id().to_string();
    let status = || Command::new(prefix().join("bin/ironrail")).args(["status", &pid]).output().unwrap();
    while !String::from_utf8_lossy(&status().stdout).contains(CYCLE) {
        assert!(job.try_wait().unwrap().is_none(), "no report had the cycle");
    }
    job.kill().and_then(|()| job.wait()).unwrap();
    assert!(String::from_utf8_lossy(&status().stderr).contains("is no mpiexec of yours"));
}

#[test]
fn checking_catches_disagreements_and_lets_right_programs_pass() {
    let checked = |ranks| Job::ranks(ranks).env("IRONRAIL_CHECK", "1");
    checked(3).arg("disagree").c("mistakes").passed();
    let outcome = checked(2).arg("non-blocking").c("mistakes");
    assert!(outcome.code() != 0 && outcome.stderr().contains("is 0 on rank 0, and 1 on rank 1"), "{outcome}");
    for name in
        ["point_to_point", "collectives", "collective_forms", "communicators", "derived_collectives", "requests"]
    {
        checked(3).c(name).passed();
    }
}
