//! One datagram queue pair, and its buffers.
//!
//! ```text
//!   Up ── work fails, or an event ──▶ Broken ── restarted ──▶ Doubtful ── a completion succeeds ──▶ Up
//!    └─── the adapter fails ──▶ Dead     ▲──────── work fails ───┘
//! ```
//! Datagrams are built one behind another in a ring, and stay there only until the adapter has read them. What must be
//! kept for a peer is elsewhere, so no peer can hold locked memory. A rail that does not work loses what it is given.

use std::collections::VecDeque;
use std::time::Duration;

use crate::counters::Counters;
use crate::fabric::pinned::{Buffers, Pinned};
use crate::fabric::{
    Completion, DATAGRAM_PREFIX, Datagram, Depths, Event, Fabric, Failure, Fault, LockedLimit, POLL_BATCH, Receive,
    Rights, Span,
};

const FEWEST_RECEIVES: u32 = 8;
const MOST_RECEIVES: u32 = 1024;
const SEND_DEPTH: u16 = 256;

/// It holds the longest packet at any MTU, beside what is unsignalled.
const SMALLEST_RING: usize = 32 << 10;
const LARGEST_RING: usize = 256 << 10;
const LINE: usize = 64;

/// At least one datagram in this many is signalled, and one in each quarter of the ring.
const SIGNAL_TURN: u16 = 32;

const RESTART_PAUSE: Duration = Duration::from_millis(250);

enum Health {
    Up,
    /// Each of the others has the reason.
    Doubtful(String),
    Broken(String),
    Dead(String),
}

/// How far the sends have got. Both counts wrap.
#[derive(Clone, Copy, Default)]
struct Mark {
    datagrams: u16,
    bytes: u32,
}

/// What a completion's id says. Its top bits count the restarts, so that those from before one are known.
#[derive(Clone, Copy)]
enum Ticket {
    Receive(u32),
    Send(Mark),
}

impl Ticket {
    const SEND: u64 = 1 << 48;

    fn id(self, restarts: u64) -> u64 {
        restarts << 49
            | match self {
                Ticket::Receive(buffer) => buffer.into(),
                Ticket::Send(mark) => Self::SEND | u64::from(mark.datagrams) << 32 | u64::from(mark.bytes),
            }
    }

    fn from_id(id: u64, restarts: u64) -> Option<Ticket> {
        ((id ^ restarts << 49) >> 49 == 0).then_some(match id & Self::SEND {
            0 => Ticket::Receive(id as u32),
            _ => Ticket::Send(Mark { datagrams: (id >> 32) as u16, bytes: id as u32 }),
        })
    }
}

/// What a poll of one completion found.
pub(super) enum Find {
    /// A datagram of this length in this buffer, which must be [recycled](Rail::recycle).
    Datagram(u32, usize),
    /// A send has ended, or something has failed.
    Other,
}

#[derive(Default)]
struct Tally {
    datagrams: u64,
    bytes: u64,
    inline: u64,
    signalled: u64,
    restarts: u64,
}

/// The fields are dropped in order: first the queues, and then the memory that they reach.
pub(super) struct Rail<F: Fabric> {
    pub fabric: F,
    _memory: Pinned<F>,
    pub receives: Buffers,
    /// Receive buffers that wait to be reposted together.
    spent: Vec<Receive>,
    ring: Span,
    head: Mark,
    /// The latest datagram that is signalled, and the latest whose completion has been polled.
    signalled: Mark,
    tail: Mark,
    /// Built, and not posted.
    chain: Vec<Datagram>,
    /// Polled, and not handled.
    completions: VecDeque<Completion>,
    health: Health,
    next_restart: Duration,
    /// Whether the user has been told that it was left.
    pub is_reported: bool,
    tally: Tally,
}

impl<F: Fabric> Rail<F> {
    /// Opens the fabric with the most buffers that fit in `budget` bytes and can be locked, or else with the fewest.
    pub fn open(
        ranks: u32,
        (limit, budget): (LockedLimit, usize),
        mut open: impl FnMut(Depths) -> Result<F, Fault>,
    ) -> Result<Rail<F>, String> {
        let mut receives = ranks.saturating_mul(256).next_power_of_two().clamp(512, MOST_RECEIVES);
        let mut needed = SMALLEST_RING;
        loop {
            let attempt = open(Self::depths(receives)).and_then(|fabric| {
                let slot = (DATAGRAM_PREFIX + fabric.port().mtu).next_multiple_of(LINE);
                let ring = |receives| (receives as usize * 512).clamp(SMALLEST_RING, LARGEST_RING);
                let bytes = |receives| receives as usize * slot + ring(receives);
                let deepest = receives;
                while receives > FEWEST_RECEIVES && bytes(receives) > budget {
                    receives /= 2;
                }
                needed = bytes(receives);
                // The queues are locked too, so they are made again if they are too deep.
                (receives == deepest).then(|| Self::equip(fabric, [(receives, slot), (1, ring(receives))])).transpose()
            });
            match attempt {
                Ok(Some(rail)) => return Ok(rail),
                Ok(None) => {}
                Err(fault) if !fault.out_of_memory => return Err(fault.message),
                Err(fault) if receives == FEWEST_RECEIVES => return Err(limit.explain("ud", needed, &fault)),
                Err(_) => receives /= 2,
            }
        }
    }

