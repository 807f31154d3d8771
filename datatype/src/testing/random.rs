//! The random choice of constructors.

use fastrand::Rng;

use super::model::Model;
use crate::{Distribution, Order, Primitive, Slice, Spread};

/// A wild type with more entries, or a longer extent, is not nested further.
const LARGE: usize = 300;

fn primitive(rng: &mut Rng) -> Primitive {
    use Primitive::*;
    let choices: &[Primitive] = if rng.bool() { &[Byte, I16, I32, F64, ShortInt] } else { Primitive::ALL };
    choices[rng.usize(..choices.len())]
}

fn order(rng: &mut Rng) -> Order {
    if rng.bool() { Order::C } else { Order::Fortran }
}

/// Any type of at most `depth` constructors. Distances are often such that blocks touch or are evenly spaced.
pub(super) fn wild(rng: &mut Rng, depth: u32) -> Model {
    if depth == 0 {
        return Model::primitive(primitive(rng));
    }
    let old = wild(rng, depth - 1);
    let extent = old.extent();
    if old.entries.len() > LARGE || extent.unsigned_abs() > 16 * LARGE {
        return old;
    }
    let number = |rng: &mut Rng| match rng.u8(..20) {
        0 => 0,
        1..4 => rng.usize(5..16),
        _ => rng.usize(1..4),
    };
    let bytes = |rng: &mut Rng| if rng.bool() { rng.isize(-4..8) * extent } else { rng.isize(-50..100) };
    let (count, length) = (number(rng), number(rng));
    match rng.u8(..10) {
        0 => old.contiguous(count),
        1 => old.vector(count, length, rng.isize(-4..8)),
        2 => old.hvector(count, length, bytes(rng)),
        3 => old.indexed((0..count).map(|_| (number(rng), rng.isize(-9..9))).collect()),
        4 => {
            let stride = bytes(rng);
            let mut block = |i| (length, if rng.u8(..6) == 0 { bytes(rng) } else { i * stride });
            old.hindexed((0..count as isize).map(&mut block).collect())
        }
        5 => old.resized(bytes(rng), bytes(rng)),
        6 => {
            let dimensions = rng.usize(1..4);
            let slice = |_| {
                let (subsize, start) = (number(rng).min(4), rng.usize(..2));
                Slice { size: (start + subsize + rng.usize(..2)).max(1), subsize, start }
            };
            old.subarray(&(0..dimensions).map(slice).collect::<Vec<_>>(), order(rng))
        }
        7 => {
            let dimensions: Vec<_> = (0..rng.usize(1..4)).map(|outer| spread(rng, 12 >> outer)).collect();
            let rank = rng.usize(..dimensions.iter().map(|spread| spread.processes).product::<usize>());
            old.darray(rank, &dimensions, order(rng))
        }
        _ => {
            let mut end = 0;
            let field = |_| {
                let field = if rng.u8(..3) == 0 { old.clone() } else { wild(rng, depth / 2) };
                let (length, at) = (number(rng).min(5), if rng.bool() { end } else { bytes(rng) });
                end = at + length as isize * field.extent();
                (length, at, field)
            };
            Model::structure(&(0..count.min(5)).map(field).collect::<Vec<_>>())
        }
    }
}

fn spread(rng: &mut Rng, most: usize) -> Spread {
    let (size, processes) = (rng.usize(1..=most), rng.usize(1..4));
    let argument = rng.bool().then(|| rng.usize(1..4));
    match rng.u8(..5) {
        0 => Spread { size, processes: 1, distribution: Distribution::None },
        1 | 2 => {
            let distribution = Distribution::Block(argument.map(|more| size.div_ceil(processes) + more - 1));
            Spread { size, processes, distribution }
        }
        _ => Spread { size, processes, distribution: Distribution::Cyclic(argument) },
    }
}

/// The period of a signature.
pub(super) fn members(rng: &mut Rng) -> Vec<Primitive> {
    let count = if rng.u8(..4) == 0 { rng.usize(2..5) } else { 1 };
    (0..count).map(|_| primitive(rng)).collect()
}

