//! What the helper sleeps on: a timer, and the channels' descriptors while it listens to them.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

/// The two ways of arranging that the helper wakes. Each works once.
pub(crate) trait Alarm {
    /// Wakes it after `delay`, in place of any time that was set before.
    fn set_timer(&self, delay: Duration);

    /// Wakes it as soon as a channel's descriptor is readable.
    fn listen(&self);
}

/// Why the helper woke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Timer,
    Channel,
}

const TIMER: EventData = EventData::new_u64(0);
const CHANNEL: EventData = EventData::new_u64(1);

/// A rank with no helper has nobody to wake, and opens nothing.
pub(crate) struct SystemAlarm(Option<Clock>);

struct Clock {
    epoll: OwnedFd,
    timer: OwnedFd,
    /// An epoll of the channels' descriptors, so that one call switches them all on.
    channels: OwnedFd,
}

impl SystemAlarm {
    pub const SILENT: Self = Self(None);

    pub fn new(descriptors: &[RawFd]) -> io::Result<Self> {
        let (epoll, channels) = (epoll::create(CreateFlags::CLOEXEC)?, epoll::create(CreateFlags::CLOEXEC)?);
        let timer =
            rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        epoll::add(&epoll, &timer, TIMER, EventFlags::IN)?;
        epoll::add(&epoll, &channels, CHANNEL, EventFlags::ONESHOT)?;
        let alarm = Self(Some(Clock { epoll, timer, channels }));
        alarm.watch(descriptors).map(|()| alarm)
    }

    /// Adds the descriptors of channels that are open.
    pub fn watch(&self, descriptors: &[RawFd]) -> io::Result<()> {
        let Some(clock) = &self.0 else { return Ok(()) };
        for &raw in descriptors {
            // SAFETY: the channels are open now, and an epoll forgets a descriptor that is closed later.
            epoll::add(&clock.channels, unsafe { BorrowedFd::borrow_raw(raw) }, CHANNEL, EventFlags::IN)?;
        }
        Ok(())
    }

    /// `None` if the program has closed our descriptors.
    pub(super) fn sleep(&self) -> Option<Cause> {
        let clock = self.0.as_ref()?;
        let mut room = [std::mem::MaybeUninit::uninit(); 2];
        let (events, _) = loop {
            // Signals are blocked, but stopping and continuing the process still interrupts the call.
            match epoll::wait(&clock.epoll, &mut room, None) {
                Err(rustix::io::Errno::INTR) => {}
                outcome => break outcome.ok()?,
            }
        };
        if !events.iter().any(|event| { event.data } == TIMER) {
            return Some(Cause::Channel);
        }
        // It fails only if the timer has just been set again.
        let _ = rustix::io::read(&clock.timer, &mut [0; 8]);
        Some(Cause::Timer)
    }
}

/// The calls fail only if the program has closed our descriptors, and the helper has then ended.
impl Alarm for SystemAlarm {
    fn set_timer(&self, delay: Duration) {
        let Some(clock) = &self.0 else { return };
        // Zero would switch the timer off.
        let it_value = Timespec { tv_sec: delay.as_secs() as _, tv_nsec: delay.subsec_nanos().max(1) as _ };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        let _ = rustix::time::timerfd_settime(&clock.timer, TimerfdTimerFlags::empty(), &once);
    }

    fn listen(&self) {
        let Some(clock) = &self.0 else { return };
        let _ = epoll::modify(&clock.epoll, &clock.channels, CHANNEL, EventFlags::IN | EventFlags::ONESHOT);
    }
}
