//! Ordered sets of processes. Every operation takes time in proportion to the groups' sizes.

use std::sync::{Arc, OnceLock};

use ironrail_transport::{Members, PeerId, Rank};
use rustc_hash::FxHashMap;

use super::CommId;
use crate::error::{Result, error};

/// How alike two groups or two communicators are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// Groups with the same members in the same order, or one and the same communicator.
    Identical,
    /// Different communicators with the same members in the same order.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

/// The ranks `first`, `first + stride` and so on, as far as `last`.
#[derive(Clone, Copy, Debug)]
pub struct RankRange {
    /// The first rank.
    pub first: i64,
    /// The bound, which is included if a step lands on it.
    pub last: i64,
    /// The step: negative to count down, and never 0.
    pub stride: i64,
}

/// An ordered set of processes. Clones share it.
#[derive(Clone)]
pub struct Group(Arc<Shared>);

struct Shared {
    /// Those of other jobs are here by their [identities](super::dynamic), which are not the endpoint's numbers.
    members: Members,
    /// The keeper of the session that it comes from, if any.
    session: CommId,
    /// This process's place in `members`.
    rank: Option<u32>,
    /// The inverse of `members`, built when first needed.
    ranks: OnceLock<FxHashMap<PeerId, u32>>,
}

impl Group {
    /// `MPI_GROUP_EMPTY`.
    pub fn empty() -> Group {
        Group::new(Members::range(0..0), None, CommId::NONE)
    }

    pub(super) fn new(members: Members, rank: Option<u32>, session: CommId) -> Group {
        Group(Arc::new(Shared { members, session, rank, ranks: OnceLock::new() }))
    }

    fn collect(&self, peers: impl IntoIterator<Item = PeerId>, me: Option<PeerId>) -> Group {
        let members: Members = peers.into_iter().collect();
        let rank = members.iter().position(|peer| Some(peer) == me);
        Group::new(members, rank.map(|rank| rank as u32), self.session())
    }

