//! Tracing a job, and reading what `ironrail trace` makes of it.

use std::path::Path;
use std::process::Command;

use crate::{Job, prefix};

/// Runs `ironrail trace COMMAND FOLDER OPTION...`. Gives what it prints on standard output and error, and whether it succeeds.
pub fn read(command: &str, folder: &Path) -> (String, String, bool) {
    let mut words = command.split(' ');
    let mut ironrail = Command::new(prefix().join("bin/ironrail"));
    let output = ironrail.arg("trace").args(words.next()).arg(folder).args(words).output().expect("it starts");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (stdout, stderr, output.status.success())
}

/// The words after `name` on the first line of a report that starts with it, below the line that starts with `title`.
#[track_caller]
pub fn row<'a>(report: &'a str, title: &str, name: &str) -> Vec<&'a str> {
    let lines = report.lines().skip_while(|line| !line.starts_with(title)).take_while(|line| !line.is_empty());
    let mut rows = lines.skip(2).map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row[0] == name).unwrap_or_else(|| panic!("no {name} under {title}:\n{report}")).split_off(1)
}

/// Traces one call of each sort on the current fabric, and checks the counts and the bytes.
pub fn check_counts() {
    let folder = tempfile::tempdir().expect("the temporary folder is writable");
    Job::ranks(2).env("IRONRAIL_TRACE", folder.path()).c("traced").passed();
    let (report, warnings, _) = read("report", folder.path());
    assert_eq!(warnings, "");
    for (call, count, bytes) in [
        ("Sendrecv", 6, 6000),
        ("Send", 1, 70_000),
        ("Recv", 1, 70_000),
        ("Irecv", 4, 28),
        ("Start", 12, 28),
        ("Waitall", 4, 0),
        ("Wait", 8, 0),
        ("Iprobe", 2000, 0),
        ("Put", 2, 128),
        ("Get", 2, 64),
        ("Win_fence", 4, 0),
        ("Alltoallv", 2, 100),
        ("Bcast", 10, 1000),
        ("Allreduce", 20, 160),
        ("Comm_split", 2, 0),
        ("Barrier", 2, 0),
    ] {
        assert_eq!(
            row(&report, "Calls", &format!("MPI_{call}"))[..2],
            [count.to_string(), bytes.to_string()],
            "{call}"
        );
    }
    // Both ways go the same bytes, but for the long message, the alltoallv and the broadcasts.
    let sent = |from, to: usize| row(&report, "Bytes from", from)[to].parse::<u64>().expect("it is a number");
    assert_eq!(sent("0", 1) - sent("1", 0), 70_000 + 100 - 500, "{report}");
    assert!(sent("1", 0) >= 3000 + 14 + 96 + 500 + 80 && sent("0", 0) == 0, "{report}");
}
