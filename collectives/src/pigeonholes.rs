//! Pigeonholes: registered memory into which a team's ranks write each other's messages, with no matching and no rendezvous.
//!
//! ```text
//!   from rank 0: │ slot 0 │ slot 1 │ ... │ slot 7 │      a slot:  │ checksum │ label │ bytes │
//!   from rank 1: ...
//! ```
//!
//! The bytes of a write land in any order, so a slot is whole once its checksum holds. A longer message takes several slots.
//! A receiver says how many it has emptied in its own slots' labels, or in a packet if it has nothing to send.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use ironrail_datatype::Buffer;
use ironrail_transport::remote::{Delivery, Exposure, Flush, Handle, Installed, Pinning, Port, Service, Target, Token};
use ironrail_transport::{self as transport, ContextId, Endpoint, Members, PeerId, Rank};
use xxhash_rust::xxh3::xxh3_64;

use crate::dispatch::{Agreed, Meeting};
use crate::library::{Library, Permit};
use crate::{Result, Set};

pub(crate) const MOST_RANKS: u32 = 256;
/// The slots for each sender.
const LAP: u64 = 8;
/// The most memory for a team, and for a slot.
const ROOM: usize = 1 << 20;
const LONGEST_SLOT: usize = 8 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    /// Of the rest of the label, and the bytes.
    checksum: u64,
    /// Counts this sender's slots, from 1.
    number: u64,
    /// How many slots the sender has emptied of those that come the other way.
    emptied: u64,
    message_len: u64,
    len: u64,
}

const LABEL: usize = size_of::<Label>();

/// What the engine learns on a team's behalf.
struct News {
    /// For each rank: how many slots it has emptied, and how many writes to it are past being made again.
    counts: Box<[[AtomicU64; 2]]>,
    failure: OnceLock<Box<transport::Error>>,
}

const EMPTIED: usize = 0;
const FLUSHED: usize = 1;

struct Clerk {
    members: Members,
    news: Arc<News>,
}

/// A packet's word, or a flush's token.
fn word(rank: Rank, count: u64) -> u64 {
    u64::from(rank.0) << 48 | count
}

impl Clerk {
    fn note(&self, which: usize, word: u64) -> Option<u64> {
        Some(self.news.counts.get((word >> 48) as usize)?[which].fetch_max(word & ((1 << 48) - 1), Relaxed))
    }
}

impl Service for Clerk {
    fn on_packet(&mut self, port: &mut Port<'_>, _: PeerId, word: u64, _: &[u8]) {
        if self.note(EMPTIED, word).is_none() {
            port.reject("a malformed receipt for a collective");
        }
    }

    fn on_complete(&mut self, _: &mut Port<'_>, token: Token, outcome: transport::Result<u64>) {
        match outcome {
            Ok(_) => _ = self.note(FLUSHED, token.0),
            Err(error) => _ = self.news.failure.set(error),
        }
    }

    fn on_peer_failed(&mut self, _: &mut Port<'_>, peer: PeerId, error: &transport::Error) {
        if self.members.iter().any(|member| member == peer) {
            _ = self.news.failure.set(Box::new(error.clone()));
        }
    }
}

/// This rank's dealings with another.
struct Lane {
    target: Target,
    filled: u64,
    emptied: u64,
    /// What the other has been told of `emptied`.
    told: u64,
    /// The last pass in which a send, and a receive, could not finish. Later ones must not overtake it.
    stalled: [u64; 2],
}

struct Transfer {
    rank: Rank,
    buffer: Buffer,
    done: usize,
    is_send: bool,
}

/// The fields are dropped in order.
struct Memory {
    exposure: Exposure,
    _bytes: Box<[AtomicU64]>,
    _permit: Permit,
}

pub(crate) struct Pigeonholes {
    clerk: Installed<Clerk>,
    news: Arc<News>,
    /// `None` only while this is dropped.
    memory: Option<Memory>,
    base: usize,
    me: Rank,
    slot: usize,
    lanes: Vec<Lane>,
    transfers: Vec<Transfer>,
    /// Those of the round. Kept for its allocation.
    peers: Vec<PeerId>,
    passes: u64,
    stage: Vec<u8>,
    /// If any rank has several rails. A write may then be made again, over a later one, until a flush has covered it. And a
    /// flush may come after the team has gone, so the library keeps the memory.
    keeper: Option<Arc<Library>>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    handle: Handle,
    rails: u64,
}