    /// The number of members.
    pub fn size(&self) -> u32 {
        self.0.members.len() as u32
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<u32> {
        self.0.rank
    }

    /// The rank in `other` of the process that has `rank` here, if it is a member of `other`.
    pub fn translate(&self, rank: i64, other: &Group) -> Result<Option<u32>> {
        Ok(other.rank_of(self.member(rank)?))
    }

    /// Never [`Comparison::Congruent`].
    pub fn compare(&self, other: &Group) -> Comparison {
        if self.size() != other.size() {
            Comparison::Unequal
        } else if self.peers().eq(other.peers()) {
            Comparison::Identical
        } else if self.peers().all(|peer| other.contains(peer)) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// This group's members, and then the rest of `other`'s.
    pub fn union(&self, other: &Group) -> Group {
        let rest = other.peers().filter(|&peer| !self.contains(peer));
        let heir = if self.size() == 0 { other } else { self };
        heir.collect(self.peers().chain(rest), self.me().or(other.me()))
    }

    /// This group's members that are also in `other`.
    pub fn intersection(&self, other: &Group) -> Group {
        self.collect(self.peers().filter(|&peer| other.contains(peer)), self.me())
    }

    /// This group's members that are not in `other`.
    pub fn difference(&self, other: &Group) -> Group {
        self.collect(self.peers().filter(|&peer| !other.contains(peer)), self.me())
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Group> {
        Ok(self.collect(self.choose(ranks)?.0, self.me()))
    }

    /// The members with other ranks than these.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Group> {
        let (_, is_chosen) = self.choose(ranks)?;
        let rest = self.peers().zip(is_chosen).filter_map(|(peer, is_chosen)| (!is_chosen).then_some(peer));
        Ok(self.collect(rest, self.me()))
    }

    /// [`include`](Self::include), with the ranks given as ranges.
    pub fn include_ranges(&self, ranges: impl IntoIterator<Item = RankRange>) -> Result<Group> {
        self.include(expand(ranges)?)
    }

    /// [`exclude`](Self::exclude), with the ranks given as ranges.
    pub fn exclude_ranges(&self, ranges: impl IntoIterator<Item = RankRange>) -> Result<Group> {
        self.exclude(expand(ranges)?)
    }

    pub(super) fn session(&self) -> CommId {
        self.0.session
    }

    pub(super) fn peers(&self) -> impl Iterator<Item = PeerId> + Clone {
        self.0.members.iter()
    }

    pub(super) fn rank_of(&self, peer: PeerId) -> Option<u32> {
        self.0.ranks.get_or_init(|| self.peers().zip(0..).collect()).get(&peer).copied()
    }

    fn contains(&self, peer: PeerId) -> bool {
        self.rank_of(peer).is_some()
    }

    fn me(&self) -> Option<PeerId> {
        self.0.members.get(Rank(self.0.rank?))
    }

    pub(super) fn member(&self, rank: i64) -> Result<PeerId> {
        let member = u32::try_from(rank).ok().and_then(|rank| self.0.members.get(Rank(rank)));
        member.ok_or_else(|| error!(Rank, "there is no rank {rank} in a group of {}; ranks start at 0", self.size()))
    }

    /// The members named, in order, and for each rank whether it was named. A list of any length stops at its first
    /// bad or repeated rank, so no later than one past the group's size.
    fn choose(&self, ranks: impl IntoIterator<Item = i64>) -> Result<(Vec<PeerId>, Vec<bool>)> {
        let mut chosen = Vec::new();
        let mut is_chosen = vec![false; self.size() as usize];
        for rank in ranks {
            chosen.push(self.member(rank)?);
            if std::mem::replace(&mut is_chosen[rank as usize], true) {
                return Err(error!(Rank, "rank {rank} is named twice; the ranks must be distinct"));
            }
        }
        Ok((chosen, is_chosen))
    }
}

fn expand(ranges: impl IntoIterator<Item = RankRange>) -> Result<impl Iterator<Item = i64>> {
    let ranges: Vec<_> = ranges.into_iter().collect();
    for &RankRange { first, last, stride } in &ranges {
        if stride == 0 || (stride > 0 && first > last) || (stride < 0 && first < last) {
            return Err(error!(Arg, "a stride of {stride} does not lead from rank {first} to rank {last}"));
        }
    }
    Ok(ranges.into_iter().flat_map(|RankRange { first, last, stride }| {
        std::iter::successors(Some(first), move |rank| rank.checked_add(stride))
            .take_while(move |&rank| if stride > 0 { rank <= last } else { rank >= last })
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::ErrorClass;

    const ME: u32 = 3;

    fn group(peers: &[u32]) -> Group {
        Group::empty().collect(peers.iter().copied().map(PeerId), Some(PeerId(ME)))
    }

    #[track_caller]
    fn check(group: Group, expected: Vec<u32>) {
        assert_eq!(group.peers().map(|peer| peer.0).collect::<Vec<_>>(), expected);
        assert_eq!(group.rank(), expected.iter().position(|&peer| peer == ME).map(|rank| rank as u32));
    }

    fn peers() -> impl Strategy<Value = Vec<u32>> {
        proptest::sample::subsequence((0..6).collect::<Vec<u32>>(), 0..=6).prop_shuffle()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn set_operations_agree_with_lists(a in peers(), b in peers()) {
            let only = |a: &[u32], b: &[u32]| a.iter().copied().filter(|peer| !b.contains(peer)).collect::<Vec<_>>();
            check(group(&a).union(&group(&b)), [a.clone(), only(&b, &a)].concat());
            check(group(&a).difference(&group(&b)), only(&a, &b));
            check(group(&a).intersection(&group(&b)), only(&a, &only(&a, &b)));
            let expected = match (a == b, only(&a, &b).is_empty() && only(&b, &a).is_empty()) {
                (true, _) => Comparison::Identical,
                (false, true) => Comparison::Similar,
                (false, false) => Comparison::Unequal,
            };
            prop_assert_eq!(group(&a).compare(&group(&b)), expected);
            for (rank, peer) in (0..).zip(&a) {
                let there = b.iter().position(|other| other == peer).map(|rank| rank as u32);
                prop_assert_eq!(group(&a).translate(rank, &group(&b)).unwrap(), there);
            }
        }

        #[test]
        fn ranges_follow_the_standards_formula(first in 0..6i64, last in 0..6i64, step in 1..7i64) {
            let all = [5, 3, 1, 0, 2, 4];
            let stride = if last < first { -step } else { step };
            let named: Vec<_> = (0..=(last - first) / stride).map(|k| all[(first + k * stride) as usize]).collect();
            let range = [RankRange { first, last, stride }];
            let rest = all.into_iter().filter(|peer| !named.contains(peer)).collect();
            check(group(&all).exclude_ranges(range).unwrap(), rest);
            check(group(&all).include_ranges(range).unwrap(), named);
        }
    }

    #[test]
    fn bad_ranks_are_refused_at_once() {
        let three = group(&[0, 1, 2]);
        let class = |result: Result<Group>| result.err().map(|error| error.class());
        let range = |first, last, stride| three.include_ranges([RankRange { first, last, stride }]);
        assert_eq!(class(three.include([3])), Some(ErrorClass::Rank));
        assert_eq!(class(three.exclude([-1])), Some(ErrorClass::Rank));
        assert_eq!(class(three.include(std::iter::repeat(1))), Some(ErrorClass::Rank));
        assert_eq!(class(range(0, i64::MAX, 1)), Some(ErrorClass::Rank));
        assert_eq!(class(range(0, 2, 0)), Some(ErrorClass::Arg));
        assert_eq!(class(range(2, 0, 1)), Some(ErrorClass::Arg));
        check(range(1, i64::MAX, i64::MAX).unwrap(), vec![1]);
    }
}