    fn depths(receives: u32) -> Depths {
        let (datagram_receives, datagram_sends) = (receives, SEND_DEPTH.into());
        let completions = datagram_receives + datagram_sends;
        Depths { connections: 0, completions, receives: 1, work: 1, lists: 1, datagram_receives, datagram_sends }
    }

    fn equip(fabric: F, arrays: [(u32, usize); 2]) -> Result<Rail<F>, Fault> {
        let bytes = arrays.iter().map(|&(count, size)| count as usize * size).sum();
        let memory = Pinned::new(&fabric, bytes, Rights::LocalWrite)?;
        let [receives, ring] = memory.carve(arrays);
        let mut rail = Rail {
            fabric,
            _memory: memory,
            receives,
            spent: Vec::new(),
            ring: ring.span(0, arrays[1].1),
            head: Mark::default(),
            signalled: Mark::default(),
            tail: Mark::default(),
            chain: Vec::new(),
            completions: VecDeque::with_capacity(POLL_BATCH),
            health: Health::Up,
            next_restart: Duration::ZERO,
            is_reported: false,
            tally: Tally::default(),
        };
        rail.post_all_receives()?;
        Ok(rail)
    }

    fn receive(&self, buffer: u32) -> Receive {
        self.receives.receive(buffer, Ticket::Receive(buffer).id(self.tally.restarts))
    }

    /// For a queue pair that is as new.
    fn post_all_receives(&mut self) -> Result<(), Fault> {
        self.spent.clear();
        let all: Vec<_> = (0..self.receives.count).map(|buffer| self.receive(buffer)).collect();
        // SAFETY: the adapter has none of the buffers, which outlive it, and nobody is reading one.
        unsafe { self.fabric.post_datagram_receives(&all) }
    }

    fn works(&self) -> bool {
        matches!(self.health, Health::Up | Health::Doubtful(_))
    }

