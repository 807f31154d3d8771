//! Where waiting threads sleep.
//!
//! One of them, the *watcher*, sleeps on the channels' descriptors and on an alarm. The others sleep on a futex that
//! counts *nights*. A thread learns the night when it arms the engine, and whoever then makes something happen there ends
//! the night, so a thread cannot fall asleep on news that came after it last looked. A watcher that wakes ends the night
//! too, so that one of the others takes its place.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::thread::futex;
use smallvec::SmallVec;

use crate::counters::Counters;

#[derive(Default)]
pub(crate) struct Bedroom {
    night: AtomicU32,
    watched: AtomicBool,
    /// How many threads sleep on `night`.
    others: AtomicU32,
    /// Made for the first sleep, so that a rank that only polls needs no descriptor.
    lookout: OnceLock<Lookout>,
    sleeps: AtomicU64,
}

/// What the watcher sleeps on.
struct Lookout {
    alarm: OwnedFd,
    descriptors: Mutex<Vec<RawFd>>,
}

impl Bedroom {
    /// Prepares for a watcher. If the process has no descriptor to spare, sleepers wake only when their naps end.
    ///
    /// The descriptors are only ever polled, so it does no harm if they are closed first.
    pub fn furnish(&self, descriptors: impl FnOnce() -> Vec<RawFd>) {
        if self.lookout.get().is_none()
            && let Ok(alarm) = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
        {
            _ = self.lookout.set(Lookout { alarm, descriptors: descriptors().into() });
        }
    }

    /// The channels have changed.
    pub fn refurnish(&self, descriptors: Vec<RawFd>) {
        if let Some(lookout) = self.lookout.get() {
            *lookout.descriptors.lock() = descriptors;
        }
    }

    pub fn night(&self) -> u32 {
        self.night.load(SeqCst)
    }

    /// Ends the night.
    pub fn wake_all(&self) {
        self.night.fetch_add(1, SeqCst);
        if self.watched.load(SeqCst)
            && let Some(lookout) = self.lookout.get()
        {
            // It fails only if the alarm is ringing already.
            let _ = rustix::io::write(&lookout.alarm, &1u64.to_ne_bytes());
        }
        if self.others.load(SeqCst) != 0 {
            let _ = futex::wake(&self.night, futex::Flags::PRIVATE, i32::MAX as u32);
        }
    }

    /// Sleeps until `night` ends, a descriptor is readable or `nap` has passed. If a descriptor was readable, this calls
    /// `acknowledge` before another thread can watch.
    pub fn sleep(&self, night: u32, nap: Duration, acknowledge: impl FnOnce()) {
        // A latecomer that took the watch would end the next night, and so make a latecomer of whoever has armed since.
        if self.night() != night {
            return;
        }
        self.sleeps.fetch_add(1, Relaxed);
        let nap = Timespec { tv_sec: nap.as_secs() as _, tv_nsec: nap.subsec_nanos() as _ };
        let Some(lookout) = self.lookout.get().filter(|_| !self.watched.swap(true, SeqCst)) else {
            self.others.fetch_add(1, SeqCst);
            let _ = futex::wait(&self.night, futex::Flags::PRIVATE, night, Some(&nap));
            self.others.fetch_sub(1, SeqCst);
            return;
        };
        if self.night() == night && lookout.watch(&nap) {
            acknowledge();
        }
        self.watched.store(false, SeqCst);
        self.wake_all();
    }

    pub fn report(&self, counters: &mut Counters) {
        counters.add("progress.sleeps", self.sleeps.load(Relaxed));
    }
}

impl Lookout {
    /// Says whether a channel's descriptor is readable.
    fn watch(&self, nap: &Timespec) -> bool {
        let descriptors: SmallVec<[RawFd; 8]> = self.descriptors.lock()[..].into();
        // SAFETY: polling a descriptor that has been closed, or even used again, changes nothing.
        let theirs = descriptors.iter().map(|&raw| unsafe { BorrowedFd::borrow_raw(raw) });
        let mut all: SmallVec<[PollFd; 8]> = [self.alarm.as_fd()]
            .into_iter()
            .chain(theirs)
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        // A signal only cuts the nap short.
        let _ = rustix::event::poll(&mut all, Some(nap));
        if !all[0].revents().is_empty() {
            let _ = rustix::io::read(&self.alarm, &mut [0; 8]);
        }
        all[1..].iter().any(|descriptor| !descriptor.revents().is_empty())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn furnished() -> Bedroom {
        let bedroom = Bedroom::default();
        bedroom.furnish(Vec::new);
        bedroom
    }

    /// Otherwise two idle threads would end each other's nights for ever, and neither would sleep.
    #[test]
    fn a_latecomer_does_not_end_the_next_night() {
        let bedroom = furnished();
        let past = bedroom.night();
        bedroom.wake_all();
        let present = bedroom.night();
        bedroom.sleep(past, Duration::from_secs(3600), || unreachable!("no descriptor was given"));
        assert_eq!(bedroom.night(), present);
    }

    /// The nap is so long that a lost wake-up fails the test by hanging it.
    #[test]
    fn no_wake_up_is_lost_among_many_sleepers() {
        const THREADS: u32 = 4;
        let (bedroom, turn) = (&furnished(), &AtomicU32::new(0));
        std::thread::scope(|scope| {
            for me in 0..THREADS {
                scope.spawn(move || {
                    for round in 0..2000 {
                        while let night = bedroom.night()
                            && turn.load(SeqCst) != round * THREADS + me
                        {
                            bedroom.sleep(night, Duration::from_secs(3600), || unreachable!("no descriptor was given"));
                        }
                        turn.fetch_add(1, SeqCst);
                        bedroom.wake_all();
                    }
                });
            }
        });
        assert_eq!(turn.load(SeqCst), 2000 * THREADS);
    }
}
