//! Short accesses, and keeping things behind the writes of every lane. Nothing is ordered across rails.
//!
//! ```text
//!   lead   ── write ── write ─────────────── atomic ──▶      a lane's own writes need no proof
//!   other  ── write ── write ── read ──▶ over ──┘
//! ```
//! | Later work | Stays behind | By |
//! |---|---|---|
//! | A flush | All earlier writes | Being held until each lane's are proven |
//! | An atomic | The same | Being refused until those of the other lanes are |
//! | A packet that asks to | Earlier short writes | Being refused until those of the other lanes are |
//!
//! The first few writes after any of these take the lane that the last release took, so that a put and its unlock are one
//! round trip.

use super::Rails;
use super::bond::{Bond, Lane};
use super::rate;
use super::relay::Errand;
use crate::channel::rc::driver::Driver;
use crate::channel::{Fetch, Sink, Spot};
use crate::fabric::Fabric;
use crate::fabric::face::MAX_RAILS;
use crate::team::PeerId;

/// Short accesses are spread once this many bytes are under way. Fewer would not repay a proof on each lane.
const LEAST_SPREAD: usize = 32 << 10;

/// A fetch that waits its turn.
pub(super) struct Held {
    pub fetch: Fetch,
    pub token: u32,
    /// It stays behind this many short writes of each lane, and this many stripes.
    pub written: [u64; MAX_RAILS],
    pub striped: u64,
}

/// A fetch that a driver has taken.
pub(super) struct Fetching {
    pub peer: PeerId,
    pub lane: usize,
    pub fetch: Fetch,
    /// A proof has none.
    pub token: Option<u32>,
    /// How many short writes its lane had taken, and how many stripes its bond.
    pub proves: u64,
    pub striped: u64,
}

impl Lane {
    /// Whether it can take work now. If it only lacks a connection, this asks for one.
    #[inline]
    pub fn is_ready<F: Fabric>(&self, drivers: &mut [Driver<F>], peer: PeerId) -> bool {
        self.usable && drivers[self.rail].connect(peer)
    }
}

impl Bond {
    /// Whether a fetch can be posted on this lane, or with none be called over, and pass no write that it should follow.
    fn is_clear(&self, held: &Held, lane: Option<usize>) -> bool {
        let mut earlier = self.stripes.iter().take_while(|stripe| stripe.serial < held.striped);
        self.lanes.iter().enumerate().all(|(at, other)| Some(at) == lane || other.proven >= held.written[at])
            && !earlier.any(|stripe| stripe.could_be_passed(lane))
    }

    /// Asks for proofs of all the short writes so far, but for those of one lane.
    fn want_proofs(&mut self, but: Option<usize>) {
        let others = self.lanes.iter_mut().enumerate().filter(|(at, _)| Some(*at) != but);
        others.for_each(|(_, lane)| lane.wanted = lane.written);
        self.burst = 0;
    }

    /// The ready lane that would be the first to finish its `queue`, or else the lead.
    fn quickest<F: Fabric>(
        &self,
        drivers: &mut [Driver<F>],
        peer: PeerId,
        queue: impl Fn(&Lane, &Driver<F>) -> usize,
    ) -> usize {
        let presumed = rate::presumed(self.lanes.iter().map(|lane| &lane.meter));
        let ends = self.lanes.iter().enumerate().filter_map(|(at, lane)| {
            let is_ready = lane.is_ready(drivers, peer);
            is_ready.then(|| (at, queue(lane, &drivers[lane.rail]) as f64 / lane.meter.rate().unwrap_or(presumed)))
        });
        ends.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(self.lead, |(at, _)| at)
    }
}

impl<F: Fabric> Rails<F> {
    #[inline]
    pub(super) fn lane_to_write(&mut self, to: PeerId) -> usize {
        let bond = self.bonds.get(to);
        if bond.burst < LEAST_SPREAD || bond.packet_waits {
            return bond.lead;
        }
        bond.quickest(&mut self.drivers, to, |_, driver| driver.queued(to) + 1)
    }

    #[inline]
    pub(super) fn write_on(
        &mut self,
        lane: usize,
        to: PeerId,
        at: Spot,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let taken = self.write_and_keep(lane, to, at, len, fill);
        if taken {
            let bond = self.bonds.get(to);
            bond.burst = bond.burst.saturating_add(len);
        }
        taken
    }

    /// Whether a packet can now be sent that must stay behind earlier writes. If not, this sees that it will.
    #[inline]
    pub(super) fn clear_the_way(&mut self, to: PeerId) -> bool {
        let bond = self.bonds.get(to);
        let home = bond.home;
        let is_clear = bond.lanes.iter().enumerate().all(|(at, lane)| at == home || lane.proven == lane.written);
        bond.packet_waits = !is_clear;
        if !is_clear {
            bond.lead = home;
            bond.want_proofs(Some(home));
            self.prove(to);
            self.list(to);
        }
        is_clear
    }

