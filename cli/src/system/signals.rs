//! Signals: receiving them as events, sending them by number, and naming them.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

/// The signals that ask a job to end.
pub const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// The other signals that are passed on to ranks.
const PASSED_ON: [i32; 5] = [SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT];

/// The signals that `mpiexec` passes on, and `SIGCHLD`, as a descriptor.
pub struct Signals(OwnedFd);

impl Signals {
    /// Blocks the signals in this thread and the threads that it starts. Under `nohup`, `SIGHUP` stays ignored.
    pub fn catch() -> io::Result<Signals> {
        // If it were ignored, the kernel would discard the children's exit statuses.
        set_action(SIGCHLD, libc::SIG_DFL);
        let set = set_of(relayed().chain([SIGCHLD]));
        mask(libc::SIG_BLOCK, &set);
        // SAFETY: the set is initialised.
        match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(Signals(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// The next signal that has arrived.
    pub fn take(&self) -> Option<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        record.first_chunk().copied().map(i32::from_ne_bytes)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Gives a rank the usual response to the signals that it will be passed. Safe between `fork` and `exec`.
pub fn restore_defaults() {
    relayed().for_each(|signal| set_action(signal, libc::SIG_DFL));
    mask(libc::SIG_SETMASK, &set_of([]));
}

/// Makes a remote shell outlive the signals that it must carry, which a terminal sends to it as well. Safe between
/// `fork` and `exec`.
pub fn ignore_relayed() {
    relayed().for_each(|signal| set_action(signal, libc::SIG_IGN));
    mask(libc::SIG_SETMASK, &set_of([]));
}

/// Blocks `signal` in this thread.
pub fn block(signal: i32) {
    mask(libc::SIG_BLOCK, &set_of([signal]));
}

/// Lets `signal` do to this process what it does by default.
pub fn succumb(signal: i32) {
    set_action(signal, libc::SIG_DFL);
    send(std::process::id() as i32, signal);
    mask(libc::SIG_UNBLOCK, &set_of([signal]));
    block(signal);
}

/// Sends `signal` to a process, or to a process group if `target` is negative. False if none could be signalled.
pub fn send(target: i32, signal: i32) -> bool {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(target, signal) == 0 }
}

/// As in "signal 11 (SIGSEGV)".
pub fn describe(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => format!("signal {signal} ({})", stringify!($name)),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
        SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}

fn relayed() -> impl Iterator<Item = i32> {
    ENDING.into_iter().chain(PASSED_ON).filter(|&signal| signal != SIGHUP || !is_ignored(signal))
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the call only fills in `action`, for which all zeroes are valid too.
    unsafe {
        libc::sigaction(signal, null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn set_action(signal: i32, action: libc::sighandler_t) {
    // SAFETY: the callers pass only `SIG_DFL` and `SIG_IGN`, so no handler is installed.
    unsafe { libc::signal(signal, action) };
}

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the calls write only to `set`, for which all zeroes are valid too.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

fn mask(how: i32, set: &libc::sigset_t) {
    // SAFETY: the set is initialised, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(how, set, null_mut()) };
}
