//! An installed MPI library: how to build the benchmark with it, and how to start it on each channel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::channels::Channel;
use crate::rows::{Row, Shape};
use crate::timed;
use crate::variant::Settings;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// The files of the program that times rows by their names.
const RACE: &[&str] = &["race", "messages", "windows", "files", "threads", "machine", "cg", "ft", "is", "mg"];
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flavour {
    Ironrail,
    OpenMpi,
    Mpich,
    Mvapich,
    Other,
}

impl Flavour {
    fn name(self) -> &'static str {
        match self {
            Flavour::Ironrail => "ironrail",
            Flavour::OpenMpi => "openmpi",
            Flavour::Mpich => "mpich",
            Flavour::Mvapich => "mvapich",
            Flavour::Other => "other",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Library {
    /// Unique in a race.
    pub name: String,
    pub flavour: Flavour,
    pub mpiexec: PathBuf,
    /// Empty, unless this is a variant of our own library.
    pub settings: Settings,
    mpicc: PathBuf,
    /// Its own `lib` folder, if the system's loader does not look there.
    shared_objects: Option<PathBuf>,
    /// Where its builds of the programs are.
    programs: PathBuf,
    /// For our own library, the optimised build of `src/bin/counted.rs`.
    pub rust_program: PathBuf,
}

impl Library {
    /// The library whose programs are `mpicc` and `mpiexec` in `bin`, followed by `suffix`, such as Debian's `.mpich`.
    pub fn open(bin: &Path, suffix: &str) -> Result<Library, String> {
        let bin = bin.canonicalize().map_err(|error| format!("{}: {error}", bin.display()))?;
        let [mpicc, mpiexec, mpichversion] =
            ["mpicc", "mpiexec", "mpichversion"].map(|name| bin.join(format!("{name}{suffix}")));
        if !mpicc.is_file() || !mpiexec.is_file() {
            return Err(format!("{} has no mpicc{suffix} and mpiexec{suffix}", bin.display()));
        }
        let says = |program: &Path, words: &[&str]| {
            let output = timed::run(Command::new(program).arg("--version"), PATIENCE);
            output.is_ok_and(|output| words.iter().any(|word| output.stdout.contains(word)))
        };
        let flavour = if mpiexec.canonicalize().is_ok_and(|program| program.ends_with("ironrail")) {
            Flavour::Ironrail
        } else if says(&mpiexec, &["Open MPI", "OpenRTE"]) {
            Flavour::OpenMpi
        } else if says(&mpichversion, &["MVAPICH"]) {
            Flavour::Mvapich
        } else if says(&mpiexec, &["HYDRA"]) {
            Flavour::Mpich
        } else {
            Flavour::Other
        };
        let shared_objects = (!bin.starts_with("/usr/bin")).then(|| bin.with_file_name("lib"));
        let (name, settings) = (flavour.name().into(), Settings::default());
        let (programs, rust_program) = Default::default();
        Ok(Library { name, flavour, mpiexec, settings, mpicc, shared_objects, programs, rust_program })
    }

    /// The same library and program, with other settings.
    pub fn variant(&self, settings: &Settings) -> Library {
        Library { name: settings.to_string(), settings: settings.clone(), ..self.clone() }
    }

    /// Builds the programs that jobs of these shapes run, under `folder`.
    pub fn build(&mut self, folder: &Path, shapes: &[Shape]) -> Result<(), String> {
        self.programs = folder.join(&self.name);
        fs::create_dir_all(&self.programs).map_err(|error| format!("{}: {error}", self.programs.display()))?;
        for &shape in shapes {
            let (program, in_race) = (self.program(shape), |name: &str| format!("{ROOT}/benches/race/{name}.c"));
            let sources = match shape {
                _ if program.exists() => continue,
                Shape::CountedRust | Shape::Verbs => continue,
                Shape::Example(name) => vec![format!("{ROOT}/examples/c/{name}.c")],
                Shape::Counted => vec![in_race("counted")],
                _ => RACE.iter().copied().map(in_race).collect(),
            };
            let mut mpicc = Command::new(&self.mpicc);
            // conda-forge's wrappers would call a compiler that their packages do not bring.
            mpicc.env("OMPI_CC", "gcc").env("MPICH_CC", "gcc").arg("-o").arg(&program).args(sources);
            // An inner loop can take twice as long if it happens to straddle two cache lines.
            mpicc.args(["-O2", "-falign-loops=64", "-pthread", "-lm"]);
            timed::run(&mut mpicc, PATIENCE)
                .map_err(|failure| format!("{} cannot build {}: {failure}", self.name, program.display()))?;
        }
        Ok(())
    }

    /// What a job of that shape runs.
    fn program(&self, shape: Shape) -> PathBuf {
        match shape {
            Shape::Example(name) => self.programs.join(name),
            Shape::Counted => self.programs.join("counted"),
            Shape::CountedRust => self.rust_program.clone(),
            Shape::Verbs => Path::new(ROOT).join("benches/race/perftest"),
            _ => self.programs.join("race"),
        }
    }

    /// The options and the environment that keep it to one channel, or `None` if none are known to.
    fn recipe(&self, channel: Channel) -> Option<(&'static str, &'static str)> {
        Some(match (self.flavour, channel) {
            (Flavour::Ironrail, Channel::Shm) => ("", "IRONRAIL_CHANNELS=shm"),
            (Flavour::Ironrail, Channel::Rxe | Channel::Siw) => ("", "IRONRAIL_CHANNELS=rc"),
            (Flavour::Ironrail, Channel::Hosts) => ("", "IRONRAIL_CHANNELS=shm,rc"),
            (Flavour::Ironrail, Channel::Tcp) => ("", "IRONRAIL_CHANNELS=tcp"),
            (Flavour::OpenMpi, Channel::Tcp) => {
                ("--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca osc ^sm,ucx", "")
            }
            (Flavour::Mpich | Flavour::Mvapich, Channel::Tcp) => {
                ("", "UCX_TLS=tcp,self UCX_NET_DEVICES=lo FI_PROVIDER=tcp FI_TCP_IFACE=lo MPIR_CVAR_NOLOCAL=1")
            }
            (Flavour::OpenMpi, Channel::Shm) => ("--mca pml ob1 --mca btl self,sm", ""),
            (Flavour::OpenMpi, Channel::Rxe) => (
                "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self",
                "UCX_TLS=rc_v,ud_v,self UCX_NET_DEVICES=rxe0:1",
            ),
            (Flavour::Mpich | Flavour::Mvapich, Channel::Shm) => ("", "UCX_TLS=sm,self FI_PROVIDER=shm"),
            (Flavour::Mpich, Channel::Rxe) => ("", "UCX_TLS=rc_v,ud_v,self UCX_NET_DEVICES=rxe0:1 MPIR_CVAR_NOLOCAL=1"),
            (Flavour::Other, Channel::Shm) | (_, Channel::Cluster) => ("", ""),
            (Flavour::Mvapich | Flavour::Other, Channel::Rxe)
            | (Flavour::Other, Channel::Tcp)
            | (_, Channel::Siw | Channel::Hosts) => return None,
        })
    }

    /// The `IRONRAIL_CHANNELS` that it races with. A variant may replace the recipe's.
    pub fn channels(&self, channel: Channel) -> &str {
        let usual = self.recipe(channel).and_then(|(_, environment)| environment.split_once('='));
        let mut all = self.settings.iter().chain(usual);
        all.find(|&(name, _)| name == "IRONRAIL_CHANNELS").map_or("", |(_, value)| value)
    }

    pub fn runs_on(&self, channel: Channel) -> bool {
        self.recipe(channel).is_some()
    }

    /// The command of a job whose first row is `row`. A cluster has `hosts`.
    pub fn command(&self, channel: Channel, hosts: &[String], row: &Row, arguments: &[String]) -> Command {
        let (shape, program) = (row.shape(), self.program(row.shape()));
        if shape == Shape::Verbs {
            let mut perftest = Command::new(program);
            perftest.args(arguments);
            return perftest;
        }
        let (options, environment) = self.recipe(channel).expect("only libraries that run on a channel race on it");
        let crowded = shape == Shape::Crowded;
        let placement = match self.flavour {
            // With two slots it knows that it is oversubscribed, and yields, however many cores the machine has.
            Flavour::OpenMpi if crowded => "--allow-run-as-root --oversubscribe --host localhost:2 --bind-to none",
            Flavour::OpenMpi => "--allow-run-as-root --oversubscribe",
            Flavour::Mpich | Flavour::Mvapich if !crowded => "-bind-to core",
            _ => "",
        };
        let mut command = Command::new(if crowded { Path::new("taskset") } else { &self.mpiexec });
        if crowded {
            command.args(["-c", &two_cores()]).arg(&self.mpiexec);
        }
        command.args(placement.split_whitespace()).args(options.split_whitespace());
        let shares = match shape {
            Shape::Crowded => [4, 4],
            Shape::Mixed => [2, 1],
            _ => [1, 1],
        };
        if let [first, second] = hosts {
            let is_hydra = matches!(self.flavour, Flavour::Mpich | Flavour::Mvapich | Flavour::Other);
            command.arg(if is_hydra { "-hosts" } else { "--host" });
            command.arg(format!("{first}:{},{second}:{}", shares[0], shares[1]));
        }
        if let Some(case) = row.counted_case() {
            command.args(["-n", "1", "valgrind", "--tool=callgrind", "--zero-before=*warmed"]);
            command.arg(format!("--callgrind-out-file={}", self.programs.join("callgrind.out").display()));
            command.args(counted_functions(shape, case).iter().map(|name| format!("--toggle-collect=*{name}")));
            command.arg(&program).args(arguments).args([":", "-n", "1"]);
            // The other rank never sleeps, so no call has to wake it.
            command.env("IRONRAIL_SPIN_MICROS", "60000000");
        } else {
            command.args(["-n", &(shares[0] + shares[1]).to_string()]);
        }
        command.arg(program).args(arguments);
        command.envs(environment.split_whitespace().filter_map(|setting| setting.split_once('=')));
        command.envs(self.settings.iter());
        command.envs(self.shared_objects.iter().map(|folder| ("LD_LIBRARY_PATH", folder)));
        if self.flavour == Flavour::Ironrail && shape != Shape::Idle {
            command.env("IRONRAIL_STATS", "1");
        }
        command
    }
}

/// How the names of the functions end within which callgrind counts. A non-blocking call counts with its share of the wait.
fn counted_functions(shape: Shape, case: &str) -> Vec<String> {
    let (initial, rest) = case.split_at(1);
    let function = format!("MPI_{}{rest}", initial.to_uppercase());
    match shape {
        Shape::CountedRust => vec![format!("counted_{case}")],
        _ if initial == "i" => vec![function, "MPI_Waitall".into()],
        _ => vec![function],
    }
}

/// The first two of the cores that we may use, as `taskset` lists them.
fn two_cores() -> String {
    let allowed = rustix::thread::sched_getaffinity(None).expect("a process can ask for its own affinity");
    let cores = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    cores.take(2).map(|core| core.to_string()).collect::<Vec<_>>().join(",")
}