    pub(super) fn fetch(&mut self, from: PeerId, fetch: Fetch, token: u32) -> bool {
        let bond = self.bonds.get(from);
        let lane = match fetch {
            Fetch::Bytes(_, len) => return self.read_bytes(from, fetch, len, token),
            // The anchor has failed if it is gone, and the caller is about to hear so.
            Fetch::Atomic(..) if bond.anchor.is_none() => return false,
            Fetch::Atomic(..) => bond.anchor,
            Fetch::Flush => None,
        };
        bond.lead = lane.filter(|_| !bond.packet_waits).unwrap_or(bond.lead);
        bond.want_proofs(lane);
        let written = std::array::from_fn(|at| bond.lanes.get(at).map_or(0, |lane| lane.written));
        let held = Held { fetch, token, written, striped: bond.striped };
        match lane {
            Some(at) if bond.is_clear(&held, lane) => return self.fetch_on(at, from, fetch, Some(token)),
            // An atomic stays with the caller, who can send it as a packet if the anchor fails meanwhile.
            Some(_) => {}
            None => bond.held.push_back(held),
        }
        self.prove(from);
        self.list(from);
        lane.is_none()
    }

    fn read_bytes(&mut self, from: PeerId, fetch: Fetch, len: usize, token: u32) -> bool {
        let bond = self.bonds.get(from);
        let lead = &bond.lanes[bond.lead];
        let is_alone = lead.usable && lead.reading < LEAST_SPREAD;
        let lane =
            if is_alone { bond.lead } else { bond.quickest(&mut self.drivers, from, |lane, _| lane.reading + len) };
        self.fetch_on(lane, from, fetch, Some(token))
    }

    fn fetch_on(&mut self, lane: usize, peer: PeerId, fetch: Fetch, token: Option<u32>) -> bool {
        let &mut Bond { ref mut lanes, striped, .. } = self.bonds.get(peer);
        let Lane { rail, usable, written, asked, reading, .. } = &mut lanes[lane];
        let taken = *usable && self.drivers[*rail].try_fetch(peer, fetch, self.errands.vacant_key() as u32);
        if taken {
            self.errands.insert(Errand::Fetch(Fetching { peer, lane, fetch, token, proves: *written, striped }));
            *asked = *written;
            *reading += if let Fetch::Bytes(_, len) = fetch { len } else { 0 };
        }
        taken
    }

    /// Posts the proofs that are wanted, and says whether there were any.
    pub(super) fn prove(&mut self, peer: PeerId) -> bool {
        let before = self.tally.proofs;
        for at in 0..self.bonds.get(peer).lanes.len() {
            let lane = &self.bonds.get(peer).lanes[at];
            if lane.usable && lane.asked < lane.wanted && self.fetch_on(at, peer, Fetch::Flush, None) {
                self.tally.proofs += 1;
            }
        }
        self.tally.proofs > before
    }

    /// Lets the held fetches go whose turn has come, and says whether there were any.
    pub(super) fn release(&mut self, peer: PeerId, sink: &mut impl Sink) -> bool {
        let mut happened = false;
        loop {
            let bond = self.bonds.get(peer);
            let Some(held @ &Held { fetch, token, .. }) = bond.held.front() else { return happened };
            let is_gone = match fetch {
                Fetch::Flush => bond.is_clear(held, None).then(|| sink.fetched(token, &[])).is_some(),
                Fetch::Bytes(_, len) => self.read_bytes(peer, fetch, len, token),
                Fetch::Atomic(..) => unreachable!("an atomic is never held"),
            };
            if !is_gone {
                return happened;
            }
            self.bonds.get(peer).held.pop_front();
            happened = true;
        }
    }

    /// The sink has had the bytes of a fetch that succeeded.
    pub(super) fn fetch_ended(&mut self, fetching: Fetching, succeeded: bool) {
        let Fetching { peer, lane, fetch, token, proves, striped } = fetching;
        let bond = self.bonds.get(peer);
        let lane = &mut bond.lanes[lane];
        lane.reading -= if let Fetch::Bytes(_, len) = fetch { len } else { 0 };
        if succeeded {
            return lane.note_proven(proves);
        }
        (lane.usable, lane.asked) = (false, lane.proven);
        match (fetch, token) {
            (Fetch::Atomic(..), Some(token)) => {
                bond.custody.doubts.push(token);
                (bond.custody.doubted_writes, bond.custody.doubted_stripes) = (proves, striped);
            }
            (_, Some(token)) => bond.held.push_front(Held { fetch, token, written: [0; MAX_RAILS], striped: 0 }),
            (_, None) => {}
        }
        self.list(peer);
    }
}
