//! What a service can do.

use std::ops::Range;

use ironrail_datatype::Buffer;
use smallvec::SmallVec;

use super::copy::{Direction, Haul, Local};
use super::emulation::Packet;
use super::stream::{Entry, Letter, Update};
use super::traffic::Traffic;
use super::{Atomic, Promise, Target};
use crate::error::{Error, Result};
use crate::request::Status;
use crate::team::{ContextId, PeerId};

/// The longest payload of a service's packet, on any channel.
pub const MAX_PACKET: usize = 8128;

/// A service's own name for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

/// How an atomic stands to what was started before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// It follows only the atomics on the same exposure.
    Relaxed,
    /// It takes effect after all of that, and its completion is a [`Flush::Remote`]. Behind puts that an adapter
    /// makes, this costs no wait.
    Release,
}

/// How far earlier operations must have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// Their buffers are free, and gets and atomics have their results.
    Local,
    /// Besides, puts are visible to the target's CPU and to other origins.
    Remote,
}

/// How a packet travels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// It wakes the helper of a target that is computing.
    pub summons: bool,
    /// The target gets it only once all that was started before it has taken effect.
    pub release: bool,
    /// It counts as a put: remote flushes and releases wait until the target's service has handled it.
    pub flushed: bool,
}

/// Starts a service's operations. None blocks or is refused: what a channel has no room for waits its turn.
///
/// An operation with no token reports a failure through the next flush or release atomic for its peer.
pub struct Port<'a> {
    pub(super) traffic: &'a mut Traffic,
    pub(super) context: ContextId,
}

