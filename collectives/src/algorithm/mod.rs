//! The algorithms. Each writes down the steps of one rank, and knows nothing of counts, types or addresses.

mod allgather;
mod allreduce_doubling;
mod allreduce_flat;
mod allreduce_split;
mod alltoall;
mod alltoall_in_place;
mod barrier_dissemination;
mod barrier_flat;
mod broadcast;
mod gather;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod tree;

use ironrail_transport::Rank;

use crate::schedule::Schedule;

/// An algorithm, with all that shapes its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    DisseminationBarrier,
    FlatBarrier,
    Broadcast { root: Rank },
    Gather { root: Rank },
    Scatter { root: Rank },
    Allgather,
    Alltoall,
    AlltoallInPlace,
    Reduce { root: Rank },
    DoublingAllreduce,
    FlatAllreduce,
    SplitAllreduce,
    ReduceScatter,
    ReduceScatterInPlace,
    Scan,
    Exscan,
}

impl Algorithm {
    pub fn schedule(self, seat: Seat) -> Schedule {
        use Algorithm::*;
        let mut schedule = Schedule::default();
        let steps = &mut schedule;
        steps.set_relays(!matches!(self, Gather { .. } | Scatter { .. } | Alltoall | AlltoallInPlace));
        match self {
            DisseminationBarrier => barrier_dissemination::build(steps, seat),
            FlatBarrier => barrier_flat::build(steps, seat),
            Broadcast { root } => broadcast::build(steps, seat, root.0),
            Gather { root } => gather::build(steps, seat, root.0),
            Scatter { root } => scatter::build(steps, seat, root.0),
            Allgather => allgather::build(steps, seat),
            Alltoall => alltoall::build(steps, seat),
            AlltoallInPlace => alltoall_in_place::build(steps, seat),
            Reduce { root } => reduce::build(steps, seat, root.0),
            DoublingAllreduce => allreduce_doubling::build(steps, seat),
            FlatAllreduce => allreduce_flat::build(steps, seat),
            SplitAllreduce => allreduce_split::build(steps, seat),
            ReduceScatter => reduce_scatter::build(steps, seat),
            ReduceScatterInPlace => reduce_scatter::build_in_place(steps, seat),
            Scan => scan::build_inclusive(steps, seat),
            Exscan => scan::build_exclusive(steps, seat),
        }
        schedule.wait();
        schedule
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
    fn others(self) -> impl Iterator<Item = u32> {
        (1..self.size).map(move |distance| self.above(distance))
    }
}

/// 1, 2, 4 and so on, below `limit`.
fn doublings(limit: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < limit)
}
