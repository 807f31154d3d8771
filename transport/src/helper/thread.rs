//! The helper's thread.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ironrail_bootstrap::settings::HelperPolicy;

use super::alarm::{Alarm, Cause};
use super::duty::{Charge, Need};
use super::post::Post;
use super::shift::Shift;
use crate::endpoint::Endpoint;

/// The shortest time slice that Linux grants. From 6.12 on, a thread with a shorter slice preempts when it wakes.
const SLICE: Duration = Duration::from_micros(100);

/// Ends the thread when dropped.
pub(crate) struct Helper {
    post: Arc<Post>,
    dismissed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Helper {
    /// The error is for users.
    pub fn start(endpoint: Weak<Endpoint>, post: Arc<Post>, policy: HelperPolicy) -> Result<Self, String> {
        let dismissed = Arc::<AtomicBool>::default();
        let (report, reported) = mpsc::sync_channel(1);
        let run = {
            let (post, dismissed) = (post.clone(), dismissed.clone());
            move || {
                let _ = report.send(adopt(policy));
                serve(&endpoint, &post, &dismissed);
            }
        };
        let thread = ironrail_bootstrap::spawn_thread("ironrail-helper", run).map_err(|cause| {
            format!("cannot start the helper thread: {cause}; raise `ulimit -u`, or set IRONRAIL_HELPER=0")
        })?;
        let helper = Self { post, dismissed, thread: Some(thread) };
        // The default policy cannot be refused, so start-up need not wait for the thread to run.
        if policy == HelperPolicy::RoundRobin
            && let Ok(Err(cause)) = reported.recv()
        {
            return Err(format!(
                "IRONRAIL_HELPER_POLICY=round-robin was refused: {cause}; allow real-time priority 1 (`ulimit -r 1`, or \
                 rtprio in /etc/security/limits.conf), or unset it"
            ));
        }
        Ok(helper)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.dismissed.store(true, SeqCst);
        self.post.alarm.set_timer(Duration::ZERO);
        // The helper itself may hold the last reference to its endpoint.
        if let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}

fn serve(endpoint: &Weak<Endpoint>, post: &Post, dismissed: &AtomicBool) {
    let (mut shift, mut patience) = (Shift::default(), Patience::Fresh);
    // A wake-up may have set the timer again, and so undone the ring that goes with the flag.
    while !dismissed.load(SeqCst)
        && let Some(cause) = post.alarm.sleep()
        && !dismissed.load(SeqCst)
        && let Some(endpoint) = endpoint.upgrade()
    {
        let engine = endpoint.engine();
        engine.excuse_this_thread();
        patience.on_wake(cause);
        shift.wake(post, engine, cause, |engine| {
            let may_copy = patience.is_spent(engine.need(), post.prompt, Instant::now);
            endpoint.do_helpers_chore(engine, may_copy)
        });
    }
}

/// When the helper may copy. A peer that has just woken it has yet to show whether it will do the copying itself, so
/// the helper waits for its timer. Every packet puts that off, so it looks at the clock too.
#[derive(Clone, Copy)]
enum Patience {
    Fresh,
    Since(Instant),
    TimerRang,
}

impl Patience {
    fn on_wake(&mut self, cause: Cause) {
        match (cause, *self) {
            (Cause::Timer, _) => *self = Self::TimerRang,
            (Cause::Channel, Self::TimerRang) => *self = Self::Fresh,
            (Cause::Channel, _) => {}
        }
    }

    fn is_spent(&mut self, need: Need, limit: Duration, now: impl FnOnce() -> Instant) -> bool {
        match *self {
            Self::TimerRang => return true,
            _ if need < Need::Everything => *self = Self::Fresh,
            Self::Fresh => *self = Self::Since(now()),
            Self::Since(start) => return now() - start >= limit,
        }
        false
    }
}

/// Applies a policy to the calling thread. Under the default one it keeps its niceness, and asks for short slices.
fn adopt(policy: HelperPolicy) -> io::Result<()> {
    // SAFETY: all zeros is a valid structure.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    let size = size_of_val(&attributes) as u32;
    // SAFETY: the kernel writes at most `size` bytes.
    let inherited = unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) } == 0;
    attributes.size = size;
    match policy {
        HelperPolicy::Default if !inherited => return Ok(()),
        HelperPolicy::Default => attributes.sched_runtime = SLICE.as_nanos() as u64,
        HelperPolicy::RoundRobin => (attributes.sched_policy, attributes.sched_priority) = (libc::SCHED_RR as u32, 1),
    }
    // SAFETY: the structure is whole, and states its size.
    match unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_packets_does_not_put_off_the_copying_for_ever() {
        let (start, mut patience) = (Instant::now(), Patience::Fresh);
        let mut wake = |cause, need, micros| {
            patience.on_wake(cause);
            patience.is_spent(need, Duration::from_micros(100), || start + Duration::from_micros(micros))
        };
        assert_eq!([0, 60, 120].map(|at| wake(Cause::Channel, Need::Everything, at)), [false, false, true]);
        // The next transfer gets its own time, however the last one ended.
        assert!(!wake(Cause::Channel, Need::Answers, 130) && !wake(Cause::Channel, Need::Everything, 900));
        assert!(wake(Cause::Timer, Need::Everything, 910) && !wake(Cause::Channel, Need::Everything, 2000));
    }
}
