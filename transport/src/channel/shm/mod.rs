//! The channel between ranks of one host.
//!
//! A sender starts on the receiver's shared queue. Once it has shown itself busy it takes one of the receiver's rings,
//! if any is left, and says so in its last packet on the queue; the receiver polls that ring from then on, which keeps
//! the order. No step needs the receiver to be in MPI.
//!
//! A sender stores its packet and then reads whether the receiver sleeps, with no fence between: a fence would wait for
//! the store to cross cores, on every message. The sleeper closes that gap instead, by polling on for a moment after it
//! raises its flag, and by sleeping in naps.

mod board;
mod burial;
mod copier;
mod doorbells;
mod express;
mod hatch;
mod invitation;
mod knock;
mod neighbour;
mod neighbourhood;
mod patience;
pub mod ring;
mod segment;
mod stream;
pub(crate) mod summons;

use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use ironrail_bootstrap::TransportSettings;
use ironrail_datatype::Buffer;

pub(crate) use self::copier::Chunk;
use self::copier::Copier;
pub use self::doorbells::Doorbells;
use self::invitation::INVITATION;
pub use self::neighbour::Neighbour;
use self::neighbourhood::Neighbourhood;
use self::ring::{Postmark, Reader, Writer};
pub(crate) use self::segment::{MAX_NEIGHBOURS, Segment};
use self::segment::{Mailbox, RINGS};
use self::stream::{Gauge, Stores};
use super::{Acceptance, Channel, Header, Limits, Read, Sink, Urgency};
use crate::counters::Counters;
use crate::team::PeerId;

/// A sender takes a ring with this packet.
const BUSY_AFTER: u32 = 16;
/// The longest message that goes as one packet.
const PACKET: usize = 8 << 10;

/// The kernel's copies cost a handshake, two system calls, and the pinning of each of a peer's blocks. They pay sooner on
/// Intel's processors, between whose cores a ring is half as fast as between AMD's.
fn limits(settings: &TransportSettings) -> Limits {
    let (eager, block) = if settings.shm_direct && is_intel() { (12 << 10, 4 << 10) } else { (64 << 10, 64 << 10) };
    let (eager, block) = (settings.shm_eager_limit.unwrap_or(eager), settings.shm_direct_block.unwrap_or(block));
    Limits { packet: PACKET, eager, min_block: Some(block), lists: 0 }
}

fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Genu");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

type Take<'a> = dyn FnMut(Postmark, Header, &[u8]) -> bool + 'a;

/// The way to one neighbour.
struct Link {
    mailbox: &'static Mailbox,
    ring: Option<Writer<'static>>,
    /// The place of its own ring among those that we read, once it has one.
    inlet: u8,
    /// Packets sent through the shared queue, up to [`BUSY_AFTER`].
    queued: u32,
    /// The ring that was taken, counted from 1, until the receiver has been told. Otherwise 0.
    taken: u8,
    /// Whether a packet was refused since the channel was last armed.
    starving: bool,
    gauge: Gauge,
}

