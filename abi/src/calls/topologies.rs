//! Virtual topologies.

use ironrail::Result;
use ironrail::raw::{self, Arcs, Comm, Graph, Grid, Shape};

use super::info::Hints;
use crate::argument::{Array, Length, Out};
use crate::{Abi, Calls, Handle};

impl<A: Abi> Calls<A> {
    /// `MPI_Topo_test`.
    pub fn topo_test(comm: &Comm, status: Out<i32>) -> Result<()> {
        status.set(match comm.topology().map(|topology| &topology.shape) {
            Some(Shape::Grid(_)) => A::CART,
            Some(Shape::Graph(_)) => A::GRAPH,
            Some(Shape::Distributed(..)) => A::DIST_GRAPH,
            None => A::UNDEFINED,
        });
        Ok(())
    }

    /// `MPI_Dims_create`.
    pub fn dims_create(nnodes: i64, ndims: i64, dims: Array<i32>) -> Result<()> {
        let mut sides = read(&dims, dimensions(ndims)?)?;
        raw::balance(nnodes, &mut sides)?;
        write(&dims, sides.len(), sides.iter().map(|&side| side as u32))
    }

    /// `MPI_Cart_create`.
    pub fn cart_create(
        comm_old: &Comm,
        ndims: i64,
        dims: Array<i32>,
        periods: Array<i32>,
        reorder: bool,
        comm_cart: Out<Handle<A>>,
    ) -> Result<()> {
        comm_cart.set_comm(comm_old.create_grid(grid(ndims, &dims, &periods)?, reorder)?)
    }

    /// `MPI_Cart_map`.
    pub fn cart_map(comm: &Comm, ndims: i64, dims: Array<i32>, periods: Array<i32>, newrank: Out<i32>) -> Result<()> {
        comm.place_in_grid(&grid(ndims, &dims, &periods)?, true).map(|rank| newrank.set_or_undefined::<A>(rank))
    }

    /// `MPI_Cart_sub`.
    pub fn cart_sub(comm: &Comm, remain_dims: Array<i32>, newcomm: Out<Handle<A>>) -> Result<()> {
        let remains: Vec<_> = read(&remain_dims, comm.grid()?.sides().len())?.iter().map(|&flag| flag != 0).collect();
        newcomm.set_comm(Some(comm.slice_grid(&remains)?))
    }

    /// `MPI_Cartdim_get`.
    pub fn cartdim_get(comm: &Comm, ndims: Out<i32>) -> Result<()> {
        comm.grid().map(|grid| ndims.set(grid.sides().len() as i32))
    }

    /// `MPI_Cart_get`.
    pub fn cart_get(
        comm: &Comm,
        maxdims: Length,
        dims: Array<i32>,
        periods: Array<i32>,
        coords: Array<i32>,
    ) -> Result<()> {
        let grid = comm.grid()?;
        write(&dims, maxdims.0, grid.sides().iter().copied())?;
        write(&periods, maxdims.0, grid.wraps().iter().map(|&wraps| wraps.into()))?;
        Self::cart_coords(comm, comm.rank().into(), maxdims, coords)
    }

    /// `MPI_Cart_coords`.
    pub fn cart_coords(comm: &Comm, rank: i64, maxdims: Length, coords: Array<i32>) -> Result<()> {
        write(&coords, maxdims.0, comm.grid()?.coordinates(rank)?.into_iter())
    }

    /// `MPI_Cart_rank`.
    pub fn cart_rank(comm: &Comm, coords: Array<i32>, rank: Out<i32>) -> Result<()> {
        let grid = comm.grid()?;
        grid.rank_at(&read(&coords, grid.sides().len())?).map(|found| rank.set(found as i32))
    }

