//! The protocol: packets, once and in order, over datagrams. It has no adapter and no clock; the caller brings both.
//!
//! ```text
//!   packets ─▶ tape ─▶ segments, each with a serial ── lost, doubled, overtaken ──▶ assembly ─▶ sink
//!               ▲                                                                      │
//!               └──────── receipts: what is delivered, which serials came, a window ◀──┘
//! ```
//! There is no handshake: both ends of a link start from the same state.

pub(crate) mod format;
mod inbound;
mod link;
mod outbound;
mod pace;
mod stock;
mod tape;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(super) use self::format::Preamble;
use self::format::{Garbled, Plea};
use self::inbound::Assembly;
use self::link::Link;
use self::outbound::Flow;
use self::pace::LARGEST_WINDOW;
use self::stock::Stock;
use crate::channel::{Acceptance, Header, Urgency};
use crate::counters::Counters;
use crate::team::PeerId;

/// A peer that has been silent this long may be away for hours, so nobody waits for the memory that it holds.
const ABSENCE: Duration = Duration::from_millis(250);

/// What carries datagrams.
pub(super) trait Wire {
    /// How to reach one peer.
    type Way;

    /// The longest segment, a multiple of 4.
    fn segment(&self, way: &Self::Way) -> usize;

    /// Whether the datagrams for this many bytes of the stream can be put now.
    fn has_room(&self, way: &Self::Way, bytes: usize) -> bool;

    /// Copies a datagram, whose segment is in two parts. With `wakes`, it wakes a receiver that listens.
    fn put(&mut self, way: &Self::Way, preamble: &Preamble, segment: [&[u8]; 2], wakes: bool);

    /// Sends what has been put, which is all for this way.
    fn dispatch(&mut self, way: &Self::Way);

    /// The peer has been asked for this long, and has not been heard or has taken no segment. An error says why it is given up.
    fn bear_silence(&mut self, way: &Self::Way, silence: Duration) -> Result<(), String>;
}

#[derive(Clone, Copy)]
pub(super) struct Tuning {
    pub rank: PeerId,
    /// The shortest wait for a receipt.
    pub timeout: Duration,
    /// How many datagrams can arrive while nobody polls.
    pub receives: u32,
    /// For each direction: how many peers may have bytes under way, and the allowance for large buffers.
    pub buffers: usize,
    pub allowance: usize,
}

impl Tuning {
    /// How long a receipt waits for a datagram to ride on.
    fn delay(&self) -> Duration {
        self.timeout / 8
    }
}

/// Shares half of the receive buffers among the peers that have sent lately. The rest is for newcomers and receipts.
struct Census {
    number: u16,
    /// Segments to come before the next census.
    left: u32,
    senders: u32,
    receives: u32,
    share: u16,
}

impl Census {
    fn new(receives: u32) -> Census {
        let mut census = Census { number: 1, left: receives, senders: 0, receives, share: 0 };
        census.share = census.fair_share();
        census
    }

    fn fair_share(&self) -> u16 {
        (self.receives / 2 / self.senders.max(1)).clamp(1, LARGEST_WINDOW.into()) as u16
    }

    /// Counts a segment from the peer that was last counted in census `latest`.
    #[inline]
    fn count(&mut self, latest: &mut u16) {
        if std::mem::replace(latest, self.number) != self.number {
            self.senders += 1;
            self.share = self.share.min(self.fair_share());
        }
        self.left -= 1;
        if self.left == 0 {
            self.share = self.fair_share();
            (self.number, self.left, self.senders) = (self.number.wrapping_add(1), self.receives, 0);
        }
    }
}

/// The peers that need something done, so that a poll visits no others.
#[derive(Default)]
struct Agenda {
    /// The one whose last segment waits for company. The wire has room for it, as long as it goes first.
    holder: Option<PeerId>,
    /// How many have a flow.
    flows: usize,
    /// Those that may have one. No timer is due before `next_timer`.
    timed: Vec<PeerId>,
    next_timer: Duration,
    /// Those that may be owed a receipt, by `patience_ends`.
    patient: Vec<PeerId>,
    patience_ends: Duration,
    /// Those with something to send at once.
    pressing: Vec<PeerId>,
    /// A segment has been refused since the last look for assemblies to evict.
    is_crowded: bool,
    next_eviction: Duration,
}

/// docs/ud.md says what each counts.
#[derive(Default)]
struct Tally {
    messages: u64,
    bytes: u64,
    coalesced: u64,
    receipts: u64,
    retransmissions: u64,
    probes: u64,
    duplicates: u64,
    reordered: u64,
    refused: u64,
    evictions: u64,
}

/// What the links share.
struct Common {
    tuning: Tuning,
    flows: Stock<Flow>,
    assemblies: Stock<Assembly>,
    census: Census,
    agenda: Agenda,
    tally: Tally,
}

