//! Runs a program under a time limit.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// How long a launcher gets to take its ranks down.
const GRACE: Duration = Duration::from_secs(5);
/// How often a running program's output is looked at.
const GLANCE: Duration = Duration::from_millis(500);

/// What a program printed, and how long it took.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

/// Why there is no result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    Failed(String),
    /// The row is not for this library.
    Absent,
    /// It ended with a bad status, which the text gives, after printing this.
    Ended(String, Output),
    /// The benchmark's check of its data failed.
    Wrong,
    /// It printed nothing for so long, after this.
    Hung(Duration, Output),
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Failed(why) | Failure::Ended(why, _) => out.write_str(why),
            Failure::Absent => out.write_str("it does not run this row"),
            Failure::Wrong => out.write_str("its results were wrong"),
            Failure::Hung(limit, _) => write!(out, "stopped after {} s of silence", limit.as_secs()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Failed(error.to_string())
    }
}

pub fn run(command: &mut Command, limit: Duration) -> Result<Output, Failure> {
    watch(command, |_| limit)
}

/// Stops the program once it has printed nothing for the time that `patience` gives for what it has printed so far.
pub fn watch(command: &mut Command, patience: impl Fn(&str) -> Duration) -> Result<Output, Failure> {
    // Files, not pipes: no reader competes with the ranks for a core, and no stray rank can keep us waiting.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send((child.wait(), start.elapsed())));
    let (mut said, mut heard) = (String::new(), start);
    let (status, elapsed) = loop {
        let limit = patience(&said);
        if let Ok(end) = ended.recv_timeout(limit.min(GLANCE)) {
            break end;
        }
        if stdout.metadata()?.len() > said.len() as u64 {
            (said, heard) = (contents(&stdout)?, Instant::now());
        } else if heard.elapsed() >= limit {
            for signal in [Signal::TERM, Signal::KILL] {
                if kill_process(pid, signal).is_err() || ended.recv_timeout(GRACE).is_ok() {
                    break;
                }
            }
            let output = Output { stdout: said, stderr: contents(&stderr)?, elapsed: start.elapsed() };
            return Err(Failure::Hung(limit, output));
        }
    };

    let (status, stdout, stderr) = (status?, contents(&stdout)?, contents(&stderr)?);
    if !status.success() {
        let lines = stderr.lines().chain(stdout.lines()).map(str::trim);
        let words: Vec<_> = lines.filter(|line| line.contains(char::is_alphabetic)).take(4).collect();
        return Err(Failure::Ended(format!("{status}: {}", words.join(" / ")), Output { stdout, stderr, elapsed }));
    }
    Ok(Output { stdout, stderr, elapsed })
}

/// Leaves the file's position alone, since the program shares it.
fn contents(file: &File) -> io::Result<String> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_and_a_failure_are_told_apart() {
        assert!(matches!(run(Command::new("sleep").arg("600"), Duration::from_millis(10)), Err(Failure::Hung(..))));
        let failure = run(Command::new("sh").args(["-c", "echo no device >&2; exit 3"]), Duration::from_secs(600));
        assert_eq!(failure.unwrap_err().to_string(), "exit status: 3: no device");
    }

    #[test]
    fn patience_follows_the_output() {
        let patience = |said: &str| Duration::from_secs(if said == "done\n" { 0 } else { 600 });
        let outcome = watch(Command::new("sh").args(["-c", "echo done; exec sleep 600"]), patience);
        assert!(matches!(outcome, Err(Failure::Hung(Duration::ZERO, output)) if output.stdout == "done\n"));
    }
}
