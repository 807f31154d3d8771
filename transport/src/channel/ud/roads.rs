//! Which ports lead to a peer, and the envelope that each datagram has.
//!
//! A *road* joins one of our rails to one far port, and serves every rank behind that port. A peer's *lanes* are its roads,
//! best first, each with the number of its queue pair there.

use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use ironrail_bootstrap::Job;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::rail::Rail;
use super::reliable::{Preamble, Wire};
use crate::fabric::face::{self, Face, MAX_RAILS};
use crate::fabric::{Address, Fabric, Fault};
use crate::secret::Secret;
use crate::team::PeerId;

/// Changes with the format of cards or datagrams.
const KEY: &str = "ud.1";

/// The smallest that InfiniBand allows.
const SMALLEST_MTU: usize = 256;

/// What a rank publishes, followed by a [`Gate`] for each rail.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Card {
    secret: u64,
    /// Whether it has a helper thread.
    is_attended: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Gate {
    face: Face,
    address: Address,
    queue: u32,
    mtu: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Envelope {
    /// From the addressee's card.
    secret: u64,
    from: u32,
}

const OVERHEAD: usize = size_of::<Envelope>() + size_of::<Preamble>();

pub(super) struct Road<F: Fabric> {
    pub rail: usize,
    address: Address,
    segment: usize,
    /// An error if the far port could not be found. It is never replaced once it is made.
    pub route: Result<F::Route, Fault>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Lane {
    road: u32,
    queue: u32,
}

/// How to reach one peer.
pub(super) struct Way {
    secret: u64,
    lanes: [Lane; MAX_RAILS],
    count: u8,
    /// The lane that is in use. Its road has a route.
    pub current: u8,
    /// Whether the peer answers while its program computes.
    pub is_attended: bool,
}

impl Way {
    pub fn lanes(&self) -> &[Lane] {
        &self.lanes[..self.count.into()]
    }

    #[inline]
    pub fn lane(&self) -> Lane {
        self.lanes[usize::from(self.current) % MAX_RAILS]
    }
}

/// The fields are dropped in order: first the queues, and then the routes that their work names.
pub(super) struct Roads<F: Fabric> {
    pub rails: Vec<Rail<F>>,
    roads: Vec<Road<F>>,
    by_ends: FxHashMap<(usize, Address), u32>,
    /// What datagrams for this rank must say, and who it is.
    own: Envelope,
    /// How long a peer may be silent, unless there is no limit.
    pub patience: Option<Duration>,
}

impl<F: Fabric> Roads<F> {
    pub fn new(rails: Vec<Rail<F>>, rank: u32, patience: Option<Duration>) -> Self {
        let own = Envelope { secret: Secret::random().word(), from: rank };
        Roads { rails, roads: Vec::new(), by_ends: FxHashMap::default(), own, patience }
    }

    pub fn publish(&self, job: &dyn Job, is_attended: bool) -> Result<(), String> {
        let gates = self.rails.iter().map(|rail| rail.fabric.port()).map(|port| Gate {
            face: port.face,
            address: port.address,
            queue: port.datagram_queue,
            mtu: port.mtu as u16,
        });
        let (card, gates) = (Card { secret: self.own.secret, is_attended: is_attended.into() }, Vec::from_iter(gates));
        let bytes = [bytemuck::bytes_of(&card), bytemuck::cast_slice(&gates)].concat();
        job.publish(KEY, &bytes).map_err(|error| error.to_string())
    }

    pub fn faces(&self) -> SmallVec<[Face; MAX_RAILS]> {
        self.rails.iter().map(|rail| rail.fabric.port().face).collect()
    }

    pub fn is_software(&self) -> bool {
        self.rails.iter().any(|rail| rail.fabric.port().software)
    }

    /// The first rail's clock serves them all.
    #[inline]
    pub fn now(&self) -> Duration {
        self.rails[0].fabric.now()
    }

    /// Finds the way to a peer from its card, or says why there is none.
    #[cold]
    pub fn find(&mut self, job: &dyn Job, peer: PeerId) -> Result<Way, String> {
        let bytes = job.lookup(peer.0, KEY).map_err(|error| error.to_string())?.unwrap_or_default();
        let (card, gates) = Self::parse(&bytes).ok_or(
            "it has not opened the ud channel, or runs another version of Ironrail; `ironrail info` on its host shows \
             its devices",
        )?;
        let faces: SmallVec<[Face; MAX_RAILS]> = gates.iter().map(|gate| gate.face).collect();
        let (mut lanes, mut count) = ([Lane::default(); MAX_RAILS], 0);
        for (lane, (rail, far)) in lanes.iter_mut().zip(face::pair(&self.faces(), &faces)) {
            *lane = Lane { road: self.build(rail, &gates[far]), queue: gates[far].queue };
            count += 1;
        }
        let way = Way { secret: card.secret, lanes, count, current: 0, is_attended: card.is_attended != 0 };
        let routes = || way.lanes().iter().map(|&lane| &self.road(lane).route);
        match (routes().position(Result::is_ok), routes().next()) {
            (Some(first), _) => Ok(Way { current: first as u8, ..way }),
            (None, Some(Err(fault))) => Err(fault.message.clone()),
            (None, _) => Err("none of its ports with datagrams is on a network with one of this rank's; compare \
                              `ironrail info` on both hosts, or leave ud out of IRONRAIL_CHANNELS"
                .into()),
        }
    }

    /// What datagrams for a peer must say, if it has opened the channel.
    pub fn secret_of(job: &dyn Job, peer: PeerId) -> Option<u64> {
        Self::parse(&job.lookup(peer.0, KEY).ok()??).map(|(card, _)| card.secret)
    }

    fn parse(bytes: &[u8]) -> Option<(Card, &[Gate])> {
        let (card, gates) = bytes.split_at_checked(size_of::<Card>())?;
        let gates: &[Gate] = bytemuck::try_cast_slice(gates).ok()?;
        let is_sound = gates.len() <= MAX_RAILS && gates.iter().all(|gate| usize::from(gate.mtu) >= SMALLEST_MTU);
        is_sound.then(|| (bytemuck::pod_read_unaligned(card), gates))
    }

    fn build(&mut self, rail: usize, gate: &Gate) -> u32 {
        let (fabric, address) = (&self.rails[rail].fabric, gate.address);
        *self.by_ends.entry((rail, address)).or_insert_with(|| {
            let segment = (fabric.port().mtu.min(gate.mtu.into()) - OVERHEAD) & !3;
            self.roads.push(Road { rail, address, segment, route: fabric.route(&address) });
            self.roads.len() as u32 - 1
        })
    }

    #[inline]
    pub fn road(&self, lane: Lane) -> &Road<F> {
        &self.roads[lane.road as usize]
    }

    #[inline]
    pub fn rail(&self, lane: Lane) -> &Rail<F> {
        &self.rails[self.road(lane).rail]
    }

    /// The lane on which a datagram has come, if one can be sent back on it.
    pub fn lane_on(&mut self, way: &Way, rail: usize) -> Option<u8> {
        let index = way.lanes().iter().position(|&lane| self.road(lane).rail == rail)?;
        let road = &mut self.roads[way.lanes[index].road as usize];
        if road.route.is_err() {
            road.route = self.rails[rail].fabric.route(&road.address);
        }
        road.route.is_ok().then_some(index as u8)
    }

    /// Who sent a datagram, and what it holds. `None` unless it is for this rank of this job.
    #[inline]
    pub fn unseal<'a>(&self, datagram: &'a [u8], ranks: u32) -> Option<(PeerId, &'a [u8])> {
        let (envelope, rest) = datagram.split_at_checked(size_of::<Envelope>())?;
        let Envelope { secret, from } = bytemuck::pod_read_unaligned(envelope);
        (secret == self.own.secret && from < ranks).then_some((PeerId(from), rest))
    }

    /// Builds a datagram on a lane whose road has a route.
    #[inline]
    pub fn put_on(&mut self, way: &Way, lane: Lane, [head, front, back]: [&[u8]; 3], wakes: bool) {
        let envelope = Envelope { secret: way.secret, from: self.own.from };
        let rail = &mut self.rails[self.roads[lane.road as usize].rail];
        rail.put(lane.queue, [bytemuck::bytes_of(&envelope), head, front, back], wakes);
    }

    #[inline]
    pub fn dispatch_on(&mut self, lane: Lane) {
        let road = &self.roads[lane.road as usize];
        let Ok(route) = &road.route else { unreachable!("only a road with a route is used") };
        // SAFETY: that rail's fabric made the route, which is never replaced and is dropped after the rails.
        unsafe { self.rails[road.rail].dispatch(route) }
    }

    pub fn has_room_on(&self, lane: Lane, bytes: usize) -> bool {
        let road = self.road(lane);
        let datagrams = if bytes <= road.segment { 1 } else { bytes.div_ceil(road.segment) };
        self.rails[road.rail].has_room(datagrams, bytes + datagrams * OVERHEAD)
    }

    pub fn routes(&self) -> usize {
        self.roads.len()
    }
}

impl<F: Fabric> Wire for Roads<F> {
    type Way = Way;

    #[inline]
    fn segment(&self, way: &Way) -> usize {
        self.road(way.lane()).segment
    }

    #[inline]
    fn has_room(&self, way: &Way, bytes: usize) -> bool {
        self.has_room_on(way.lane(), bytes)
    }

    #[inline]
    fn put(&mut self, way: &Way, preamble: &Preamble, [front, back]: [&[u8]; 2], wakes: bool) {
        self.put_on(way, way.lane(), [bytemuck::bytes_of(preamble), front, back], wakes);
    }

    #[inline]
    fn dispatch(&mut self, way: &Way) {
        self.dispatch_on(way.lane());
    }

    fn bear_silence(&mut self, way: &Way, silence: Duration) -> Result<(), String> {
        self.scout_if_blocked(way, silence);
        self.judge(way, silence)
    }
}
