//! Remote access by packets, for whatever a channel lacks. The target's engine serves them, or its helper does.
//!
//! ```text
//!   origin                              target
//!     │── Put: runs, bytes ───────────────▶│  no answer, or Rejected
//!     │── Get: runs ──────────────────────▶│
//!     │── Update: address, operands ──────▶│
//!     │── Ping ───────────────────────────▶│
//!     │◀────────────── Answer, or Refusal ─│  for each of the last three
//! ```
//! The target checks every run against its own table, so a stale or wrong handle touches nothing. It
//! [forwards](super::forward) the update of a word that is in its adapter's care.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::exposure::Exposed;
use super::forward::{Caller, Forwarded};
use super::issue::Issuer;
use super::stream::{Carrier, Entry, FlightId, Letter, Purpose, StreamId};
use super::traffic::Traffic;
use super::{Atomic, Delivery, Handle, MAX_PACKET};
use crate::channel::{Header, Urgency};
use crate::error::Error;
use crate::team::{ContextId, PeerId};

/// The kinds of packet from here on are those of remote access.
pub(crate) const FIRST_KIND: u8 = 32;
const SERVICE: u8 = FIRST_KIND;
const PUT: u8 = 33;
const GET: u8 = 34;
const UPDATE: u8 = 35;
const PING: u8 = 36;
const ANSWER: u8 = 37;
const REFUSAL: u8 = 38;
const REJECTED: u8 = 39;
const DOUBT: u8 = 40;

/// The header that takes a word to the service in a context.
pub(crate) fn service_header(context: ContextId, word: u64) -> Header {
    Packet::Service { context, word }.encode()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    /// From a service to its counterpart.
    Service {
        context: ContextId,
        word: u64,
    },
    /// The payload is so many [`Run`]s, and then their bytes.
    Put {
        context: ContextId,
        exposure: u32,
        runs: u32,
    },
    /// The payload is [`Run`]s.
    Get {
        flight: FlightId,
        exposure: u32,
    },
    Update {
        flight: FlightId,
        exposure: u32,
    },
    Ping(FlightId),
    /// The payload is what was fetched.
    Answer(FlightId),
    /// The memory that a flight names is not exposed.
    Refusal(FlightId),
    /// The same for a put.
    Rejected(ContextId),
    /// The adapter failed while it had a forwarded update.
    Doubt(FlightId),
}

impl Packet {
    #[inline]
    pub fn encode(self) -> Header {
        let (kind, words) = match self {
            Self::Service { context, word } => (SERVICE, [context.0, word]),
            Self::Put { context, exposure, runs } => (PUT, [context.0, u64::from(exposure) | u64::from(runs) << 32]),
            Self::Get { flight, exposure } => (GET, [flight.0.into(), exposure.into()]),
            Self::Update { flight, exposure } => (UPDATE, [flight.0.into(), exposure.into()]),
            Self::Ping(flight) => (PING, [flight.0.into(), 0]),
            Self::Answer(flight) => (ANSWER, [flight.0.into(), 0]),
            Self::Refusal(flight) => (REFUSAL, [flight.0.into(), 0]),
            Self::Rejected(context) => (REJECTED, [context.0, 0]),
            Self::Doubt(flight) => (DOUBT, [flight.0.into(), 0]),
        };
        Header { kind, words }
    }

    #[inline]
    pub fn decode(Header { kind, words: [first, second] }: Header) -> Option<Self> {
        let (context, flight, exposure) = (ContextId(first), FlightId(first as u32), second as u32);
        Some(match kind {
            SERVICE => Self::Service { context, word: second },
            PUT => Self::Put { context, exposure, runs: (second >> 32) as u32 },
            GET => Self::Get { flight, exposure },
            UPDATE => Self::Update { flight, exposure },
            PING => Self::Ping(flight),
            ANSWER => Self::Answer(flight),
            REFUSAL => Self::Refusal(flight),
            REJECTED => Self::Rejected(context),
            DOUBT => Self::Doubt(flight),
            _ => return None,
        })
    }
}

/// Unbroken bytes of the target.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Run {
    address: u64,
    len: u16,
}

fn extents(runs: &[Run]) -> impl Iterator<Item = (u64, usize)> {
    runs.iter().map(|run| (run.address, run.len.into()))
}

