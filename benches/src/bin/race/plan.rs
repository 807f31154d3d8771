//! The rounds of a race on one channel.

use std::fs;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::library::{Flavour, Library};
use crate::rows::{Channel, Row, STARTUP, Shape};
use crate::timed::{self, Failure, Output};

/// How long a job may take to start or, after that, be silent; and how long a peer that is done may take to end.
const STARTING: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(20);
const ENDING: Duration = Duration::from_secs(3);

/// A library's figure for a row in each round, or why it dropped out.
pub type Cell = Result<Vec<f64>, Failure>;

/// A cell for each row and, within it, each library.
pub type Results = Vec<Vec<Cell>>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub channel: Channel,
    pub rows: Vec<Row>,
    /// Ours, its variants, and then the peers.
    pub libraries: Vec<Library>,
    pub variants: usize,
    pub rounds: usize,
    /// How long to time each row, in each round.
    pub seconds: f64,
}

impl Plan {
    /// Runs every round here, which for rxe is in the guest.
    pub fn run(&self) -> Results {
        let count = self.libraries.len();
        let mut results: Results = vec![vec![Ok(Vec::new()); count]; self.rows.len()];
        for round in 0..self.rounds {
            eprintln!("race: round {} of {}", round + 1, self.rounds);
            for job in self.jobs() {
                // The rotation lets each library go first in turn.
                for library in (0..count).map(|turn| (turn + round) % count) {
                    // Rows that share a job fail together. A library that failed is not given the time again.
                    if results[job[0]][library].is_err() {
                        continue;
                    }
                    let rows: Vec<_> = job.iter().map(|&row| &self.rows[row]).collect();
                    let mut figures = self.measure(&self.libraries[library], &rows);
                    if library > self.variants && matches!(figures, Err(Failure::Hung(..))) {
                        eprintln!("race: {} hung, and gets one more try", self.libraries[library].name);
                        figures = self.measure(&self.libraries[library], &rows);
                    }
                    for (place, &row) in job.iter().enumerate() {
                        match (&figures, &mut results[row][library]) {
                            (Ok(figures), Ok(rounds)) => rounds.push(figures[place]),
                            (Err(failure), cell) => *cell = Err(failure.clone()),
                            (Ok(_), Err(_)) => unreachable!("the job would have been skipped"),
                        }
                    }
                }
            }
        }
        results
    }

    /// The rows of each job, by index. A row has a job to itself, so that the libraries run it within moments of each
    /// other, except in the guest, where a peer takes longer to start than to run them all.
    fn jobs(&self) -> Vec<Vec<usize>> {
        let shares = |a: usize, b: usize| {
            let shape = self.rows[a].shape();
            shape == self.rows[b].shape() && (self.channel == Channel::Rxe || shape == Shape::Idle)
        };
        let rows: Vec<_> = (0..self.rows.len()).collect();
        rows.chunk_by(|&a, &b| shares(a, b)).map(<[_]>::to_vec).collect()
    }

    fn measure(&self, library: &Library, rows: &[&Row]) -> Result<Vec<f64>, Failure> {
        let shape = rows[0].shape();
        let mut command = library.command(self.channel, shape);
        if shape != Shape::Idle {
            command.args([self.seconds, self.channel.busy_seconds()].map(|seconds| seconds.to_string()));
            command.args(rows.iter().map(|row| row.kernel()));
        }
        // A peer that hangs only in MPI_Finalize keeps its figures.
        let may_stop = |said: &str| library.flavour != Flavour::Ironrail && said.lines().any(|line| line == "done");
        let patience = |said: &str| match said.contains("alive") {
            false => STARTING,
            true if may_stop(said) => ENDING,
            true => SILENCE + Duration::from_secs_f64(self.seconds),
        };
        let packets = rxe_packets();
        let output = match timed::watch(&mut command, patience) {
            Err(Failure::Hung(_, output)) if may_stop(&output.stdout) => output,
            outcome => outcome?,
        };
        if let Some(complaint) = library.settings.complaint(&output.stderr) {
            return Err(Failure::Failed(complaint.into()));
        }
        if shape != Shape::Idle {
            if self.channel == Channel::Rxe && rxe_packets() == packets {
                return Err(Failure::Failed("the device sent no packet".into()));
            }
            if library.flavour == Flavour::Ironrail {
                prove_channel(self.channel, &output.stderr)?;
            }
        }
        rows.iter().map(|row| figure(row.kernel(), &output)).collect()
    }
}

fn rxe_packets() -> Option<String> {
    fs::read_to_string("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts").ok()
}

/// The numbers that follow `name` at the end of those lines that start with `start`.
fn numbers<'a>(text: &'a str, start: &'a str, name: &'a str) -> impl Iterator<Item = f64> + 'a {
    text.lines().filter(move |line| line.starts_with(start)).filter_map(move |line| {
        let mut words = line.split_whitespace().rev();
        let value = words.next()?.parse().ok()?;
        (words.next()? == name).then_some(value)
    })
}

fn figure(kernel: &str, output: &Output) -> Result<f64, Failure> {
    if kernel == STARTUP {
        return Ok(output.elapsed.as_secs_f64() * 1e3);
    }
    let largest = numbers(&output.stdout, "row ", kernel).reduce(f64::max);
    largest.ok_or_else(|| Failure::Failed(format!("it printed no figure for {kernel}")))
}

fn prove_channel(channel: Channel, stderr: &str) -> Result<(), Failure> {
    let [shm, rc] = ["shm.messages", "rc.messages"].map(|name| numbers(stderr, "ironrail: stats: ", name).sum::<f64>());
    match channel {
        Channel::Shm if shm > 0.0 && rc == 0.0 => Ok(()),
        Channel::Rxe if rc > 0.0 && shm == 0.0 => Ok(()),
        _ => Err(Failure::Failed(format!("its counters show {} messages on shm and {} on rc", shm as u64, rc as u64))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_intended_channel_may_carry_messages() {
        let (shm, rc) = ("ironrail: stats: rank 1 shm.messages 5\n", "ironrail: stats: rank 0 rc.messages 7\n");
        assert!(prove_channel(Channel::Shm, shm).is_ok() && prove_channel(Channel::Rxe, rc).is_ok());
        for stderr in ["", shm, &format!("{shm}{rc}")] {
            assert!(prove_channel(Channel::Rxe, stderr).is_err());
        }
    }

    #[test]
    fn a_figure_is_the_largest_of_its_own_row() {
        let stdout = "warning: memory 99\nrow memory 3.5\nrow latency-8 7\nrow memory 4.25\n".into();
        let output = Output { stdout, stderr: String::new(), elapsed: Duration::from_millis(250) };
        assert_eq!(figure("memory", &output).unwrap(), 4.25);
        assert_eq!(figure(STARTUP, &output).unwrap(), 250.0);
        assert!(figure("latency-80", &output).is_err());
    }
}
