//! How the threads that block on the standard streams tell the main loop what happened.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{EventfdFlags, eventfd};

use crate::link::protocol::Stream;

pub enum Notice {
    Written {
        rank: u32,
        stream: Stream,
        len: usize,
    },
    WriteFailed(Stream, io::Error),
    /// A sink has written all that it will.
    SinkFinished,
    /// More standard input, or its end if there are no bytes.
    Input(Vec<u8>),
    ReadFailed(io::Error),
}

#[derive(Clone)]
pub struct Notifier {
    sender: Sender<Notice>,
    bell: Arc<OwnedFd>,
}

impl Notifier {
    pub fn send(&self, notice: Notice) {
        // These fail only when the main loop has stopped listening.
        let _ = self.sender.send(notice);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

/// Readable while there are notices.
pub struct Notices {
    receiver: Receiver<Notice>,
    pub notifier: Notifier,
}

impl Notices {
    pub fn new() -> io::Result<Notices> {
        let (sender, receiver) = mpsc::channel();
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        Ok(Notices { receiver, notifier: Notifier { sender, bell } })
    }

    pub fn take(&self) -> Vec<Notice> {
        let _ = rustix::io::read(self, &mut [0; 8]);
        self.receiver.try_iter().collect()
    }
}

impl AsFd for Notices {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notifier.bell.as_fd()
    }
}
