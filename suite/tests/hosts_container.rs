//! `mpiexec` in a PID namespace, which it takes a guest's root to make.

use std::process::Command;

use ironrail_suite::prefix;

#[test]
fn a_killed_agent_is_reported_where_the_session_has_no_id() {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc"]).arg(prefix().join("bin/mpiexec"));
    let output = command.args(["-n", "1", "sh", "-c", "sleep 600 & kill -KILL $PPID; wait"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("lost rank"), "{output:?}");
}
