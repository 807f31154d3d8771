//! Reaping children, and leaving no descendant behind.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use crate::link::protocol::Exit;

/// Makes this process the parent of every descendant that loses its own, so that none can hide from [`kill_all`].
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Has the kernel kill this process when `parent` dies. Safe between `fork` and `exec`.
pub fn die_with(parent: Pid) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
}

/// The id of a child that has ended, and how it did.
pub fn reap() -> Option<(i32, Exit)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    let exit = status.terminating_signal().map_or(Exit::Code(status.exit_status().unwrap_or(1) as u8), Exit::Signal);
    Some((pid.as_raw_pid(), exit))
}

/// Whether this process has a child, alive or not yet reaped.
pub fn any() -> bool {
    process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// Kills and reaps the children that are not `spared`, then the orphans that this brings, and so on.
pub fn kill_all(spared: impl Fn(Pid) -> bool) {
    while any() {
        let mut killed = list();
        killed.retain(|&pid| !spared(pid) && process::kill_process(pid, Signal::KILL).is_ok());
        if killed.is_empty() {
            return;
        }
        for pid in killed {
            let _ = process::waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

fn list() -> Vec<Pid> {
    let me = process::getpid().as_raw_pid();
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        (parent_in(&fs::read(entry.path().join("stat")).ok()?)? == me).then(|| Pid::from_raw(pid))?
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

/// The parent in `PID (NAME) STATE PARENT ...`, where the name may hold any byte.
fn parent_in(stat: &[u8]) -> Option<i32> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_ascii_whitespace().nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_disguise_the_parent() {
        assert_eq!(super::parent_in(b"12 (a) S 1 \xff) R 34 12 12"), Some(34));
    }
}
