//! Runs the C tests of MPICH's suite, which `suite/conformance/run` has built, and scores them.

mod list;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use self::trial::Verdict;

/// Runs the C tests of MPICH's suite, and scores them
#[derive(Parser)]
#[command(args_override_self = true)]
struct Options {
    /// The built test/mpi folder
    #[arg(long)]
    suite: PathBuf,
    /// The launcher
    #[arg(long)]
    mpiexec: PathBuf,
    /// The only channel that the jobs may use
    #[arg(long)]
    channel: String,
    /// The list of programs that may fail
    #[arg(long)]
    exclusions: PathBuf,
    /// Leave out the tests with more ranks
    #[arg(long, default_value_t = u32::MAX, hide_default_value = true)]
    most_ranks: u32,
    /// Run only the tests whose names contain one of these, separated by commas
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Seconds for each test, in place of the suite's own limits
    #[arg(long)]
    time_limit: Option<u64>,
    /// The percentage of the tests that may run out of time
    #[arg(long, default_value_t = 0)]
    allow_slow: usize,
    /// The suite's folders to run
    #[arg(required = true)]
    folders: Vec<PathBuf>,
}

/// Says whether the score is good enough.
fn score(options: &Options) -> Result<bool, String> {
    let exclusions = list::exclusions(&options.exclusions)?;
    let lists: Vec<_> =
        options.folders.iter().map(|folder| list::tests_in(&options.suite, folder)).collect::<Result<_, _>>()?;
    let is_chosen = |name: String| options.only.is_empty() || options.only.iter().any(|part| name.contains(part));
    let chosen = lists.into_iter().flatten().filter(|test| test.ranks <= options.most_ranks && is_chosen(test.name()));
    let tests: Vec<_> = chosen.collect();
    let [mut passed, mut excluded, mut slow, mut failed] = [0; 4];
    let mut messages = 0;
    for test in &tests {
        let started = Instant::now();
        let trial = trial::run(test, options).map_err(|cause| format!("cannot run {}: {cause}", test.name()))?;
        let (count, word) = match trial.verdict {
            Verdict::Passed => (&mut passed, "ok"),
            _ if exclusions.contains(&test.path) => (&mut excluded, "excluded"),
            Verdict::Slow => (&mut slow, "SLOW"),
            Verdict::Failed => (&mut failed, "FAILED"),
        };
        *count += 1;
        messages += trial.messages;
        println!("{word:8} {:6.1} s  {}", started.elapsed().as_secs_f64(), test.name());
        trial
            .output
            .lines()
            .take(if trial.verdict == Verdict::Passed { 0 } else { 6 })
            .for_each(|line| println!("    | {line}"));
    }
    println!(
        "{passed} of {} passed ({:.1}%); {failed} failed, {slow} ran out of time, {excluded} are excluded; {messages} messages went over {}",
        tests.len(),
        100.0 * passed as f64 / tests.len().max(1) as f64,
        options.channel
    );
    Ok(failed == 0
        && slow * 100 <= tests.len() * options.allow_slow
        && passed > 0
        && (messages > 0 || tests.iter().all(|test| test.ranks == 1)))
}

fn main() -> ExitCode {
    match score(&Options::parse()) {
        Ok(is_good) => ExitCode::from(u8::from(!is_good)),
        Err(message) => {
            eprintln!("mpich-suite: {message}");
            ExitCode::from(2)
        }
    }
}
