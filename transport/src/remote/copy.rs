//! Puts and gets.
//!
//! | Target | Operation | Way |
//! |---|---|---|
//! | Registered, behind an adapter | Long, with long blocks | The adapter uses the origin's buffer, registered piece by piece |
//! | The same | Any other, or a piece that cannot be registered | The adapter uses the channel's buffers, or takes the bytes inline |
//! | Any other | Any | [Packets](super::emulation) |

use ironrail_datatype::{Buffer, Hold};
use smallvec::SmallVec;

use super::emulation::{Packet, Run, list_runs};
use super::issue::Issuer;
use super::stream::{Carrier, Pin, Purpose, StreamId};
use super::{Handle, Token};
use crate::channel::rc::Access;
use crate::channel::{Fetch, Keyring, MAX_BOUNCE, Transfer, Urgency, Verb};
use crate::protocol::{self, Unregistered};

/// Up to this length a copy costs less than a registration that may not be cached.
const BOUNCE_LIMIT: usize = 16 << 10;
/// Each block here costs a work request of its own unless it is copied.
const LEAST_BLOCK: usize = 4 << 10;
/// How far a stream's puts and gets may run ahead of their answers, which bounds the memory that they take at both ends.
const MOST_FLIGHTS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Put,
    Get,
}

/// The origin's side.
pub(super) enum Local {
    Lent(Buffer),
    /// Only read.
    Owned(SmallVec<[u8; 64]>),
}