pub(super) struct Reliable<Way> {
    /// By rank.
    links: Vec<Option<Box<Link<Way>>>>,
    /// The peers that have a link, in the order in which they got it.
    pub known: Vec<PeerId>,
    /// Those that have failed and are yet to be reported, with the cause.
    pub failing: Vec<(PeerId, String)>,
    common: Common,
}

fn known<Way>(links: &mut [Option<Box<Link<Way>>>], id: PeerId) -> &mut Link<Way> {
    links[id.index()].as_deref_mut().expect("the peer has been admitted")
}

impl<Way> Reliable<Way> {
    pub fn new(ranks: u32, tuning: Tuning) -> Self {
        let common = Common {
            tuning,
            flows: Stock::new(tuning.buffers, tuning.allowance),
            assemblies: Stock::new(tuning.buffers, tuning.allowance),
            census: Census::new(tuning.receives),
            agenda: Agenda::default(),
            tally: Tally::default(),
        };
        Reliable { links: (0..ranks).map(|_| None).collect(), known: Vec::new(), failing: Vec::new(), common }
    }

    /// Makes a peer's link. Whatever sends to a peer, or takes its datagram, comes after this.
    pub fn admit(&mut self, id: PeerId, way: Way) {
        self.links[id.index()] = Some(Box::new(Link::new(id, way)));
        self.known.push(id);
    }

    fn link(&self, id: PeerId) -> Option<&Link<Way>> {
        self.links[id.index()].as_deref()
    }

    /// `None` until the peer is admitted.
    #[inline]
    pub fn way(&mut self, id: PeerId) -> Option<&mut Way> {
        self.links[id.index()].as_mut().map(|link| &mut link.way)
    }

    /// See [`Channel::try_send`](crate::channel::Channel::try_send).
    #[inline]
    pub fn try_send(
        &mut self,
        wire: &mut impl Wire<Way = Way>,
        now: Duration,
        to: PeerId,
        packet: (Header, usize, Urgency),
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        if self.common.agenda.holder != Some(to) {
            self.release(wire, now);
        }
        known(&mut self.links, to).try_send((&mut self.common, wire), now, packet, fill)
    }

    /// Sends the segment that waits for company. It must come before anything else that uses the wire.
    #[inline]
    pub fn release(&mut self, wire: &mut impl Wire<Way = Way>, now: Duration) {
        if let Some(id) = self.common.agenda.holder.take() {
            known(&mut self.links, id).send_fresh((&mut self.common, wire), now, false, false);
        }
    }

    /// Takes a datagram, and says whether it delivered a packet or made room for one. [`Self::advance`] answers it.
    #[inline]
    pub fn receive(
        &mut self,
        now: Duration,
        from: PeerId,
        datagram: (Preamble, &[u8]),
        deliver: impl FnMut(Header, &[u8]),
    ) -> bool {
        let link = known(&mut self.links, from);
        !link.has_failed
            && link.receive(&mut self.common, now, datagram, deliver).unwrap_or_else(|Garbled| {
                self.fail(from, "its datagrams hold what Ironrail does not send; run one version in all ranks".into());
                true
            })
    }

