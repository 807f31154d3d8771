//! Graphs of which each rank knows only its own edges.

use std::sync::Arc;

use ironrail_trace::{self as trace, Call};

use super::{Shape, ranks};
use crate::buffer::sealed::{Buffer, BufferMut};
use crate::error::{Result, error};
use crate::raw::{Blocks, Comm, Data, Info};

/// The far ends of some edges, and perhaps a weight for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arcs {
    ranks: Vec<u32>,
    weights: Option<Vec<u32>>,
}

impl Arcs {
    /// The ranks at their far ends.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    /// Their weights, unless the graph has none.
    pub fn weights(&self) -> Option<&[u32]> {
        self.weights.as_deref()
    }
}

impl Comm {
    /// Checks a list of ranks, and a list of weights that is as long.
    pub fn check_arcs(&self, ranks: &[i64], weights: Option<&[i64]>) -> Result<Arcs> {
        let rank = |&rank: &i64| {
            let known = u32::try_from(rank).ok().filter(|&rank| rank < self.size());
            known.ok_or_else(|| error!(Rank, "an edge ends at rank {rank}, which does not exist: {}", self.describe()))
        };
        let weight = |&weight| {
            u32::try_from(weight).map_err(|_| error!(Arg, "an edge has weight {weight}; it must be 0 or more"))
        };
        let weights = weights.map(|weights| weights.iter().map(weight).collect()).transpose()?;
        Ok(Arcs { ranks: ranks.iter().map(rank).collect::<Result<_>>()?, weights })
    }

    /// `MPI_Dist_graph_create_adjacent`. Ranks keep their numbers.
    pub fn create_adjacent(&self, incoming: Arcs, outgoing: Arcs, info: Option<&Info>) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Dist_graph_create);
        self.require_intra("a topology")?;
        let child = self.split(Some(0), 0)?.expect("a rank with a color gets a communicator");
        info.inspect(|info| child.set_info(info));
        let (sources, destinations) = (ranks(&incoming.ranks), ranks(&outgoing.ranks));
        child.join(Shape::Distributed(incoming, outgoing), sources, destinations);
        Ok(child)
    }

    /// `MPI_Dist_graph_create`: any rank may name any edges, each from one of `starts` to the same place in `ends`.
    pub fn create_distributed(&self, starts: &Arcs, ends: &Arcs, info: Option<&Info>) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Dist_graph_create);
        self.require_intra("a topology")?;
        // Each end is told: whether the edge leaves it, the other end, and the weight.
        let mut notes = vec![Vec::new(); self.size() as usize];
        for (at, (&start, &end)) in starts.ranks.iter().zip(&ends.ranks).enumerate() {
            let weight = ends.weights().and_then(|weights| weights.get(at)).map_or(0, |&weight| weight);
            notes[start as usize].extend([1, end, weight]);
            notes[end as usize].extend([0, start, weight]);
        }
        let (counts, mut expected) = (notes.iter().map(Vec::len).collect::<Vec<_>>(), vec![0usize; notes.len()]);
        let each = |whole| Blocks::Uniform(Data { count: 1, ..whole });
        // SAFETY: both have a count for each rank.
        unsafe { self.blocking().alltoall(Some(each(counts.data())), each(expected.data_mut())) }?;
        let mut heard: Vec<_> = expected.into_iter().map(|count| vec![0u32; count]).collect();
        let rooms: Vec<_> = heard.iter_mut().map(BufferMut::data_mut).collect();
        // SAFETY: the blocks are the borrowed vectors.
        unsafe {
            self.blocking()
                .alltoall(Some(Blocks::Each(&|rank| Ok(notes[rank].data()))), Blocks::Each(&|rank| Ok(rooms[rank])))
        }?;
        let [incoming, outgoing] = [0, 1].map(|leaves| {
            let own = heard.iter().flat_map(|notes| notes.as_chunks().0).filter(|&&[which, _, _]| which == leaves);
            let (ranks, weights) = own.map(|&[_, rank, weight]| (rank, weight)).unzip();
            Arcs { ranks, weights: ends.weights.is_some().then_some(weights) }
        });
        self.create_adjacent(incoming, outgoing, info)
    }
}