/// The references into the segment are not really `'static`, but none leaves this structure, which keeps it mapped.
pub(crate) struct Shm {
    /// Each neighbour's number, by its distance from the first.
    numbers: Box<[u16]>,
    first: u32,
    links: Box<[Link]>,
    peers: Box<[PeerId]>,
    mailbox: &'static Mailbox,
    queue: Reader<'static>,
    /// The rings that senders have told us of, with their numbers.
    rings: Vec<(Reader<'static>, u16)>,
    copier: Copier,
    limits: Limits,
    /// The neighbours that have died, and whether one of them was writing to the queue.
    dead: Vec<u16>,
    has_hole: bool,
    packets: u64,
    queued_packets: u64,
    bytes: u64,
    non_temporal_bytes: u64,
    neighbourhood: Arc<Neighbourhood>,
}

impl Shm {
    /// `ranks` are the host's, in ascending order, and `name` is unique to the segment.
    pub fn open(
        segment: Segment,
        name: &str,
        ranks: &[u32],
        me: u32,
        settings: &TransportSettings,
    ) -> io::Result<Self> {
        let first = ranks[0];
        let mut numbers = vec![u16::MAX; (ranks[ranks.len() - 1] - first) as usize + 1];
        for (number, rank) in (0..).zip(ranks) {
            numbers[(rank - first) as usize] = number;
        }
        let me = numbers[(me - first) as usize];
        let neighbourhood = Arc::new(Neighbourhood::new(segment, name, me, ranks.len(), settings.shm_direct)?);
        // SAFETY: see the type's comment.
        let mailbox = |number| unsafe { &*std::ptr::from_ref(neighbourhood.segment.mailbox(number)) };
        let link = |number| Link {
            mailbox: mailbox(number),
            ring: None,
            inlet: u8::MAX,
            queued: 0,
            taken: 0,
            starving: false,
            gauge: Gauge::NEW,
        };
        Ok(Self {
            numbers: numbers.into(),
            first,
            links: (0..ranks.len() as u16).map(link).collect(),
            peers: ranks.iter().copied().map(PeerId).collect(),
            mailbox: mailbox(me),
            // SAFETY: only a mailbox's owner reads it.
            queue: unsafe { Reader::new(&mailbox(me).queue) },
            rings: Vec::new(),
            copier: Copier::new(neighbourhood.clone()),
            limits: limits(settings),
            dead: Vec::new(),
            has_hole: false,
            packets: 0,
            queued_packets: 0,
            bytes: 0,
            non_temporal_bytes: 0,
            neighbourhood,
        })
    }

    /// The way into a peer's private memory, if the kernel allows it. The peer has opened its channel.
    pub(crate) fn neighbour(&self, peer: PeerId) -> Option<Neighbour> {
        let number = self.number(peer);
        self.neighbourhood.can_copy(number).then(|| Neighbour::new(self.neighbourhood.clone(), number))
    }

    pub(crate) fn doorbells(&self, peers: impl Iterator<Item = PeerId>) -> Doorbells {
        Doorbells { neighbourhood: self.neighbourhood.clone(), numbers: peers.map(|peer| self.number(peer)).collect() }
    }

    /// Whether [`Self::take_chunk`] may have something.
    #[inline(always)]
    pub fn has_chunks(&self) -> bool {
        self.copier.has_chunks()
    }

    /// Claims a piece of a long copy, for the caller to make outside the engine.
    pub fn take_chunk(&mut self) -> Option<Chunk> {
        self.copier.take_chunk()
    }

    /// The same, for one of our reads whose other end is not copying.
    pub fn take_neglected_chunk(&mut self) -> Option<Chunk> {
        self.copier.take_neglected_chunk()
    }

    /// See [`Channels::try_stream`](super::Channels::try_stream), for its safety too.
    pub unsafe fn try_stream(
        &mut self,
        to: PeerId,
        header: Header,
        buffer: &Buffer,
        left: Range<usize>,
    ) -> (Acceptance, usize) {
        let (to, len) = (self.number(to), stream::piece_len(&left));
        let (mut gauge, mut stores) = (self.links[usize::from(to)].gauge, Stores::Ordinary);
        // SAFETY: the caller vouches for the buffer, and the ring gives room for the bytes that were asked for.
        if !self.push(to, header, len, |ring| stores = unsafe { gauge.pack(buffer, left.start, ring, len) }) {
            return (Acceptance::Refused, len);
        }
        self.links[usize::from(to)].gauge = gauge;
        if stores == Stores::NonTemporal {
            self.non_temporal_bytes += len as u64;
        }
        (Acceptance::Sent, len)
    }

    #[inline(always)]
    fn number(&self, peer: PeerId) -> u16 {
        self.numbers[peer.0.wrapping_sub(self.first) as usize]
    }

