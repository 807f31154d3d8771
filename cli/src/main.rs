//! The `ironrail` program, which is also `mpiexec`, `mpirun`, `mpicc`, `mpifort` and so on when it is run under those names.

mod agent;
mod bench;
mod compiler;
mod doctor;
mod info;
mod installation;
mod interfaces;
mod link;
mod manual;
mod markup;
mod mpiexec;
mod ports;
mod sdn;
mod shell;
mod status;
mod system;
mod trace;
mod tune;
mod units;

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use compiler::Language;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Ironrail, an MPI library on RDMA verbs and shared memory
#[derive(Parser)]
#[command(name = "ironrail", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the ranks of a job
    #[command(visible_alias = "mpirun", after_help = "`ironrail mpiexec --help` lists the options.")]
    Mpiexec,
    /// Compile and link a C program
    Mpicc,
    /// Compile and link a C++ program
    Mpicxx,
    /// Compile and link a Fortran program
    Mpifort,
    /// Write mpif.h and the sources of the Fortran modules, to build those with another compiler
    Interfaces(interfaces::Options),
    /// Show the devices, channels, collective algorithms and settings
    Info(info::Options),
    /// Check hosts, their adapters and the paths between them, and say how to cure what fails
    Doctor(doctor::Options),
    /// Show what each rank of a running job waits for, and any deadlock
    Status(status::Options),
    /// Write the man pages, and the completions for bash, fish and zsh
    Manual(manual::Options),
    /// Measure latency, bandwidth, message rate and overlap between two ranks, and collectives
    Bench(bench::Options),
    /// Find the quickest collective algorithms, and write a table that jobs can load
    Tune(tune::Options),
    /// Report on a trace from `mpiexec --trace`, export it, or print its collectives as a control sequence
    #[command(subcommand)]
    Trace(trace::Command),
    /// Steer a job's collectives through OpenFlow switches, by its control sequence
    Sdn(sdn::Options),
}

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let status = match &words[..] {
        [_, flag] if flag == agent::FLAG => Some(agent::main()),
        [path, rest @ ..] => run_tool(Path::new(path).file_name().unwrap_or_default(), rest)
            .or_else(|| rest.split_first().and_then(|(name, rest)| run_tool(name, rest))),
        [] => None,
    };
    ExitCode::from(status.unwrap_or_else(|| match Cli::parse().command {
        Command::Bench(options) => bench::main(&options),
        Command::Tune(options) => tune::main(&options),
        Command::Trace(command) => trace::main(&command),
        Command::Sdn(options) => sdn::main(&options),
        Command::Doctor(options) => doctor::main(&options),
        Command::Status(options) => status::main(&options),
        Command::Manual(options) => manual::main(&options),
        Command::Info(options) => info::main(&options),
        Command::Interfaces(options) => interfaces::main(&options),
        Command::Mpiexec | Command::Mpicc | Command::Mpicxx | Command::Mpifort => {
            unreachable!("`run_tool` has run these")
        }
    }))
}

/// Runs the standard MPI tool called `name`, if there is one. Their arguments follow rules that clap does not know.
fn run_tool(name: &OsStr, arguments: &[OsString]) -> Option<u8> {
    // A system with several MPIs calls them `mpiexec.ironrail` and so on.
    match name.to_str()?.split('.').next()? {
        // SAFETY: `main` has started no thread.
        "mpiexec" | "mpirun" => Some(unsafe { mpiexec::main(arguments) }),
        "mpicc" => Some(compiler::main(Language::C, arguments)),
        "mpicxx" | "mpic++" => Some(compiler::main(Language::Cxx, arguments)),
        "mpifort" | "mpif90" | "mpif77" => Some(compiler::main(Language::Fortran, arguments)),
        _ => None,
    }
}

/// Writes a command's result and returns its exit status. A reader that has had enough is no error.
fn print(command: &str, text: impl AsRef<[u8]>) -> u8 {
    match io::stdout().write_all(text.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            complain(command, format_args!("cannot write to standard output: {error}"));
            1
        }
        _ => 0,
    }
}

/// Writes one line on standard error, in one piece.
fn complain(command: &str, problem: impl Display) {
    let _ = io::stderr().write_all(format!("{command}: {problem}\n").as_bytes());
}
