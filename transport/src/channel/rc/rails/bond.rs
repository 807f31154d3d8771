//! The lanes to one peer, and the work that is shared among them.

use std::collections::{BTreeSet, VecDeque};

use smallvec::{SmallVec, smallvec};

use super::custody::Custody;
use super::journal::Journal;
use super::order::Held;
use super::rate::Meter;
use super::revival::Health;
use super::stripe::Stripe;
use crate::channel::Spot;
use crate::channel::rc::directory::{Directory, Wire};
use crate::fabric::face::{Face, MAX_RAILS};
use crate::team::PeerId;

/// One of our rails, towards the peer's rail that it is wired to.
#[derive(Default)]
pub(super) struct Lane {
    pub rail: usize,
    /// Whether it may be given more work.
    pub usable: bool,
    pub health: Health,
    pub meter: Meter,
    /// Its short writes, counted from the first: all of them, those that something waits for, those with a fetch behind
    /// them, and those that are known to be visible.
    pub written: u64,
    pub wanted: u64,
    pub asked: u64,
    pub proven: u64,
    /// Those that are not proven, and the weight of those since it last wanted a proof for their sake.
    pub copies: Journal<Spot>,
    pub unasked: usize,
    /// The bytes of its short reads that have not come.
    pub reading: usize,
}

/// Lanes are named by their places in `lanes`.
#[derive(Default)]
pub(super) struct Bond {
    /// There is at least one.
    pub lanes: SmallVec<[Lane; 2]>,
    /// The lane of packets. The peer starts with the same.
    pub home: usize,
    /// The lane to the peer's first rail, which alone may carry atomics.
    pub anchor: Option<usize>,
    /// The lane that the next release is expected on. A write there needs no proof of its own.
    pub lead: usize,
    /// The bytes of short writes since the last flush or release.
    pub burst: usize,
    /// Whether a packet waits for writes to be proven. No more go elsewhere meanwhile.
    pub packet_waits: bool,
    /// Those that have not ended, oldest first, and how many there have ever been.
    pub stripes: VecDeque<Stripe>,
    pub striped: u64,
    pub held: VecDeque<Held>,
    pub custody: Custody,
    /// Whether it is among the busy bonds.
    pub listed: bool,
    /// Why the peer has failed, and whether the sink knows.
    pub doom: Option<String>,
    pub buried: bool,
}

impl Bond {
    /// Of the lanes that are nearest to the two ranks, each pair of ranks takes one by turns.
    fn new(me: u32, peer: u32, distances: &[u8], mut wires: SmallVec<[Wire; MAX_RAILS]>) -> Bond {
        // An iWARP port cannot connect to itself, and a rank does so only for atomics, which that has not.
        wires.retain(|wire| me != peer || wire.far.face.protocol != Face::IWARP);
        // The lower rank's order is one that both know.
        wires.sort_unstable_by_key(|wire| if me <= peer { wire.rail } else { wire.far.card.rail as usize });
        let distance = |wire: &Wire| u32::from(distances[wire.rail]) + u32::from(wire.far.face.distance);
        let least = wires.iter().map(distance).min();
        let nearest: SmallVec<[usize; MAX_RAILS]> =
            (0..wires.len()).filter(|&lane| Some(distance(&wires[lane])) == least).collect();
        let lane = |rail| Lane { rail, usable: true, ..Lane::default() };
        if nearest.is_empty() {
            // The first driver finds the same, and reports why.
            return Bond { lanes: smallvec![lane(0)], ..Bond::default() };
        }
        let home = nearest[turn(me.min(peer), me.max(peer)) % nearest.len()];
        Bond {
            lanes: wires.iter().map(|wire| lane(wire.rail)).collect(),
            home,
            anchor: wires.iter().position(|wire| wire.far.card.rail == 0),
            lead: home,
            custody: Custody::new(home),
            ..Bond::default()
        }
    }

    #[inline]
    pub fn home_rail(&self) -> usize {
        self.lanes[self.home].rail
    }

    /// Whether it has work that no driver has taken.
    pub fn is_waiting(&self) -> bool {
        let unasked = || self.lanes.iter().any(|lane| lane.asked < lane.wanted);
        match self.doom {
            Some(_) => !self.buried,
            None if self.custody.is_busy() => true,
            None => !self.held.is_empty() || self.stripes.iter().any(Stripe::has_uncut) || unasked(),
        }
    }
}

/// Spreads a rank's peers whether they are its neighbours or a power of two apart, and spreads ranks that each talk to
/// their counterpart on another host.
fn turn(lower: u32, higher: u32) -> usize {
    lower as usize + (higher - lower).checked_ilog2().map_or(0, |bit| bit + (higher - lower - (1 << bit))) as usize
}

/// The bonds by peer, each made when it is first wanted.
pub(super) struct Bonds {
    table: Vec<Option<Box<Bond>>>,
    /// Those that may have a lane that is not connected.
    pub tended: BTreeSet<PeerId>,
    directory: Directory,
    /// Those of our rails.
    distances: SmallVec<[u8; MAX_RAILS]>,
}

impl Bonds {
    pub fn new(directory: Directory, distances: SmallVec<[u8; MAX_RAILS]>) -> Bonds {
        Bonds { table: Vec::new(), tended: BTreeSet::new(), directory, distances }
    }

    #[inline]
    pub fn get(&mut self, peer: PeerId) -> &mut Bond {
        if !matches!(self.table.get(peer.index()), Some(Some(_))) {
            self.add(peer);
        }
        self.table[peer.index()].as_mut().expect("it has been made")
    }

    #[cold]
    fn add(&mut self, peer: PeerId) {
        let job = &self.directory.job;
        self.table.resize_with(job.size() as usize, || None);
        let wires = self.directory.wires(peer).unwrap_or_default();
        self.tended.insert(peer);
        self.table[peer.index()] = Some(Box::new(Bond::new(job.rank(), peer.0, &self.distances, wires)));
    }
}
