//! Groups.

use std::sync::LazyLock;

use ironrail::Result;
use ironrail::raw::{Comparison, Group, RankRange};

use crate::argument::{Array, Length, Out};
use crate::{Abi, Argument, Calls, Handle};

impl<A: Abi> Argument<A, Handle<A>> for &Group {
    unsafe fn convert(group: Handle<A>, name: &'static str) -> Result<Self> {
        static EMPTY: LazyLock<Group> = LazyLock::new(Group::empty);
        // SAFETY: the caller's promise.
        if group.is(A::GROUP_EMPTY) { Ok(&EMPTY) } else { unsafe { group.get(name) } }
    }
}

impl<A: Abi> Out<Handle<A>> {
    pub(super) fn set_group(&self, group: Group) -> Result<()> {
        self.set(if group.size() == 0 { Handle::new(A::GROUP_EMPTY) } else { Handle::insert(group)? });
        Ok(())
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Group_size`.
    pub fn group_size(group: &Group, size: Out<i32>) -> Result<()> {
        size.set(group.size() as i32);
        Ok(())
    }

    /// `MPI_Group_rank`.
    pub fn group_rank(group: &Group, rank: Out<i32>) -> Result<()> {
        rank.set_or_undefined::<A>(group.rank());
        Ok(())
    }

    /// `MPI_Group_compare`.
    pub fn group_compare(group1: &Group, group2: &Group, result: Out<i32>) -> Result<()> {
        result.set(comparison::<A>(group1.compare(group2)));
        Ok(())
    }

    /// `MPI_Group_translate_ranks`.
    pub fn group_translate_ranks(
        group1: &Group,
        n: Length,
        ranks1: Array<i32>,
        group2: &Group,
        ranks2: Array<i32>,
    ) -> Result<()> {
        // SAFETY: `n` is the length of both.
        let (ranks1, ranks2) = unsafe { (ranks1.cells(n.0)?, ranks2.cells(n.0)?) };
        for (from, to) in ranks1.iter().zip(ranks2) {
            to.set(match from.get() {
                rank if rank == A::PROC_NULL => rank,
                rank => group1.translate(rank.into(), group2)?.map_or(A::UNDEFINED, |rank| rank as i32),
            });
        }
        Ok(())
    }

    /// `MPI_Group_union`.
    pub fn group_union(group1: &Group, group2: &Group, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group1.union(group2))
    }

    /// `MPI_Group_intersection`.
    pub fn group_intersection(group1: &Group, group2: &Group, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group1.intersection(group2))
    }

    /// `MPI_Group_difference`.
    pub fn group_difference(group1: &Group, group2: &Group, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group1.difference(group2))
    }

    /// `MPI_Group_incl`.
    pub fn group_incl(group: &Group, n: Length, ranks: Array<i32>, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group.include(each_rank(n, &ranks)?)?)
    }

    /// `MPI_Group_excl`.
    pub fn group_excl(group: &Group, n: Length, ranks: Array<i32>, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group.exclude(each_rank(n, &ranks)?)?)
    }

    /// `MPI_Group_range_incl`.
    pub fn group_range_incl(group: &Group, n: Length, ranges: Array<[i32; 3]>, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group.include_ranges(each_range(n, &ranges)?)?)
    }

    /// `MPI_Group_range_excl`.
    pub fn group_range_excl(group: &Group, n: Length, ranges: Array<[i32; 3]>, newgroup: Out<Handle<A>>) -> Result<()> {
        newgroup.set_group(group.exclude_ranges(each_range(n, &ranges)?)?)
    }

    /// `MPI_Group_free`.
    pub fn group_free(group: Out<Handle<A>>) -> Result<()> {
        if !group.get().is(A::GROUP_EMPTY) {
            // SAFETY: the standard lets no call use a group while it is freed.
            unsafe { group.get().remove::<Group>(group.name) }?;
        }
        group.set(Handle::new(A::GROUP_NULL));
        Ok(())
    }
}

fn each_rank(n: Length, ranks: &Array<i32>) -> Result<impl Iterator<Item = i64>> {
    // SAFETY: `n` is its length.
    Ok(unsafe { ranks.cells(n.0) }?.iter().map(|rank| rank.get().into()))
}

fn each_range(n: Length, ranges: &Array<[i32; 3]>) -> Result<impl Iterator<Item = RankRange>> {
    // SAFETY: `n` is its length.
    let ranges = unsafe { ranges.cells(n.0) }?.iter().map(|range| range.get().map(i64::from));
    Ok(ranges.map(|[first, last, stride]| RankRange { first, last, stride }))
}

pub(super) fn comparison<A: Abi>(comparison: Comparison) -> i32 {
    match comparison {
        Comparison::Identical => A::IDENT,
        Comparison::Congruent => A::CONGRUENT,
        Comparison::Similar => A::SIMILAR,
        Comparison::Unequal => A::UNEQUAL,
    }
}
