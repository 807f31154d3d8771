//! Runs a program under a time limit.

use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// How long a launcher gets to take its ranks down.
const GRACE: Duration = Duration::from_secs(5);

/// What a program that succeeded printed, and how long it took.
#[derive(Debug)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

/// Why there is no result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    Failed(String),
    Hung(Duration),
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Failed(why) => out.write_str(why),
            Failure::Hung(limit) => write!(out, "stopped after {} s", limit.as_secs()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Failed(error.to_string())
    }
}

pub fn run(command: &mut Command, limit: Duration) -> Result<Output, Failure> {
    // Files, not pipes: no reader competes with the ranks for a core, and no stray rank can keep us waiting.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send((child.wait(), start.elapsed())));
    let Ok((status, elapsed)) = ended.recv_timeout(limit) else {
        for signal in [Signal::TERM, Signal::KILL] {
            if kill_process(pid, signal).is_err() || ended.recv_timeout(GRACE).is_ok() {
                break;
            }
        }
        return Err(Failure::Hung(limit));
    };

    let (status, stdout, stderr) = (status?, contents(stdout)?, contents(stderr)?);
    if !status.success() {
        let lines = stderr.lines().chain(stdout.lines()).map(str::trim);
        let words: Vec<_> = lines.filter(|line| line.contains(char::is_alphabetic)).take(4).collect();
        return Err(Failure::Failed(format!("{status}: {}", words.join(" / "))));
    }
    Ok(Output { stdout, stderr, elapsed })
}

fn contents(mut file: impl Read + Seek) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_and_a_failure_are_told_apart() {
        assert!(matches!(run(Command::new("sleep").arg("600"), Duration::from_millis(10)), Err(Failure::Hung(_))));
        let failure = run(Command::new("sh").args(["-c", "echo no device >&2; exit 3"]), Duration::from_secs(600));
        assert_eq!(failure.unwrap_err().to_string(), "exit status: 3: no device");
    }
}