impl Pigeonholes {
    #[cold]
    pub fn open(meeting: &mut Meeting, library: &Arc<Library>) -> Result<Agreed<Pigeonholes>> {
        let (endpoint, team) = (meeting.endpoint, meeting.team);
        let slots = team.size() as usize * LAP as usize;
        let slot = LONGEST_SLOT.min(ROOM / slots / 64 * 64);
        let context = ContextId(meeting.collect(endpoint.new_context().0)?[0]);
        let counts = (0..team.size()).map(|_| Default::default()).collect();
        let news = Arc::new(News { counts, failure: OnceLock::new() });
        let clerk = endpoint.install(context, Clerk { members: team.members().clone(), news: news.clone() });
        let memory = library.permit(Set::Rdma).and_then(|_permit| {
            let bytes: Box<[_]> = (0..slots * slot / 8).map(|_| AtomicU64::new(0)).collect();
            // SAFETY: the memory outlives the exposure, and nothing is believed of it without a checksum.
            let exposure =
                unsafe { endpoint.expose(bytes.as_ptr().cast_mut().cast(), slots * slot, Pinning::Preferred) };
            Ok(Memory { exposure: exposure.map_err(|error| error.to_string())?, _bytes: bytes, _permit })
        });
        let card = |memory: &Memory| Card { handle: memory.exposure.handle(), rails: endpoint.rails() as u64 };
        let cards = meeting.agree(memory.as_ref().map(card))?;
        Ok(cards.and_then(|cards| {
            let memory = memory?;
            let lane = |(peer, card): (PeerId, &Card)| Lane {
                target: Target { peer, handle: card.handle },
                filled: 0,
                emptied: 0,
                told: 0,
                stalled: [0; 2],
            };
            Ok(Pigeonholes {
                clerk,
                news,
                base: memory.exposure.handle().base() as usize,
                memory: Some(memory),
                me: team.rank(),
                slot,
                lanes: team.members().iter().zip(&cards).map(lane).collect(),
                transfers: Vec::new(),
                peers: Vec::new(),
                passes: 0,
                stage: vec![0; slot],
                keeper: cards.iter().any(|card| card.rails > 1).then(|| library.clone()),
            })
        }))
    }

    /// # Safety
    /// The buffer is readable until the next [wait](Self::wait) has returned.
    pub unsafe fn send(&mut self, rank: Rank, buffer: Buffer) {
        self.transfers.push(Transfer { rank, buffer, done: 0, is_send: true });
    }

    /// # Safety
    /// The same, but writable.
    pub unsafe fn receive(&mut self, rank: Rank, buffer: Buffer) {
        self.transfers.push(Transfer { rank, buffer, done: 0, is_send: false });
    }

