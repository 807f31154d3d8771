//! The algorithms. Each writes down the steps of one rank, and knows nothing of counts, types or addresses.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod between;
mod broadcast;
mod gather;
mod halving;
mod hierarchical;
mod neighbours;
mod players;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
pub(crate) mod tree;

pub(crate) use self::players::Players;
use crate::layout::Layout;
use crate::schedule::{Place, Schedule};
use crate::{Algorithm, Halves, Kind, Neighbours};

/// The most ranks that each write straight to all the others in an allgather.
const FEW: u32 = 8;

/// All that shapes a schedule, beside the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Recipe {
    pub kind: Kind,
    pub algorithm: Algorithm,
    pub root: u32,
    /// The blocks are equal, and follow each other.
    pub is_uniform: bool,
    /// Only for alltoall and reduce-scatter, whose steps it changes.
    pub in_place: bool,
    /// Only for a hierarchical allreduce: bandwidth counts for more than latency.
    pub is_long: bool,
    pub halves: Option<Halves>,
}

/// What a recipe may need to know of its team.
pub(crate) struct Surroundings<'a> {
    pub seat: Seat,
    pub radix: u32,
    pub layout: &'a dyn Fn() -> Layout,
    pub neighbours: Option<&'a Neighbours>,
}

impl Recipe {
    pub fn new(kind: Kind, algorithm: Algorithm) -> Recipe {
        Recipe { kind, algorithm, root: 0, is_uniform: true, in_place: false, is_long: false, halves: None }
    }

    #[cold]
    pub fn schedule(self, surroundings: &Surroundings) -> Schedule {
        let mut steps = Schedule::new(self.is_strict(), self.is_uniform);
        match (self.halves, surroundings.neighbours) {
            (_, Some(neighbours)) => neighbours::build(&mut steps, neighbours),
            (Some(halves), _) => between::build(&mut steps, surroundings.seat, halves, self),
            _ if matches!(self.algorithm, Algorithm::Hierarchical | Algorithm::MultiLeader) => {
                hierarchical::build(&mut steps, surroundings.seat, (surroundings.layout)(), self);
            }
            _ => self.build(&mut steps, surroundings.seat, surroundings.radix),
        }
        steps.wait();
        steps
    }

    fn is_strict(self) -> bool {
        match self.kind {
            Kind::Gather => self.algorithm == Algorithm::Binomial,
            // As in a broadcast, whichever algorithm is chosen.
            Kind::Scatter => self.is_uniform,
            Kind::Alltoall => self.algorithm == Algorithm::Bruck,
            Kind::Allgather => self.halves.is_none(),
            Kind::NeighbourAllgather | Kind::NeighbourAlltoall => false,
            _ => true,
        }
    }

    fn build(self, steps: &mut Schedule, seat: Seat, radix: u32) {
        use Algorithm::*;
        let Recipe { kind, algorithm, root, in_place, .. } = self;
        let radix = if algorithm == Knomial { radix } else { 2 };
        match (kind, algorithm) {
            (Kind::Barrier, Flat) => barrier::tree(steps, seat, seat.size.max(2)),
            (Kind::Barrier, Binomial) => barrier::tree(steps, seat, radix),
            (Kind::Barrier, _) => barrier::dissemination(steps, seat),
            (Kind::Broadcast, ScatterAllgather) => broadcast::scatter_allgather(steps, seat, root),
            (Kind::Broadcast, _) => broadcast::tree(steps, seat, root, radix),
            (Kind::Gather, Binomial) => gather::binomial(steps, seat, root),
            (Kind::Gather, _) => gather::direct(steps, seat, root),
            (Kind::Scatter, Binomial) => scatter::binomial(steps, seat, root),
            (Kind::Scatter, _) => scatter::direct(steps, seat, root),
            (Kind::Allgather, Direct) => allgather::direct(steps, seat),
            (Kind::Allgather, Rdma) if seat.size <= FEW => allgather::direct(steps, seat),
            (Kind::Allgather, Ring) => allgather::ring(steps, seat),
            (Kind::Allgather, RecursiveDoubling) => allgather::doubling(steps, seat),
            (Kind::Allgather, _) => allgather::bruck(steps, seat),
            (Kind::Alltoall, Bruck) => alltoall::bruck(steps, seat),
            (Kind::Alltoall, _) if in_place => alltoall::swapping(steps, seat),
            (Kind::Alltoall, Pairwise) => alltoall::direct(steps, seat, 1),
            (Kind::Alltoall, Datagram) => alltoall::direct(steps, seat, alltoall::DATAGRAM_WINDOW),
            (Kind::Alltoall, _) => alltoall::direct(steps, seat, alltoall::WINDOW),
            (Kind::Reduce, Rabenseifner) => halving::reduce(steps, seat, root),
            (Kind::Reduce, _) => reduce::tree(steps, seat, root, radix, Place::INPUT, Place::OUTPUT),
            (Kind::Allreduce, Flat) => allreduce::flat(steps, seat),
            (Kind::Allreduce, Rabenseifner) => halving::allreduce(steps, seat, Place::INPUT),
            (Kind::Allreduce, Ring) => allreduce::ring(steps, seat),
            (Kind::Allreduce, Pairwise) => allreduce::pairwise(steps, seat),
            (Kind::Allreduce, _) => allreduce::doubling(steps, seat, Place::INPUT),
            (Kind::ReduceScatter, _) if in_place => reduce_scatter::build_in_place(steps, seat),
            (Kind::ReduceScatter, _) => reduce_scatter::build(steps, seat),
            (Kind::Scan, _) => scan::build_inclusive(steps, seat),
            (Kind::Exscan, _) => scan::build_exclusive(steps, seat),
            (Kind::NeighbourAllgather | Kind::NeighbourAlltoall, _) => unreachable!("they come with neighbours"),
        }
    }
}

/// A rank's position in its team.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub me: u32,
    pub size: u32,
}

impl Seat {
    /// The rank `distance` places up the ring, for `distance <= size`.
    fn above(self, distance: u32) -> u32 {
        (self.me + distance) % self.size
    }

    /// The rank `distance` places down the ring, for `distance <= size`.
    fn below(self, distance: u32) -> u32 {
        self.above(self.size - distance)
    }

    /// Every other rank, starting with the next one up.
    pub fn others(self) -> impl Iterator<Item = u32> + Clone {
        (self.me + 1..self.size).chain(0..self.me)
    }
}

/// 1, 2, 4 and so on, below `limit`.
fn doublings(limit: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < limit)
}
