//! `make race`: times one C benchmark under Ironrail and under other MPI libraries, in interleaved rounds.

mod library;
mod peers;
mod plan;
mod report;
mod rows;
mod timed;
mod variant;

use std::error::Error;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, io};

use clap::Parser;
use clap::builder::RangedU64ValueParser;

use library::Library;
use plan::{Plan, Results};
use report::Report;
use rows::{Channel, Row};
use variant::Settings;

const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci");
/// Carries a plan to the copy of this program that runs it in the guest.
const PLAN: &str = "RACE_PLAN";

const ROWS: &str = "\
Rows:
  latency-BYTES, stream-BYTES, deep-queue, busy-receiver
  vector-BYTES, packed-BYTES, vector-stream-BYTES, vector-alltoall-BYTES
                       messages of 1 MiB, in blocks of that size with equal gaps
  lock-put, puts, adjacent-puts, busy-target, get-BYTES, put-get-BYTES
                       one-sided; on MPI_Win_create if named as in puts-created or put-get-created-4096
  mixed-ROW, turns-COUNT
                       three ranks, the last on another host if there is one, such as mixed-lock-put
  lu-ORDER, lu-created-ORDER
                       the example
  barrier, allreduce-BYTES, alltoall-BYTES, allgather-BYTES, bcast-BYTES
  crowded-COLLECTIVE   the same with 8 ranks on 2 cores, such as crowded-allreduce-8
  subarray-SIDE        a collective write of a cube to a file
  startup, memory      a job that only starts and ends: its time, and a rank's peak resident memory

The peers are those in the folders that PEERS lists; or else those on PATH; or else conda-forge's, if
micromamba is installed.";

/// Times Ironrail against other MPI libraries. Example: make race ARGS='latency-8 stream --channel shm'
#[derive(Parser)]
#[command(after_help = ROWS)]
struct Options {
    /// Rows, or families of rows such as `latency` [default: the usual ones]
    #[arg(value_delimiter = ',')]
    rows: Vec<String>,
    /// Where to race
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "shm,rxe")]
    channel: Vec<Channel>,
    /// How often each library runs each row
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rounds: usize,
    /// How long each of those runs is timed [default: 100 on this machine, 1000 in guests]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    milliseconds: Option<u32>,
    /// Only these peers, such as openmpi,mpich; or none
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    peers: Vec<String>,
    /// A peer's folder, as in PEERS, but it may hold spaces; may be repeated
    #[arg(long, value_name = "DIR")]
    peer_prefix: Vec<PathBuf>,
    /// Enter Ironrail again with these settings, such as IRONRAIL_HELPER=0; may be repeated
    #[arg(long, value_name = "SETTINGS")]
    variant: Vec<Settings>,
    /// Also write the tables to this file, as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Our own installed tree
    #[arg(long, value_name = "DIR", overrides_with = "ironrail")]
    ironrail: PathBuf,
}

type Fallible<T> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let result = match env::var(PLAN) {
        Ok(plan) => serve(&plan),
        Err(_) => race(Options::parse()),
    };
    result.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("race: {error}");
        ExitCode::FAILURE
    })
}

fn race(mut options: Options) -> Fallible<()> {
    let mut races = Vec::new();
    for &channel in &options.channel {
        races.push((channel, channel.select(&options.rows)?));
    }
    races.retain(|(_, rows)| !rows.is_empty());
    if races.is_empty() {
        return Err("that family has no usual rows on this channel; name a row with its size".into());
    }
    let write_markdown = |pages: &[String]| match &options.markdown {
        Some(path) => fs::write(path, pages.join("\n")).map_err(|error| format!("{}: {error}", path.display())),
        None => Ok(()),
    };

    options.peer_prefix.extend(env::var("PEERS").unwrap_or_default().split_whitespace().map(PathBuf::from));
    let folder = tempfile::Builder::new().prefix("race.").tempdir_in(env::current_exe()?.with_file_name(""))?;
    let mut notes = Vec::new();
    let mut libraries = vec![Library::open(&options.ironrail.join("bin"), "")?];
    let shapes: Vec<_> = races.iter().flat_map(|(_, rows)| rows).map(Row::shape).collect();
    libraries[0].build(folder.path(), &shapes)?;
    let variants: Vec<_> = options.variant.iter().map(|settings| libraries[0].variant(settings)).collect();
    libraries.extend(variants);
    for mut peer in peers::find(&options.peer_prefix, &options.peers, &mut notes)? {
        eprintln!("race: {} is {}", peer.name, peer.mpiexec.display());
        match peer.build(folder.path(), &shapes) {
            Ok(()) => libraries.push(peer),
            Err(error) => notes.push(error),
        }
    }

    let (mut pages, mut we_failed) = (Vec::new(), false);
    for (channel, rows) in races {
        let (libraries, absent): (Vec<_>, Vec<_>) = libraries.iter().cloned().partition(|each| each.runs_on(channel));
        let absent =
            absent.iter().map(|peer| format!("{} did not run: no settings for this channel are known", peer.name));
        let milliseconds = options.milliseconds.unwrap_or(if channel.is_in_guest() { 1000 } else { 100 });
        let (variants, seconds) = (options.variant.len(), f64::from(milliseconds) / 1e3);
        let plan = Plan { channel, rows, libraries, variants, rounds: options.rounds, seconds };
        let results = if channel.is_in_guest() { run_in_guest(&plan)? } else { plan.run() };
        we_failed |= results.iter().any(|cells| cells[..=variants].iter().any(Result::is_err));
        let report = Report::new(&plan, &results, notes.iter().cloned().chain(absent).collect());
        println!("\n{}", report.text());
        pages.push(report.markdown());
        write_markdown(&pages)?;
    }
    if we_failed { Err("Ironrail failed on some rows".into()) } else { Ok(()) }
}

fn run_in_guest(plan: &Plan) -> Fallible<Results> {
    if !Command::new(format!("{CI}/setup")).arg("guest").status()?.success() {
        return Err("the guest's packages are missing; `--channel shm` needs none".into());
    }
    let mut guest = Command::new(format!("{CI}/softrdma/run"));
    guest.args(match plan.channel {
        Channel::Hosts => &["--hosts", "2", "--rate", "10mbit"][..],
        Channel::Siw => &["--device", "siw"],
        _ => &[],
    });
    guest.env(PLAN, serde_json::to_string(plan)?).args(["--timeout", "0", "--env", PLAN]).arg(env::current_exe()?);
    let output = guest.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("the guest failed ({})", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn serve(plan: &str) -> Fallible<()> {
    Ok(serde_json::to_writer(io::stdout().lock(), &serde_json::from_str::<Plan>(plan)?.run())?)
}
