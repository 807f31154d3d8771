//! Each constructor, applied both to a [`Datatype`] and to a list of entries as the standard defines it.

use std::ops::Range;

use crate::{Datatype, Distribution, Order, Primitive, Slice, Spread};

#[derive(Clone)]
pub(super) struct Model {
    pub datatype: Datatype,
    pub recipe: String,
    pub entries: Vec<(Primitive, isize)>,
    /// The least lower marker and the greatest upper one.
    markers: Option<(isize, isize)>,
    /// The greatest upper bound of any part that has data.
    end: Option<isize>,
}

/// Where a primitive's bytes lie.
pub(super) fn runs(primitive: Primitive) -> [Range<isize>; 2] {
    if primitive == Primitive::ShortInt { [0..2, 4..8] } else { [0..0, 0..primitive.size() as isize] }
}

fn alignment(primitive: Primitive) -> usize {
    use Primitive::*;
    match primitive {
        ComplexF16 | ComplexF32 | ComplexF64 | ComplexF128 | ComplexLongDouble => primitive.size() / 2,
        _ => primitive.members().map_or(primitive.size(), |[value, index]| value.size().max(index.size())),
    }
}

impl Model {
    pub fn primitive(primitive: Primitive) -> Model {
        let recipe = format!("{primitive:?}");
        Model { datatype: primitive.into(), recipe, entries: vec![(primitive, 0)], markers: None, end: None }
    }

    pub fn bounds(&self) -> Range<isize> {
        if let Some((lower, upper)) = self.markers {
            return lower..upper;
        }
        let low = self.entries.iter().map(|&(_, at)| at).min().unwrap_or(0);
        let high = self.entries.iter().map(|&(primitive, at)| at + runs(primitive)[1].end).max().unwrap_or(0);
        let high = high.max(self.end.unwrap_or(high));
        let align = self.entries.iter().map(|&(primitive, _)| alignment(primitive)).max().unwrap_or(1);
        low..low + high.abs_diff(low).next_multiple_of(align) as isize
    }

    pub fn extent(&self) -> isize {
        let bounds = self.bounds();
        bounds.end - bounds.start
    }

    fn empty(datatype: Result<Datatype, crate::Error>, recipe: String) -> Model {
        let datatype = datatype.unwrap_or_else(|error| panic!("{recipe}: {error}"));
        Model { datatype, recipe, entries: Vec::new(), markers: None, end: None }
    }

    /// Adds blocks of (length in elements, displacement in bytes).
    fn with(mut self, old: &Model, blocks: impl IntoIterator<Item = (usize, isize)>) -> Model {
        let (extent, end) = (old.extent(), (!old.entries.is_empty()).then(|| old.bounds().end));
        for (length, displacement) in blocks {
            for shift in (0..length as isize).map(|i| displacement + i * extent) {
                self.entries.extend(old.entries.iter().map(|&(primitive, at)| (primitive, at + shift)));
                self.end = self.end.max(end.map(|end| end + shift));
                let markers = old.markers.map(|(lower, upper)| (lower + shift, upper + shift));
                self.markers = self.markers.into_iter().chain(markers).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            }
        }
        self
    }

    pub fn contiguous(&self, count: usize) -> Model {
        let recipe = format!("{}.contiguous({count})", self.recipe);
        Model::empty(self.datatype.contiguous(count), recipe).with(self, [(count, 0)])
    }

    pub fn vector(&self, count: usize, length: usize, stride: isize) -> Model {
        let (recipe, bytes) = (format!("{}.vector({count}, {length}, {stride})", self.recipe), stride * self.extent());
        let blocks = (0..count as isize).map(|i| (length, i * bytes));
        Model::empty(self.datatype.vector(count, length, stride), recipe).with(self, blocks)
    }

    pub fn hvector(&self, count: usize, length: usize, stride: isize) -> Model {
        let recipe = format!("{}.hvector({count}, {length}, {stride})", self.recipe);
        let blocks = (0..count as isize).map(|i| (length, i * stride));
        Model::empty(self.datatype.hvector(count, length, stride), recipe).with(self, blocks)
    }

    pub fn indexed(&self, blocks: Vec<(usize, isize)>) -> Model {
        let (recipe, extent) = (format!("{}.indexed({blocks:?})", self.recipe), self.extent());
        let in_bytes = blocks.iter().map(|&(length, displacement)| (length, displacement * extent));
        Model::empty(self.datatype.indexed(blocks.clone()), recipe).with(self, in_bytes)
    }

    pub fn hindexed(&self, blocks: Vec<(usize, isize)>) -> Model {
        let recipe = format!("{}.hindexed({blocks:?})", self.recipe);
        Model::empty(self.datatype.hindexed(blocks.clone()), recipe).with(self, blocks)
    }

    pub fn structure(fields: &[(usize, isize, Model)]) -> Model {
        let recipes: Vec<_> =
            fields.iter().map(|(length, at, old)| format!("({length}, {at}, {})", old.recipe)).collect();
        let datatype = Datatype::structure(fields.iter().map(|(length, at, old)| (*length, *at, &old.datatype)));
        let empty = Model::empty(datatype, format!("structure([{}])", recipes.join(", ")));
        fields.iter().fold(empty, |model, (length, at, old)| model.with(old, [(*length, *at)]))
    }

    pub fn resized(&self, lower: isize, extent: isize) -> Model {
        let recipe = format!("{}.resized({lower}, {extent})", self.recipe);
        let model = Model::empty(self.datatype.resized(lower, extent), recipe).with(self, [(1, 0)]);
        Model { markers: Some((lower, lower + extent)), ..model }
    }

    pub fn subarray(&self, dimensions: &[Slice], order: Order) -> Model {
        let recipe = format!("{}.subarray({dimensions:?}, {order:?})", self.recipe);
        let taken = |slice: &Slice| (slice.size, (slice.start..slice.start + slice.subsize).collect());
        Model::empty(self.datatype.subarray(dimensions, order), recipe).array(self, dimensions.iter().map(taken), order)
    }

    pub fn darray(&self, rank: usize, dimensions: &[Spread], order: Order) -> Model {
        let mut grid = dimensions.iter().map(|spread| spread.processes).product();
        let recipe = format!("{}.darray({grid}, {rank}, {dimensions:?}, {order:?})", self.recipe);
        let empty = Model::empty(self.datatype.darray(grid, rank, dimensions, order), recipe);
        let taken = |&Spread { size, processes, distribution }: &Spread| {
            grid /= processes;
            let owner = |index: usize| match distribution {
                Distribution::Block(length) => index / length.unwrap_or(size.div_ceil(processes)),
                Distribution::Cyclic(length) => index / length.unwrap_or(1) % processes,
                Distribution::None => 0,
            };
            (size, (0..size).filter(|&index| owner(index) == rank / grid % processes).collect())
        };
        empty.array(self, dimensions.iter().map(taken), order)
    }

    /// Adds the elements of an array, given each dimension's size and the indices taken from it.
    fn array(self, old: &Model, dimensions: impl Iterator<Item = (usize, Vec<usize>)>, order: Order) -> Model {
        let mut dimensions: Vec<_> = dimensions.collect();
        if order == Order::Fortran {
            dimensions.reverse();
        }
        let (mut indices, mut total, extent) = (vec![0], 1, old.extent());
        for (size, taken) in dimensions {
            indices = indices.iter().flat_map(|outer| taken.iter().map(move |index| outer * size + index)).collect();
            total *= size as isize;
        }
        let model = self.with(old, indices.into_iter().map(|index| (1, index as isize * extent)));
        Model { markers: Some((0, total * extent)), ..model }
    }
}