    /// Carries out what has been asked for. `mismatch` hears of each message whose length is not its buffer's.
    pub fn wait(&mut self, endpoint: &Endpoint, mut mismatch: impl FnMut(Rank, usize, usize)) -> transport::Result<()> {
        let news = self.news.clone();
        let has_failed = || news.failure.get().is_some();
        let mut transfers = std::mem::take(&mut self.transfers);
        // A write that waits for a connection would not leave while the program computes.
        self.peers.clear();
        self.peers.extend(transfers.iter().map(|transfer| self.lanes[transfer.rank.0 as usize].target.peer));
        while !transfers.is_empty() && !has_failed() {
            endpoint.watch_until(|| has_failed() || self.pass(&mut transfers, &mut mismatch));
        }
        // After a failure nothing is waited for, but the other ranks may still hear of it.
        transfers.retain(|transfer| transfer.is_send);
        self.pass(&mut transfers, &mut mismatch);
        let has_left = || self.clerk.with(|_, port| self.peers.iter().all(|&to| port.backlog(to) == 0));
        endpoint.wait_until(|| has_failed() || has_left());
        transfers.clear();
        self.transfers = transfers;
        news.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Takes each transfer as far as it goes, and says whether any moved.
    fn pass(&mut self, transfers: &mut Vec<Transfer>, mismatch: &mut impl FnMut(Rank, usize, usize)) -> bool {
        self.passes += 1;
        let mut has_moved = false;
        transfers.retain_mut(|transfer| {
            let (rank, way) = (transfer.rank.0 as usize, usize::from(transfer.is_send));
            while self.lanes[rank].stalled[way] != self.passes {
                let step = if transfer.is_send { self.fill(transfer) } else { self.empty(transfer) };
                let Some(len) = step else { break };
                has_moved = true;
                if transfer.done >= len {
                    if len != transfer.buffer.len() {
                        mismatch(transfer.rank, len, transfer.buffer.len());
                    }
                    return false;
                }
            }
            self.lanes[rank].stalled[way] = self.passes;
            true
        });
        has_moved
    }

    /// Writes a slot if one is free, and gives the message's length.
    fn fill(&mut self, transfer: &mut Transfer) -> Option<usize> {
        let (rank, buffer) = (transfer.rank, transfer.buffer);
        if !self.has_room(rank) {
            // Its word may be in slots that a later round will empty.
            (self.lanes[rank.0 as usize].emptied + 1..).find(|&number| self.read(rank, number).is_none());
            self.has_room(rank).then_some(())?;
        }
        let lane = &mut self.lanes[rank.0 as usize];
        let len = (buffer.len() - transfer.done).min(self.slot - LABEL);
        (lane.filled, lane.told) = (lane.filled + 1, lane.emptied);
        let (number, target, slot) = (lane.filled, lane.target, &mut self.stage[..LABEL + len]);
        let label =
            Label { checksum: 0, number, emptied: lane.emptied, message_len: buffer.len() as u64, len: len as u64 };
        slot[..LABEL].copy_from_slice(bytemuck::bytes_of(&label));
        // SAFETY: the promise of `send`'s caller, and the bytes lie within both.
        unsafe { buffer.pack(transfer.done, slot[LABEL..].as_mut_ptr(), len) };
        let checksum = xxh3_64(&slot[8..]);
        slot[..8].copy_from_slice(&checksum.to_ne_bytes());
        self.clerk.with(|_, port| {
            port.put_bytes(
                target,
                target.handle.base() + self.offset(self.me, number) as u64,
                &self.stage[..LABEL + len],
            );
            if self.keeper.is_some() && number.is_multiple_of(LAP / 2) {
                port.flush(target.peer, Flush::Remote, Token(word(rank, number)));
            }
            port.count("coll.rdma.writes", 1);
        });
        transfer.done += len;
        Some(buffer.len())
    }

    fn has_room(&self, rank: Rank) -> bool {
        let is_free = |which: usize| {
            self.lanes[rank.0 as usize].filled < self.news.counts[rank.0 as usize][which].load(Relaxed) + LAP
        };
        is_free(EMPTIED) && (self.keeper.is_none() || is_free(FLUSHED))
    }

    /// Empties a slot if it is whole, and gives the message's length.
    fn empty(&mut self, transfer: &mut Transfer) -> Option<usize> {
        let (rank, buffer) = (transfer.rank, transfer.buffer);
        let label = self.read(rank, self.lanes[rank.0 as usize].emptied + 1)?;
        if transfer.done < buffer.len() {
            let fitting = (label.len as usize).min(buffer.len() - transfer.done);
            // SAFETY: the promise of `receive`'s caller, and the bytes lie within both.
            unsafe { buffer.unpack(transfer.done, self.stage[LABEL..].as_ptr(), fitting) };
        }
        transfer.done += label.len as usize;
        let lane = &mut self.lanes[rank.0 as usize];
        lane.emptied += 1;
        if lane.emptied - lane.told >= LAP / 2 {
            lane.told = lane.emptied;
            self.clerk.with(|_, port| port.send(lane.target.peer, word(self.me, lane.told), &[], Delivery::default()));
        }
        Some(label.message_len as usize)
    }

    /// Copies a rank's slot to the stage if it has this number and is whole, and notes what its label says.
    fn read(&mut self, rank: Rank, number: u64) -> Option<Label> {
        let slot = std::ptr::with_exposed_provenance::<u8>(self.base + self.offset(rank, number));
        // SAFETY: the slot lies in this team's memory, and is aligned. An adapter may be writing it, which the checksum shows.
        let label = unsafe { slot.cast::<Label>().read_volatile() };
        (label.number == number && label.len <= (self.slot - LABEL) as u64).then_some(())?;
        fence(Acquire);
        let copy = &mut self.stage[..LABEL + label.len as usize];
        copy[..LABEL].copy_from_slice(bytemuck::bytes_of(&label));
        // SAFETY: as above.
        unsafe { slot.add(LABEL).copy_to_nonoverlapping(copy[LABEL..].as_mut_ptr(), label.len as usize) };
        (xxh3_64(&copy[8..]) == label.checksum).then_some(())?;
        self.news.counts[rank.0 as usize][EMPTIED].fetch_max(label.emptied, Relaxed);
        Some(label)
    }

    fn offset(&self, sender: Rank, number: u64) -> usize {
        (u64::from(sender.0) * LAP + number % LAP) as usize * self.slot
    }
}

impl Drop for Pigeonholes {
    fn drop(&mut self) {
        if let Some(library) = self.keeper.take() {
            library.retired.lock().push(Box::new(self.memory.take()));
        }
    }
}