    #[inline(always)]
    fn push(&mut self, to: u16, header: Header, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        assert!(len <= ring::MAX_PAYLOAD);
        let link = &mut self.links[usize::from(to)];
        let mailbox = link.mailbox;
        let pushed = match &mut link.ring {
            // SAFETY: the length was checked.
            Some(ring) => unsafe { ring.push(header, len, fill) },
            None => self.push_to_queue(to, header, len, fill),
        };
        if pushed {
            self.packets += 1;
            self.bytes += len as u64;
            self.neighbourhood.rouse(mailbox, to);
        } else {
            self.starve(to);
        }
        pushed
    }

    #[cold]
    fn starve(&mut self, to: u16) {
        let link = &mut self.links[usize::from(to)];
        link.starving = true;
        if link.mailbox.summons.is_wanted() {
            self.neighbourhood.knock(to);
        }
    }

    #[inline(never)]
    fn summon(&self, to: u16) {
        if self.links[usize::from(to)].mailbox.summons.is_wanted_after_publishing() {
            self.neighbourhood.knock(to);
        }
    }

    #[inline(never)]
    fn push_to_queue(&mut self, to: u16, header: Header, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let link = &mut self.links[usize::from(to)];
        if link.queued == BUSY_AFTER - 1 {
            link.queued = BUSY_AFTER;
            let number = link.mailbox.rings_taken.fetch_add(1, Relaxed) as usize;
            link.taken = if number < RINGS { number as u8 + 1 } else { 0 };
        }
        let postmark = Postmark { sender: self.neighbourhood.me, note: link.taken };
        self.mailbox.writing.store(u32::from(to) + 1, Release);
        // SAFETY: a queue has only shared writers, and the caller checked the length.
        let pushed = unsafe { link.mailbox.queue.push_shared(postmark, header, len, fill) };
        self.mailbox.writing.store(0, Release);
        if !pushed {
            return false;
        }
        self.queued_packets += 1;
        link.queued = BUSY_AFTER.min(link.queued + 1);
        if let Some(number) = std::mem::take(&mut link.taken).checked_sub(1) {
            let ring = &link.mailbox.rings[usize::from(number)];
            self.neighbourhood.segment.populate(ring);
            // SAFETY: the counter gives each ring to one sender.
            link.ring = Some(unsafe { Writer::new(ring) });
        }
        true
    }

    #[inline(never)]
    fn drain_queue(&mut self, sink: &mut impl Sink) {
        self.read_queue(sink, |queue, take| queue.drain(take));
    }

    /// Gives `read` the queue, and what takes its packets.
    #[inline(always)]
    fn read_queue<R>(
        &mut self,
        sink: &mut impl Sink,
        read: impl FnOnce(&mut Reader<'static>, &mut Take<'_>) -> R,
    ) -> R {
        read(&mut self.queue, &mut |Postmark { sender, note }, header, payload| {
            if let Some(number) = note.checked_sub(1) {
                let ring = &self.mailbox.rings[usize::from(number)];
                self.neighbourhood.segment.populate(ring);
                self.links[usize::from(sender)].inlet = self.rings.len() as u8;
                // SAFETY: each ring is announced once, and only a mailbox's owner reads it.
                self.rings.push((unsafe { Reader::new(ring) }, sender));
            }
            Self::deliver(&mut self.copier, sink, sender, self.peers[usize::from(sender)], header, payload)
        })
    }

    /// Says whether to go on reading.
    #[inline(always)]
    fn deliver(
        copier: &mut Copier,
        sink: &mut impl Sink,
        sender: u16,
        peer: PeerId,
        header: Header,
        payload: &[u8],
    ) -> bool {
        if header.kind == INVITATION {
            copier.accept(sender, header, payload);
            return true;
        }
        sink.deliver(peer, header, payload);
        sink.is_hungry()
    }

    #[inline(never)]
    fn poll_reads(&mut self, sink: &mut impl Sink) -> bool {
        let progressed = self.copier.reap(sink);
        self.start_reads();
        progressed
    }

