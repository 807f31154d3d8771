//! Jobs over two guests, started through `mpiexec --host`.

use ironrail_suite::Job;

#[test]
fn one_job_uses_shm_within_a_host_and_rc_between_hosts() {
    let outcome = Job::ranks(4).arg("300000").c("verified_traffic").success();
    let mut lines: Vec<_> = outcome.stdout().lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["rank 0 of 4 on node1", "rank 1 of 4 on node1", "rank 2 of 4 on node2", "rank 3 of 4 on node2"]);
    for rank in 0..4 {
        // The small messages alone: to one neighbour, and to two ranks on the other host.
        assert!(outcome.counter(rank, "shm.bytes") >= 32_000, "{outcome}");
        assert!(outcome.counter(rank, "rc.bytes") >= 2 * 32_000, "{outcome}");
    }
    assert!(outcome.total("rc.reads") > 0, "{outcome}");
}

#[test]
fn input_output_and_exit_status_cross_hosts() {
    let mut random = fastrand::Rng::with_seed(2);
    let input: Vec<u8> = (0..100_001).map(|_| random.u8(..)).collect();
    let printed: String = input.iter().map(|byte| format!("{byte:02x}")).chain(["\n".into()]).collect();
    // First the input goes to the other host, then the output and the status come from it.
    for (first, last) in [("node2", "node1"), ("node1", "node2")] {
        let job = Job::ranks(2).options(["--host", &format!("{first},{last}")]);
        let outcome = job.stdin(input.clone()).arg("37").c("relay_input");
        assert_eq!(outcome.code(), 37, "{}", outcome.stderr());
        assert!(outcome.stdout() == printed, "{} bytes were printed, not {}", outcome.stdout().len(), printed.len());
        assert!(outcome.stderr().contains(&format!("relayed to {last}\n")), "{}", outcome.stderr());
    }
}

#[test]
fn local_and_remote_origins_contend_for_one_window() {
    let job = Job::ranks(4);
    let outcome = job.arg("8").c("rma_contention").passed();
    // Rank 0 holds the lock word. Rank 1 is its neighbour, and the others are not.
    assert!(outcome.counter(1, "lock.cpu_atomics") > 0, "{outcome}");
    for rank in [2, 3] {
        assert!(outcome.counter(rank, "lock.adapter_atomics") > 0, "{outcome}");
        assert!(outcome.counter(rank, "accumulate.packets") > 0, "{outcome}");
    }
    assert!(outcome.total("lock.moves_to_adapter") > 0 && outcome.total("lock.moves_to_cpus") > 0, "{outcome}");
}

#[test]
fn windows_span_hosts() {
    for program in ["rma", "rma_errors", "rma_absent_target"] {
        Job::ranks(3).c(program).passed();
    }
}
