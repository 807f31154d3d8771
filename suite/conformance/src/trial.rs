//! Runs one test, and judges it by the suite's rule: it prints "No Errors" and nothing else.

use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};

use crate::Options;
use crate::list::Test;

/// The suite's own default.
const TIME_LIMIT: u64 = 180;

/// The exit code of `mpiexec` at that limit.
const TIMED_OUT: i32 = 124;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    /// It was still running at its time limit.
    Slow,
}

pub struct Trial {
    pub verdict: Verdict,
    /// Without the counters.
    pub output: String,
    /// Those that the channel under test carried.
    pub messages: u64,
}

pub fn run(test: &Test, options: &Options) -> io::Result<Trial> {
    let (program, mut log) = (options.suite.join(&test.path), tempfile::tempfile()?);
    if !program.exists() {
        return Ok(Trial { verdict: Verdict::Failed, output: "it did not build\n".into(), messages: 0 });
    }
    let mut command = Command::new(&options.mpiexec);
    command.args(["-n", &test.ranks.to_string()]).arg(&program).args(&test.arguments);
    command.current_dir(program.parent().unwrap_or(&options.suite));
    for (name, value) in &test.environment {
        // The tests of time-outs set MPICH's limit, for which the standard has no name.
        command.env(if name.ends_with("COMM_CONNECT_TIMEOUT") { "IRONRAIL_CONNECT_TIMEOUT" } else { name }, value);
    }
    command.env("IRONRAIL_CHANNELS", &options.channel).env("IRONRAIL_STATS", "1");
    command.env("MPIEXEC_TIMEOUT", options.time_limit.or(test.seconds).unwrap_or(TIME_LIMIT).to_string());
    let mut job = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;

    let (status, mut bytes) = (job.wait()?, Vec::new());
    log.rewind()?;
    log.read_to_end(&mut bytes)?;

    let (text, counter) = (String::from_utf8_lossy(&bytes), format!(" {}.messages ", options.channel));
    let (counters, lines): (Vec<_>, Vec<_>) =
        text.split_inclusive('\n').partition(|line| line.starts_with("ironrail: stats: "));
    let messages = counters.iter().filter_map(|line| line.split_once(&counter)?.1.trim().parse::<u64>().ok()).sum();
    let verdict = if status.code() == Some(TIMED_OUT) && !test.must_fail {
        Verdict::Slow
    } else {
        judge(test, status.success(), &lines)
    };
    Ok(Trial { verdict, output: lines.concat(), messages })
}

fn judge(test: &Test, has_succeeded: bool, lines: &[&str]) -> Verdict {
    let is_clean = !lines.is_empty() && lines.iter().all(|line| line.trim().eq_ignore_ascii_case("No Errors"));
    if if test.must_fail { !has_succeeded } else { has_succeeded && is_clean } {
        Verdict::Passed
    } else {
        Verdict::Failed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_and_extra_output_both_fail() {
        let (plain, fatal) = (Test::default(), Test { must_fail: true, ..Test::default() });
        assert_eq!(judge(&plain, true, &[" No Errors\n"]), Verdict::Passed);
        assert_eq!(judge(&fatal, false, &["why\n"]), Verdict::Passed);
        for (test, has_succeeded, lines) in [
            (&plain, true, &[][..]),
            (&plain, true, &[" No Errors\n", "oh\n"]),
            (&plain, false, &[" No Errors\n"]),
            (&fatal, true, &[]),
        ] {
            assert_eq!(judge(test, has_succeeded, lines), Verdict::Failed);
        }
    }
}
