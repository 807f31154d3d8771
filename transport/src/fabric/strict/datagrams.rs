//! Datagrams: lost, doubled, late and out of order.

use std::collections::VecDeque;

use super::state::{Frees, State, require};
use crate::fabric::{Completion, DATAGRAM_PREFIX, Datagram, Receive, Span};

/// The smallest that InfiniBand allows.
const MTU: u16 = 256;

/// A datagram queue pair.
pub(super) struct Mailbox {
    pub number: u32,
    pub receives: VecDeque<Receive>,
    /// Send slots in use.
    pub sending: u32,
    /// Sends that have not completed, each with its id and the digest of its bytes.
    pub leaving: VecDeque<(u64, Span, u64)>,
    /// Datagrams on their way here, and whether each is solicited.
    pub arriving: Vec<(Vec<u8>, bool)>,
}

impl Mailbox {
    pub fn new(number: u32) -> Mailbox {
        Mailbox { number, receives: VecDeque::new(), sending: 0, leaving: VecDeque::new(), arriving: Vec::new() }
    }
}

impl State {
    pub(super) fn send_datagram(&mut self, from: usize, datagram: Datagram, to: usize) {
        let Datagram { id, bytes: span, queue, solicited } = datagram;
        let depth = self.nodes[from].depths.datagram_sends;
        require!(self, self.nodes[from].mailbox.sending < depth, "a datagram send queue of {depth} slots overflowed");
        require!(self, span.len <= MTU.into(), "a datagram of {} bytes is above the MTU", span.len);
        // SAFETY: `source` has checked that a live registration covers the bytes.
        let bytes = unsafe { std::slice::from_raw_parts(self.source(from, span), span.len as usize) }.to_vec();
        let digest = self.digest(from, span);
        let mailbox = &mut self.nodes[from].mailbox;
        mailbox.sending += 1;
        mailbox.leaving.push_back((id, span, digest));
        if self.is_linked(from, to) && self.nodes[to].mailbox.number == queue && self.random.f32() >= self.loss {
            if self.random.u8(..8) == 0 {
                self.nodes[to].mailbox.arriving.push((bytes.clone(), solicited));
            }
            self.nodes[to].mailbox.arriving.push((bytes, solicited));
        }
        for node in [from, to] {
            if self.nodes[node].armed || node == to && solicited && self.nodes[to].listening {
                self.move_datagrams(node, true);
            }
        }
    }

    /// Completes some of a node's sends and delivers some of what is on its way to it, or else all.
    pub(super) fn move_datagrams(&mut self, node: usize, all: bool) {
        let queue = self.nodes[node].mailbox.number;
        while (all || self.random.u8(..4) != 0)
            && let Some((id, span, digest)) = self.nodes[node].mailbox.leaving.pop_front()
        {
            require!(self, self.digest(node, span) == digest, "a datagram's source changed before it completed");
            self.complete(node, Completion { id, queue, outcome: Ok(0) }, Frees::Datagram);
        }
        while !self.nodes[node].mailbox.arriving.is_empty() && (all || self.random.u8(..4) != 0) {
            let mailbox = &mut self.nodes[node].mailbox;
            let (bytes, solicited) = mailbox.arriving.swap_remove(self.random.usize(..mailbox.arriving.len()));
            let Some(Receive { id, buffer }) = mailbox.receives.pop_front() else { continue };
            let len = DATAGRAM_PREFIX + bytes.len();
            require!(self, len <= buffer.len as usize, "a datagram needs {len} bytes, and its receive is too short");
            let to = self.destination(node, buffer);
            // SAFETY: `destination` has checked the buffer, which is long enough and was lent to the adapter.
            unsafe {
                to.write_bytes(0xa5, DATAGRAM_PREFIX);
                to.add(DATAGRAM_PREFIX).copy_from(bytes.as_ptr(), bytes.len());
            }
            self.complete(node, Completion { id, queue, outcome: Ok(len as u32) }, Frees::Nothing);
            self.nodes[node].notify(solicited);
        }
    }
}
