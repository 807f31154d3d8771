//! What `mpiexec` and its agents say to each other.
//!
//! ```text
//! mpiexec                            agent
//!                        <---        the greeting, perhaps after a login banner
//! Start                  --->        starts the ranks, or says CannotStart
//! Pmi                    <-->        Pmi
//! Hotline                <-->        Hotline
//! Ping                   <-->        Pong
//! Written, CloseOutput   <-->        Output
//! Input                  <-->        InputTaken
//! Signal, Terminate      --->
//!                        <---        Exited, once for each rank that started
//!                        <---        Done, when no process is left
//! ```
//!
//! Output and input flow against credit, so a slow reader stalls their writer and never the link. An agent that loses
//! its link kills everything that it started.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// Changes whenever a type in this file does.
pub const VERSION: u32 = 3;

/// An agent stops reading a rank's stream while this many of its bytes have not been reported [`Order::Written`].
pub const OUTPUT_WINDOW: usize = 192 << 10;

/// The most bytes in one [`Report::Output`] or [`Order::Input`].
pub const CHUNK_LEN: usize = 64 << 10;

/// From `mpiexec` to an agent.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Start(Box<Assignment>),
    /// An answer for a rank's PMI socket.
    Pmi {
        rank: u32,
        bytes: Vec<u8>,
    },
    /// Notices for a rank's hotline.
    Hotline {
        rank: u32,
        bytes: Vec<u8>,
    },
    Ping,
    /// More of rank 0's standard input, or its end if there are no bytes.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// So many more bytes of a rank's output have left `mpiexec`.
    Written {
        rank: u32,
        stream: Stream,
        len: usize,
    },
    /// Nobody reads this stream any more.
    CloseOutput {
        rank: u32,
        stream: Stream,
    },
    /// Pass a signal on to every rank.
    Signal(i32),
    /// Pass on a signal that is meant to end the ranks, and start no more of them.
    Terminate(i32),
}

/// From an agent to `mpiexec`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    CannotStart(Refusal),
    /// Bytes from a rank's PMI socket.
    Pmi {
        rank: u32,
        bytes: Vec<u8>,
    },
    /// Bytes from its hotline.
    Hotline {
        rank: u32,
        bytes: Vec<u8>,
    },
    Pong,
    /// More of a rank's output, or its end if there are no bytes.
    Output {
        rank: u32,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// One [`Order::Input`] has been passed on whole.
    InputTaken,
    /// Comes after all that the rank sent on its sockets.
    Exited {
        rank: u32,
        exit: Exit,
    },
    Done,
}

/// One host's part of a job.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub job_size: u32,
    /// Each rank on this host in ascending order, with the index of its program.
    pub ranks: Vec<(u32, u32)>,
    pub programs: Vec<Program>,
    /// The directory of `mpiexec`.
    pub origin: OsString,
    /// Variables for all ranks, on top of the agent's own.
    pub environment: Vec<(OsString, OsString)>,
    pub binding: Binding,
    /// If it is not to be found out from each program.
    pub abi: Option<Abi>,
    pub wiring: Wiring,
    /// The job goes on when a rank dies, so nothing of that rank may.
    pub survives: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub name: OsString,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// Where to run, if not in the origin, to which it may be relative.
    pub directory: Option<OsString>,
}

/// The binary interface through which a program uses MPI.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Abi {
    Standard,
    Mpich,
}

/// Which CPUs a rank may run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// Cores if they suffice, else hardware threads if they do, else none.
    #[default]
    Automatic,
    Core,
    HardwareThread,
    Socket,
    None,
}

/// How the ranks' standard streams are made, so that they resemble those of `mpiexec`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wiring {
    /// Rank 0 gets the agent's own standard input, and no [`Order::Input`] comes.
    pub inherit_input: bool,
    /// Standard error is the same file as standard output, which keeps their order.
    pub joined: bool,
    /// Standard output is a terminal of so many rows and columns, which makes the C library flush each line.
    pub terminal: Option<(u16, u16)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub const BOTH: [Stream; 2] = [Stream::Out, Stream::Err];
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(i32),
}

/// Why ranks cannot start, and the exit status that says so.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub status: u8,
    pub reason: String,
}

impl Refusal {
    pub fn new(reason: String) -> Refusal {
        Refusal { status: 1, reason }
    }
}