fn total(runs: &[Run]) -> usize {
    extents(runs).map(|(_, len)| len).sum()
}

fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Lists as many blocks as fit one packet together with their bytes, and says how many bytes that is.
pub(super) fn list_runs(runs: &mut Vec<Run>, blocks: impl Iterator<Item = (*mut u8, usize)>) -> usize {
    runs.clear();
    let mut room = MAX_PACKET;
    for (start, len) in blocks {
        let len = len.min(room - size_of::<Run>());
        runs.push(Run { address: start.addr() as u64, len: len as u16 });
        room -= size_of::<Run>() + len;
        if room <= size_of::<Run>() {
            break;
        }
    }
    MAX_PACKET - room - size_of_val(&runs[..])
}

pub(super) fn encode_update(address: u64, atomic: Atomic) -> [u8; 32] {
    bytemuck::cast(match atomic {
        Atomic::FetchAdd(addend) => [address, 0, addend, 0],
        Atomic::CompareSwap { expected, new } => [address, 1, expected, new],
    })
}

fn decode_update(payload: &[u8]) -> Option<(u64, Atomic)> {
    match bytemuck::try_pod_read_unaligned::<[u64; 4]>(payload).ok().filter(|words| words[0].is_multiple_of(8))? {
        [address, 0, addend, _] => Some((address, Atomic::FetchAdd(addend))),
        [address, 1, expected, new] => Some((address, Atomic::CompareSwap { expected, new })),
        _ => None,
    }
}

/// The answer to a get. Its bytes are read when the channel has room for them.
pub(super) struct Excerpt {
    flight: FlightId,
    exposure: u32,
    runs: SmallVec<[Run; 4]>,
}

impl Issuer<'_> {
    pub(super) fn excerpt(&mut self, id: StreamId, Excerpt { flight, exposure, runs }: &Excerpt) -> bool {
        if !self.exposed.holds(*exposure, extents(runs)) {
            return self.send_bytes(id, Packet::Refusal(*flight), &[], Urgency::Now);
        }
        let fill = |mut to: *mut u8| {
            for (address, len) in extents(runs) {
                // SAFETY: the run is exposed, and the channel gives room for all of them.
                unsafe { to.copy_from_nonoverlapping(pointer(address), len) };
                to = to.wrapping_add(len);
            }
        };
        self.send(id, Packet::Answer(*flight).encode(), total(runs), Urgency::Now, fill)
    }
}

impl Traffic {
    /// Handles any packet but a service's. `None` if it makes no sense.
    pub(super) fn emulate(&mut self, exposed: &Exposed, from: PeerId, packet: Packet, payload: &[u8]) -> Option<()> {
        match packet {
            Packet::Put { context, exposure, runs } => {
                let (runs, bytes) = payload.split_at_checked(runs as usize * size_of::<Run>())?;
                let runs = Some(bytemuck::cast_slice(runs)).filter(|runs| total(runs) == bytes.len())?;
                if !apply_put(exposed, exposure, runs, bytes) {
                    self.answer(from, Packet::Rejected(context), &[]);
                }
            }
            Packet::Get { flight, exposure } => {
                let runs = bytemuck::try_cast_slice(payload).ok().filter(|runs| total(runs) <= MAX_PACKET)?;
                self.reply(from, Entry::Excerpt(Excerpt { flight, exposure, runs: SmallVec::from_slice(runs) }));
            }
            Packet::Update { flight, exposure } => {
                let ((address, atomic), caller) = (decode_update(payload)?, Caller { peer: from, flight });
                if exposed.handle(exposure).is_some_and(Handle::has_adapter_atomics) {
                    self.forwarded.push_back(Forwarded { caller, exposure, address, atomic });
                } else {
                    self.answer_update(caller, apply_atomic(exposed, exposure, address, atomic));
                }
            }
            Packet::Ping(flight) => self.answer(from, Packet::Answer(flight), &[]),
            Packet::Answer(flight) => {
                return (self.awaited_len(from, flight)? == payload.len()).then(|| self.land(flight, Ok(payload)));
            }
            Packet::Refusal(flight) => {
                return self.awaited_len(from, flight).map(|_| self.land(flight, Err(not_exposed(from))));
            }
            Packet::Doubt(flight) => {
                return self.awaited_len(from, flight).map(|_| self.land(flight, Err(in_doubt(from))));
            }
            Packet::Rejected(context) => {
                self.find(context, from).inspect(|&id| self.end(id, None, Err(not_exposed(from))));
                return Some(());
            }
            Packet::Service { .. } => return None,
        }
        self.tally.served += 1;
        Some(())
    }

