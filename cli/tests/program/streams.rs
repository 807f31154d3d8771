//! Standard input, output and error, here and through a remote shell.

use crate::sandbox::{Sandbox, eventually, is_alive, run, status_field};

const BOTH_WAYS: [&str; 2] = ["mpiexec", "mpiexec --host a,b"];

#[test]
fn lines_written_in_pieces_stay_whole() {
    for mpiexec in BOTH_WAYS {
        let pieces = "for i in $(seq 300); do printf \"<$PMI_RANK\"; printf \" $i \"; echo \"$PMI_RANK>\"; done";
        let outcome = run(&format!("{mpiexec} -n 4 sh -c '{pieces}'"));
        for rank in 0..4 {
            let own = outcome.output().lines().filter(|line| line.starts_with(&format!("<{rank}")));
            assert!(own.eq((1..=300).map(|i| format!("<{rank} {i} {rank}>"))));
        }
    }
}

#[test]
fn lines_longer_than_any_buffer_stay_whole() {
    let outcome = run(r#"mpiexec -n 3 sh -c 'head -c 2000000 /dev/zero | tr "\0" $PMI_RANK; echo'"#);
    assert!(outcome.sorted_lines() == ["0", "1", "2"].map(|digit| digit.repeat(2_000_000)));
}

#[test]
fn a_last_line_needs_no_newline() {
    assert_eq!(run("mpiexec -n 2 printf end").output(), "endend");
    let outcome = run("mpiexec sh -c 'printf oops >&2; exit 3'");
    assert!(outcome.stderr.starts_with("oops\nmpiexec: rank 0"), "{outcome:?}");
}

#[test]
fn a_prompt_appears_while_its_rank_waits() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("exec mpiexec -n 2 ./rank 'is 0 && printf name?; exec sleep 600'");
    assert_eq!(job.read_until(b'?'), "name?");
}

#[test]
fn the_two_streams_stay_apart_or_keep_their_order() {
    let outcome = run("mpiexec sh -c 'echo out; echo err >&2'");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("out\n", "err\n"));
    let outcome = run("mpiexec sh -c 'for i in $(seq 200); do echo $i; echo $i >&2; done' 2>&1");
    assert_eq!(outcome.output(), (1..=200).map(|i| format!("{i}\n{i}\n")).collect::<String>());
}

#[test]
fn binary_input_reaches_rank_0_alone_and_comes_back_exactly() {
    for mpiexec in BOTH_WAYS {
        let line = format!("head -c 3000000 /dev/urandom >data; cat data | {mpiexec} -n 3 cat | cmp - data");
        assert_eq!(run(&line).output(), "");
        let others = run(&format!("echo x | {mpiexec} -n 3 ./rank 'is 0 && cat || readlink /proc/self/fd/0'"));
        assert_eq!(others.sorted_lines(), ["/dev/null", "/dev/null", "x"]);
    }
}

#[test]
fn input_that_is_not_read_is_not_swallowed_and_holds_nothing_up() {
    assert_eq!(run("seq 3 | while read -r i; do mpiexec echo $i; done").output(), "1\n2\n3\n");
    assert_eq!(run("mpiexec --host a head -c 3 </dev/zero").output(), "\0\0\0");
    assert_eq!(run("mpiexec --host a cat <&-").output(), "");
}

#[test]
fn a_reader_that_leaves_ends_the_job_quietly() {
    for mpiexec in BOTH_WAYS {
        let outcome = run(&format!("{mpiexec} -n 2 yes | head -n 1"));
        assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (141, "y\n", ""));
    }
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    run("mpiexec echo lost >/dev/full").says_once(1, &["standard output", "No space"]);
    run("mpiexec -n 2 yes >/dev/full").says_once(1, &["standard output"]);
}

#[test]
fn a_stalled_reader_stalls_the_writers_and_nothing_else() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start(
        "exec mpiexec -n 3 ./rank 'echo $$; until [ -e go ]; do sleep 0.01; done; is 0 && exec yes
            for i in $(seq 500); do init; finalize; done; touch served$PMI_RANK'",
    );
    let ranks = job.read_pids(3);
    sandbox.run("touch go").output();
    eventually("PMI has been served", || sandbox.path("served1").exists() && sandbox.path("served2").exists());

    let writer = *ranks.iter().find(|&&pid| status_field(pid, "Name").is_some_and(|name| name == "yes")).unwrap();
    let io = std::fs::read_to_string(format!("/proc/{writer}/io")).unwrap();
    let written: u64 = io.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap();
    assert!(written < 4 << 20, "{written} bytes were taken from the rank");

    job.signal(libc::SIGTERM);
    eventually("the job ends with its output unread", || !is_alive(writer) && !is_alive(job.pid()));
    assert_eq!(job.finish().code, 143);
}

#[test]
fn a_slow_reader_loses_nothing() {
    let outcome = run("mpiexec -n 2 seq 100000 | { sleep 0.3; sort -n | uniq -c | grep -c '^ *2 '; }");
    assert_eq!(outcome.output(), "100000\n");
}