    /// `MPI_Cart_shift`.
    pub fn cart_shift(
        comm: &Comm,
        direction: i64,
        disp: i64,
        rank_source: Out<i32>,
        rank_dest: Out<i32>,
    ) -> Result<()> {
        let ranks = comm.grid()?.shift(comm.rank(), direction, disp)?;
        [rank_source, rank_dest]
            .iter()
            .zip(ranks)
            .for_each(|(out, rank)| out.set(rank.map_or(A::PROC_NULL, |it| it as i32)));
        Ok(())
    }

    /// `MPI_Graph_create`.
    pub fn graph_create(
        comm_old: &Comm,
        nnodes: Length,
        index: Array<i32>,
        edges: Array<i32>,
        reorder: bool,
        comm_graph: Out<Handle<A>>,
    ) -> Result<()> {
        comm_graph.set_comm(comm_old.create_graph(graph(nnodes, &index, &edges)?, reorder)?)
    }

    /// `MPI_Graph_map`.
    pub fn graph_map(
        comm: &Comm,
        nnodes: Length,
        index: Array<i32>,
        edges: Array<i32>,
        newrank: Out<i32>,
    ) -> Result<()> {
        comm.place_in_graph(&graph(nnodes, &index, &edges)?, true).map(|rank| newrank.set_or_undefined::<A>(rank))
    }

    /// `MPI_Graphdims_get`.
    pub fn graphdims_get(comm: &Comm, nnodes: Out<i32>, nedges: Out<i32>) -> Result<()> {
        nnodes.set(comm.graph()?.index().len() as i32);
        nedges.set(comm.graph()?.edges().len() as i32);
        Ok(())
    }

    /// `MPI_Graph_get`.
    pub fn graph_get(
        comm: &Comm,
        maxindex: Length,
        maxedges: Length,
        index: Array<i32>,
        edges: Array<i32>,
    ) -> Result<()> {
        write(&index, maxindex.0, comm.graph()?.index().iter().copied())?;
        write(&edges, maxedges.0, comm.graph()?.edges().iter().copied())
    }

    /// `MPI_Graph_neighbors_count`.
    pub fn graph_neighbors_count(comm: &Comm, rank: i64, nneighbors: Out<i32>) -> Result<()> {
        comm.graph()?.neighbours(rank).map(|ranks| nneighbors.set(ranks.len() as i32))
    }

    /// `MPI_Graph_neighbors`.
    pub fn graph_neighbors(comm: &Comm, rank: i64, maxneighbors: Length, neighbors: Array<i32>) -> Result<()> {
        write(&neighbors, maxneighbors.0, comm.graph()?.neighbours(rank)?.iter().copied())
    }

    /// `MPI_Dist_graph_create_adjacent`.
    pub fn dist_graph_create_adjacent(
        comm_old: &Comm,
        indegree: Length,
        sources: Array<i32>,
        sourceweights: Array<i32>,
        outdegree: Length,
        destinations: Array<i32>,
        destweights: Array<i32>,
        info: Hints,
        _reorder: bool,
        comm_dist_graph: Out<Handle<A>>,
    ) -> Result<()> {
        let incoming = arcs::<A>(comm_old, indegree.0, &sources, &sourceweights)?;
        let outgoing = arcs::<A>(comm_old, outdegree.0, &destinations, &destweights)?;
        comm_dist_graph.set_comm(Some(comm_old.create_adjacent(incoming, outgoing, info.0.as_ref())?))
    }

    /// `MPI_Dist_graph_create`.
    pub fn dist_graph_create(
        comm_old: &Comm,
        n: Length,
        sources: Array<i32>,
        degrees: Array<i32>,
        destinations: Array<i32>,
        weights: Array<i32>,
        info: Hints,
        _reorder: bool,
        comm_dist_graph: Out<Handle<A>>,
    ) -> Result<()> {
        let mut starts = Vec::new();
        for (source, degree) in read(&sources, n.0)?.into_iter().zip(read(&degrees, n.0)?) {
            let count =
                usize::try_from(degree).map_err(|_| error!(Arg, "a degree is {degree}; it must be 0 or more"))?;
            starts.extend(std::iter::repeat_n(source, count));
        }
        let (ends, starts) =
            (arcs::<A>(comm_old, starts.len(), &destinations, &weights)?, comm_old.check_arcs(&starts, None)?);
        comm_dist_graph.set_comm(Some(comm_old.create_distributed(&starts, &ends, info.0.as_ref())?))
    }

