//! Parts of multi-dimensional arrays, built one dimension at a time from the innermost.

use crate::{Datatype, Error};

/// Which dimension of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of a subarray, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The whole array's size.
    pub size: usize,
    /// The subarray's size.
    pub subsize: usize,
    /// Where the subarray begins.
    pub start: usize,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    /// The whole array's size, in elements.
    pub size: usize,
    /// The size of the grid of processes.
    pub processes: usize,
    /// How the elements are dealt to them.
    pub distribution: Distribution,
}

/// How one dimension of an array is dealt to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, of this length or else the shortest that covers the dimension.
    Block(Option<usize>),
    /// Blocks in turn, of this length or else of 1.
    Cyclic(Option<usize>),
    /// Not at all: the grid's size is 1.
    None,
}

impl Datatype {
    /// `MPI_Type_create_subarray`: a box within an array of this type. Its bounds are the whole array's.
    pub fn subarray(&self, dimensions: &[Slice], order: Order) -> Result<Datatype, Error> {
        for (dimension, &Slice { size, subsize, start }) in dimensions.iter().enumerate() {
            check(dimension, "the array's size", size, 1, usize::MAX)?;
            check(dimension, "the subarray's size", subsize, 0, size)?;
            check(dimension, "the subarray's start", start, 0, size - subsize)?;
        }
        self.nest(dimensions.len(), order, |row, dimension| {
            let Slice { size, subsize, start } = dimensions[dimension];
            row.hindexed([(subsize, row.in_bytes(start as i128)?)])?.resized(0, row.in_bytes(size as i128)?)
        })
    }

    /// `MPI_Type_create_darray`: the share of `rank`, among `size` processes in a row-major grid, of an array of this
    /// type. Its bounds are the whole array's.
    pub fn darray(&self, size: usize, rank: usize, dimensions: &[Spread], order: Order) -> Result<Datatype, Error> {
        let blocks = dimensions.iter().enumerate().map(|(dimension, spread)| spread.block(dimension));
        let blocks = blocks.collect::<Result<Vec<_>, _>>()?;
        let grid =
            |from: usize| dimensions[from..].iter().map(|spread| spread.processes).fold(1, usize::saturating_mul);
        if grid(0) != size && !dimensions.is_empty() {
            return Err(Error::Grid { grid: grid(0), size });
        } else if rank >= size {
            return Err(Error::Rank { rank, size });
        }
        self.nest(dimensions.len(), order, |row, dimension| {
            let Spread { size, processes, .. } = dimensions[dimension];
            row.dealt(size, blocks[dimension], processes, rank / grid(dimension + 1) % processes)
        })
    }

    fn nest(
        &self,
        dimensions: usize,
        order: Order,
        wrap: impl Fn(&Datatype, usize) -> Result<Datatype, Error>,
    ) -> Result<Datatype, Error> {
        let last = dimensions.checked_sub(1).ok_or(Error::NoDimensions)?;
        (0..=last).try_fold(self.clone(), |row, depth| wrap(&row, if order == Order::C { last - depth } else { depth }))
    }

    /// The share of process `me`, if `size` elements are dealt in turn in blocks of `block`.
    fn dealt(&self, size: usize, block: usize, processes: usize, me: usize) -> Result<Datatype, Error> {
        let extent = self.in_bytes(size as i128)?;
        let (full, rest) = (size / block, size % block);
        let mine = full.saturating_sub(me).div_ceil(processes);
        // Blocks that do not exist are kept from lying beyond the array, where their offsets might overflow.
        let offset = |blocks: usize| self.in_bytes(blocks.min(full) as i128 * block as i128);
        let body = self.hvector(mine, block, offset(processes)?)?;
        let tail = if full % processes == me { rest } else { 0 };
        Datatype::structure([(1, offset(me)?, &body), (tail, offset(full)?, self)])?.resized(0, extent)
    }
}

impl Spread {
    /// The length of the blocks in which a cyclic distribution would have the same effect.
    fn block(&self, dimension: usize) -> Result<usize, Error> {
        let Spread { size, processes, distribution } = *self;
        check(dimension, "the array's size", size, 1, usize::MAX)?;
        let most = if distribution == Distribution::None { 1 } else { usize::MAX };
        check(dimension, "the number of processes", processes, 1, most)?;
        let (given, least) = match distribution {
            Distribution::Block(given) => (given, size.div_ceil(processes)),
            Distribution::Cyclic(given) => (given, 1),
            Distribution::None => (None, size),
        };
        check(dimension, "the distribution's argument", given.unwrap_or(least), least, usize::MAX)
    }
}

fn check(dimension: usize, name: &'static str, value: usize, least: usize, most: usize) -> Result<usize, Error> {
    if (least..=most).contains(&value) {
        Ok(value)
    } else {
        Err(Error::Dimension { dimension, name, value, least, most })
    }
}
