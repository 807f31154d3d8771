//! `ironrail bench`: latency, bandwidth, message rate, overlap and one-sided access between two ranks, and collectives.
//!
//! ```text
//! under a launcher    rank 0: measure ── events ──► present
//! by itself           ironrail bench: present ◄── events, as JSON lines ── mpiexec ── rank 0: measure
//! ```
//!
//! So the progress bar and the results always come from the process nearest to the user.

mod figures;
mod measure;
mod output;
mod plot;
mod present;
mod report;
mod sizes;

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::ValueEnum;
use rustix::process::{Signal, set_parent_process_death_signal};

pub use self::measure::time_collective;
use self::measure::{Flavour, Measure};
use self::output::{Format, Outputs};
use self::present::{Event, Presenter};
pub use self::sizes::Sizes;

const NAME: &str = "ironrail bench";
const LONGEST_TIME: f64 = 3600.0;

const AFTER_HELP: &str = "\
Latency is half a round trip. Bandwidth and message rate are of a one-way stream with up to 64 messages in flight.
Overlap is (communication + computation - both together) / communication, at the rank that computes.
For one-sided communication: ironrail bench --measure put,get,atomics,locks
For collectives, on any number of ranks: ironrail bench -n 8 --measure barrier,broadcast,allreduce
Each figure is the median of several batches, and the data of the last batch is checked.

It starts two ranks on this host. To measure between hosts: mpiexec -n 2 --host a,b ironrail bench
To choose the channel, set IRONRAIL_CHANNELS.";

#[derive(clap::Args, Debug)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    /// What to measure, separated by commas
    #[arg(short, long, value_name = "LIST", value_enum, value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "latency,bandwidth,overlap")]
    measure: Vec<Measure>,
    /// Message sizes: a list such as 8,4K,1M, in which a range such as 1..64K doubles from one end to the other
    #[arg(short, long, default_value = "1..4M", allow_hyphen_values = true)]
    sizes: Sizes,
    /// Seconds to spend on each size, at least
    #[arg(short, long, value_name = "SECONDS", default_value = "0.2", value_parser = seconds, allow_hyphen_values = true)]
    time: Duration,
    /// How many ranks to start, if no launcher has started any. Only collectives take more than 2
    #[arg(short = 'n', long, default_value = "2", value_parser = clap::value_parser!(u32).range(2..))]
    ranks: u32,
    /// How the windows of the one-sided measures are made
    #[arg(short, long, value_name = "HOW", value_enum, ignore_case = true, default_value = "allocate")]
    window: Flavour,
    /// The form of the results [default: by each output file's extension, else table]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write the results to this file, and show the table; may be given more than once
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Print events for the process that started this job.
    #[arg(long, hide = true)]
    internal_relay: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write to {}: {cause}; give --output a file in a folder that you can write to", path.display())]
    Output { path: PathBuf, cause: io::Error },
    #[error("cannot write to standard output: {0}")]
    Stdout(io::Error),
    #[error("cannot run the ranks: {0}")]
    Launch(io::Error),
    #[error("it measures between 2 ranks, and this job has {0}; use -n 2, or --measure only collectives")]
    Ranks(usize),
    #[error("the ranks ended before they had measured every size")]
    Incomplete,
    #[error("no memory for {0} bytes of messages; choose smaller --sizes")]
    Memory(usize),
    #[error("byte {offset} of a message of {size} bytes arrived damaged")]
    Damaged { size: usize, offset: usize },
    #[error("an atomic operation found a wrong value")]
    Miscounted,
    #[error(transparent)]
    Mpi(#[from] ironrail::Error),
}

/// Runs the benchmark, and returns the exit status.
pub fn main(options: &Options) -> u8 {
    let outcome = if ironrail_bootstrap::is_launched() { as_rank(options) } else { launch(options) };
    outcome.unwrap_or_else(|error| {
        crate::complain(NAME, error);
        1
    })
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().trim_end_matches('s').trim_end().parse().ok();
    let seconds = seconds.filter(|seconds| (0.0..=LONGEST_TIME).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or(format!("give a number of seconds from 0 to {LONGEST_TIME}, such as 0.5"))
}

fn presenter(options: &Options) -> Result<Presenter, Error> {
    Ok(Presenter::new(Outputs::new(options.format, &options.output)?, options.sizes.as_slice()))
}

fn as_rank(options: &Options) -> Result<u8, Error> {
    let presenter = ironrail::run(|world| {
        let leads = world.rank() == 0;
        let ready = match world.size() {
            size if size != 2 && (size == 1 || options.measure.iter().any(|it| it.collective().is_none())) => {
                Err(Error::Ranks(size))
            }
            _ => (leads && !options.internal_relay).then(|| presenter(options)).transpose(),
        };
        // Only rank 0 says what is wrong, and the others leave quietly.
        let mut go = u8::from(ready.is_ok());
        world.broadcast(&mut go, 0)?;
        if go == 0 {
            return Ok(if leads { ready } else { Ok(None) });
        }
        let mut presenter = ready?;
        measure::all(world, options, &mut |event| {
            match &mut presenter {
                Some(presenter) => presenter.show(event),
                None if leads => relay(&event).map_err(Error::Stdout)?,
                None => {}
            }
            Ok(())
        })?;
        Ok(Ok(presenter))
    })??;
    presenter.map_or(Ok(()), Presenter::finish).map(|()| 0)
}

fn relay(event: &Event) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(event)?)
}

fn launch(options: &Options) -> Result<u8, Error> {
    let mut presenter = presenter(options)?;
    match run_job(options, &mut presenter).map_err(Error::Launch)? {
        0 => presenter.finish().map(|()| 0),
        // The launcher has said why.
        status => Ok(status),
    }
}

fn run_job(options: &Options, presenter: &mut Presenter) -> io::Result<u8> {
    let program = std::env::current_exe()?;
    let sizes: Vec<_> = options.sizes.as_slice().iter().map(usize::to_string).collect();
    let mut command = Command::new(&program);
    command.args(["mpiexec", "-n", &options.ranks.to_string()]).arg(&program).args(["bench", "--internal-relay"]);
    command.args(["--sizes", &sizes.join(","), "--time", &options.time.as_secs_f64().to_string()]);
    for measure in options.measure.iter().filter_map(Measure::to_possible_value) {
        command.args(["--measure", measure.get_name()]);
    }
    if let Some(flavour) = options.window.to_possible_value() {
        command.args(["--window", flavour.get_name()]);
    }
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let mut job = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;

    for line in BufReader::new(job.stdout.take().expect("it is piped")).split(b'\n') {
        let line = line?;
        match serde_json::from_slice(&line) {
            Ok(event) => presenter.show(event),
            // Device libraries print their warnings here.
            Err(_) => crate::complain(NAME, String::from_utf8_lossy(&line)),
        }
    }
    Ok(job.wait()?.code().map_or(1, |code| code as u8))
}