impl Local {
    #[inline]
    pub fn buffer(&self) -> Buffer {
        match self {
            Self::Lent(buffer) => *buffer,
            Self::Owned(bytes) => Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Packets,
    /// The packed bytes below this offset are copied, and the rest move with no copy if they can be registered.
    Adapter {
        bounced: usize,
    },
}

/// A put or a get of at least one byte, all within the handle.
pub(super) struct Haul {
    direction: Direction,
    handle: Handle,
    there: Buffer,
    here: Local,
    /// Of `here` and of `there`.
    layouts: [Hold; 2],
    way: Way,
    /// How many packed bytes the channel has taken.
    done: usize,
    /// The number that its first flight has, once its turn has come.
    first: Option<u64>,
    pub token: Option<Token>,
}

impl Haul {
    /// `direct` says that an adapter can reach the target's memory.
    ///
    /// # Safety
    /// The datatypes are alive, and `here` is lent until the operation ends.
    #[inline]
    pub unsafe fn new(
        direction: Direction,
        handle: Handle,
        there: Buffer,
        here: Local,
        direct: bool,
        token: Option<Token>,
    ) -> Self {
        let (ours, len) = (here.buffer(), there.len());
        // SAFETY: the caller's promise.
        let (layouts, is_bulky) = unsafe {
            let is_bulky = len > BOUNCE_LIMIT && ours.mean_block_len().min(there.mean_block_len()) >= LEAST_BLOCK;
            ([ours.hold(), there.hold()], is_bulky && matches!(here, Local::Lent(_)))
        };
        let way = if direct { Way::Adapter { bounced: if is_bulky { 0 } else { len } } } else { Way::Packets };
        Self { direction, handle, there, here, layouts, way, done: 0, first: None, token }
    }

    pub fn is_emulated(&self) -> bool {
        self.way == Way::Packets
    }

    /// What to do with the next `len` bytes of a get when they come.
    fn awaits(&self, len: usize) -> Purpose {
        Purpose::Bytes { here: self.here.buffer(), _layout: self.layouts[0].clone(), range: self.done..self.done + len }
    }
}

impl Issuer<'_> {
    /// Hands the channel what it will take, and says whether that was all. `urgency` is for a last packet.
    pub(super) fn haul(&mut self, id: StreamId, haul: &mut Haul, urgency: Urgency) -> bool {
        let first = *haul.first.get_or_insert(self.traffic.streams[id].next());
        while haul.done < haul.there.len() {
            let taken = match (haul.way, haul.direction) {
                (Way::Packets, Direction::Put) => self.put_by_packet(id, haul, urgency),
                _ if self.traffic.streams[id].span() >= MOST_FLIGHTS => None,
                (Way::Packets, Direction::Get) => self.get_by_packet(id, haul),
                (Way::Adapter { bounced }, _) if haul.done < bounced => self.bounce(id, haul, bounced),
                (Way::Adapter { .. }, _) => self.transfer(id, haul),
            };
            let Some(len) = taken else { return false };
            haul.done += len;
        }
        match haul.token {
            Some(token) if self.traffic.streams[id].next() > first => {
                self.traffic.end_after_flights(id, token, Some(first));
            }
            token => self.traffic.end(id, token, Ok(0)),
        }
        true
    }

    /// This and the three below move the next part, and give its length unless they must wait.
    fn bounce(&mut self, id: StreamId, haul: &Haul, end: usize) -> Option<usize> {
        // SAFETY: the haul holds the datatype.
        let (start, len) = unsafe { haul.there.blocks(haul.done) }.next().expect("bytes are left");
        let (at, len) = (haul.handle.at(start.addr() as u64), len.min(end - haul.done).min(MAX_BOUNCE));
        if haul.direction == Direction::Put {
            // SAFETY: the buffer is lent, and the channel gives room for the bytes that were asked for.
            let fill = |to| unsafe { haul.here.buffer().pack(haul.done, to, len) };
            let stream = &mut self.traffic.streams[id];
            self.channels.try_write(stream.peer, at, len, fill).then_some(())?;
            (stream.unproven_writes, self.progressed) = (true, true);
        } else {
            self.fetch(id, Fetch::Bytes(at, len)).then_some(())?;
            self.traffic.take_off(id, Carrier::Adapter, haul.awaits(len));
        }
        self.traffic.tally.bounced_bytes += len as u64;
        Some(len)
    }

    fn transfer(&mut self, id: StreamId, haul: &mut Haul) -> Option<usize> {
        let (here, reads, piece) = (haul.here.buffer(), haul.direction == Direction::Get, self.traffic.piece);
        let range = haul.done..here.len().min(haul.done + piece);
        let (len, token) = (range.len(), protocol::Token::Flight(self.traffic.next_flight()).encode());
        let stream = &mut self.traffic.streams[id];
        // One piece is registered while another moves.
        if stream.pinned + len > 2 * piece || !self.channels.connect(stream.peer) {
            return None;
        }
        self.progressed = true;
        let Pin::Answered(answer) = std::mem::take(&mut stream.pin) else {
            stream.pin = Pin::Asked;
            let access = if reads { Access::Destination } else { Access::Source };
            self.unregistered.push_back(Unregistered {
                token: protocol::Token::Stream(id),
                peer: stream.peer,
                buffer: here,
                range,
                access,
            });
            return None;
        };
        let Some(registration) = answer else {
            haul.way = Way::Adapter { bounced: range.end };
            return Some(0);
        };
        let transfer = Transfer {
            verb: if reads { Verb::Read } else { Verb::Write },
            here,
            local_keys: registration.local_keys(),
            there: haul.there,
            remote_keys: Keyring::sole(haul.handle.at(0).keys),
            range,
            token,
        };
        // SAFETY: the buffer is lent until the flight has landed, and that holds the registration and the datatypes.
        unsafe { self.channels.transfer(stream.path, stream.peer, transfer) };
        stream.pinned += len;
        stream.unproven_writes |= !reads;
        let purpose = Purpose::Transfer { reads, len, _registration: registration, _layouts: haul.layouts.clone() };
        self.traffic.take_off(id, Carrier::Adapter, purpose);
        self.traffic.tally.zero_copy_bytes += len as u64;
        Some(len)
    }

    fn put_by_packet(&mut self, id: StreamId, haul: &Haul, last: Urgency) -> Option<usize> {
        let mut runs = std::mem::take(&mut self.traffic.runs);
        // SAFETY: the haul holds the datatype.
        let len = list_runs(&mut runs, unsafe { haul.there.blocks(haul.done) });
        let list = bytemuck::cast_slice::<Run, u8>(&runs);
        let context = self.traffic.streams[id].context.unwrap_or(crate::ContextId::UNSET);
        let header = Packet::Put { context, exposure: haul.handle.id, runs: runs.len() as u32 }.encode();
        // SAFETY: the buffer is lent, and the channel gives room for the bytes that were asked for.
        let fill = |to: *mut u8| unsafe {
            to.copy_from_nonoverlapping(list.as_ptr(), list.len());
            haul.here.buffer().pack(haul.done, to.add(list.len()), len);
        };
        let urgency = if haul.done + len < haul.there.len() { Urgency::NextPoll } else { last };
        let sent = self.send(id, header, list.len() + len, urgency, fill);
        self.traffic.runs = runs;
        sent.then_some(())?;
        self.traffic.streams[id].unproven_packets = true;
        self.traffic.tally.emulated_bytes += len as u64;
        Some(len)
    }

    fn get_by_packet(&mut self, id: StreamId, haul: &Haul) -> Option<usize> {
        let mut runs = std::mem::take(&mut self.traffic.runs);
        // SAFETY: the haul holds the datatype.
        let len = list_runs(&mut runs, unsafe { haul.there.blocks(haul.done) });
        let packet = Packet::Get { flight: self.traffic.next_flight(), exposure: haul.handle.id };
        let sent = self.send_bytes(id, packet, bytemuck::cast_slice(&runs), Urgency::Summons);
        self.traffic.runs = runs;
        sent.then_some(())?;
        self.traffic.take_off(id, Carrier::Packets, haul.awaits(len));
        self.traffic.tally.emulated_bytes += len as u64;
        Some(len)
    }
}
