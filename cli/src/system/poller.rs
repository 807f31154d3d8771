//! Waiting for many descriptors, at a cost that does not depend on how many there are.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::{Errno, ioctl_fionbio, write};

/// A level-triggered `epoll`. Closing a descriptor ends its watch, though its token may still come a last time.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Poller> {
        Ok(Poller(epoll::create(CreateFlags::CLOEXEC)?))
    }

    /// Gives `token` while `source` can be read.
    pub fn watch(&self, source: impl AsFd, token: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, source, EventData::new_u64(token), EventFlags::IN)?)
    }

    pub fn unwatch(&self, source: impl AsFd) -> io::Result<()> {
        Ok(epoll::delete(&self.0, source)?)
    }

    /// The tokens of some ready descriptors. There may be none, even before the deadline.
    pub fn wait(&self, deadline: Option<Instant>) -> io::Result<Vec<u64>> {
        let timeout = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        match epoll::wait(&self.0, &mut [MaybeUninit::uninit(); 256], timeout.as_ref()) {
            Ok((events, _)) => Ok(events.iter().map(|event| { event.data }.u64()).collect()),
            Err(Errno::INTR) => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }
}

/// A descriptor that is written without blocking, and is watched only while it is full.
pub struct Outlet {
    fd: OwnedFd,
    token: u64,
    watched: bool,
}

impl Outlet {
    pub fn new(fd: OwnedFd, token: u64) -> io::Result<Outlet> {
        ioctl_fionbio(&fd, true)?;
        Ok(Outlet { fd, token, watched: false })
    }

    /// Writes from the front of `bytes`. True if none are left; otherwise `poller` gives the token when there is room.
    /// An error discards the bytes.
    pub fn drain(&mut self, bytes: &mut VecDeque<u8>, poller: &Poller) -> io::Result<bool> {
        let mut outcome = Ok(());
        while !bytes.is_empty() {
            match write(&self.fd, bytes.as_slices().0) {
                Ok(len) => drop(bytes.drain(..len)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(error) => {
                    bytes.clear();
                    outcome = Err(error);
                }
            }
        }
        match (self.watched, bytes.is_empty()) {
            (false, false) => epoll::add(&poller.0, &self.fd, EventData::new_u64(self.token), EventFlags::OUT)?,
            (true, true) => poller.unwatch(&self.fd)?,
            _ => {}
        }
        self.watched = !bytes.is_empty();
        outcome?;
        Ok(bytes.is_empty())
    }
}
