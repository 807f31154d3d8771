//! Which elements of a slice a view picks. All of a view's arithmetic and checks are here, and none of its pointers.

use std::array;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;

use crate::error::{Result, error};
use crate::raw::Datatype;

/// Element `[i, j]` is the slice's `start + i * strides[0] + j * strides[1]`.
///
/// Every element is within the slice that the lattice was checked against, and so is every element of a lattice made
/// from it. Where there are no elements the other numbers mean nothing, which is why some of the arithmetic may wrap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lattice<const D: usize> {
    pub start: usize,
    pub shape: [usize; D],
    pub strides: [usize; D],
}

fn product(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

impl<const D: usize> Lattice<D> {
    /// All of a slice of `len` elements, with the last axis varying fastest.
    pub fn dense(len: usize, shape: [usize; D]) -> Result<Self> {
        if product(&shape) != len {
            return Err(error!(Count, "the slice has {len} elements, which do not make the shape {shape:?}"));
        }
        Ok(Lattice { start: 0, shape, strides: array::from_fn(|axis| product(&shape[axis + 1..])) })
    }

    /// Part of a slice of `len` elements of `size` bytes each.
    pub fn strided(len: usize, size: usize, shape: [usize; D], strides: [usize; D]) -> Result<Self> {
        let lattice = Lattice { start: 0, shape, strides };
        if lattice.len() > isize::MAX as usize / size {
            return Err(error!(Count, "the shape {shape:?} has more elements than a message can hold"));
        }
        let last = || (0..D).map(|axis| lattice.reach(axis)).fold(0, usize::saturating_add);
        if lattice.len() > 0 && last() >= len {
            return Err(error!(
                Count,
                "the shape {shape:?} with strides {strides:?} reaches element {}, but the slice has {len}",
                last()
            ));
        }
        Ok(lattice)
    }

    /// The lattice, if each axis steps over all that the finer ones reach, so that no element is picked twice.
    pub fn distinct(self) -> Result<Self> {
        let mut axes: [usize; D] = array::from_fn(|axis| axis);
        axes.sort_unstable_by_key(|&axis| self.strides[axis]);
        let mut reached = 0;
        for axis in axes.into_iter().filter(|&axis| self.shape[axis] > 1 && self.len() > 0) {
            if self.strides[axis] <= reached {
                let Lattice { shape, strides, .. } = self;
                return Err(error!(
                    Arg,
                    "the shape {shape:?} with strides {strides:?} overlaps or interleaves itself; to be written to, \
                     axis {axis} needs a stride above {reached}"
                ));
            }
            reached += self.reach(axis);
        }
        Ok(self)
    }

    /// The distance from the first element along an axis to the last.
    fn reach(&self, axis: usize) -> usize {
        (self.shape[axis] - 1).saturating_mul(self.strides[axis])
    }

    pub fn len(&self) -> usize {
        product(&self.shape)
    }

    /// The place of an element in the slice.
    #[inline]
    #[track_caller]
    pub fn place(&self, index: [usize; D]) -> usize {
        let shape = self.shape;
        assert!((0..D).all(|axis| index[axis] < shape[axis]), "index {index:?} is outside a view of shape {shape:?}");
        (0..D).fold(self.start, |place, axis| place + index[axis] * self.strides[axis])
    }

    pub fn block(mut self, ranges: &[Range<usize>; D]) -> Result<Self> {
        let shape = self.shape;
        for (axis, range) in ranges.iter().enumerate() {
            if range.start > range.end || range.end > shape[axis] {
                return Err(error!(Arg, "{range:?} is not within axis {axis} of a view of shape {shape:?}"));
            }
            self.start = self.start.wrapping_add(range.start.wrapping_mul(self.strides[axis]));
            self.shape[axis] = range.len();
        }
        Ok(self)
    }

    /// Blocks that have no index in common.
    pub fn disjoint_blocks<const N: usize>(self, blocks: &[[Range<usize>; D]; N]) -> Result<[Self; N]> {
        let mut lattices = [self; N];
        for (number, block) in blocks.iter().enumerate() {
            lattices[number] = self.block(block)?;
            for (earlier, other) in blocks[..number].iter().enumerate() {
                let corner: [usize; D] = array::from_fn(|axis| block[axis].start.max(other[axis].start));
                if (0..D).all(|axis| corner[axis] < block[axis].end.min(other[axis].end)) {
                    return Err(error!(Arg, "blocks {earlier} and {number} overlap at {corner:?}"));
                }
            }
        }
        Ok(lattices)
    }

    /// Cuts each axis into `counts[axis]` ranges. The longer ones come first, and are longer by one.
    pub fn tiles(self, counts: [usize; D]) -> Result<impl Iterator<Item = Self>> {
        let total = product(&counts);
        // One for each rank of the largest job.
        const MOST: usize = ironrail_bootstrap::MAX_RANKS as usize;
        if !(1..=MOST).contains(&total) {
            return Err(error!(Arg, "a view cannot be cut into {counts:?} tiles; there must be 1 to {MOST}"));
        }
        Ok((0..total).map(move |number| {
            let ranges = array::from_fn(|axis| {
                let (len, count) = (self.shape[axis], counts[axis]);
                let edge = |tile: usize| tile * (len / count) + tile.min(len % count);
                let tile = number / product(&counts[axis + 1..]) % count;
                edge(tile)..edge(tile + 1)
            });
            self.block(&ranges).expect("the last edge is the axis's end")
        }))
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// The datatype that picks these elements, starting at the first; or `None` if they are one run.
    pub fn datatype(&self, element: &Datatype) -> Option<Datatype> {
        let axes = (0..D).rev().map(|axis| (self.shape[axis], self.strides[axis])).filter(|&(len, _)| len > 1);
        let run = || axes.clone().try_fold(1, |run, (len, stride)| (stride == run).then_some(run * len));
        (self.len() > 0 && run().is_none()).then(|| remembered(element, axes))
    }
}

impl Lattice<2> {
    /// The row (on axis 0) or the column (on axis 1) with this index.
    pub fn line(self, axis: usize, index: usize) -> Result<Lattice<1>> {
        if index >= self.shape[axis] {
            let (noun, shape) = (["row", "column"][axis], self.shape);
            return Err(error!(Arg, "there is no {noun} {index} in a view of shape {shape:?}"));
        }
        let start = self.start.wrapping_add(index.wrapping_mul(self.strides[axis]));
        Ok(Lattice { start, shape: [self.shape[1 - axis]], strides: [self.strides[1 - axis]] })
    }
}

/// How many datatypes a thread keeps: the faces, edges and corners of a few three-dimensional grids.
const REMEMBERED: usize = 32;

struct Recent {
    element: u64,
    /// Each one's length and stride, the fastest first.
    axes: Vec<(usize, usize)>,
    datatype: Datatype,
}

/// Programs make the same views in every step. Finding the datatype again allocates nothing, and the peers that have
/// cached its layout still know it.
fn remembered(element: &Datatype, axes: impl Iterator<Item = (usize, usize)> + Clone) -> Datatype {
    thread_local! {
        static RECENT: RefCell<VecDeque<Recent>> = const { RefCell::new(VecDeque::new()) };
    }
    let build = || {
        let repeat = |inner: Datatype, (len, stride)| inner.hvector(len, 1, stride as isize * element.extent());
        axes.clone().try_fold(element.clone(), repeat).expect("the elements lie within a slice")
    };
    let find = |recent: &RefCell<VecDeque<Recent>>| {
        let (mut recent, element) = (recent.borrow_mut(), element.id());
        let is_it = |known: &&Recent| known.element == element && known.axes.iter().copied().eq(axes.clone());
        if let Some(known) = recent.iter().find(is_it) {
            return known.datatype.clone();
        }
        recent.truncate(REMEMBERED - 1);
        recent.push_front(Recent { element, axes: axes.clone().collect(), datatype: build() });
        recent[0].datatype.clone()
    };
    RECENT.try_with(find).unwrap_or_else(|_| build())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use crate::{View, ViewMut};

    const LEN: usize = 40;

    #[test]
    fn an_absurd_number_of_tiles_is_refused() {
        let error = View::new(&[0u8; 4], [2, 2]).unwrap().tiles([60_000, 60_000]).err().unwrap();
        assert!(error.to_string().contains("1 to 16777216"), "{error}");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(3000) })]

        #[test]
        fn a_view_picks_what_plain_loops_do_and_writes_nothing_else(
            shape in proptest::array::uniform3(0..4usize),
            strides in proptest::array::uniform3(prop_oneof![30 => 0..16usize, 1 => Just(usize::MAX)]),
        ) {
            let [planes, rows, columns] = shape;
            let indices = (0..planes * rows * columns).map(|n| [n / columns / rows, n / columns % rows, n % columns]);
            let place = |index: [usize; 3]| {
                (0..3).map(|axis| index[axis].saturating_mul(strides[axis])).fold(0, usize::saturating_add)
            };
            let places: Vec<_> = indices.map(place).collect();
            let mut memory: Vec<_> = (0..LEN).collect();
            let picked = View::strided(&memory, shape, strides).ok().map(|view| view.to_vec());
            prop_assert_eq!(picked.as_ref(), places.iter().all(|&place| place < LEN).then_some(&places));
            if let Ok(mut view) = ViewMut::strided(&mut memory, shape, strides) {
                prop_assert_eq!(BTreeSet::from_iter(&places).len(), places.len());
                view.copy_from(&places.iter().map(|place| place + LEN).collect::<Vec<_>>()).unwrap();
                prop_assert!((0..LEN).all(|at| memory[at] == at + LEN * usize::from(places.contains(&at))));
            }
        }

        #[test]
        fn blocks_are_lent_together_exactly_when_disjoint(ends in proptest::array::uniform8(0..5usize)) {
            let range = |at: usize| ends[at].min(ends[at + 1])..ends[at].max(ends[at + 1]);
            let blocks = [[range(0), range(2)], [range(4), range(6)]];
            let in_both = |cell: usize| {
                blocks.iter().all(|[rows, columns]| rows.contains(&(cell / 4)) && columns.contains(&(cell % 4)))
            };
            let mut memory = [0u8; 16];
            let mut grid = ViewMut::new(&mut memory, [4, 4]).unwrap();
            prop_assert_eq!(grid.blocks_mut(blocks.clone()).is_err(), (0..16).any(in_both));
        }
    }
}
