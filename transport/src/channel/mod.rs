//! Channels move bytes between peers, and know nothing of tags, requests or protocols.
//!
//! A channel delivers short packets reliably and in order for each pair of peers, and may read a peer's memory. It
//! connects on first use. It is driven by the engine's one owner, so it needs no locks, and it never blocks.

mod access;
mod annex;
#[cfg(all(test, feature = "strict"))]
mod board;
mod loopback;
mod profile;
mod promotion;
pub(crate) mod rc;
mod router;
mod set;
pub mod shm;
pub(crate) mod tcp;
mod transfer;
pub(crate) mod ud;
mod uplink;

use std::os::fd::RawFd;

pub(crate) use self::access::{Abilities, Fetch, MAX_BOUNCE, Spot};
pub(crate) use self::annex::{Annexes, Wing};
pub(crate) use self::router::{Path, Router};
pub(crate) use self::set::{Channels, Copying};
pub(crate) use self::transfer::{Key, Keyring, RailKeys, Read, Transfer, Verb};
pub(crate) use self::uplink::{Hardware, Uplink};
use crate::counters::Counters;
use crate::helper::Need;
use crate::team::PeerId;

/// What the protocols put in front of each packet. Channels carry it and do not look inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Below 128: the other values are the channel's own.
    pub kind: u8,
    /// Their meaning depends on the kind.
    pub words: [u64; 2],
}

/// How soon a packet must leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// It must reach the peer even if this channel is never called again.
    Now,
    /// The sender will poll before it relies on delivery, so the packet may wait for company.
    NextPoll,
    /// As [`Self::Now`], and a peer that has it can see all the short writes that the channel took before it.
    BehindWrites,
    /// As [`Self::BehindWrites`], and it needs an answer, so it wakes a peer that [listens](Channel::listen).
    Summons,
}

/// What became of a packet. Its payload has been copied unless it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Acceptance {
    /// On its way, with all that was held for the same peer.
    Sent,
    /// On its way once the next [`Channel::poll`] returns. For a peer, only under [`Urgency::NextPoll`].
    Held,
    /// No room, or not connected yet. Try again after a poll.
    Refused,
}

/// The sizes at which a channel changes protocol.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The longest payload of one packet.
    pub packet: usize,
    /// The longest message that is quicker to copy through packets than to read.
    pub eager: usize,
    /// The shortest mean block at which a [`Read`] of buffers with gaps beats packets. `None` if it takes no such read.
    pub min_block: Option<usize>,
    /// How many blocks one [gather](Verb::Gather) send may have, or 0 if there are none.
    pub lists: usize,
}

/// Where a channel reports what it finds. The sink never calls back into the channel.
pub(crate) trait Sink {
    /// A packet has arrived. The payload is valid for this call only.
    fn deliver(&mut self, from: PeerId, header: Header, payload: &[u8]);

    /// Whether a receive is waiting. When none is, a poll should stop early once it has delivered something, because
    /// each further message would be copied twice.
    fn is_hungry(&self) -> bool;

    /// A [`Read`] or [`Transfer`] is over and no longer touches either buffer, or a [`Fetch`] has failed. An adapter's
    /// reads, writes and fetches fail only with their peer.
    fn transfer_ended(&mut self, token: u32, succeeded: bool);

    /// A [`Fetch`] has its result, which is valid for this call only.
    fn fetched(&mut self, token: u32, bytes: &[u8]);

    /// An atomic [`Fetch`] is over, and nobody knows whether it took effect. The peer is still there.
    fn atomic_in_doubt(&mut self, token: u32, _cause: String) {
        self.transfer_ended(token, false);
    }

    /// The peer cannot be reached any more. Said once, after `transfer_ended` for each of its transfers; from then on
    /// nothing from it is delivered and nothing is sent to it. `cause` is for users: it names the device, the value and the cure.
    fn peer_failed(&mut self, peer: PeerId, cause: String);

    /// A peer's path is [`Path::Rc`] from now on. All that went to it by [`Path::Ud`] has been delivered.
    fn promoted(&mut self, _peer: PeerId) {}
}

/// One way of reaching peers.
pub(crate) trait Channel {
    fn limits(&self) -> Limits;

    /// Sends a packet of `len <= limits().packet` bytes. `fill` writes exactly that many at the address it is given, and
    /// is called only if the packet is accepted.
    fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance;

    /// Starts a read from a peer that has sent us a packet. The channel queues and splits it as its limits demand.
    ///
    /// # Safety
    /// `read.to` must stay valid and untouched, and both datatypes alive, until [`Sink::transfer_ended`] reports the token.
    unsafe fn read(&mut self, from: PeerId, read: Read);

    /// Does a bounded amount of work, and says whether anything happened, room for a refused packet included. It makes
    /// no system call when idle.
    fn poll(&mut self, sink: &mut impl Sink) -> bool;

    /// What the channel itself needs of the helper while the program is away, such as to send a lost packet again.
    fn need(&self) -> Need {
        Need::Nothing
    }

    /// Whether all that was accepted has left this process for good.
    fn is_flushed(&self) -> bool;

    /// Asks that the [descriptors](Self::descriptors) become readable when there is next something to poll, room for a
    /// refused packet included. The engine polls once more before it sleeps. It sleeps in naps that start at a
    /// millisecond and double, with a poll after each, so a wake-up that loses a race costs little, and timers can be
    /// checked here.
    fn arm(&mut self);

    /// Ends [`arm`](Self::arm), because the engine has something to do. Must be cheap.
    fn disarm(&mut self);

    /// Asks that the descriptors become readable once, when a peer sends a [summons](Urgency::Summons) or finds no room
    /// for a packet. No race may lose that: what the next polls do not find makes them readable.
    fn listen(&mut self);

    /// Consumes the readiness of the descriptors. The caller polls afterwards.
    fn acknowledge(&mut self);

    /// What a sleeper waits on. Fixed for the channel's life.
    fn descriptors(&self) -> Vec<RawFd>;

    /// Adds this channel's counters, with `counters.add("rc.messages", n)`.
    fn report(&self, counters: &mut Counters);
}