    fn start_reads(&mut self) {
        while let Some((peer, invitation)) = self.copier.start_next() {
            if let Some(invitation) = invitation {
                // SAFETY: the ring gives room for the bytes that were asked for.
                let fill = |to: *mut u8| unsafe { invitation.write(to) };
                // If there is no room, this process makes the whole copy.
                self.push(peer, invitation.header(), invitation.len(), fill);
            }
        }
    }

    /// Wakes the senders that sleep for want of the room that a poll has just made.
    #[cold]
    fn feed_starving(&mut self) {
        self.mailbox.starved.store(0, SeqCst);
        for (base, word) in (0..self.links.len() as u16).step_by(64).zip(&self.mailbox.starving) {
            let bits = word.swap(0, SeqCst);
            (0..64).filter(|bit| bits >> bit & 1 != 0).for_each(|bit| self.neighbourhood.ring(base + bit));
        }
    }
}

impl Channel for Shm {
    fn limits(&self) -> Limits {
        self.limits
    }

    #[inline(always)]
    fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        let to = self.number(to);
        if !self.push(to, header, len, fill) {
            return Acceptance::Refused;
        }
        if urgency == Urgency::Summons {
            self.summon(to);
        }
        Acceptance::Sent
    }

    unsafe fn read(&mut self, from: PeerId, read: Read) {
        self.copier.read(self.number(from), read);
        self.start_reads();
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        // SAFETY: it is this rank's own.
        let mut progressed = unsafe { self.mailbox.hatch.serve() };
        for (ring, sender) in &mut self.rings {
            if ring.is_ready() {
                let peer = self.peers[usize::from(*sender)];
                ring.drain(
                    #[inline(always)]
                    |_, header, payload| Self::deliver(&mut self.copier, sink, *sender, peer, header, payload),
                );
                progressed = true;
            }
        }
        if self.queue.is_ready() {
            self.drain_queue(sink);
            progressed = true;
        }
        if progressed && self.mailbox.starved.load(Relaxed) != 0 {
            self.feed_starving();
        }
        if self.copier.is_reading() {
            progressed |= self.poll_reads(sink);
        }
        progressed
    }

    fn is_flushed(&self) -> bool {
        !self.copier.is_reading()
    }

    fn arm(&mut self) {
        self.mailbox.asleep.store(1, SeqCst);
        let me = usize::from(self.neighbourhood.me);
        for link in self.links.iter_mut().filter(|link| link.starving) {
            link.starving = false;
            link.mailbox.starving[me / 64].fetch_or(1 << (me % 64), SeqCst);
            link.mailbox.starved.store(1, SeqCst);
        }
    }

    fn disarm(&mut self) {
        self.mailbox.asleep.store(0, Relaxed);
    }

    fn listen(&mut self) {
        self.mailbox.summons.ask();
    }

    fn acknowledge(&mut self) {
        self.neighbourhood.silence();
    }

    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.neighbourhood.doorbell()]
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("shm.messages", self.packets);
        counters.add("shm.bytes", self.bytes + self.copier.read_bytes + self.copier.written_bytes);
        counters.add("shm.queue_packets", self.queued_packets);
        counters.add("shm.ring_packets", self.packets - self.queued_packets);
        counters.add("shm.copied_bytes", self.bytes);
        counters.add("shm.non_temporal_bytes", self.non_temporal_bytes);
        counters.add("shm.direct_read_bytes", self.copier.read_bytes);
        counters.add("shm.direct_written_bytes", self.copier.written_bytes);
        let [read, written] = &self.neighbourhood.window_bytes;
        counters.add("shm.window_read_bytes", read.load(Relaxed));
        counters.add("shm.window_written_bytes", written.load(Relaxed));
        counters.add("shm.hatch_copies", self.neighbourhood.hatch_copies.load(Relaxed));
        counters.add("shm.hatch_misses", self.neighbourhood.hatch_misses.load(Relaxed));
    }
}
