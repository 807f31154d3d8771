//! `run` in a process that no launcher started. MPI starts once in a process, so each test runs itself again.

use std::process::Command;
use std::{env, fmt, thread};

const CHILD: &str = "SINGLETON_TEST_CHILD";

/// Runs `program` in a new process with `settings`, and returns its exit code and its standard error.
fn in_new_process(settings: &[(&str, &str)], program: impl FnOnce()) -> (Option<i32>, String) {
    if env::var_os(CHILD).is_some() {
        program();
        std::process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env(CHILD, "1").envs(settings.iter().copied()).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[derive(Debug)]
struct StepFailed(ironrail::Error);

impl fmt::Display for StepFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("step 3 failed")
    }
}

impl std::error::Error for StepFailed {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[test]
fn an_error_from_main_ends_the_job_and_is_printed_with_its_causes() {
    let ending = in_new_process(&[], || _ = ironrail::run(|world| Ok(world.send(&1, 4, 0).map_err(StepFailed)?)));
    let message = "ironrail: rank 0: step 3 failed: destination rank 4 does not exist: MPI_COMM_WORLD has only rank 0 \
                   (MPI_ERR_RANK)\n";
    assert_eq!(ending, (Some(1), message.into()));
}

#[test]
fn a_bad_setting_is_an_error_and_main_does_not_run() {
    let (code, errors) = in_new_process(&[("IRONRAIL_CHANNELS", "pigeon")], || {
        eprint!("{}", ironrail::run::<()>(|_| panic!("main ran")).unwrap_err());
    });
    assert!(code == Some(0) && errors.starts_with("IRONRAIL_CHANNELS=\"pigeon\" is not valid"), "{errors}");
}

#[test]
fn warnings_come_first_and_counters_last() {
    let (code, errors) = in_new_process(&[("IRONRAIL_STATS", "1"), ("IRONRAIL_CHANELS", "shm")], || {
        ironrail::run(|world| Ok(world.send_receive(&1u16, 0, 0, &mut 0u16, 0, 0)?)).unwrap();
    });
    assert!(code == Some(0) && errors.starts_with("ironrail: warning: IRONRAIL_CHANELS is not a setting"), "{errors}");
    assert!(errors.lines().any(|line| line == "ironrail: stats: rank 0 eager.bytes 2"), "{errors}");
}
