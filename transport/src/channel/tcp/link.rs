//! A connection to a rank of the job.
//!
//! ```text
//!   Clear ── a packet that may wait ──▶ Holding ── a poll, an urgent packet or a full batch ──▶ write ─▶ Clear
//!     ▲                                                                                           │ not all was taken
//!     └─────────────────── the socket has taken the rest ── Blocked, and refuses packets ◀────────┘
//! ```
//! A link has buffers only while it has bytes in them, and never more than a batch and a frame.

use std::io::IoSlice;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown};

use super::frame::{self, Garbled};
use super::socket::{Owner, Socket};
use crate::channel::{Acceptance, Header, Sink, Urgency};
use crate::team::PeerId;

/// Packets that may wait leave when they have come to this many bytes.
const BATCH: usize = 64 << 10;

/// How many empty buffers are kept for the links that next need one.
const SPARES: usize = 16;

/// What the links share.
#[derive(Default)]
pub(super) struct Commons {
    spares: Vec<Vec<u8>>,
    /// The peers whose links have started to hold packets since the last poll.
    pub holding: Vec<PeerId>,
    /// How many links have output that their sockets have not taken.
    pub unflushed: usize,
    pub tally: Tally,
}

#[derive(Default)]
pub(super) struct Tally {
    pub messages: u64,
    pub bytes: u64,
    pub uncopied_bytes: u64,
    pub writes: u64,
    pub stalls: u64,
}

impl Commons {
    fn lend(&mut self, buffer: &mut Vec<u8>) {
        if buffer.capacity() == 0 {
            *buffer = self.spares.pop().unwrap_or_default();
        }
    }

