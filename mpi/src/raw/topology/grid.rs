//! Cartesian grids, whose last axis varies fastest.

use std::cmp::Reverse;

use ironrail_collectives::Graph;
use rustc_hash::FxHashMap;

use super::balance::prime_factors;
use crate::error::{Result, error};

/// The lengths of some axes, and whether each wraps round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    sides: Vec<u32>,
    wraps: Vec<bool>,
}

impl Grid {
    /// Takes each axis's length, and whether it wraps.
    pub fn new(axes: impl IntoIterator<Item = (i64, bool)>) -> Result<Grid> {
        let checked = axes.into_iter().enumerate().map(|(axis, (side, wraps))| match u32::try_from(side) {
            Ok(side @ 1..) => Ok((side, wraps)),
            _ => Err(error!(Dims, "dimension {axis} has length {side}; it must be from 1 to the number of ranks")),
        });
        checked.collect::<Result<_>>().map(|(sides, wraps)| Grid { sides, wraps })
    }

    /// The length of each axis.
    pub fn sides(&self) -> &[u32] {
        &self.sides
    }

    /// Whether each axis wraps.
    pub fn wraps(&self) -> &[bool] {
        &self.wraps
    }

    pub(super) fn size(&self) -> u64 {
        self.sides.iter().fold(1, |size, &side| size.saturating_mul(side.into()))
    }

    /// `MPI_Cart_coords`.
    pub fn coordinates(&self, rank: i64) -> Result<Vec<u32>> {
        match u64::try_from(rank) {
            Ok(rank) if rank < self.size() => Ok(digits(rank as u32, &self.sides)),
            _ => Err(error!(Rank, "there is no rank {rank} in a grid of {} nodes", self.size())),
        }
    }

    /// `MPI_Cart_rank`.
    pub fn rank_at(&self, coordinates: &[i64]) -> Result<u32> {
        self.check_len("coordinates", coordinates.len())?;
        coordinates.iter().enumerate().try_fold(0, |rank, (axis, &coordinate)| {
            let side = self.sides[axis];
            let outside = || {
                error!(
                    Arg,
                    "coordinate {axis} is {coordinate}, but that dimension has length {side} and is not periodic"
                )
            };
            Ok(rank * side + self.wrapped(axis, coordinate).ok_or_else(outside)?)
        })
    }

    /// `MPI_Cart_shift`: the ranks so far down an axis from a rank, and so far up, unless that is beyond the edge.
    pub fn shift(&self, rank: u32, axis: i64, distance: i64) -> Result<[Option<u32>; 2]> {
        let Some(axis) = usize::try_from(axis).ok().filter(|&axis| axis < self.sides.len()) else {
            return Err(error!(Dims, "there is no direction {axis} in a grid of {} dimensions", self.sides.len()));
        };
        Ok(self.both_ways(rank, axis, distance))
    }

    fn both_ways(&self, rank: u32, axis: usize, distance: i64) -> [Option<u32>; 2] {
        let (side, stride) = (self.sides[axis], self.sides[axis + 1..].iter().product::<u32>());
        let own = rank / stride % side;
        let distance = if self.wraps[axis] { distance % i64::from(side) } else { distance.clamp(-(1 << 32), 1 << 32) };
        [-distance, distance]
            .map(|step| Some(rank - own * stride + self.wrapped(axis, i64::from(own) + step)? * stride))
    }

    fn wrapped(&self, axis: usize, coordinate: i64) -> Option<u32> {
        let within = coordinate.rem_euclid(self.sides[axis].into());
        (self.wraps[axis] || within == coordinate).then_some(within as u32)
    }

    /// Down and up each axis.
    pub(super) fn neighbours(&self, rank: u32) -> impl Iterator<Item = Option<u32>> {
        (0..self.sides.len()).flat_map(move |axis| self.both_ways(rank, axis, 1))
    }

