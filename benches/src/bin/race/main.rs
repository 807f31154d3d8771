//! `make race`: times one C benchmark under Ironrail and under other MPI libraries, in interleaved rounds.

mod channels;
mod library;
mod peers;
mod plan;
mod plots;
mod report;
mod rows;
mod timed;
mod variant;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, io};

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use channels::Channel;
use library::Library;
use plan::{Plan, Results};
use report::Report;
use rows::{Row, Shape};
use variant::Settings;

const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci");
/// Carries a plan to the copy of this program that runs it in the guest.
const PLAN: &str = "RACE_PLAN";

const ROWS: &str = "\
Rows:
  latency-BYTES, stream-BYTES, deep-queue, busy-receiver
  odd-latency-BYTES, cold-latency-BYTES
                       with buffers that are not aligned, or that have left the cache
  threads-COUNT        a stream of 8-byte messages from so many threads a rank
  vector-BYTES, packed-BYTES, vector-stream-BYTES, vector-alltoall-BYTES
                       messages of 1 MiB, in blocks of that size with equal gaps
  lock-put, puts, adjacent-puts, busy-target, get-BYTES, put-get-BYTES
                       one-sided; on MPI_Win_create if named as in puts-created or put-get-created-4096
  mixed-ROW, turns-COUNT
                       three ranks, the last on another host if there is one, such as mixed-lock-put
  sort-LENGTH, matmul-ORDER, lu-ORDER, lu-created-ORDER
                       the examples
  cg-ORDER, ft-SIDE, is-KEYS, mg-SIDE
                       kernels that communicate as the NAS benchmarks of those names do
  barrier, allreduce-BYTES, alltoall-BYTES, allgather-BYTES, bcast-BYTES
  crowded-COLLECTIVE   the same with 8 ranks on 2 cores, such as crowded-allreduce-8
  subarray-SIDE        a collective write of a cube to a file
  startup, memory      a job that only starts and ends: its time, and a rank's peak resident memory
  instructions-CALL    those of a send, recv, put, isend or irecv of 8 bytes, by callgrind
  rust-instructions-CALL
                       the first three of those in the safe API
  line, memcpy-BYTES, verbs-BYTES
                       the machine's limits: a cache line between cores, a copy, perftest's RDMA write
  sweep                six kinds of row, from 8 bytes to 3 MiB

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
    /// The two hosts of the channel `cluster`. They must see this checkout and the peers at the same paths
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    hosts: Vec<String>,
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
    /// Also write the tables, as race.md, and their plots to this folder
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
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
    options.hosts = options.hosts.iter().map(|host| host.trim().to_owned()).filter(|host| !host.is_empty()).collect();
    if options.channel.contains(&Channel::Cluster) && options.hosts.len() != 2 {
        return Err(
            format!("a cluster's race needs two hosts, and got {:?}; try HOSTS=node1,node2", options.hosts).into()
        );
    }
    let write = |name: &str, text: &str| {
        let Some(folder) = &options.report else { return Ok(()) };
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), text));
        written.map_err(|error| format!("{}: {error}", folder.join(name).display()))
    };
    let mut pages = vec![machine()];
    write("race.md", &pages[0])?;

    options.peer_prefix.extend(env::var("PEERS").unwrap_or_default().split_whitespace().map(PathBuf::from));
    let folder = tempfile::Builder::new().prefix("race.").tempdir_in(env::current_exe()?.with_file_name(""))?;
    let mut notes = Vec::new();
    let mut libraries = vec![Library::open(&options.ironrail.join("bin"), "")?];
    let shapes: Vec<_> = races.iter().flat_map(|(_, rows)| rows).map(Row::shape).collect();
    if shapes.iter().any(|shape| matches!(shape, Shape::Counted | Shape::CountedRust)) {
        install("callgrind", "valgrind is missing; the rows that count no instructions do without it")?;
    }
    if shapes.contains(&Shape::CountedRust) {
        libraries[0].rust_program = build_rust_program(folder.path())?;
    }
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

    let mut we_failed = false;
    for (channel, rows) in races {
        let (libraries, absent): (Vec<_>, Vec<_>) = libraries.iter().cloned().partition(|each| each.runs_on(channel));
        let absent =
            absent.iter().map(|peer| format!("{} did not run: no settings for this channel are known", peer.name));
        let milliseconds = options.milliseconds.unwrap_or(if channel.is_in_guest() { 1000 } else { 100 });
        let (variants, seconds) = (options.variant.len(), f64::from(milliseconds) / 1e3);
        let hosts = match channel {
            Channel::Hosts => vec!["node1".into(), "node2".into()],
            Channel::Cluster => options.hosts.clone(),
            _ => Vec::new(),
        };
        let plan = Plan { channel, hosts, rows, libraries, variants, rounds: options.rounds, seconds };
        let results = if channel.is_in_guest() { run_in_guest(&plan)? } else { plan.run() };
        let report = Report::new(&plan, &results, notes.iter().cloned().chain(absent).collect());
        println!("\n{}", report.text());
        we_failed |= report.has_failed;
        pages.push(report.markdown());
        let place = channel.to_possible_value().expect("no channel is hidden");
        for (kind, svg) in [("race", plots::bars(&plan, &results)?), ("sizes", plots::curves(&plan, &results)?)] {
            let (name, Some(svg)) = (format!("{kind}-{}.svg", place.get_name()), svg) else { continue };
            write(&name, &svg)?;
            pages.push(format!("![{}]({name})\n", channel.description()));
        }
        write("race.md", &pages.join("\n"))?;
    }
    if we_failed { Err("Ironrail failed on some rows, or its instructions have crept up".into()) } else { Ok(()) }
}

/// What a report says of this machine.
fn machine() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let adapters = fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten().map(|it| it.file_name());
    let (cores, adapters) = (std::thread::available_parallelism().map_or(1, usize::from), Vec::from_iter(adapters));
    format!("The machine has {cores} CPUs ({}), and the adapters {adapters:?}.\n", model.unwrap_or(env::consts::ARCH))
}

fn install(group: &str, complaint: &str) -> Fallible<()> {
    if Command::new(format!("{CI}/setup")).arg(group).status()?.success() { Ok(()) } else { Err(complaint.into()) }
}

/// `folder` lies in cargo's folder for this program's profile.
fn build_rust_program(folder: &Path) -> Fallible<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(CI)
        .args("build --release --locked -p ironrail-benches --features counted --bin counted --target-dir".split(' '));
    let target = folder.ancestors().nth(2).ok_or("this program is not in cargo's target folder")?;
    if !cargo.arg(target).status()?.success() {
        return Err("the Rust program could not be built".into());
    }
    Ok(target.join("release/counted"))
}

fn run_in_guest(plan: &Plan) -> Fallible<Results> {
    install("guest", "the guest's packages are missing; `--channel shm` needs none")?;
    if plan.rows.iter().any(|row| row.shape() == Shape::Verbs) {
        install("perftest", "perftest is missing; only the `verbs` rows need it")?;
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
