//! The library's own threads.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// Starts a thread that never takes a signal that is meant for the program. Faults are left out: blocked, a bad buffer
/// would kill the process without calling the handler that is there to explain it.
pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGSYS] {
            libc::sigdelset(all.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    let spawned = Builder::new().name(name.into()).spawn(run);
    // SAFETY: the call above filled the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut()) };
    spawned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_takes_its_own_faults_and_none_of_the_programs_signals() {
        let is_blocked = |signal| {
            let mut set = MaybeUninit::uninit();
            // SAFETY: the first call fills the set.
            unsafe {
                libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), set.as_mut_ptr());
                libc::sigismember(set.as_ptr(), signal) == 1
            }
        };
        let signals = [libc::SIGSEGV, libc::SIGBUS, libc::SIGALRM, libc::SIGTERM];
        let helper = spawn_thread("test", move || signals.map(is_blocked)).unwrap();
        assert_eq!(helper.join().unwrap(), [false, false, true, true]);
        assert_eq!(signals.map(is_blocked), [false; 4]);
    }
}