    /// The grid of the axes that remain, and which of those slices a rank is in.
    pub(super) fn slice(&self, rank: u32, remains: &[bool]) -> Result<(Grid, u32)> {
        self.check_len("flags", remains.len())?;
        let (own, axes) = (digits(rank, &self.sides), 0..remains.len());
        let (sides, wraps) =
            axes.clone().filter(|&axis| remains[axis]).map(|it| (self.sides[it], self.wraps[it])).unzip();
        Ok((
            Grid { sides, wraps },
            axes.filter(|&axis| !remains[axis]).fold(0, |slice, it| slice * self.sides[it] + own[it]),
        ))
    }

    fn check_len(&self, what: &str, len: usize) -> Result<()> {
        let axes = self.sides.len();
        if len == axes { Ok(()) } else { Err(error!(Dims, "{len} {what} were given for a grid of {axes} dimensions")) }
    }

    pub(super) fn as_graph(&self) -> Graph {
        let mut graph = Graph { sides: self.sides.clone(), ..Graph::default() };
        for node in 0..self.size() as u32 {
            graph.edges.extend(self.neighbours(node).flatten());
            graph.index.push(graph.edges.len() as u32);
        }
        graph
    }

    /// Gives each host's ranks a block that is as near a cube as can be, so that few edges cross the network. `hosts` has
    /// each rank's host, and the result each rank's node. `None` unless all hosts have as many ranks.
    pub(super) fn in_blocks(&self, hosts: &[u32]) -> Option<Vec<u32>> {
        // Each rank's host, counted from 0, and its place there.
        let mut seen = FxHashMap::<u32, (u32, u32)>::default();
        let mut seat = |host| {
            let next = seen.len() as u32;
            let (number, count) = seen.entry(host).or_insert((next, 0));
            *count += 1;
            (*number, *count - 1)
        };
        let seats: Vec<_> = hosts.iter().copied().map(&mut seat).collect();
        let each = hosts.len() / seen.len();
        seen.values().all(|&(_, count)| count as usize == each).then_some(())?;

        let (mut block, mut blocks) = (vec![1; self.sides.len()], self.sides.clone());
        for prime in prime_factors(each as u32).into_iter().rev() {
            let axis = (0..block.len())
                .filter(|&axis| blocks[axis] % prime == 0)
                .min_by_key(|&axis| (block[axis], Reverse(axis)))?;
            (block[axis], blocks[axis]) = (block[axis] * prime, blocks[axis] / prime);
        }
        let node = |(host, place)| {
            let (outer, inner) = (digits(host, &blocks), digits(place, &block));
            (0..block.len()).fold(0, |node, axis| node * self.sides[axis] + outer[axis] * block[axis] + inner[axis])
        };
        Some(seats.into_iter().map(node).collect())
    }
}

fn digits(mut number: u32, bases: &[u32]) -> Vec<u32> {
    let mut digits = vec![0; bases.len()];
    for (digit, base) in digits.iter_mut().zip(bases).rev() {
        (*digit, number) = (number % base, number / base);
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_a_compact_block() {
        let grid = Grid::new([(4, false), (4, false)]).unwrap();
        let by_slot: Vec<_> = (0..16).map(|rank| rank / 4).collect();
        assert_eq!(grid.in_blocks(&by_slot).unwrap(), [0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15]);
        let by_node: Vec<_> = (0..16).map(|rank| 9 - rank % 4).collect();
        assert_eq!(grid.in_blocks(&by_node).unwrap()[..5], [0, 2, 8, 10, 1]);
        assert_eq!(grid.in_blocks(&[7; 16]).unwrap(), Vec::from_iter(0..16));
        assert_eq!(grid.in_blocks(&[&[0; 15][..], &[1]].concat()), None);
    }

    #[test]
    fn shifts_wrap_or_fall_off_however_far_they_go() {
        let grid = Grid::new([(3, true), (2, false)]).unwrap();
        assert_eq!(grid.shift(0, 0, 1).unwrap(), [Some(4), Some(2)]);
        assert_eq!(grid.shift(0, 0, i64::MIN).unwrap(), [Some(4), Some(2)]);
        assert_eq!(grid.shift(2, 1, -1).unwrap(), [Some(3), None]);
        assert_eq!(grid.shift(2, 1, i64::MIN).unwrap(), [None, None]);
        assert_eq!(grid.rank_at(&[-1, 1]).unwrap(), 5);
    }
}
