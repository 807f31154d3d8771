//! Ending a process at once, without losing what it printed.

use std::io::{self, Write};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// The exit status of a job aborted with `code`: its low eight bits, but never 0 unless `code` is.
///
/// ```
/// use ironrail_bootstrap::exit_status;
/// assert_eq!([0, 3, -1, 256].map(exit_status), [0, 3, 255, 1]);
/// ```
pub fn exit_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}

/// Prints what is buffered and then `message`, calls `tell_launcher`, and exits.
///
/// Exit handlers do not run, because one that calls MPI would wait for ranks that are being killed.
pub(crate) fn abort(code: i32, message: &str, tell_launcher: impl FnOnce(u8)) -> ! {
    // SAFETY: ignoring a signal installs no handler, and `stdout` is the C library's own stream.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::fflush(stdout);
    }
    let _ = io::stdout().flush();
    if !message.is_empty() {
        let _ = io::stderr().write_all(format!("{}\n", message.trim_end()).as_bytes());
    }
    let status = exit_status(code);
    tell_launcher(status);
    // The other streams come last: a thread that is blocked in reading one holds its lock.
    // SAFETY: a null stream means all streams, and `_exit` has no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status.into())
    }
}
