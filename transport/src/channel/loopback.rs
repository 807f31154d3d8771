//! The channel from a process to itself.

use std::collections::VecDeque;
use std::os::fd::RawFd;

use smallvec::SmallVec;

use super::{Acceptance, Channel, Header, Limits, Read, Sink, Urgency};
use crate::counters::Counters;
use crate::team::PeerId;

/// How many packets may wait, which bounds the memory that a streamed message takes.
const DEPTH: usize = 64;

pub(crate) struct Loopback {
    me: PeerId,
    packets: VecDeque<(Header, SmallVec<[u8; 64]>)>,
    /// Copies that nobody has taken yet.
    pub reads: VecDeque<Read>,
    messages: u64,
    bytes: u64,
}

impl Loopback {
    pub fn new(me: PeerId) -> Self {
        Self { me, packets: VecDeque::new(), reads: VecDeque::new(), messages: 0, bytes: 0 }
    }
}

impl Channel for Loopback {
    fn limits(&self) -> Limits {
        Limits { packet: 16 << 10, eager: 64 << 10, min_block: Some(1), lists: 0 }
    }

    #[inline(never)]
    fn try_send(
        &mut self,
        _: PeerId,
        header: Header,
        len: usize,
        _: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        if self.packets.len() == DEPTH {
            return Acceptance::Refused;
        }
        let mut payload = SmallVec::from_elem(0, len);
        fill(payload.as_mut_ptr());
        self.packets.push_back((header, payload));
        self.messages += 1;
        self.bytes += len as u64;
        // Nobody else will poll for it.
        Acceptance::Held
    }

    unsafe fn read(&mut self, _: PeerId, read: Read) {
        self.bytes += read.len as u64;
        self.reads.push_back(read);
    }

    #[inline(never)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let any = !self.packets.is_empty();
        for (header, payload) in self.packets.drain(..) {
            sink.deliver(self.me, header, &payload);
        }
        any
    }

    #[inline]
    fn is_flushed(&self) -> bool {
        self.packets.is_empty()
    }

    fn arm(&mut self) {}

    fn disarm(&mut self) {}

    fn listen(&mut self) {}

    fn acknowledge(&mut self) {}

    fn descriptors(&self) -> Vec<RawFd> {
        Vec::new()
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("self.messages", self.messages);
        counters.add("self.bytes", self.bytes);
    }
}
