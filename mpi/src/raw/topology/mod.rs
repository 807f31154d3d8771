//! Virtual topologies: grids, graphs and distributed graphs.

mod balance;
mod distributed;
mod grid;

use std::sync::Arc;

use ironrail_collectives::{self as collectives, Neighbours};
use ironrail_trace::{self as trace, Call};
use ironrail_transport::Rank;

pub use self::balance::balance;
pub use self::distributed::Arcs;
pub use self::grid::Grid;
use super::Comm;
use crate::error::{Result, error};

/// How a communicator's ranks are joined.
pub struct Topology {
    /// What kind it is, with all that can be asked of it.
    pub shape: Shape,
    pub(super) neighbours: Neighbours,
}

/// A kind of topology.
pub enum Shape {
    /// `MPI_CART`.
    Grid(Grid),
    /// `MPI_GRAPH`.
    Graph(Graph),
    /// `MPI_DIST_GRAPH`, with this rank's incoming and outgoing edges.
    Distributed(Arcs, Arcs),
}

/// A graph that every rank knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    index: Vec<u32>,
    edges: Vec<u32>,
}

impl Graph {
    /// `index` says where each node's neighbours end in `edges`, which is asked for as many as there are.
    pub fn new(index: &[i64], edges: impl FnOnce(usize) -> Result<Vec<i64>>) -> Result<Graph> {
        let starts = [0].into_iter().chain(index.iter().copied());
        if let Some((node, (start, end))) = starts.zip(index).enumerate().find(|&(_, (start, &end))| end < start) {
            return Err(error!(Arg, "index[{node}] is {end}, which is less than {start}; it counts the edges so far"));
        }
        let edges = edges(index.last().map_or(0, |&end| end as usize))?;
        if let Some((at, edge)) = edges.iter().enumerate().find(|&(_, edge)| !(0..index.len() as i64).contains(edge)) {
            return Err(error!(Topology, "edges[{at}] is {edge}, but the graph has nodes 0 to {}", index.len() - 1));
        }
        let narrow = |list: &[i64]| list.iter().map(|&number| number as u32).collect();
        Ok(Graph { index: narrow(index), edges: narrow(&edges) })
    }

    /// For each node, where its neighbours end in [`Self::edges`].
    pub fn index(&self) -> &[u32] {
        &self.index
    }

    /// The neighbours of all the nodes.
    pub fn edges(&self) -> &[u32] {
        &self.edges
    }

    /// The neighbours of one.
    pub fn neighbours(&self, node: i64) -> Result<&[u32]> {
        let end = usize::try_from(node).ok().and_then(|node| self.index.get(node));
        let end =
            end.ok_or_else(|| error!(Rank, "there is no rank {node} in a graph of {} nodes", self.index.len()))?;
        Ok(&self.edges[if node == 0 { 0 } else { self.index[node as usize - 1] as usize }..*end as usize])
    }
}

impl Topology {
    /// Whom each block of a neighbourhood collective comes from. `None` lies beyond the edge of a grid.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = Option<u32>> {
        self.neighbours.sources.iter().map(|rank| rank.map(|rank| rank.0))
    }

    /// Whom each block goes to.
    pub fn destinations(&self) -> impl ExactSizeIterator<Item = Option<u32>> {
        self.neighbours.destinations.iter().map(|rank| rank.map(|rank| rank.0))
    }
}

impl Comm {
    /// Its topology, if it has one.
    pub fn topology(&self) -> Option<&Topology> {
        self.topology.get().map(|topology| &**topology)
    }

    /// The same, or else an error.
    pub fn require_topology(&self) -> Result<&Topology> {
        self.topology().ok_or_else(|| error!(Topology, "the communicator has no topology, and so no neighbours"))
    }

    /// Its grid.
    pub fn grid(&self) -> Result<&Grid> {
        match self.topology().map(|topology| &topology.shape) {
            Some(Shape::Grid(grid)) => Ok(grid),
            _ => Err(error!(Topology, "the communicator has no Cartesian topology; MPI_Cart_create makes one")),
        }
    }

    /// Its graph.
    pub fn graph(&self) -> Result<&Graph> {
        match self.topology().map(|topology| &topology.shape) {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology; MPI_Graph_create makes one")),
        }
    }

