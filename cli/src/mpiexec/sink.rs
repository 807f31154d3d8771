//! Writing the ranks' output to one of our own streams.
//!
//! The stream is shared with other processes, so it cannot be made non-blocking. A thread writes it instead, and the
//! main loop goes on serving the job and its signals however slow the reader is.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::lines::{HOLD_LIMIT, Merger, Next};
use super::notices::{Notice, Notifier};
use crate::link::protocol::{OUTPUT_WINDOW, Stream};

/// A rank's written bytes are reported once there are this many.
const CREDIT_BATCH: usize = 32 << 10;

const _: () = assert!(HOLD_LIMIT + CREDIT_BATCH < OUTPUT_WINDOW, "a held line must leave room for its end");

enum Item {
    Output(u32, Vec<u8>),
    /// Write all that is held, and then this line of our own, if there is one.
    Finish(Option<String>),
}

pub struct Sink {
    stream: Stream,
    ranks: usize,
    notifier: Notifier,
    /// The thread starts with the first output.
    writer: Option<Sender<Item>>,
}

impl Sink {
    pub fn new(stream: Stream, ranks: usize, notifier: Notifier) -> Sink {
        Sink { stream, ranks, notifier, writer: None }
    }

    /// Takes more of a rank's output, or its end if `bytes` is empty.
    pub fn push(&mut self, rank: u32, bytes: Vec<u8>) -> io::Result<()> {
        if self.writer.is_none() && bytes.is_empty() { Ok(()) } else { self.send(Item::Output(rank, bytes)) }
    }

    /// Ends the stream, with `last_line` if there is one. True if a [`Notice::SinkFinished`] is to be waited for.
    pub fn finish(&mut self, last_line: Option<String>) -> io::Result<bool> {
        if self.writer.is_none() && last_line.is_none() {
            return Ok(false);
        }
        self.send(Item::Finish(last_line)).map(|()| true)
    }

    fn send(&mut self, item: Item) -> io::Result<()> {
        let sender = match &self.writer {
            Some(sender) => sender,
            None => {
                let (sender, items) = mpsc::channel();
                let writer = Writer {
                    stream: self.stream,
                    notifier: self.notifier.clone(),
                    merger: Merger::new(self.ranks),
                    uncredited: HashMap::new(),
                    is_mid_line: false,
                    is_broken: false,
                };
                thread::Builder::new().spawn(move || writer.run(&items))?;
                self.writer.insert(sender)
            }
        };
        sender.send(item).map_err(|_| io::Error::other("the thread that writes the output has ended"))
    }
}

struct Writer {
    stream: Stream,
    notifier: Notifier,
    merger: Merger,
    uncredited: HashMap<u32, usize>,
    is_mid_line: bool,
    is_broken: bool,
}

impl Writer {
    fn run(mut self, items: &Receiver<Item>) {
        // All that has arrived is taken before each write, so that no time-out is judged on old news.
        let mut patience = Duration::MAX;
        let last_line = loop {
            match items.recv_timeout(std::mem::take(&mut patience)) {
                Ok(Item::Output(rank, bytes)) => self.merger.push(rank, &bytes, Instant::now()),
                Ok(Item::Finish(last_line)) => break last_line,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => match self.merger.next(Instant::now()) {
                    Next::Write(rank, bytes) => self.write_for(rank, &bytes),
                    Next::Wait(Some(until)) => patience = until.saturating_duration_since(Instant::now()),
                    Next::Wait(None) => patience = Duration::MAX,
                },
            }
        };
        self.merger.finish();
        while let Next::Write(_, bytes) = self.merger.next(Instant::now()) {
            self.write(&bytes);
        }
        if let Some(line) = last_line {
            self.write(format!("{}{line}\n", if self.is_mid_line { "\n" } else { "" }).as_bytes());
        }
        self.notifier.send(Notice::SinkFinished);
    }

    fn write_for(&mut self, rank: u32, bytes: &[u8]) {
        self.write(bytes);
        let len = self.uncredited.entry(rank).or_default();
        *len += bytes.len();
        if *len >= CREDIT_BATCH {
            self.notifier.send(Notice::Written { rank, stream: self.stream, len: std::mem::take(len) });
        }
    }

    fn write(&mut self, mut bytes: &[u8]) {
        let fd = match self.stream {
            Stream::Out => rustix::stdio::stdout(),
            Stream::Err => rustix::stdio::stderr(),
        };
        self.is_mid_line = !bytes.ends_with(b"\n");
        while !bytes.is_empty() && !self.is_broken {
            match rustix::io::write(fd, bytes) {
                Ok(len) => bytes = &bytes[len..],
                // Another process has made the stream non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None),
                Err(error) => {
                    self.is_broken = true;
                    self.notifier.send(Notice::WriteFailed(self.stream, error.into()));
                }
            }
        }
    }
}