impl Port<'_> {
    /// This rank.
    #[inline]
    pub fn me(&self) -> PeerId {
        self.traffic.me
    }

    /// Copies `here` to `there`, which has the target's addresses. The token comes back once `here` is free.
    ///
    /// # Safety
    /// Both datatypes are alive now. `here` stays readable and unchanged until the token comes back, or a later flush
    /// or release atomic for the peer does.
    pub unsafe fn put(&mut self, target: Target, there: Buffer, here: Buffer, token: Option<Token>) {
        // SAFETY: the caller's promise.
        unsafe { self.haul(Direction::Put, target, there, Local::Lent(here), token) }
    }

    /// Puts a copy of `bytes` at one of the target's addresses.
    pub fn put_bytes(&mut self, target: Target, address: u64, bytes: &[u8]) {
        let there = Buffer::bytes(std::ptr::without_provenance_mut(address as usize), bytes.len());
        // SAFETY: nothing is lent, and there is no datatype.
        unsafe { self.haul(Direction::Put, target, there, Local::Owned(SmallVec::from_slice(bytes)), None) }
    }

    /// Copies `there`, which has the target's addresses, to `here`. The token comes back once the bytes are in.
    ///
    /// # Safety
    /// As for [`Self::put`], but `here` is writable and untouched.
    pub unsafe fn get(&mut self, target: Target, there: Buffer, here: Buffer, token: Option<Token>) {
        // SAFETY: the caller's promise.
        unsafe { self.haul(Direction::Get, target, there, Local::Lent(here), token) }
    }

    unsafe fn haul(&mut self, direction: Direction, target: Target, there: Buffer, here: Local, token: Option<Token>) {
        let (id, target) = (self.traffic.open(self.context, target.peer), self.traffic.current(target));
        if there.is_empty() {
            return self.traffic.end(id, token, Ok(0));
        }
        // SAFETY: the caller's promise.
        let span = unsafe { there.span() };
        if let Err(error) = check(target, span.start as u64..span.end as u64) {
            return self.traffic.end(id, token, Err(error));
        }
        let (ours, theirs) = (here.buffer().len(), there.len());
        if ours != theirs {
            let error = Error::remote(format!("a buffer of {ours} bytes does not match a target of {theirs}"));
            return self.traffic.end(id, token, Err(error));
        }
        let direct = self.traffic.streams[id].copies && target.handle.is_registered();
        // SAFETY: the caller's promise.
        let haul = unsafe { Haul::new(direction, target.handle, there, here, direct, token) };
        self.traffic.enqueue(id, Entry::Haul(haul));
    }

    /// Updates the aligned word at one of the target's addresses. The token comes back with what the word held.
    pub fn atomic(&mut self, target: Target, address: u64, atomic: Atomic, order: Order, token: Option<Token>) {
        let (id, Target { peer, handle }) =
            (self.traffic.open(self.context, target.peer), self.traffic.current(target));
        let error = match check(target, address..address.wrapping_add(8)) {
            Err(error) => error,
            Ok(()) if !address.is_multiple_of(8) => {
                Error::remote(format!("the word at {address:#x} of {peer} is not aligned to 8 bytes"))
            }
            Ok(()) => return self.traffic.enqueue(id, Entry::Update(Update { handle, address, atomic, order, token })),
        };
        self.traffic.end(id, token, Err(error));
    }

    /// Gives the token back once all that this service has started for the peer has come so far.
    pub fn flush(&mut self, peer: PeerId, flush: Flush, token: Token) {
        let id = self.traffic.open(self.context, peer);
        self.traffic.enqueue(id, Entry::Flush(flush, token));
    }

    /// Whether a [`Flush::Remote`] would have nothing to wait for, and no earlier error to report.
    pub fn is_settled(&self, peer: PeerId) -> bool {
        self.traffic.find(self.context, peer).is_none_or(|id| self.traffic.streams[id].is_settled())
    }

    /// Sends a word, and a copy of `parts` as one payload, to the peer's service.
    ///
    /// # Panics
    /// If they are longer than [`MAX_PACKET`].
    pub fn send(&mut self, to: PeerId, word: u64, parts: &[&[u8]], delivery: Delivery) {
        let letter = Letter::new(Packet::Service { context: self.context, word }, parts, delivery);
        assert!(letter.payload.len() <= MAX_PACKET, "a service sent a packet of {} bytes", letter.payload.len());
        let id = self.traffic.open(self.context, to);
        self.traffic.tally.packets += 1;
        self.traffic.enqueue(id, Entry::Letter(letter));
    }

    /// How many of this service's operations for the peer have yet to be handed to a channel.
    pub fn backlog(&self, peer: PeerId) -> usize {
        self.traffic.find(self.context, peer).map_or(0, |id| self.traffic.streams[id].queue.len())
    }

    /// Asks for one call of [`Service::on_poll`](super::Service::on_poll), at the engine's next poll. The helper, and a
    /// thread that has waited long, nap between their polls.
    pub fn poll_again(&mut self) {
        self.traffic.poll_again(self.context);
    }

    /// From [`Service::on_packet`](super::Service::on_packet): the packet makes no sense, so its sender has failed.
    /// `what` follows "it sent" in the cause.
    #[cold]
    pub fn reject(&mut self, what: &'static str) {
        self.traffic.rejected = Some(what);
    }

    /// Ends a request of this endpoint.
    pub fn keep(&mut self, promise: Promise, outcome: Result<()>) {
        self.traffic.active = true;
        match outcome {
            Ok(()) => promise.0.complete(Status::default()),
            Err(error) => promise.0.fail(error),
        }
    }

    /// Adds to one of the endpoint's [counters](crate::Endpoint::counters).
    pub fn count(&mut self, name: &'static str, amount: u64) {
        *self.traffic.tally.named.entry(name).or_default() += amount;
    }
}

#[inline]
fn check(Target { peer, handle }: Target, addresses: Range<u64>) -> Result<()> {
    if handle.contains(addresses.clone()) {
        return Ok(());
    }
    let (base, len) = (handle.base(), handle.len());
    Err(Error::remote(format!(
        "addresses {addresses:#x?} lie outside the {len} bytes that {peer} exposed at {base:#x}"
    )))
}
