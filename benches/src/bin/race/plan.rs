//! The rounds of a race on one channel.

use std::fs;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::channels::Channel;
use crate::library::{Flavour, Library};
use crate::rows::{Row, STARTUP, Shape};
use crate::timed::{self, Failure, Output};

/// How long a job may take to start or, after that, be silent; and how long a peer that is done may take to end.
const STARTING: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(20);
const ENDING: Duration = Duration::from_secs(3);

/// What one run made of a row.
type Figure = Result<f64, Failure>;

/// A library's figure for a row in each round, or why it dropped out.
pub type Cell = Result<Vec<f64>, Failure>;

/// A cell for each row and, within it, each library.
pub type Results = Vec<Vec<Cell>>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub channel: Channel,
    /// Two, or none if jobs stay on one.
    pub hosts: Vec<String>,
    pub rows: Vec<Row>,
    /// Ours, its variants, and then the peers.
    pub libraries: Vec<Library>,
    pub variants: usize,
    pub rounds: usize,
    /// How long to time each row, in each round.
    pub seconds: f64,
}

impl Plan {
    /// Runs every round here, which for soft-RoCE is in a guest.
    pub fn run(&self) -> Results {
        let count = self.libraries.len();
        let runs = |row: &Row, library: usize| library == 0 || row.is_for_peers();
        let cells =
            |row| (0..count).map(move |library| runs(row, library).then(Vec::new).ok_or(Failure::Absent)).collect();
        let mut results: Results = self.rows.iter().map(cells).collect();
        for round in 0..self.rounds {
            eprintln!("race: round {} of {}", round + 1, self.rounds);
            // Counts do not vary.
            for job in self.jobs().into_iter().filter(|job| round == 0 || self.rows[job[0]].counted_case().is_none()) {
                // The rotation lets each library go first in turn.
                for library in (0..count).map(|turn| (turn + round) % count) {
                    // A library that failed on a row is not given the time again.
                    let live: Vec<_> = job.iter().copied().filter(|&row| results[row][library].is_ok()).collect();
                    let rows: Vec<_> = live.iter().map(|&row| &self.rows[row]).collect();
                    let tries = if library > self.variants { 2 } else { 1 };
                    let figures = settle(&rows, tries, |rows| self.measure(&self.libraries[library], rows));
                    for (row, figure) in live.into_iter().zip(figures) {
                        match figure {
                            Ok(figure) => results[row][library].iter_mut().for_each(|rounds| rounds.push(figure)),
                            Err(failure) => results[row][library] = Err(failure),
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
            let (shape, is_by_name) = (self.rows[a].shape(), self.rows[a].arguments().is_none());
            shape == self.rows[b].shape() && (self.channel.is_in_guest() && is_by_name || shape == Shape::Idle)
        };
        let rows: Vec<_> = (0..self.rows.len()).collect();
        rows.chunk_by(|&a, &b| shares(a, b)).map(<[_]>::to_vec).collect()
    }

    /// Runs one job, and returns what became of its first rows: of all of them, unless it stopped at one.
    fn measure(&self, library: &Library, rows: &[&Row]) -> Vec<Figure> {
        let shape = rows[0].shape();
        let arguments = rows[0].arguments().unwrap_or_else(|| {
            let seconds = [self.seconds, self.channel.busy_seconds()].map(|seconds| seconds.to_string());
            seconds.into_iter().chain(rows.iter().map(|row| row.kernel().into())).collect()
        });
        let mut command = library.command(self.channel, &self.hosts, rows[0], &arguments);
        // A peer that hangs only in MPI_Finalize keeps its figures.
        let is_ours = library.flavour == Flavour::Ironrail;
        let is_last =
            |line: &str| ["done", "fetching", "waiting", "sequential"].iter().any(|word| line.starts_with(word));
        let may_stop = |said: &str| !is_ours && said.lines().any(is_last);
        let patience = |said: &str| match said.contains("alive") {
            _ if may_stop(said) => ENDING,
            false => STARTING,
            true => SILENCE + Duration::from_secs_f64(self.seconds),
        };
        let packets = packets_sent(self.channel);
        let ending = match timed::watch(&mut command, patience) {
            Err(Failure::Hung(_, output)) if may_stop(&output.stdout) => Ok(output),
            ending => ending,
        };
        let proof = || {
            let sent = packets_sent(self.channel).saturating_sub(packets);
            if shape != Shape::Idle && sent < self.channel.least_packets() {
                return Err(Failure::Failed(format!("the device sent {sent} packets")));
            }
            let Ok(Output { stderr, .. }) = &ending else { return Ok(()) };
            match library.settings.complaint(stderr) {
                Some(complaint) => Err(Failure::Failed(complaint.into())),
                None if is_ours && !matches!(shape, Shape::Idle | Shape::Verbs) => {
                    prove_channels(library.channels(self.channel), stderr)
                }
                None => Ok(()),
            }
        };
        let proof = proof();
        figures(rows, &ending)
            .into_iter()
            .map(|figure| figure.and_then(|figure| proof.clone().map(|()| figure)))
            .collect()
    }
}

/// A figure for every row. After a row that stops its job, the rest get a new one. A row may hang `tries` times.
fn settle(rows: &[&Row], tries: usize, mut job: impl FnMut(&[&Row]) -> Vec<Figure>) -> Vec<Figure> {
    let (mut settled, mut hangs) = (Vec::new(), vec![0; rows.len()]);
    while settled.len() < rows.len() {
        for figure in job(&rows[settled.len()..]) {
            if let Err(Failure::Hung(..)) = figure {
                let row = settled.len();
                hangs[row] += 1;
                if hangs[row] < tries {
                    eprintln!("race: a peer hung on {}, and gets one more try", rows[row]);
                    break;
                }
            }
            settled.push(figure);
        }
    }
    settled
}

/// What a job's output says of its rows, up to the one that it stopped at.
fn figures(rows: &[&Row], ending: &Result<Output, Failure>) -> Vec<Figure> {
    let (output, failure) = match ending {
        Ok(output) => {
            let missing = |row| Err(Failure::Failed(format!("it printed no figure for {row}")));
            return rows.iter().map(|row| figure(row, output).unwrap_or_else(|| missing(row))).collect();
        }
        Err(failure @ (Failure::Hung(_, output) | Failure::Ended(_, output))) => (output, failure),
        Err(failure) => return vec![Err(failure.clone()); rows.len()],
    };
    if !output.stdout.contains("alive") {
        let is_wrong = matches!(figure(rows[0], output), Some(Err(Failure::Wrong)));
        return vec![Err(if is_wrong { Failure::Wrong } else { failure.clone() }); rows.len()];
    }
    // If it stopped after its last row, that one takes the blame.
    let finished = rows[..rows.len() - 1].iter().map_while(|row| figure(row, output));
    finished.chain([Err(failure.clone())]).collect()
}

/// What the kernel has counted on the channel, which shows that a peer used it too.
fn packets_sent(channel: Channel) -> u64 {
    let path = match channel {
        Channel::Tcp | Channel::Siw => "/sys/class/net/lo/statistics/tx_packets",
        _ => "/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts",
    };
    fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

/// The numbers that follow `name` at the end of those lines that start with `start`.
fn numbers<'a>(text: &'a str, start: &'a str, name: &'a str) -> impl Iterator<Item = f64> + 'a {
    text.lines().filter(move |line| line.starts_with(start)).filter_map(move |line| {
        let mut words = line.split_whitespace().rev();
        let value = words.next()?.parse().ok()?;
        (words.next()? == name).then_some(value)
    })
}

fn figure(row: &Row, output: &Output) -> Option<Figure> {
    let (kernel, mut lines) = (row.kernel(), output.stdout.lines());
    if lines.clone().any(|line| line.strip_prefix("wrong ") == Some(kernel) || line.ends_with("WRONG RESULT")) {
        return Some(Err(Failure::Wrong));
    }
    let figure = match row.shape() {
        Shape::Idle if kernel == STARTUP => Some(output.elapsed.as_secs_f64() * 1e3),
        Shape::Example(_) => lines.find_map(|line| {
            line.strip_prefix("time").or(line.strip_prefix("parallel"))?.strip_suffix("ms")?.trim().parse().ok()
        }),
        Shape::Counted | Shape::CountedRust => {
            let total =
                output.stderr.lines().find_map(|line| line.split_once("Collected :")?.1.trim().parse::<f64>().ok());
            total
                .filter(|&total| total > 0.0)
                .zip(numbers(&output.stdout, "counted", "calls").next())
                .map(|(total, calls)| total / calls)
        }
        _ => numbers(&output.stdout, "row ", kernel).reduce(f64::max),
    };
    figure.map(Ok)
}

/// The last of the allowed channels must have carried messages, and none that is not allowed. With no list, as on a cluster,
/// some channel between hosts must have.
fn prove_channels(allowed: &str, stderr: &str) -> Result<(), Failure> {
    let has_carried =
        |name: &&str| numbers(stderr, "ironrail: stats: ", &format!("{name}.messages")).any(|it| it > 0.0);
    let used: Vec<_> = ["shm", "rc", "ud", "tcp"].into_iter().filter(has_carried).collect();
    if allowed.is_empty() {
        let is_remote = used.iter().any(|&name| name != "shm");
        return is_remote
            .then_some(())
            .ok_or_else(|| Failure::Failed("no message left its host; name two hosts".into()));
    }
    let allowed: Vec<_> = allowed.split(',').collect();
    if allowed.last().is_some_and(|last| used.contains(last)) && used.iter().all(|name| allowed.contains(name)) {
        return Ok(());
    }
    Err(Failure::Failed(format!("its counters show messages on {used:?}, and should on {allowed:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_intended_channel_may_carry_messages() {
        let (shm, rc) = ("ironrail: stats: rank 1 shm.messages 5\n", "ironrail: stats: rank 0 rc.messages 7\n");
        assert!(prove_channels("shm", shm).is_ok() && prove_channels("shm,rc", rc).is_ok());
        assert!(prove_channels("", rc).is_ok() && prove_channels("", shm).is_err());
        for stderr in ["", shm, &format!("{shm}{rc}")] {
            assert!(prove_channels("rc", stderr).is_err());
        }
    }

    fn output(stdout: &str) -> Output {
        Output { stdout: stdout.into(), stderr: String::new(), elapsed: Duration::from_millis(250) }
    }

    /// Settles the rows with jobs that end as `endings` say, and shows the figures.
    fn shown(rows: &str, tries: usize, endings: Vec<Result<Output, Failure>>) -> Vec<String> {
        let rows = Channel::Shm.select(&rows.split(' ').map(String::from).collect::<Vec<_>>()).unwrap();
        let mut endings = endings.into_iter();
        let settled = settle(&rows.iter().collect::<Vec<_>>(), tries, |rows| figures(rows, &endings.next().unwrap()));
        assert_eq!(endings.len(), 0);
        settled.iter().map(|figure| figure.as_ref().map_or_else(Failure::to_string, f64::to_string)).collect()
    }

    #[test]
    fn a_figure_is_the_largest_of_its_own_row() {
        let said = output("warning: memory 99\nrow memory 3.5\nrow latency-8 7\nrow memory 4.25\ntime   1.5 ms\n");
        assert_eq!(
            shown("memory startup lu-8 latency-80", 1, vec![Ok(said)]),
            ["4.25", "250", "1.5", "it printed no figure for latency-80"]
        );
    }

    #[test]
    fn instructions_are_shared_among_the_calls_and_none_is_no_count() {
        let counted =
            |total| Ok(Output { stderr: format!("==7== Collected : {total}\n"), ..output("counted calls 200\n") });
        assert_eq!(shown("instructions-send", 1, vec![counted(19_000)]), ["95"]);
        assert_eq!(shown("instructions-send", 1, vec![counted(0)]), ["it printed no figure for instructions-send"]);
    }

    #[test]
    fn a_bad_row_spares_the_others_of_its_job() {
        let hung = |stdout| Err(Failure::Hung(SILENCE, output(stdout)));
        let endings = vec![hung("alive\nwrong puts\nrow barrier 2\n"), hung("alive\n"), Ok(output("row bcast-8 3\n"))];
        assert_eq!(
            shown("puts barrier lock-put bcast-8", 2, endings),
            ["its results were wrong", "2", "stopped after 20 s of silence", "3"]
        );
    }

    #[test]
    fn a_job_that_ends_badly_is_no_success() {
        let ended = |stdout| vec![Err(Failure::Ended("crashed".into(), output(stdout)))];
        assert_eq!(shown("puts barrier", 2, ended("")), ["crashed", "crashed"]);
        assert_eq!(shown("puts barrier", 2, ended("alive\nrow puts 1\nrow barrier 2\ndone\n")), ["1", "crashed"]);
        assert_eq!(shown("lu-8", 2, ended("8 x 8 on 2 ranks: WRONG RESULT\ntime 1 ms\n")), ["its results were wrong"]);
    }
}
