//! Counting the slots of a send queue, which hardware frees only when a later completion is polled.

use std::collections::VecDeque;

use super::proof::Proof;
use crate::team::PeerId;

/// The slots in each connection's send queue.
pub(super) const QUEUE_DEPTH: u32 = 64;

/// Work is signalled when this much weight has gone unsignalled, so a full queue always has a completion coming.
const SIGNAL_WEIGHT: u32 = QUEUE_DEPTH / 2;

/// The weight of work that holds a buffer. Other work weighs 1.
const BUFFER_WEIGHT: u32 = 4;

/// What a completion is about. Failed completions say nothing else that can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ticket {
    /// With the low bits of the work's count on its connection.
    Work(PeerId, u32),
    Receive(u32),
    /// The oldest receive of the [line](super::line) with this serial number.
    Arrival(u32),
    DatagramIn(u32),
    DatagramOut(u32),
    /// The oldest send, or receive, of a list queue.
    Gather(PeerId),
    Scatter(PeerId),
}

impl Ticket {
    #[inline]
    pub fn id(self) -> u64 {
        let (high, low) = match self {
            Ticket::Receive(buffer) => (0, buffer),
            Ticket::DatagramIn(buffer) => (1, buffer),
            Ticket::DatagramOut(buffer) => (2, buffer),
            Ticket::Gather(peer) => (3, peer.0),
            Ticket::Scatter(peer) => (4, peer.0),
            Ticket::Arrival(serial) => (5, serial),
            Ticket::Work(peer, count) => (6 + peer.0, count),
        };
        u64::from(high) << 32 | u64::from(low)
    }

    #[inline]
    pub fn from_id(id: u64) -> Ticket {
        match ((id >> 32) as u32, id as u32) {
            (0, buffer) => Ticket::Receive(buffer),
            (1, buffer) => Ticket::DatagramIn(buffer),
            (2, buffer) => Ticket::DatagramOut(buffer),
            (3, peer) => Ticket::Gather(PeerId(peer)),
            (4, peer) => Ticket::Scatter(PeerId(peer)),
            (5, serial) => Ticket::Arrival(serial),
            (peer, count) => Ticket::Work(PeerId(peer - 6), count),
        }
    }
}

/// What work keeps until it is over.
#[derive(Clone, Copy, Debug)]
pub(super) enum Hold {
    Buffer(u32),
    /// Part of a read or write. The last part has its token.
    Access(Option<u32>),
    /// A buffer whose first `len` bytes are being fetched.
    Fetch {
        buffer: u32,
        len: u16,
        token: u32,
    },
}

/// One connection's send queue. Work is counted from 1.
#[derive(Default)]
pub(super) struct WorkQueue {
    posted: u64,
    retired: u64,
    last_signalled: u64,
    /// The last work that the layers above asked for, as against flags and empty frames.
    last_cargo: u64,
    unsignalled_weight: u32,
    holds: VecDeque<(u64, Hold)>,
    /// Only on iWARP.
    pub proof: Option<Box<Proof>>,
}

impl WorkQueue {
    pub fn new(iwarp: bool) -> WorkQueue {
        WorkQueue { proof: iwarp.then(Box::default), ..WorkQueue::default() }
    }

    /// One slot is kept back, for the frame that may be being filled.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted - self.retired < u64::from(QUEUE_DEPTH - 1)
    }

    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// How many slots are taken.
    pub fn queued(&self) -> usize {
        (self.posted - self.retired) as usize
    }

    /// Takes a slot. Returns the work's count, and whether to signal it.
    #[inline]
    pub fn push(&mut self, hold: Option<Hold>, insist: bool) -> (u32, bool) {
        self.posted += 1;
        self.unsignalled_weight += 1;
        if let Some(hold) = hold {
            self.holds.push_back((self.posted, hold));
            self.unsignalled_weight += BUFFER_WEIGHT - 1;
        }
        let signalled = insist || self.unsignalled_weight >= SIGNAL_WEIGHT;
        if signalled {
            (self.last_signalled, self.unsignalled_weight) = (self.posted, 0);
        }
        (self.posted as u32, signalled)
    }

    /// Notes that the next work is for the layers above.
    #[inline]
    pub fn expect_cargo(&mut self) {
        self.last_cargo = self.posted + 1;
    }

    /// On iWARP, notes a success and gives the count up to which work may be retired. `None` if it has been abandoned.
    pub fn prove(&mut self, count: u32) -> Option<u32> {
        let count = self.retired + u64::from(count.wrapping_sub(self.retired as u32));
        let proof = self.proof.as_mut().filter(|_| self.retired < count && count <= self.posted)?;
        Some(proof.complete(count) as u32)
    }

    /// On iWARP, notes a visit of the watch, and says whether the link counts as dead.
    pub fn is_stuck(&mut self, frames_received: u64) -> bool {
        let progress = (self.last_signalled > self.retired).then_some(self.retired + frames_received);
        self.proof.as_mut().is_some_and(|proof| proof.visit(progress))
    }

    /// Frees the slots up to the work with this count, and returns how many they were.
    pub fn retire(&mut self, count: u32) -> u32 {
        let slots = count.wrapping_sub(self.retired as u32);
        self.retired += u64::from(slots);
        slots
    }

    /// The next thing that retired work held.
    pub fn release(&mut self) -> Option<Hold> {
        self.holds.pop_front_if(|(count, _)| *count <= self.retired).map(|(_, hold)| hold)
    }

    /// Takes the tokens of the reads, writes and fetches that have not been released.
    pub fn abandon_accesses(&mut self) -> impl Iterator<Item = u32> {
        self.holds.iter_mut().filter_map(|(_, hold)| match *hold {
            Hold::Buffer(_) => None,
            Hold::Access(ref mut token) => token.take(),
            Hold::Fetch { buffer, token, .. } => {
                *hold = Hold::Buffer(buffer);
                Some(token)
            }
        })
    }

    /// Whether any cargo is not known to have arrived.
    pub fn has_cargo(&self) -> bool {
        self.last_cargo > self.proof.as_ref().map_or(self.retired, |proof| proof.arrived)
    }

    /// Whether there is cargo that no completion will ever vouch for, unless more work is posted.
    pub fn has_unsignalled_cargo(&self) -> bool {
        self.has_cargo() && self.last_cargo > self.proof.as_ref().map_or(self.last_signalled, |proof| proof.covered())
    }
}