    /// Its distributed graph's incoming and outgoing edges.
    pub fn arcs(&self) -> Result<[&Arcs; 2]> {
        match self.topology().map(|topology| &topology.shape) {
            Some(Shape::Distributed(incoming, outgoing)) => Ok([incoming, outgoing]),
            _ => Err(error!(Topology, "the communicator has no distributed graph; MPI_Dist_graph_create makes one")),
        }
    }

    /// `MPI_Cart_map`: the node that suits this rank, unless it is left over.
    pub fn place_in_grid(&self, grid: &Grid, reorder: bool) -> Result<Option<u32>> {
        self.place(grid.size(), reorder, || grid.as_graph(), |hosts| grid.in_blocks(hosts))
    }

    /// `MPI_Graph_map`.
    pub fn place_in_graph(&self, Graph { index, edges }: &Graph, reorder: bool) -> Result<Option<u32>> {
        let graph = || collectives::Graph { index: index.clone(), edges: edges.clone(), sides: Vec::new() };
        self.place(index.len() as u64, reorder, graph, |_| None)
    }

    /// `MPI_Cart_create`.
    pub fn create_grid(&self, grid: Grid, reorder: bool) -> Result<Option<Arc<Comm>>> {
        let _span = trace::enter(Call::Cart_create);
        let node = self.place_in_grid(&grid, reorder)?;
        Ok(self.split(node.map(|_| 0), node.unwrap_or(0).into())?.inspect(|child| child.lay_out(grid)))
    }

    /// `MPI_Cart_sub`: this rank's slice of the grid along the axes that remain.
    pub fn slice_grid(&self, remains: &[bool]) -> Result<Arc<Comm>> {
        let _span = trace::enter(Call::Cart_create);
        let (grid, slice) = self.grid()?.slice(self.rank(), remains)?;
        let child = self.split(Some(slice.into()), 0)?.expect("a rank with a color gets a communicator");
        child.lay_out(grid);
        Ok(child)
    }

    /// `MPI_Graph_create`.
    pub fn create_graph(&self, graph: Graph, reorder: bool) -> Result<Option<Arc<Comm>>> {
        let _span = trace::enter(Call::Graph_create);
        let node = self.place_in_graph(&graph, reorder)?;
        let Some(child) = self.split(node.map(|_| 0), node.unwrap_or(0).into())? else { return Ok(None) };
        let ranks = ranks(graph.neighbours(child.rank().into())?);
        child.join(Shape::Graph(graph), ranks.clone(), ranks);
        Ok(Some(child))
    }

    /// The first ranks become the nodes: as a component says, or else as `own` does, or else in order.
    fn place(
        &self,
        nodes: u64,
        reorder: bool,
        graph: impl FnOnce() -> collectives::Graph,
        own: impl FnOnce(&[u32]) -> Option<Vec<u32>>,
    ) -> Result<Option<u32>> {
        self.require_intra("a topology")?;
        if nodes > self.size().into() {
            return Err(error!(Arg, "the topology has {nodes} nodes, but {}", self.describe()));
        }
        let Some(me) = Some(self.rank()).filter(|&me| u64::from(me) < nodes) else { return Ok(None) };
        if !reorder {
            return Ok(Some(me));
        }
        let (hosts, library) = (&self.hosts()[..nodes as usize], self.library());
        let foreign = library.components().any(|it| it.maps()).then(|| library.map(&graph(), hosts)).flatten();
        Ok(Some(foreign.or_else(|| own(hosts)).map_or(me, |nodes| nodes[me as usize])))
    }

    fn lay_out(&self, grid: Grid) {
        let ranks: Vec<_> = grid.neighbours(self.rank()).map(|rank| rank.map(Rank)).collect();
        self.join(Shape::Grid(grid), ranks.clone(), ranks);
    }

    /// Gives a new communicator its topology.
    fn join(&self, shape: Shape, sources: Vec<Option<Rank>>, destinations: Vec<Option<Rank>>) {
        let neighbours = Neighbours { sources, destinations, is_grid: matches!(shape, Shape::Grid(_)) };
        _ = self.topology.set(Arc::new(Topology { shape, neighbours }));
    }
}

fn ranks(list: &[u32]) -> Vec<Option<Rank>> {
    list.iter().map(|&rank| Some(Rank(rank))).collect()
}
