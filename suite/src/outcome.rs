//! What a finished job printed, counted and returned.

use std::collections::BTreeMap;
use std::fmt;

use crate::journal::Entry;

/// A finished job. It displays as its command, its exit code and all of its output.
#[derive(Clone, Debug)]
pub struct Outcome {
    command: String,
    code: i32,
    pub(crate) stdout: String,
    stderr: String,
    counters: BTreeMap<(u32, String), u64>,
    ranks: u32,
    channels: Vec<String>,
}

fn parse_counter(line: &str) -> Option<((u32, String), u64)> {
    let mut words = line.strip_prefix("ironrail: stats: rank ")?.split_whitespace();
    Some(((words.next()?.parse().ok()?, words.next()?.into()), words.next()?.parse().ok()?))
}

impl Outcome {
    pub(crate) fn read(entry: &Entry, ranks: u32, channels: Vec<String>) -> Outcome {
        let errors = entry.read("stderr");
        Outcome {
            command: entry.read("command"),
            code: entry.read("code").parse().expect("the journal holds a number"),
            stdout: entry.read("stdout"),
            stderr: errors.split_inclusive('\n').filter(|line| parse_counter(line).is_none()).collect(),
            counters: errors.lines().filter_map(parse_counter).collect(),
            ranks,
            channels,
        }
    }

    /// Asserts that the job exited with 0 and, if it had several ranks, that each of its channels carried messages.
    #[track_caller]
    pub fn success(&self) -> Outcome {
        assert!(self.code == 0, "the job failed: {self}");
        for channel in &self.channels {
            assert!(self.total(&format!("{channel}.messages")) > 0, "no message went over {channel}: {self}");
        }
        self.clone()
    }

    /// Asserts [success](Self::success), and that every rank of a program in `suite/c` reached its end.
    #[track_caller]
    pub fn passed(&self) -> Outcome {
        for rank in 0..self.ranks {
            assert!(self.stdout.contains(&format!("rank {rank} passed\n")), "rank {rank} did not pass: {self}");
        }
        self.success()
    }

    /// Asserts that some rank has counted each of these.
    #[track_caller]
    pub fn assert_counted(&self, counters: &[&str]) {
        for counter in counters {
            assert!(self.total(counter) > 0, "{counter} is 0: {self}");
        }
    }

    /// The exit code of `mpiexec`, or 128 plus the signal that ended it.
    pub fn code(&self) -> i32 {
        self.code
    }

    /// The job's standard output.
    pub fn stdout(&self) -> &str {
        &self.stdout
    }

    /// The job's standard error, without the counters.
    pub fn stderr(&self) -> &str {
        &self.stderr
    }

    /// One rank's counter. Panics if the rank did not print it, so that a misspelt name cannot pass for zero.
    #[track_caller]
    pub fn counter(&self, rank: u32, name: &str) -> u64 {
        let Some(&value) = self.counters.get(&(rank, name.into())) else {
            panic!("rank {rank} printed no counter named {name}: {self}")
        };
        value
    }

    /// Whether any rank printed a counter. Those of collective algorithms appear only once they have been used.
    pub fn has_counter(&self, name: &str) -> bool {
        self.counters.keys().any(|(_, found)| found == name)
    }

    /// A counter's sum over the ranks. Panics if none of them printed it.
    #[track_caller]
    pub fn total(&self, name: &str) -> u64 {
        let values = self.counters.iter().filter(|((_, found), _)| found == name).map(|(_, &value)| value);
        let Some(total) = values.reduce(|sum, value| sum + value) else {
            panic!("no rank printed a counter named {name}: {self}")
        };
        total
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\nexit code {}", self.command, self.code)?;
        write!(out, "-- stdout\n{}-- stderr\n{}-- counters above zero", self.stdout, self.stderr)?;
        let mut previous = None;
        for ((rank, name), value) in self.counters.iter().filter(|&(_, &value)| value > 0) {
            if previous.replace(rank) != Some(rank) {
                write!(out, "\nrank {rank}:")?;
            }
            write!(out, " {name}={value}")?;
        }
        Ok(())
    }
}