    /// Whether [`Self::advance`] or [`Self::release`] may have something to do, now or later.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.needs_polls() || !self.common.agenda.patient.is_empty()
    }

    /// Whether it has work that no peer will ask for.
    #[inline]
    pub fn needs_polls(&self) -> bool {
        self.common.agenda.flows > 0 || !self.common.agenda.pressing.is_empty()
    }

    /// Does what is due, and says whether that made room for a packet.
    #[inline]
    pub fn advance(&mut self, wire: &mut impl Wire<Way = Way>, now: Duration) -> bool {
        let Common { agenda, flows, .. } = &self.common;
        let (counted, is_timer_due) = (flows.counted, agenda.flows > 0 && now >= agenda.next_timer);
        if !agenda.patient.is_empty() && now >= agenda.patience_ends {
            self.end_patience();
        }
        if is_timer_due {
            self.check_timers(wire, now);
        }
        if !self.common.agenda.pressing.is_empty() {
            self.catch_up(wire, now);
        }
        self.common.flows.counted < counted
    }

    /// Makes every receipt due that waits for a datagram to ride on.
    pub fn end_patience(&mut self) {
        while let Some(id) = self.common.agenda.patient.pop() {
            let link = known(&mut self.links, id);
            link.listed.patient = false;
            if link.owed.is_some() {
                link.owed = Some(Plea::Prompt);
                link.press(&mut self.common);
            }
        }
    }

    /// Sends the receipts that are due, and what is lost.
    #[inline(never)]
    pub fn catch_up(&mut self, wire: &mut impl Wire<Way = Way>, now: Duration) {
        if self.common.agenda.is_crowded && now >= self.common.agenda.next_eviction {
            self.evict(now);
        }
        let mut pressing = std::mem::take(&mut self.common.agenda.pressing);
        pressing.retain(|&id| {
            let link = known(&mut self.links, id);
            link.listed.pressing = !link.catch_up((&mut self.common, wire), now);
            link.listed.pressing
        });
        self.common.agenda.pressing = pressing;
    }

    /// Takes the assemblies of senders that have gone away in the middle of a packet.
    #[cold]
    fn evict(&mut self, now: Duration) {
        let Common { assemblies, agenda, tally, .. } = &mut self.common;
        (agenda.is_crowded, agenda.next_eviction) = (false, now + ABSENCE / 2);
        for &id in &self.known {
            let inbound = &mut known(&mut self.links, id).inbound;
            if inbound.assembly.as_ref().is_some_and(|assembly| now >= assembly.fed + ABSENCE) {
                inbound.evict(assemblies);
                tally.evictions += 1;
            }
        }
    }

    #[inline(never)]
    fn check_timers(&mut self, wire: &mut impl Wire<Way = Way>, now: Duration) {
        let (mut timed, mut next) = (std::mem::take(&mut self.common.agenda.timed), Duration::MAX);
        timed.retain(|&id| {
            let link = known(&mut self.links, id);
            if link.flow.as_ref().is_some_and(|flow| flow.timer.due <= now) {
                link.probe((&mut self.common, wire), now);
                let silence = link.flow.as_ref().map_or(Duration::ZERO, |flow| flow.timer.futility());
                if let Err(cause) = wire.bear_silence(&link.way, silence) {
                    self.fail(id, cause);
                }
            }
            let link = known(&mut self.links, id);
            next = link.flow.as_ref().map_or(next, |flow| flow.timer.due.min(next));
            link.listed.timed = link.flow.is_some();
            link.listed.timed
        });
        // Timers that are close together are served in one round.
        (self.common.agenda.timed, self.common.agenda.next_timer) = (timed, next.max(now + self.common.tuning.delay()));
    }

    #[cold]
    fn fail(&mut self, id: PeerId, cause: String) {
        self.abandon(id);
        self.failing.push((id, cause));
    }

    /// Ends a peer's link, if it has one.
    pub fn abandon(&mut self, id: PeerId) {
        let Some(link) = &mut self.links[id.index()] else { return };
        (link.has_failed, link.owed) = (true, None);
        link.close_flow(&mut self.common);
        link.inbound.evict(&mut self.common.assemblies);
    }

    /// Starts to probe a peer, if it has not been heard since the last visit. That goes on until it answers or fails.
    pub fn visit(&mut self, id: PeerId, now: Duration) {
        let link = known(&mut self.links, id);
        if !std::mem::take(&mut link.is_heard) {
            link.open_flow(&mut self.common, now);
        }
    }

    /// How long a peer has been asked in vain.
    pub fn silence(&self, id: PeerId) -> Duration {
        self.link(id).and_then(|link| link.flow.as_ref()).map_or(Duration::ZERO, |flow| flow.timer.futility())
    }

    /// A new way to a peer has been proved, so it is probed at once.
    pub fn resume(&mut self, id: PeerId, now: Duration) {
        let link = known(&mut self.links, id);
        link.forget_silence(&mut self.common);
        link.flow.iter_mut().for_each(|flow| (flow.timer.strikes, flow.timer.stall) = (0, Duration::ZERO));
        link.set_timer(&mut self.common, now, Duration::ZERO);
    }

    /// Whether the peer has delivered all that was accepted for it, or has failed.
    pub fn is_acknowledged(&self, id: PeerId) -> bool {
        self.link(id).and_then(|link| link.flow.as_ref()).is_none_or(|flow| flow.tape.is_empty())
    }

    pub fn is_flushed(&self) -> bool {
        self.common.agenda.timed.iter().all(|&id| self.is_acknowledged(id))
    }

    pub fn report(&self, counters: &mut Counters) {
        let tally = &self.common.tally;
        counters.add("ud.peers", self.known.len() as u64);
        counters.add("ud.messages", tally.messages);
        counters.add("ud.bytes", tally.bytes);
        counters.add("ud.coalesced", tally.coalesced);
        counters.add("ud.receipts", tally.receipts);
        counters.add("ud.retransmissions", tally.retransmissions);
        counters.add("ud.probes", tally.probes);
        counters.add("ud.duplicates", tally.duplicates);
        counters.add("ud.reordered", tally.reordered);
        counters.add("ud.refused", tally.refused);
        counters.add("ud.evictions", tally.evictions);
    }
}
