//! Sessions and process groups.
//!
//! One whose leader is outside our PID namespace, as in a container, has the id 0. rustix's `Pid` cannot hold that, so
//! its `getsid` and `getpgrp` must not be used.

use std::io::stdin;

use rustix::process::Pid;
use rustix::termios::tcgetpgrp;

/// Whether a process is in the same session as this one.
pub fn is_ours(process: Pid) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getsid(process.as_raw_pid()) == libc::getsid(0) }
}

/// Whether standard input is a terminal that another process group has.
pub fn is_in_background() -> bool {
    // SAFETY: the call takes no pointer.
    tcgetpgrp(stdin()).is_ok_and(|foreground| foreground.as_raw_pid() != unsafe { libc::getpgrp() })
}
