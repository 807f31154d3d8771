//! `ironrail trace`: what can be made of the folder that `mpiexec --trace` fills.

mod chrome;
mod page;
mod scan;
pub mod sequence;
mod tables;
mod tally;

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use ironrail_trace::Trace;

use self::tally::Tally;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print time and bytes by call, waiting time and the rank-to-rank matrix, and write them as a page with a timeline
    Report {
        #[command(flatten)]
        part: Part,
        /// Where the page goes [default: report.html in the trace's folder]
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Print the calls in Chrome's trace format, which Perfetto reads
    Export {
        #[command(flatten)]
        part: Part,
        /// Write to this file instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the collectives in order and with loops folded, as JSON for `ironrail sdn`
    Sequence {
        /// The folder that `mpiexec --trace` was given
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
        /// Write to this file instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Part {
    /// The folder that `mpiexec --trace` was given
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    /// Leave out what happened before so many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    from: Option<u64>,
    /// Leave out what happened after so many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    to: Option<u64>,
}

/// In nanoseconds.
fn seconds(text: &str) -> Result<u64, &'static str> {
    let seconds = text.trim().parse::<f64>().ok().filter(|seconds| *seconds >= 0.0);
    seconds.map(|seconds| (seconds * 1e9) as u64).ok_or("expected the seconds since the job began, as in 1.5")
}

impl Part {
    fn open(&self) -> Result<(Trace, Range<u64>), String> {
        match self.from.unwrap_or(0)..self.to.unwrap_or(u64::MAX) {
            window if window.is_empty() => Err("--to must be later than --from".into()),
            window => Ok((open(&self.folder)?, window)),
        }
    }
}

/// Runs the command, and returns the exit status.
pub fn main(command: &Command) -> u8 {
    run(command).inspect_err(|problem| crate::complain("ironrail", problem)).is_err().into()
}

fn run(command: &Command) -> Result<(), String> {
    match command {
        Command::Report { part, html } => {
            let (trace, window) = part.open()?;
            let tally = Tally::of(&trace, window)?;
            write(None, |out| out.write_all(tables::text(&tally).as_bytes()))?;
            let path = html.clone().unwrap_or_else(|| part.folder.join("report.html"));
            write(Some(&path), |out| out.write_all(page::html(&tally).as_bytes()))
                .map_err(|problem| format!("{problem}; choose another place with --html"))?;
            write(None, |out| writeln!(out, "The page with the timeline is {}", path.display()))
        }
        Command::Export { part, output } => {
            let (trace, window) = part.open()?;
            write(output.as_deref(), |out| chrome::export(&trace, window, out))
        }
        Command::Sequence { folder, output } => {
            let sequence = sequence::of(&open(folder)?)?;
            write(output.as_deref(), |out| sequence.write(out))
        }
    }
}

/// Warns of what is missing.
fn open(folder: &Path) -> Result<Trace, String> {
    let trace = Trace::open(folder)?;
    gaps(&trace).for_each(|gap| crate::complain("ironrail", format_args!("warning: {gap}")));
    Ok(trace)
}

/// A sentence for each way in which the trace is not whole.
fn gaps(trace: &Trace) -> impl Iterator<Item = String> {
    let (size, found) = (trace.size, trace.ranks.len());
    let missing = (found < size as usize).then(|| {
        format!("only {found} of {size} ranks left a trace here; if hosts do not share the folder, copy theirs into it")
    });
    let mut cut = trace.ranks.iter().filter_map(|rank| Some((rank.identity.rank, rank.cut.as_ref()?)));
    let early = cut.next().map(|(rank, why)| {
        let others = Some(cut.count()).filter(|&more| more > 0).map(|more| format!(" (and {more} more)"));
        format!("the trace of rank {rank}{} ends early: {}", others.unwrap_or_default(), crate::markup::plain(why))
    });
    missing.into_iter().chain(early)
}

/// To a file, or else to standard output, whose reader may stop early.
fn write(path: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
    let all = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        fill(&mut out).and_then(|()| out.flush())
    };
    let outcome = match path {
        Some(path) => File::create(path).and_then(|mut file| all(&mut file)),
        None => all(&mut io::stdout().lock()),
    };
    outcome.or_else(|error| match (error.kind(), path) {
        (ErrorKind::BrokenPipe, None) => Ok(()),
        (ErrorKind::Other, _) => Err(error.to_string()),
        (_, Some(path)) => Err(format!("cannot write {path:?}: {error}")),
        (_, None) => Err(format!("cannot write to standard output: {error}")),
    })
}
