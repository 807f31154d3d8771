//! `ironrail status`, and the socket through which it asks an `mpiexec` for its report.
//!
//! The socket is abstract, and named `ironrail.mpiexec.PID.RANDOM`. Connecting is the whole request, and each end speaks only to
//! its own user.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

const PREFIX: &str = "ironrail.mpiexec.";
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// The process id of the job's mpiexec [default: each of your jobs that was started on this host]
    pid: Option<u32>,
}

/// Opens the socket of this `mpiexec`. It does not block.
pub fn listen() -> io::Result<UnixListener> {
    let name = format!("{PREFIX}{}.{:x}", std::process::id(), RandomState::new().hash_one(()));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true).map(|()| listener)
}

pub fn is_own_user(stream: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(stream).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// Prints the reports, and returns the exit status.
pub fn main(options: &Options) -> u8 {
    let fail = |problem: String| {
        crate::complain("ironrail", problem);
        1
    };
    let sockets = match std::fs::read("/proc/net/unix") {
        Ok(table) => String::from_utf8_lossy(&table).into_owned(),
        Err(error) => return fail(format!("cannot look for jobs in /proc/net/unix: {error}")),
    };
    let names = sockets.lines().filter_map(|line| line.rsplit_once(" @")).map(|(_, name)| name);
    let mut jobs: Vec<(u32, _)> =
        names.filter_map(|name| Some((name.strip_prefix(PREFIX)?.split('.').next()?.parse().ok()?, name))).collect();
    jobs.retain(|&(pid, _)| options.pid.is_none_or(|wanted| wanted == pid));
    jobs.sort_unstable();
    jobs.dedup();
    let connect = |name| UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok().filter(is_own_user);
    let jobs: Vec<_> = jobs.into_iter().filter_map(|(pid, name)| Some((pid, connect(name)?))).collect();
    let show = |(pid, mut stream): (u32, UnixStream)| {
        let mut report = Vec::new();
        match stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.read_to_end(&mut report)) {
            Ok(0) => fail(format!("the job of mpiexec {pid} has just ended")),
            Ok(_) => crate::print("ironrail", [format!("The job of mpiexec {pid}:\n").into_bytes(), report].concat()),
            Err(_) => {
                fail(format!("mpiexec {pid} does not answer; if it is stopped, continue it with `kill -CONT {pid}`"))
            }
        }
    };
    jobs.into_iter().map(show).max().unwrap_or_else(|| {
        fail(match options.pid {
            Some(pid) => {
                format!("process {pid} is no mpiexec of yours on this host; `ironrail status` alone shows all that are")
            }
            None => "you have no job whose mpiexec runs on this host; ask where it does".into(),
        })
    })
}
