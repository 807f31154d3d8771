//! One service's operations for one peer.
//!
//! ```text
//!   queue of entries ── a channel takes a part ──▶ flights, numbered ── they land, in any order ──▶ waiters
//! ```
//! A *flight* is a part that awaits an answer from the adapter or the peer. A *waiter* is a token that comes back once
//! all the flights before it have landed, so later operations cannot keep it waiting.

use std::collections::VecDeque;
use std::ops::Range;

use ironrail_datatype::{Buffer, Hold};
use smallvec::SmallVec;

use super::copy::Haul;
use super::emulation::{Excerpt, Packet};
use super::forward::Caller;
use super::{Atomic, Delivery, Flush, Handle, Order, Token};
use crate::channel::rc::Registration;
use crate::channel::{Header, Path};
use crate::error::Error;
use crate::team::{ContextId, PeerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FlightId(pub u32);

/// An operation that has not all been handed to a channel.
pub(super) enum Entry {
    Haul(Haul),
    Update(Update),
    Letter(Letter),
    Flush(Flush, Token),
    Excerpt(Excerpt),
}

pub(super) struct Update {
    pub handle: Handle,
    pub address: u64,
    pub atomic: Atomic,
    pub order: Order,
    pub token: Option<Token>,
}

/// A packet with a copy of its payload.
pub(super) struct Letter {
    pub header: Header,
    pub payload: SmallVec<[u8; 64]>,
    pub delivery: Delivery,
}

impl Letter {
    pub fn new(packet: Packet, parts: &[&[u8]], delivery: Delivery) -> Self {
        let mut payload = SmallVec::with_capacity(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| payload.extend_from_slice(part));
        Self { header: packet.encode(), payload, delivery }
    }
}

/// Who ends a flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Carrier {
    Adapter,
    /// The peer, with a packet.
    Packets,
    /// The adapter has given it up, and has yet to say why.
    Nobody,
}

pub(super) enum Purpose {
    /// A piece of a put or get that moves with no copy.
    Transfer {
        reads: bool,
        len: usize,
        _registration: Registration,
        _layouts: [Hold; 2],
    },
    /// A piece of a get, whose bytes come with the answer.
    Bytes {
        here: Buffer,
        _layout: Hold,
        range: Range<usize>,
    },
    Atomic(Order, Option<Token>),
    /// Another origin's atomic.
    Forwarded(Caller),
    /// Proves that what went before has taken effect.
    Proof,
}

pub(super) struct Flight {
    pub stream: StreamId,
    pub number: u64,
    pub carrier: Carrier,
    /// Whether an adapter's atomic could take effect before it.
    pub passable: bool,
    pub purpose: Purpose,
}

pub(super) struct Waiter {
    pub token: Token,
    /// It waits for the flights numbered below this.
    pub end: u64,
    /// The first flight whose error is its own, or `None` if all errors are.
    pub first: Option<u64>,
}

/// The registration of the next piece of the entry at the head of the queue.
#[derive(Default)]
pub(super) enum Pin {
    #[default]
    Unasked,
    Asked,
    Answered(Option<Registration>),
}

pub(super) struct Stream {
    /// `None` once the service has been removed.
    pub context: Option<ContextId>,
    pub peer: PeerId,
    pub path: Path,
    /// Whether the peer's channel reads and writes registered memory.
    pub copies: bool,
    pub queue: VecDeque<Entry>,
    /// Whether it is on the list of those with a queue.
    pub listed: bool,
    pub pin: Pin,
    /// How many registered bytes its flights hold.
    pub pinned: usize,
    /// The adapter has been given writes that no flight will prove visible.
    pub unproven_writes: bool,
    /// The same for packets that count as puts.
    pub unproven_packets: bool,
    /// The number of the oldest flight that has not landed, and whether each from there on has.
    oldest: u64,
    landed: VecDeque<bool>,
    /// How many of those that have not are [passable](Flight::passable).
    pub passable: u32,
    /// Who carries the latest atomic, and its flight's number.
    last_atomic: Option<(Carrier, u64)>,
    pub waiters: VecDeque<Waiter>,
    /// Those that no token has reported, with the flight that each came from.
    errors: Vec<(Option<u64>, Box<Error>)>,
}

impl Stream {
    pub fn new(context: ContextId, peer: PeerId, path: Path, copies: bool) -> Self {
        Self {
            context: Some(context),
            peer,
            path,
            copies,
            queue: VecDeque::new(),
            listed: false,
            pin: Pin::Unasked,
            pinned: 0,
            unproven_writes: false,
            unproven_packets: false,
            oldest: 0,
            landed: VecDeque::new(),
            passable: 0,
            last_atomic: None,
            waiters: VecDeque::new(),
            errors: Vec::new(),
        }
    }

    /// The number that the next flight gets.
    pub fn next(&self) -> u64 {
        self.oldest + self.landed.len() as u64
    }

    /// How many flights have started since the oldest that is in the air, which counts too.
    pub fn span(&self) -> usize {
        self.landed.len()
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.landed.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.is_idle() && !self.unproven_writes && !self.unproven_packets && self.errors.is_empty()
    }

    /// Gives the new flight's number.
    pub fn take_off(&mut self, passable: bool) -> u64 {
        self.passable += u32::from(passable);
        self.landed.push_back(false);
        self.next() - 1
    }

    /// Whether an atomic that went this way now could pass an earlier one, which went the other.
    pub fn would_pass_atomic(&self, carrier: Carrier) -> bool {
        self.last_atomic.is_some_and(|(last, number)| last != carrier && number >= self.oldest)
    }

    /// Notes that the next flight is an atomic.
    pub fn note_atomic(&mut self, carrier: Carrier) {
        self.last_atomic = Some((carrier, self.next()));
    }

    pub fn land(&mut self, flight: &Flight) {
        self.passable -= u32::from(flight.passable);
        self.landed[(flight.number - self.oldest) as usize] = true;
        while self.landed.pop_front_if(|landed| *landed).is_some() {
            self.oldest += 1;
        }
    }

    pub fn next_due(&mut self) -> Option<Waiter> {
        self.waiters.pop_front_if(|waiter| waiter.end <= self.oldest)
    }

    #[cold]
    pub fn note_error(&mut self, flight: Option<u64>, error: Box<Error>) {
        if flight.is_some() || self.errors.iter().all(|(flight, _)| flight.is_some()) {
            self.errors.push((flight, error));
        }
    }

    /// Takes the errors of the flights in `first..end`, or with no `first` all that came before `end`, and gives one.
    #[inline]
    pub fn take_error(&mut self, first: Option<u64>, end: u64) -> Option<Box<Error>> {
        if self.errors.is_empty() {
            return None;
        }
        let is_wanted = |flight: Option<u64>| first <= flight && flight < Some(end);
        self.errors.extract_if(.., |(flight, _)| is_wanted(*flight)).map(|(_, error)| error).reduce(|first, _| first)
    }
}
