//! How jobs end, and that nothing outlives them.

use std::os::unix::process::CommandExt;

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGUSR1};

use crate::sandbox::{Running, Sandbox, eventually, is_alive, kill, pids, run, status_field};

/// Starts a child, and a daemon in a session of its own, both deaf to signals. Prints the ids of all three.
const FAMILY: &str = r#"deaf="env --ignore-signal sleep 600"; $deaf & echo $$ $! $(setsid $deaf >/dev/null & echo $!)"#;

#[test]
fn a_failing_rank_ends_the_job_with_its_status() {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    run("mpiexec -n 3 ./rank 'is 1 && exit 7; exec sleep 600'").says_once(7, &["rank 1", &host, "code 7"]);
    run("ulimit -c 0; mpiexec -n 3 ./rank 'is 2 && kill -SEGV $$; exec sleep 600'")
        .says_once(139, &["rank 2", "SIGSEGV"]);
    run("mpiexec -n 4 false").says_once(1, &["code 1"]);
    run("trap '' CHLD; exec mpiexec sh -c 'exit 5'").says_once(5, &["code 5"]);
}

#[test]
fn a_rank_that_would_be_waited_for_ends_the_job() {
    run("mpiexec -n 3 ./rank 'init; is 1 || barrier'").says_once(1, &["rank 1", "without calling MPI_Finalize"]);
    run("mpiexec -n 3 ./rank 'is 2 && exit; init; barrier'").says_once(1, &["rank 2", "without calling MPI_Init"]);
    run("mpiexec ./rank 'tell nonsense; exec sleep 600'").says_once(1, &["rank 0", "nonsense"]);
}

#[test]
fn after_finalize_a_failure_lets_the_others_finish() {
    let outcome = run("mpiexec -n 2 ./rank 'init; barrier; finalize; is 1 && exit 4; sleep 1; echo results'");
    outcome.says_once(4, &["rank 1"]);
    assert_eq!(outcome.stdout, "results\n");
}

#[test]
fn last_words_come_before_the_verdict() {
    let outcome =
        run("mpiexec -n 2 ./rank 'init; is 1 && seq 50000 && tell cmd=abort exitcode=9; exec sleep 600' 2>&1");
    assert_eq!(outcome.code, 9);
    let (words, verdict) = outcome.stdout.split_once("mpiexec: rank 1").unwrap();
    assert!(words.lines().eq((1..=50000).map(|i| i.to_string())));
    assert!(verdict.ends_with("aborted the job with code 9\n"), "{verdict}");
    run("mpiexec ./rank 'init; tell cmd=abort exitcode=256; exit 0'").says_once(1, &["code 256"]);
}

#[test]
fn nothing_is_left_after_success_or_failure() {
    for (ending, code) in [("finalize", 0), ("is 0 && exit 3; trap \"\" TERM; wait", 3)] {
        let outcome = run(&format!("IRONRAIL_GRACE_SECONDS=0 mpiexec -n 2 ./rank '{FAMILY}; init; barrier; {ending}'"));
        assert_eq!(outcome.code, code, "{outcome:?}");
        assert_eq!(pids(&outcome.stdout).into_iter().map(is_alive).collect::<Vec<_>>(), [false; 6]);
    }
}

#[test]
fn nothing_is_left_when_the_launcher_or_its_whole_group_is_killed() {
    for (hosts, sign) in [("", 1), ("", -1), ("--host a,b", 1), ("--host a,b", -1)] {
        let sandbox = Sandbox::new();
        let line = format!("exec mpiexec -n 2 {hosts} ./rank '{FAMILY} $PPID; wait'");
        let mut job = Running::new(sandbox.command(&line).process_group(0));
        let family = job.read_pids(2);
        kill(sign * job.pid(), SIGKILL);
        eventually("the ranks, their children and their agents are gone", || !family.iter().copied().any(is_alive));
    }
}

#[test]
fn nothing_is_left_when_the_agent_is_killed() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start(&format!("exec mpiexec -n 2 ./rank '{FAMILY}; wait'"));
    let family = job.read_pids(2);
    kill(status_field(family[0], "PPid").unwrap().parse().unwrap(), SIGKILL);
    job.finish().says_once(1, &["lost ranks 0-1 on", "SIGKILL"]);
    assert!(!family.into_iter().any(is_alive));
}

#[test]
fn a_signal_that_kills_the_ranks_is_the_jobs_fate() {
    for (signal, code, name) in [(SIGTERM, 143, "SIGTERM"), (SIGHUP, 129, "SIGHUP"), (SIGINT, -SIGINT, "SIGINT")] {
        let sandbox = Sandbox::new();
        let mut job = sandbox.start("exec env --default-signal mpiexec -n 2 sh -c 'echo $$; exec sleep 600'");
        job.read_pids(2);
        job.signal(signal);
        job.finish().says_once(code, &[name]);
    }
}

#[test]
fn ranks_can_handle_signals() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start(
        r#"IRONRAIL_GRACE_SECONDS=600 exec nohup mpiexec -n 2 ./rank 'exec 2>/dev/null; trap "echo poked" USR1
            trap "is 1 && sleep 1 && echo saved; exit 6" TERM; echo $$; while :; do sleep 0.05; done'"#,
    );
    job.read_pids(2);
    job.signal(SIGHUP);
    job.signal(SIGUSR1);
    assert_eq!([job.read_until(b'\n'), job.read_until(b'\n')], ["poked\n"; 2]);
    job.signal(SIGTERM);
    let outcome = job.finish();
    outcome.says_once(6, &["code 6"]);
    assert_eq!(outcome.stdout, "saved\n");
}

#[test]
fn a_program_can_save_its_work_after_its_wrapper_has_died() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start(
        r#"IRONRAIL_GRACE_SECONDS=600 exec mpiexec sh -c '(trap "sleep 1; echo saved; exit" TERM; echo $$
            while :; do sleep 0.05; done) 2>/dev/null & wait'"#,
    );
    job.read_pids(1);
    job.signal(SIGTERM);
    assert_eq!(job.finish().stdout, "saved\n");
}

#[test]
fn deaf_ranks_are_killed_after_the_grace_or_at_a_second_signal() {
    for (grace, insists) in [(0, false), (600, true)] {
        let sandbox = Sandbox::new();
        let deaf = "trap \"\" TERM; echo $$; exec sleep 600";
        let mut job = sandbox.start(&format!("IRONRAIL_GRACE_SECONDS={grace} exec mpiexec sh -c '{deaf}'"));
        let rank = job.read_pids(1)[0];
        job.signal(SIGTERM);
        eventually("the rank is killed", || {
            if insists {
                job.signal(SIGTERM);
            }
            !is_alive(rank)
        });
        assert_eq!(job.finish().code, 143);
    }
}