    fn reclaim(&mut self, buffer: &mut Vec<u8>) {
        let mut buffer = std::mem::take(buffer);
        if self.spares.len() < SPARES {
            buffer.clear();
            self.spares.push(buffer);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Clear,
    Holding,
    /// The socket has taken the output up to here.
    Blocked(usize),
    /// A write has failed. What the peer sent before is still read, and the end of that ends the link.
    Broken(Errno),
}

/// Why a link is over.
pub(super) enum End {
    Closed,
    Error(Errno),
    Garbled,
}

pub(super) struct Link {
    peer: PeerId,
    pub address: SocketAddr,
    socket: Socket,
    input: Vec<u8>,
    output: Vec<u8>,
    flow: Flow,
    /// Whether the other host may owe us an acknowledgement. The kernel sends no keep-alive probes then.
    is_owed: bool,
}

impl Link {
    pub fn new(peer: PeerId, socket: Socket, address: SocketAddr) -> Self {
        socket.watch(Owner::Peer(peer), EventFlags::IN);
        Self { peer, address, socket, input: Vec::new(), output: Vec::new(), flow: Flow::Clear, is_owed: true }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.flow, Flow::Clear | Flow::Holding)
    }

    /// Sends a packet on an [open](Self::is_open) link, as [`Channel::try_send`](crate::channel::Channel::try_send) does.
    #[inline]
    pub fn send(
        &mut self,
        commons: &mut Commons,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        self.begin(commons, header, len);
        self.output.reserve(len);
        fill(self.output.spare_capacity_mut().as_mut_ptr().cast());
        // SAFETY: `fill` has written that many bytes, for which there was room.
        unsafe { self.output.set_len(self.output.len() + len) };
        if urgency == Urgency::NextPoll && self.output.len() < BATCH {
            if self.flow == Flow::Clear {
                self.enter(commons, Flow::Holding);
                commons.holding.push(self.peer);
            }
            return Acceptance::Held;
        }
        self.write(commons, &[]);
        Acceptance::Sent
    }

    /// Sends a packet on an open link at once, and copies only what the socket does not take.
    pub fn send_in_place(&mut self, commons: &mut Commons, header: Header, payload: &[u8]) {
        self.begin(commons, header, payload.len());
        self.write(commons, payload);
    }

    fn begin(&mut self, commons: &mut Commons, header: Header, len: usize) {
        commons.tally.messages += 1;
        commons.tally.bytes += len as u64;
        commons.lend(&mut self.output);
        self.output.extend_from_slice(&frame::encode(header, len));
    }

    /// Offers the socket what waits, and says whether anything did.
    pub fn flush(&mut self, commons: &mut Commons) -> bool {
        let waits = self.flow.has_output();
        if waits {
            self.write(commons, &[]);
        }
        waits
    }

    /// Writes the output, and `more` behind it.
    fn write(&mut self, commons: &mut Commons, more: &[u8]) {
        let start = if let Flow::Blocked(start) = self.flow { start } else { 0 };
        let output = &self.output[start..];
        let outcome = if more.is_empty() {
            rustix::net::send(&self.socket, output, SendFlags::NOSIGNAL)
        } else {
            let parts = [output, more].map(IoSlice::new);
            rustix::net::sendmsg(&self.socket, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
        };
        commons.tally.writes += 1;
        self.is_owed = true;
        let taken = match outcome {
            Ok(taken) => taken,
            Err(Errno::AGAIN) => 0,
            Err(error) => {
                let _ = rustix::net::shutdown(&self.socket, Shutdown::Both);
                return self.enter(commons, Flow::Broken(error));
            }
        };
        let (gone, left) = more.split_at(taken.saturating_sub(output.len()));
        commons.tally.uncopied_bytes += gone.len() as u64;
        if taken == output.len() + more.len() {
            return self.enter(commons, Flow::Clear);
        }
        self.output.extend_from_slice(left);
        self.enter(commons, Flow::Blocked(start + taken - gone.len()));
    }

    fn enter(&mut self, commons: &mut Commons, flow: Flow) {
        let before = std::mem::replace(&mut self.flow, flow);
        commons.unflushed = commons.unflushed + usize::from(flow.has_output()) - usize::from(before.has_output());
        if !flow.has_output() {
            commons.reclaim(&mut self.output);
        }
        match (before, flow) {
            (Flow::Blocked(_), Flow::Blocked(_)) => {}
            (Flow::Blocked(_), _) => self.socket.watch(Owner::Peer(self.peer), EventFlags::IN),
            (_, Flow::Blocked(_)) => {
                commons.tally.stalls += 1;
                self.socket.watch(Owner::Peer(self.peer), EventFlags::IN | EventFlags::OUT);
            }
            _ => {}
        }
    }

    /// Reads once, delivers the packets that are whole, and says whether anything came.
    pub fn receive(&mut self, commons: &mut Commons, sink: &mut impl Sink) -> Result<bool, End> {
        commons.lend(&mut self.input);
        let wanted = frame::appetite(&self.input);
        self.input.reserve_exact(wanted);
        let room = &mut self.input.spare_capacity_mut()[..wanted];
        let len = match (rustix::net::recv(&self.socket, room, RecvFlags::empty()).map(|(_, len)| len), self.flow) {
            (Err(Errno::AGAIN), _) => 0,
            (Err(error), _) | (Ok(0), Flow::Broken(error)) => return Err(End::Error(error)),
            (Ok(0), _) => return Err(End::Closed),
            (Ok(len), _) => len,
        };
        // SAFETY: the kernel has written that many bytes, for which there was room.
        unsafe { self.input.set_len(self.input.len() + len) };
        frame::drain(&mut self.input, |header, payload| sink.deliver(self.peer, header, payload))
            .map_err(|Garbled| End::Garbled)?;
        if self.input.is_empty() {
            commons.reclaim(&mut self.input);
        }
        Ok(len > 0)
    }

    /// Whether the other host has left what we sent unanswered for `timeout`. It makes no system call on an idle link.
    pub fn is_dead(&mut self, timeout: Duration) -> bool {
        self.is_owed = self.is_owed && !self.socket.is_acknowledged();
        self.is_owed && self.socket.is_ignored(timeout)
    }

    pub fn close(self, commons: &mut Commons) {
        commons.unflushed -= usize::from(self.flow.has_output());
    }
}

impl Flow {
    fn has_output(self) -> bool {
        matches!(self, Self::Holding | Self::Blocked(_))
    }
}