    /// `MPI_Dist_graph_neighbors_count`.
    pub fn dist_graph_neighbors_count(
        comm: &Comm,
        indegree: Out<i32>,
        outdegree: Out<i32>,
        weighted: Out<i32>,
    ) -> Result<()> {
        let [incoming, outgoing] = comm.arcs()?;
        indegree.set(incoming.ranks().len() as i32);
        outdegree.set(outgoing.ranks().len() as i32);
        weighted.set(incoming.weights().or(outgoing.weights()).is_some().into());
        Ok(())
    }

    /// `MPI_Dist_graph_neighbors`.
    pub fn dist_graph_neighbors(
        comm: &Comm,
        maxindegree: Length,
        sources: Array<i32>,
        sourceweights: Array<i32>,
        maxoutdegree: Length,
        destinations: Array<i32>,
        destweights: Array<i32>,
    ) -> Result<()> {
        let outputs = [(maxindegree.0, sources, sourceweights), (maxoutdegree.0, destinations, destweights)];
        for (arcs, (room, ranks, weights)) in comm.arcs()?.into_iter().zip(outputs) {
            write(&ranks, room, arcs.ranks().iter().copied())?;
            if !weights.is(A::UNWEIGHTED) && !weights.is(A::WEIGHTS_EMPTY) {
                write(&weights, room, arcs.weights().unwrap_or_default().iter().copied())?;
            }
        }
        Ok(())
    }
}

/// An array for which the call's other arguments give this length.
fn read(array: &Array<i32>, len: usize) -> Result<Vec<i64>> {
    // SAFETY: every caller gives the length that the standard asks of the parameter.
    Ok(if len == 0 { Vec::new() } else { unsafe { array.cells(len) }?.iter().map(|cell| cell.get().into()).collect() })
}

/// Writes as many numbers as an output has room for.
fn write(array: &Array<i32>, room: usize, numbers: impl ExactSizeIterator<Item = u32>) -> Result<()> {
    if let len @ 1.. = room.min(numbers.len()) {
        // SAFETY: every caller gives the room that the program states.
        unsafe { array.cells(len) }?.iter().zip(numbers).for_each(|(cell, number)| cell.set(number as i32));
    }
    Ok(())
}

fn dimensions(ndims: i64) -> Result<usize> {
    usize::try_from(ndims).map_err(|_| error!(Dims, "ndims is {ndims}; it must be 0 or more"))
}

fn grid(ndims: i64, dims: &Array<i32>, periods: &Array<i32>) -> Result<Grid> {
    let count = dimensions(ndims)?;
    Grid::new(read(dims, count)?.into_iter().zip(read(periods, count)?.into_iter().map(|flag| flag != 0)))
}

fn graph(nnodes: Length, index: &Array<i32>, edges: &Array<i32>) -> Result<Graph> {
    Graph::new(&read(index, nnodes.0)?, |count| read(edges, count))
}

fn arcs<A: Abi>(comm: &Comm, count: usize, ranks: &Array<i32>, weights: &Array<i32>) -> Result<Arcs> {
    if count > 0 && weights.is(A::WEIGHTS_EMPTY) {
        return Err(error!(Arg, "{} is MPI_WEIGHTS_EMPTY, but there are {count} edges", weights.name));
    }
    let weights = (!weights.is(A::UNWEIGHTED)).then(|| read(weights, count)).transpose()?;
    comm.check_arcs(&read(ranks, count)?, weights.as_deref())
}
