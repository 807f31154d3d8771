//! Datagrams: lost, doubled, late and out of order.

use std::collections::VecDeque;

use smallvec::{SmallVec, smallvec};

use super::Network;
use super::state::{Frees, State, require};
use crate::fabric::{Completion, DATAGRAM_PREFIX, Datagram, Failure, GROUP_QUEUE, Receive};

/// The smallest that InfiniBand allows.
const SMALLEST_MTU: usize = 256;

/// What happens to datagrams, as shares from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Weather {
    /// Those that never arrive.
    pub loss: f32,
    /// Those that arrive twice.
    pub duplication: f32,
    /// The arrivals that are any of the datagrams on their way, and not the oldest.
    pub reordering: f32,
}

impl Weather {
    /// Only a receiver that has run out of buffers loses datagrams.
    pub const CALM: Weather = Weather { loss: 0.0, duplication: 0.0, reordering: 0.0 };
}

impl Network {
    /// Replaces the weather that the seed chose.
    pub fn set_weather(&self, weather: Weather) {
        self.lock().weather = weather;
    }

    /// Gives each run of so many ranks one address, as if they were on one host, before any opens. Not for iWARP.
    pub fn share_ports(&self, ranks: u32) {
        self.lock().ranks_per_port = ranks;
    }

    /// Gives this MTU, in place of 256 bytes, to the ports that a rank opens from now on.
    pub fn set_mtu(&self, rank: u32, bytes: usize) {
        self.lock().mtus.insert(rank, bytes);
    }
}

/// A datagram queue pair.
pub(super) struct Mailbox {
    pub number: u32,
    pub receives: VecDeque<Receive>,
    posted: u64,
    /// How many of the posted sends have given their slots back.
    freed: u64,
    /// Sends that have not completed, each with its count and the digest of its bytes.
    leaving: VecDeque<(Datagram, u64, u64)>,
    /// Datagrams on their way here, and whether each is solicited.
    arriving: VecDeque<(Vec<u8>, bool)>,
}

impl Mailbox {
    pub fn new(number: u32) -> Mailbox {
        let (receives, leaving, arriving) = Default::default();
        Mailbox { number, receives, posted: 0, freed: 0, leaving, arriving }
    }

    pub fn free(&mut self, count: u64) {
        self.freed = self.freed.max(count);
    }

    pub fn restart(&mut self) {
        *self = Mailbox { posted: self.posted, freed: self.posted, ..Mailbox::new(self.number) };
    }
}

impl State {
    pub(super) fn mtu_of(&self, node: usize) -> usize {
        self.mtus.get(&self.nodes[node].rank).copied().unwrap_or(SMALLEST_MTU)
    }

    /// The node whose address a new one has.
    pub(super) fn port_of(&mut self, node: usize) -> usize {
        let place = (self.nodes[node].rank / self.ranks_per_port, self.nodes[node].rail);
        if self.ranks_per_port > 1 { *self.ports.entry(place).or_insert(node) } else { node }
    }

    pub(super) fn carries_datagrams(&self, from: usize, to: usize) -> bool {
        self.is_linked(from, to)
    }

    /// `to` is a node, or for [`GROUP_QUEUE`] a group.
    pub(super) fn send_datagram(&mut self, from: usize, datagram: Datagram, to: usize) {
        require!(self, !self.iwarp, "iWARP has no datagrams");
        let Datagram { bytes: span, queue, solicited, inline, .. } = datagram;
        let addressees: SmallVec<[usize; 1]> = match queue {
            GROUP_QUEUE => self.groups[&(to as u32)].iter().copied().filter(|&node| self.nodes[node].alive).collect(),
            _ => smallvec![if self.ranks_per_port > 1 { self.mailboxes[&queue] } else { to }],
        };
        let mtu = addressees.iter().map(|&to| self.mtu_of(to)).fold(self.mtu_of(from), usize::min);
        let (depth, len) = (self.nodes[from].depths.datagram_sends, span.len as usize);
        let Mailbox { posted, freed, .. } = self.nodes[from].mailbox;
        require!(self, posted - freed < depth.into(), "a datagram send queue of {depth} slots overflowed");
        require!(self, len <= mtu, "a datagram of {len} bytes is above the MTU");
        require!(self, !inline || len <= self.max_inline, "a datagram of {len} bytes is above the inline limit");
        // SAFETY: `source` has checked that a live registration covers the bytes.
        let bytes = unsafe { std::slice::from_raw_parts(self.source(from, span), len) }.to_vec();
        let digest = self.digest(from, span);
        let mailbox = &mut self.nodes[from].mailbox;
        mailbox.posted += 1;
        mailbox.leaving.push_back((datagram, posted + 1, digest));
        for &to in &addressees {
            let is_addressed = [GROUP_QUEUE, self.nodes[to].mailbox.number].contains(&queue);
            if is_addressed && self.carries_datagrams(from, to) && self.random.f32() >= self.weather.loss {
                let copies = 1 + usize::from(self.random.f32() < self.weather.duplication);
                self.nodes[to].mailbox.arriving.extend(std::iter::repeat_n((bytes.clone(), solicited), copies));
            }
        }
        for node in [from].into_iter().chain(addressees.iter().copied()) {
            if self.nodes[node].armed || solicited && self.nodes[node].listening && addressees.contains(&node) {
                self.move_datagrams(node, true);
            }
        }
    }

    /// Flushes the receives of a datagram queue pair.
    pub(super) fn break_mailbox(&mut self, node: usize) {
        let queue = self.nodes[node].mailbox.number;
        for Receive { id, .. } in std::mem::take(&mut self.nodes[node].mailbox.receives) {
            self.complete(node, Completion { id, queue, outcome: Err(Failure::Flushed) }, Frees::Nothing);
        }
    }

    /// Completes some of a node's sends and delivers some of what is on its way to it, or else all.
    pub(super) fn move_datagrams(&mut self, node: usize, all: bool) {
        let queue = self.nodes[node].mailbox.number;
        while (all || self.random.u8(..4) != 0)
            && let Some((datagram, count, digest)) = self.nodes[node].mailbox.leaving.pop_front()
        {
            let is_intact = datagram.inline || self.digest(node, datagram.bytes) == digest;
            require!(self, is_intact, "a datagram's source changed before it completed");
            if datagram.signalled {
                self.complete(node, Completion { id: datagram.id, queue, outcome: Ok(0) }, Frees::Datagrams(count));
            }
        }
        while !self.nodes[node].mailbox.arriving.is_empty() && (all || self.random.u8(..4) != 0) {
            let mailbox = &mut self.nodes[node].mailbox;
            let overtakes = self.random.f32() < self.weather.reordering;
            let index = if overtakes { self.random.usize(..mailbox.arriving.len()) } else { 0 };
            let (bytes, solicited) = mailbox.arriving.remove(index).expect("the index is in range");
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
