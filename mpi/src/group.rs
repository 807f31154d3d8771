//! Ordered sets of processes, from which communicators are made.

use std::fmt;

use crate::{Comparison, Result, raw};

/// An ordered set of processes. Working with groups involves no communication.
///
/// ```
/// # ironrail::run(|world| {
/// let all = world.group();
/// let even = all.include((0..all.size()).step_by(2))?;
/// let odd = all.difference(&even);
/// assert_eq!(even.size() + odd.size(), all.size());
/// if let Some(comm) = world.create(&even)? {
///     assert_eq!(comm.rank(), world.rank() / 2);
/// }
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Group(pub(crate) raw::Group);

impl Group {
    /// The group with no members.
    pub fn empty() -> Group {
        Group(raw::Group::empty())
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank().map(|rank| rank as usize)
    }

    /// The rank in `other` of the process that has `rank` here, if it is a member of `other`.
    pub fn translate(&self, rank: usize, other: &Group) -> Result<Option<usize>> {
        Ok(self.0.translate(rank as i64, &other.0)?.map(|rank| rank as usize))
    }

    /// Whether the groups have the same members, and in the same order.
    pub fn compare(&self, other: &Group) -> Comparison {
        self.0.compare(&other.0)
    }

    /// This group's members, and then the rest of `other`'s.
    pub fn union(&self, other: &Group) -> Group {
        Group(self.0.union(&other.0))
    }

    /// This group's members that are also in `other`.
    pub fn intersection(&self, other: &Group) -> Group {
        Group(self.0.intersection(&other.0))
    }

    /// This group's members that are not in `other`.
    pub fn difference(&self, other: &Group) -> Group {
        Group(self.0.difference(&other.0))
    }

    /// The members with these ranks, in this order. No rank may be named twice.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Group> {
        self.0.include(ranks.into_iter().map(|rank| rank as i64)).map(Group)
    }

    /// The members with other ranks than these. No rank may be named twice.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Group> {
        self.0.exclude(ranks.into_iter().map(|rank| rank as i64)).map(Group)
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