/// Small numbers whose product is more than half of `about`, and no more than it unless it is 0.
pub(super) fn factors(rng: &mut Rng, mut about: usize) -> Vec<usize> {
    let mut factors = Vec::new();
    let (whole, mut product) = (about, 1);
    while about > 1 {
        let factor = [2, 2, 2, 3, 3, 5, 7][rng.usize(..7)].min(about);
        factors.push(factor);
        product *= factor;
        about = whole / product;
    }
    factors
}

/// A type and a count that hold the `members` as many times as the `factors` multiply to. The data of the type, as of
/// each that it is made of, lies within its bounds, so nothing overlaps.
pub(super) fn tame(rng: &mut Rng, members: &[Primitive], mut factors: Vec<usize>) -> (Model, usize) {
    let mut end = 0;
    let gaps = rng.bool();
    let mut field = |&member: &Primitive| {
        let at = end + if gaps { rng.isize(0..9) } else { 0 };
        end = at + member.extent() as isize;
        (1, at, Model::primitive(member))
    };
    let mut model = match members {
        &[member] => Model::primitive(member),
        _ => Model::structure(&members.iter().map(&mut field).collect::<Vec<_>>()),
    };
    rng.shuffle(&mut factors);
    for _ in 0..rng.usize(1..4) {
        let mut take = || factors.split_off(rng.usize(..=factors.len())).into_iter().product();
        let (length, count) = (take(), take());
        model = spaced(rng, &model, count, length);
    }
    (model, factors.into_iter().product())
}

/// `count × length` elements of `old`, in blocks of about `length`.
fn spaced(rng: &mut Rng, old: &Model, count: usize, length: usize) -> Model {
    let (gap, extent) = (if rng.bool() { length } else { rng.usize(..3) }, old.extent());
    let stride = (length + gap) as isize * if rng.u8(..4) == 0 { -1 } else { 1 };
    match rng.u8(..8) {
        0 => old.vector(count, length, stride),
        1 => old.hvector(count, length, stride * extent + stride.signum() * rng.isize(0..9)),
        2 => {
            let (block, before) = (old.contiguous(length), rng.isize(0..9));
            block.resized(block.bounds().start - before, block.extent() + before + rng.isize(0..9)).contiguous(count)
        }
        3 => {
            let row = Slice { size: length + gap, subsize: length, start: rng.usize(..=gap) };
            zeroed(old).subarray(&[Slice { size: count + 1, subsize: count, start: rng.usize(..2) }, row], Order::C)
        }
        4 => {
            let distribution = Distribution::Cyclic(Some(length));
            let dimension = Spread { size: 2 * count * length, processes: 2, distribution };
            zeroed(old).darray(rng.usize(..2), &[dimension], order(rng))
        }
        5 => old.indexed(uneven(rng, count * length, length)),
        6 => old.hindexed((0..count as isize).map(|i| (length, i * stride * extent - 24)).collect()),
        _ => {
            // Two vectors, the second before the first in memory.
            let [first, second] = [count / 2, count - count / 2].map(|count| old.vector(count, length, stride.abs()));
            let below = first.bounds().start - second.bounds().end - rng.isize(0..9);
            Model::structure(&[(1, 0, first), (1, below, second)])
        }
    }
}

/// The same, moved so that its lower bound is 0, as the bounds of an array assume.
fn zeroed(old: &Model) -> Model {
    old.hindexed(vec![(1, -old.bounds().start)])
}

/// Blocks of `total` elements in all, some empty and some touching, and perhaps out of order.
fn uneven(rng: &mut Rng, mut total: usize, mean: usize) -> Vec<(usize, isize)> {
    let (mut blocks, mut at) = (Vec::new(), rng.isize(-9..9));
    while total > 0 {
        let length = rng.usize(..=2 * mean).min(total);
        blocks.push((length, at));
        (total, at) = (total - length, at + (length + rng.usize(..3)) as isize);
    }
    if rng.bool() {
        rng.shuffle(&mut blocks);
    }
    blocks
}
