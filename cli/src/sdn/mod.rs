//! `ironrail sdn`: an OpenFlow controller that follows one job through its control sequence.
//!
//! ```text
//! sequence ─┐                          ┌─ steps ──── the component, in the job
//!           ├─► plan ─► controller ◄───┤
//! topology ─┘              │           └─ counters ─ switches
//!                          └─► steering ─► routing ─► rules ─► switches
//! ```

mod controller;
mod dry_run;
mod fat_tree;
mod gauge;
mod job;
mod openflow;
mod picture;
mod plan;
mod routing;
mod rules;
mod steering;
mod survey;
mod switches;
mod topology;
mod wire;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::plan::Plan;
use self::switches::Switches;
use self::topology::Topology;
use crate::trace::sequence::Sequence;

const OPENFLOW_PORT: u16 = 6653;
const LONGEST_FILE: u64 = 256 << 20;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Options {
    #[command(subcommand)]
    other: Option<Other>,
    /// What `ironrail trace sequence` printed
    #[arg(short, long, value_name = "FILE", required = true)]
    sequence: Option<PathBuf>,
    #[command(flatten)]
    network: Network,
    /// Where the job's ranks reach the controller, with a port or without
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = job_address)]
    listen_job: SocketAddr,
    /// Rules expire so long after the controller has last renewed them
    #[arg(long, value_name = "SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u16).range(3..))]
    lease: u16,
    /// Shorter broadcasts use ordinary messages, and no tree
    #[arg(long, value_name = "BYTES", default_value_t = 2048, value_parser = clap::value_parser!(u64).range(1..))]
    least_broadcast: u64,
    /// With --dry-run, also draw the topology and its loads in this SVG file
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    picture: Option<PathBuf>,
    /// The job, as in `-- mpiexec -n 8 ./program` [default: print the variables to start it with]
    #[arg(last = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(clap::Subcommand)]
enum Other {
    /// Print the topology file of a fat tree
    FatTree(fat_tree::Options),
    /// Give the switches lasting routes by destination, for a network that has no forwarding of its own
    Static(Network),
}

#[derive(clap::Args)]
struct Network {
    /// The switches, hosts and links
    #[arg(short, long, value_name = "FILE", required = true)]
    topology: Option<PathBuf>,
    /// Print the rules and what each link would carry, draw the topology, and touch no switch
    #[arg(long)]
    dry_run: bool,
    /// Where the switches reach the controller
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:6653", value_parser = |text: &str| address(text, OPENFLOW_PORT))]
    listen: SocketAddr,
    /// How long to wait for all switches to connect
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    wait: u32,
}

fn address(text: &str, usual_port: u16) -> Result<SocketAddr, &'static str> {
    let text = text.trim().replace("localhost", &Ipv4Addr::LOCALHOST.to_string());
    let bare = |_| text.parse::<IpAddr>().map(|ip| (ip, usual_port).into());
    text.parse().or_else(bare).map_err(|_| "expected an IP address, as in 10.0.0.1 or 10.0.0.1:6653")
}

fn job_address(text: &str) -> Result<SocketAddr, &'static str> {
    Some(address(text, 0)?)
        .filter(|it| !it.ip().is_unspecified())
        .ok_or("ranks are told to call it, so name one address")
}

/// Runs the command, and returns the exit status.
pub fn main(options: &Options) -> u8 {
    let outcome = match &options.other {
        Some(Other::FatTree(shape)) => fat_tree::text(shape).map(|text| crate::print("ironrail", text)),
        Some(Other::Static(network)) => route_statically(network),
        None => steer(options),
    };
    outcome.inspect_err(|problem| crate::complain("ironrail", problem)).unwrap_or(1)
}

fn steer(options: &Options) -> Result<u8, String> {
    let topology = load(options.network.topology.as_deref(), Topology::parse)?;
    let plan = load(options.sequence.as_deref(), |text| {
        Plan::new(&Sequence::parse(text)?, &topology, options.least_broadcast)
    })?;
    if !options.network.dry_run {
        return controller::run(options, &topology, plan);
    }
    let (text, loads) = dry_run::describe(&topology, &plan);
    if let Some(path) = &options.picture {
        std::fs::write(path, picture::svg(&topology, &loads))
            .map_err(|error| format!("cannot write {path:?}: {error}"))?;
    }
    Ok(crate::print("ironrail", text))
}

fn route_statically(network: &Network) -> Result<u8, String> {
    let topology = load(network.topology.as_deref(), Topology::parse)?;
    let rules = rules::by_destination(&topology);
    if network.dry_run {
        return Ok(crate::print("ironrail", picture::text(&topology) + "\n" + &dry_run::list(&topology, &rules)));
    }
    let mut switches = network.meet(&topology)?;
    switches.remove(rules::STATIC_COOKIE, u64::MAX);
    rules.iter().for_each(|rule| switches.install(rule, rules::STATIC_COOKIE, 0));
    switches.settle()?;
    Ok(crate::print("ironrail", format!("{} rules are in, and stay when this has ended.\n", rules.len())))
}

impl Network {
    fn meet<'a>(&self, topology: &'a Topology) -> Result<Switches<'a>, String> {
        Switches::meet(topology, self.listen, Duration::from_secs(self.wait.into()))
    }
}

/// Reads a file as people save them, and puts its name before any complaint.
fn load<T>(path: Option<&Path>, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
    let (path, mut bytes) = (path.expect("clap requires it"), Vec::new());
    let read = File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
    let outcome = match (read, &bytes[..]) {
        (Err(error), _) => Err(format!("it cannot be read: {error}")),
        (Ok(len), _) if len as u64 > LONGEST_FILE => {
            Err(format!("it is longer than the limit of {} MiB", LONGEST_FILE >> 20))
        }
        (_, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => Err("it is in UTF-16; save it as UTF-8".into()),
        _ => parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')),
    };
    outcome.map_err(|problem| format!("{}: {}", path.display(), crate::markup::plain(&problem)))
}
