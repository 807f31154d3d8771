//! Communicators whose ranks have neighbours.

use crate::error::{Result, error};
use crate::{Communicator, raw};

/// Sides for a grid of `nodes`, as even as they can be. Those that are given as 0 are chosen, and the others stay.
///
/// ```
/// assert_eq!(ironrail::balanced_sides(12, [0, 0])?, [4, 3]);
/// assert_eq!(ironrail::balanced_sides(12, [0, 2, 0])?, [3, 2, 2]);
/// # Ok::<(), ironrail::Error>(())
/// ```
pub fn balanced_sides<const N: usize>(nodes: usize, sides: [usize; N]) -> Result<[usize; N]> {
    let mut sides = sides.map(|side| side as i64);
    raw::balance(nodes as i64, &mut sides).map(|()| sides.map(|side| side as usize))
}

/// A communicator's Cartesian grid. The last axis varies fastest.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a> {
    raw: &'a raw::Grid,
    rank: u32,
}

impl Grid<'_> {
    /// The length of each axis.
    pub fn sides(&self) -> Vec<usize> {
        widen(self.raw.sides())
    }

    /// Whether each axis wraps round.
    pub fn wraps(&self) -> &[bool] {
        self.raw.wraps()
    }

    /// Where a rank is.
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        self.raw.coordinates(rank as i64).map(|coordinates| widen(&coordinates))
    }

    /// The rank at a place, which may lie beyond either end of an axis that wraps.
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<usize> {
        self.raw.rank_at(&coordinates.iter().map(|&it| it as i64).collect::<Vec<_>>()).map(|rank| rank as usize)
    }

    /// Whom this rank receives from and sends to when data moves so far along an axis. `None` lies beyond the edge.
    pub fn shift(&self, axis: usize, distance: isize) -> Result<(Option<usize>, Option<usize>)> {
        let ranks = self.raw.shift(self.rank, axis as i64, distance as i64)?;
        Ok(ranks.map(|rank| rank.map(|rank| rank as usize)).into())
    }
}

/// The far ends of some edges. A slice, array or vector of ranks converts into edges with no weights.
#[derive(Clone, Copy, Debug)]
pub struct Edges<'a> {
    ranks: &'a [usize],
    weights: Option<&'a [u32]>,
}

impl<'a> Edges<'a> {
    /// Edges with a weight each.
    pub fn weighted(ranks: &'a [usize], weights: &'a [u32]) -> Edges<'a> {
        Edges { ranks, weights: Some(weights) }
    }

    fn check(self, comm: &raw::Comm) -> Result<raw::Arcs> {
        if let Some(weights) = self.weights.filter(|weights| weights.len() != self.ranks.len()) {
            return Err(error!(Arg, "{} weights were given for {} edges", weights.len(), self.ranks.len()));
        }
        let weights = self.weights.map(|weights| weights.iter().map(|&weight| weight.into()).collect::<Vec<_>>());
        comm.check_arcs(&signed(self.ranks), weights.as_deref())
    }
}

impl<'a, R: AsRef<[usize]> + ?Sized> From<&'a R> for Edges<'a> {
    fn from(ranks: &'a R) -> Edges<'a> {
        Edges { ranks: ranks.as_ref(), weights: None }
    }
}

/// Topologies. Making one is collective. With `reorder`, ranks may be renumbered so that neighbours share hosts.
impl<'mpi> Communicator<'mpi> {
    /// A grid with these sides, each of which may wrap round. Ranks beyond its size get nothing.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let plane = world.create_grid(&ironrail::balanced_sides(world.size(), [0, 0])?, &[true, false], true)?.unwrap();
    /// let (from, to) = plane.grid().unwrap().shift(1, 1)?;
    /// let mut ghost = 0.0;
    /// plane.send_receive(&1.0, to, 0, &mut ghost, from, 0)?;
    /// # assert_eq!(ghost, 0.0);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn create_grid(&self, sides: &[usize], wraps: &[bool], reorder: bool) -> Result<Option<Self>> {
        if sides.len() != wraps.len() {
            return Err(error!(Dims, "{} flags were given for a grid of {} dimensions", wraps.len(), sides.len()));
        }
        let grid = raw::Grid::new(signed(sides).into_iter().zip(wraps.iter().copied()))?;
        Ok(self.raw.create_grid(grid, reorder)?.map(Communicator::new))
    }

    /// Its grid, if it has one.
    pub fn grid(&self) -> Option<Grid<'_>> {
        self.raw.grid().ok().map(|raw| Grid { raw, rank: self.raw.rank() })
    }

    /// The part of its grid that this rank reaches along the axes that remain, such as its row.
    pub fn slice_grid(&self, remains: &[bool]) -> Result<Self> {
        self.raw.slice_grid(remains).map(Communicator::new)
    }

    /// A graph that all ranks give whole, as each node's neighbours. Ranks beyond its size get nothing.
    pub fn create_graph(&self, neighbours: &[impl AsRef<[usize]>], reorder: bool) -> Result<Option<Self>> {
        let (mut index, mut edges) = (Vec::new(), Vec::new());
        for ranks in neighbours {
            edges.extend(signed(ranks.as_ref()));
            index.push(edges.len() as i64);
        }
        Ok(self.raw.create_graph(raw::Graph::new(&index, |_| Ok(edges))?, reorder)?.map(Communicator::new))
    }

    /// A directed graph of which each rank gives the edges that reach it, and those that leave it.
    pub fn create_adjacent<'a>(&self, incoming: impl Into<Edges<'a>>, outgoing: impl Into<Edges<'a>>) -> Result<Self> {
        let (incoming, outgoing) = (incoming.into().check(&self.raw)?, outgoing.into().check(&self.raw)?);
        self.raw.create_adjacent(incoming, outgoing, None).map(Communicator::new)
    }

    /// A directed graph of which any rank may give any edges: from each of `starts` to the same place in `ends`.
    pub fn create_distributed<'a>(&self, starts: &[usize], ends: impl Into<Edges<'a>>) -> Result<Self> {
        let (starts, ends) = (Edges::from(starts).check(&self.raw)?, ends.into().check(&self.raw)?);
        if starts.ranks().len() != ends.ranks().len() {
            return Err(error!(Arg, "{} edges start, but {} end", starts.ranks().len(), ends.ranks().len()));
        }
        self.raw.create_distributed(&starts, &ends, None).map(Communicator::new)
    }

    /// Whom this rank's neighbourhood collectives receive from. On a grid they are down and up each axis in turn, with `None`
    /// beyond the edge.
    pub fn sources(&self) -> Result<Vec<Option<usize>>> {
        Ok(self.raw.require_topology()?.sources().map(|rank| rank.map(|rank| rank as usize)).collect())
    }

    /// Whom they send to.
    pub fn destinations(&self) -> Result<Vec<Option<usize>>> {
        Ok(self.raw.require_topology()?.destinations().map(|rank| rank.map(|rank| rank as usize)).collect())
    }

    /// The weights of the edges from its sources and to its destinations, if it is a directed graph that has them.
    pub fn weights(&self) -> Option<(&[u32], &[u32])> {
        let [incoming, outgoing] = self.raw.arcs().ok()?;
        incoming.weights().zip(outgoing.weights())
    }
}

fn widen(numbers: &[u32]) -> Vec<usize> {
    numbers.iter().map(|&number| number as usize).collect()
}

fn signed(numbers: &[usize]) -> Vec<i64> {
    numbers.iter().map(|&number| number as i64).collect()
}