    /// Why it last failed, unless it has worked since.
    pub fn trouble(&self) -> Option<&str> {
        match &self.health {
            Health::Up => None,
            Health::Doubtful(why) | Health::Broken(why) | Health::Dead(why) => Some(why),
        }
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.health, Health::Dead(_))
    }

    /// Whether so many datagrams, with so many bytes in all, can be put.
    #[inline]
    pub fn has_room(&self, datagrams: usize, bytes: usize) -> bool {
        let slots = usize::from(SEND_DEPTH - self.head.datagrams.wrapping_sub(self.tail.datagrams));
        let free = (self.ring.len - self.head.bytes.wrapping_sub(self.tail.bytes)) as usize;
        // Each is rounded up, and one may not fit before the ring's end.
        datagrams <= slots && bytes + datagrams * LINE + self.fabric.port().mtu <= free || !self.works()
    }

    /// Builds a datagram from its parts, for the queue pair with this number. [`Self::dispatch`] must follow.
    ///
    /// # Panics
    /// If there is no room.
    #[inline]
    pub fn put(&mut self, queue: u32, parts: [&[u8]; 4], solicited: bool) {
        if !self.works() {
            return;
        }
        let (len, size) = (parts.iter().map(|part| part.len()).sum::<usize>(), self.ring.len);
        let to_end = size - (self.head.bytes & (size - 1));
        let start = self.head.bytes.wrapping_add(if len > to_end as usize { to_end } else { 0 });
        let bytes = start.wrapping_add(len.next_multiple_of(LINE) as u32);
        self.head = Mark { datagrams: self.head.datagrams.wrapping_add(1), bytes };
        assert!(bytes.wrapping_sub(self.tail.bytes) <= size, "the ring has room");
        let span = Span { address: self.ring.address + u64::from(start & (size - 1)), len: len as u32, ..self.ring };
        let mut to = std::ptr::with_exposed_provenance_mut::<u8>(span.address as usize);
        for part in parts {
            // SAFETY: the span lies in the ring, ahead of all that the adapter may still read, and the parts fill it.
            unsafe {
                to.copy_from_nonoverlapping(part.as_ptr(), part.len());
                to = to.add(part.len());
            }
        }
        let signalled = self.head.datagrams.wrapping_sub(self.signalled.datagrams) >= SIGNAL_TURN
            || bytes.wrapping_sub(self.signalled.bytes) >= size / 4
            || matches!(self.health, Health::Doubtful(_));
        if signalled {
            self.signalled = self.head;
        }
        let (id, inline) = (Ticket::Send(self.head).id(self.tally.restarts), len <= self.fabric.port().datagram_inline);
        self.chain.push(Datagram { id, bytes: span, queue, solicited, signalled, inline });
        self.tally.datagrams += 1;
        self.tally.bytes += len as u64;
        self.tally.inline += u64::from(inline);
        self.tally.signalled += u64::from(signalled);
    }

    /// Posts what has been put.
    ///
    /// # Safety
    /// The route is this fabric's, and outlives it.
    #[inline]
    pub unsafe fn dispatch(&mut self, route: &F::Route) {
        if !self.chain.is_empty() {
            // SAFETY: the caller vouches for the route. The bytes are not used again until `tail` has passed them.
            let posted = unsafe { self.fabric.post_datagrams(&self.chain, route) };
            self.chain.clear();
            self.check(posted);
        }
    }

    /// Takes one completion. `None` only if there is none.
    #[inline]
    pub fn poll(&mut self) -> Option<Find> {
        if self.completions.is_empty()
            && !self.is_dead()
            && let Err(fault) = self.fabric.poll(|completion| self.completions.push_back(completion))
        {
            self.die(fault.message);
        }
        let Completion { id, outcome, .. } = self.completions.pop_front()?;
        let Some(ticket) = Ticket::from_id(id, self.tally.restarts) else { return Some(Find::Other) };
        if outcome.is_ok() && matches!(self.health, Health::Doubtful(_)) {
            self.health = Health::Up;
        }
        match (ticket, outcome) {
            (Ticket::Receive(buffer), Ok(len)) => {
                return Some(Find::Datagram(buffer, (len as usize).saturating_sub(DATAGRAM_PREFIX)));
            }
            (Ticket::Send(mark), Ok(_)) => self.tail = mark,
            (_, Err(Failure::Other(status))) => self.break_down(format!("its datagram queue reported {status}")),
            (_, Err(_)) => self.break_down("it closed its datagram queue, as it does when its link is down".into()),
        }
        Some(Find::Other)
    }

    /// The bytes of a datagram that was found.
    ///
    /// # Safety
    /// They are not used once the buffer is recycled, or the rail is [tended](Self::tend) or dropped.
    #[inline]
    pub unsafe fn datagram<'a>(&self, buffer: u32, len: usize) -> &'a [u8] {
        // SAFETY: the adapter has written so many bytes there, and does not touch them until the buffer is posted again.
        unsafe { std::slice::from_raw_parts(self.receives.start(buffer).add(DATAGRAM_PREFIX), len) }
    }

    /// Gives back a receive buffer that has been read.
    #[inline]
    pub fn recycle(&mut self, buffer: u32) {
        self.spent.push(self.receive(buffer));
        if self.spent.len() >= (self.receives.count as usize / 8).min(16) && self.works() {
            // SAFETY: each of these has completed and been read, and is not touched until it completes again.
            let posted = unsafe { self.fabric.post_datagram_receives(&self.spent) };
            self.spent.clear();
            self.check(posted);
        }
    }

    /// Turns a refusal into a breakdown.
    #[inline]
    pub fn check(&mut self, result: Result<(), Fault>) {
        if let Err(fault) = result {
            self.break_down(fault.message);
        }
    }

    #[cold]
    fn break_down(&mut self, why: String) {
        if self.works() {
            self.health = Health::Broken(why);
        }
    }

    /// A device that has been removed says so every time that it is asked, and its descriptors stay ready.
    #[cold]
    fn die(&mut self, why: String) {
        self.fabric.hush();
        self.health = Health::Dead(why);
    }

    /// Reads the device's events, and restarts a queue pair that is broken.
    pub fn tend(&mut self, now: Duration) {
        while !self.is_dead()
            && let Some(event) = self.fabric.next_event()
        {
            match event {
                Event::QueueFailed(_, why) => self.break_down(why),
                Event::AdapterFailed(why) => self.die(why),
            }
        }
        if let Health::Broken(why) = &self.health
            && now >= self.next_restart
        {
            let why = why.clone();
            self.next_restart = now + RESTART_PAUSE;
            if self.fabric.restart_datagrams().is_ok() {
                // The completion queue has room for one life of the queue pair, so what is left of the last is dropped.
                self.tally.restarts += 1;
                while self.poll().is_some() {}
                (self.signalled, self.tail, self.health) = (self.head, self.head, Health::Doubtful(why));
                let posted = self.post_all_receives();
                self.check(posted);
            }
        }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.health, Health::Broken(_))
    }

    pub fn report(&self, counters: &mut Counters) {
        let (tally, device) = (&self.tally, &self.fabric.port().name);
        counters.add("ud.datagrams", tally.datagrams);
        counters.add("ud.inline", tally.inline);
        counters.add("ud.signalled", tally.signalled);
        counters.add("ud.restarts", tally.restarts);
        counters.add(format!("ud.{device}.datagrams"), tally.datagrams);
        counters.add(format!("ud.{device}.bytes"), tally.bytes);
    }
}
