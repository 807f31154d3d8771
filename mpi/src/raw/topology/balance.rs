//! Choosing the sides of a grid.

use crate::error::{Result, error};

/// `MPI_Dims_create`: replaces each 0 in `sides` so that their product is `nodes`. Those lengths fall, and the longest and
/// the shortest differ as little as they can. Of lists that are equal in that, the one whose short sides are longest wins.
pub fn balance(nodes: i64, sides: &mut [i64]) -> Result<()> {
    let Ok(all @ 1..) = u32::try_from(nodes) else {
        return Err(error!(Dims, "a grid cannot have {nodes} nodes; give from 1 to {}", u32::MAX));
    };
    if let Some((axis, side)) = sides.iter().enumerate().find(|&(_, &side)| side < 0) {
        return Err(error!(Dims, "dimension {axis} has length {side}; give a length, or 0 to have one chosen"));
    }
    let fixed = sides.iter().filter(|&&side| side > 0).fold(1, |product: i64, &side| product.saturating_mul(side));
    let free = sides.iter().filter(|&&side| side == 0).count();
    if nodes % fixed != 0 || free == 0 && nodes != fixed {
        return Err(error!(Dims, "the given dimensions multiply to {fixed}, and cannot make a grid of {nodes} nodes"));
    }
    let rest = all / fixed as u32;
    let mut divisors: Vec<_> =
        (1..=rest.isqrt()).filter(|&low| rest.is_multiple_of(low)).flat_map(|low| [low, rest / low]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { divisors, count: free.min(prime_factors(rest).len()), chosen: Vec::new(), best: None };
    search.extend(rest);
    let lengths = search.best.into_iter().flatten().chain(std::iter::repeat(1));
    sides.iter_mut().filter(|side| **side == 0).zip(lengths).for_each(|(side, length)| *side = length.into());
    Ok(())
}

/// Goes through the falling lists of `count` factors, those that start low first.
struct Search {
    divisors: Vec<u32>,
    count: usize,
    chosen: Vec<u32>,
    best: Option<Vec<u32>>,
}

impl Search {
    fn extend(&mut self, rest: u32) {
        let spread = |first: Option<&u32>, last: u32| first.map_or(0, |first| first - last);
        let to_beat =
            |best: &Option<Vec<u32>>| best.as_ref().map_or(u32::MAX, |it| spread(it.first(), *it.last().unwrap_or(&0)));
        let left = (self.count - self.chosen.len()) as u32;
        if left == 0 {
            let is_better = |best: &Vec<u32>| {
                spread(self.chosen.first(), self.chosen.last().copied().unwrap_or(0)) < to_beat(&self.best)
                    || self.chosen.iter().rev().gt(best.iter().rev())
            };
            if self.best.as_ref().is_none_or(is_better) {
                self.best = Some(self.chosen.clone());
            }
            return;
        }
        for at in 0..self.divisors.len() {
            let factor = self.divisors[at];
            if self.chosen.last().is_some_and(|&last| factor > last) {
                break;
            }
            let can_finish = rest.is_multiple_of(factor) && u64::from(factor).saturating_pow(left) >= rest.into();
            if can_finish && spread(self.chosen.first(), factor) <= to_beat(&self.best) {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }
}

/// In rising order, each as often as it divides.
pub(super) fn prime_factors(mut number: u32) -> Vec<u32> {
    let mut primes = Vec::new();
    for candidate in 2..=number.isqrt() {
        while number.is_multiple_of(candidate) {
            primes.push(candidate);
            number /= candidate;
        }
    }
    primes.extend((number > 1).then_some(number));
    primes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced(nodes: i64, sides: &[i64]) -> Vec<i64> {
        let mut sides = sides.to_vec();
        balance(nodes, &mut sides).unwrap();
        sides
    }

    #[test]
    fn three_sides_are_as_even_as_any() {
        for nodes in 1..=400 {
            let all = (1..=nodes).flat_map(|a| (1..=a).map(move |b| [a, b, nodes / a / b]));
            let best = all.filter(|&[a, b, c]| a * b * c == nodes && c <= b).min_by_key(|&[a, b, c]| (a - c, -c, -b));
            assert_eq!(balanced(nodes, &[0; 3]), best.unwrap(), "{nodes}");
        }
    }

    #[test]
    fn given_sides_stay_and_hard_numbers_are_quick() {
        assert_eq!(balanced(6, &[0, 3, 0]), [2, 3, 1]);
        assert_eq!(balanced(1, &[]), []);
        assert_eq!(balanced(5040, &[0; 3]), [21, 16, 15]);
        assert_eq!(balanced(2_147_483_647, &[0, 0]), [2_147_483_647, 1]);
        assert_eq!(balanced(2_095_133_040, &[0; 8]).iter().product::<i64>(), 2_095_133_040);
        assert!(balance(7, &mut [0, 3]).is_err() && balance(6, &mut [3]).is_err() && balance(0, &mut [0]).is_err());
    }
}