    pub(super) fn answer(&mut self, to: PeerId, packet: Packet, payload: &[u8]) {
        self.reply(to, Entry::Letter(Letter::new(packet, &[payload], Delivery::default())));
    }

    /// Answers have a stream of their own, in which nothing waits for a flight.
    fn reply(&mut self, to: PeerId, answer: Entry) {
        let id = self.open(ContextId::UNSET, to);
        self.enqueue(id, answer);
    }

    /// How many bytes the answer to a flight must have, if it awaits one from this peer.
    fn awaited_len(&self, from: PeerId, id: FlightId) -> Option<usize> {
        let flight = self.flights.get(id.0 as usize)?;
        (flight.carrier == Carrier::Packets && self.streams[flight.stream].peer == from).then(|| {
            match &flight.purpose {
                Purpose::Bytes { range, .. } => range.len(),
                Purpose::Atomic(..) => size_of::<u64>(),
                Purpose::Transfer { .. } | Purpose::Forwarded(_) | Purpose::Proof => 0,
            }
        })
    }
}

/// Writes the runs, which have as many bytes as there are, if they are all exposed.
fn apply_put(exposed: &Exposed, exposure: u32, runs: &[Run], mut bytes: &[u8]) -> bool {
    let is_exposed = exposed.holds(exposure, extents(runs));
    for (address, len) in extents(runs).filter(|_| is_exposed) {
        let part = bytes.split_off(..len).expect("the caller has compared the lengths");
        // SAFETY: whoever exposed the run lets peers write it.
        unsafe { pointer(address).copy_from_nonoverlapping(part.as_ptr(), len) };
    }
    is_exposed
}

/// Updates an aligned word if it is exposed, and gives what it held.
pub(super) fn apply_atomic(exposed: &Exposed, exposure: u32, address: u64, atomic: Atomic) -> Option<u64> {
    exposed.holds(exposure, [(address, size_of::<u64>())].into_iter()).then(|| {
        // SAFETY: whoever exposed the word lets peers update it, and it is aligned.
        let word = unsafe { AtomicU64::from_ptr(pointer(address).cast()) };
        match atomic {
            Atomic::FetchAdd(addend) => word.fetch_add(addend, SeqCst),
            Atomic::CompareSwap { expected, new } => {
                word.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|found| found)
            }
        }
    })
}

#[cold]
fn not_exposed(peer: PeerId) -> Box<Error> {
    Error::remote(format!("{peer} no longer exposes that memory; complete all accesses to it before it is withdrawn"))
}

#[cold]
fn in_doubt(peer: PeerId) -> Box<Error> {
    Error::remote(format!(
        "the adapter of {peer} failed during an atomic operation, which may or may not have taken effect; see `rdma \
         link` and the kernel's log on its host"
    ))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn packets_survive_the_wire() {
        let mut random = fastrand::Rng::with_seed(1);
        for kind in 0..128 {
            let packet = Packet::decode(Header { kind, words: [random.u64(..), random.u64(..)] });
            assert_eq!(packet.is_some(), (FIRST_KIND..=DOUBT).contains(&kind));
            assert_eq!(packet.and_then(|packet| Packet::decode(packet.encode())), packet);
        }
    }

    #[test]
    fn runs_and_their_bytes_fill_a_packet_and_no_more() {
        for block in (1..40).chain(MAX_PACKET - 40..MAX_PACKET + 2) {
            let mut runs = Vec::new();
            let len = list_runs(&mut runs, std::iter::repeat((std::ptr::null_mut(), block)));
            assert!(len == total(&runs) && extents(&runs).all(|(_, len)| len > 0));
            assert!((MAX_PACKET - size_of::<Run>()..=MAX_PACKET).contains(&(len + size_of_val(&runs[..]))));
        }
    }
}
