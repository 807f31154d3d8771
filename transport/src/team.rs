//! Who talks to whom: peers, teams, and the envelopes that messages are matched by.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::matching::{Envelope, Selector};
use crate::secret::Secret;

/// A process, by its place in this endpoint's table of peers. The job's ranks come first, in order, and then the
/// members of each [annex](crate::Annex).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u32);

/// A position in a [`Team`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// A message's label. No value is reserved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u32);

impl PeerId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0)
    }
}

/// Keeps one team's messages from every other's.
///
/// From the top, it holds the rank that made it (24 bits), a zero, that rank's counter (37 bits) and the [`Lane`]. So
/// making one needs no agreement, and none is ever used twice. Ranks of different jobs have the same numbers, so a process
/// that knows other jobs puts a one in place of the zero, and chance in place of the rank and the counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(pub u64);

impl ContextId {
    /// Stands in until [`Team::set_context`] is called.
    pub const UNSET: Self = Self(0);
    pub(crate) const WORLD: Self = Self(4);
    pub(crate) const ALONE: Self = Self(8);
    /// The first value of each peer's counter, past the contexts above.
    pub(crate) const FIRST_SERIAL: u64 = 3;
    pub(crate) const MAX_PEERS: u32 = 1 << 24;

    pub(crate) fn new(leader: PeerId, serial: u64) -> Self {
        Self(u64::from(leader.0) << 40 | serial << 2)
    }

    /// The space in which a lane's messages match.
    #[inline]
    pub(crate) fn space(self, lane: Lane) -> Self {
        Self(self.0 | lane as u64)
    }

    /// The context that a space is of.
    pub(crate) fn without_lane(self) -> Self {
        Self(self.0 & !3)
    }

    /// One that no job makes by counting. Two are the same with a chance of one in 2^61.
    pub fn random() -> Self {
        Self::from_hash(Secret::random().word())
    }

    /// The same, where several processes must come to one by themselves.
    pub fn from_hash(hash: u64) -> Self {
        Self((hash | 1 << 39) & !3)
    }
}

/// Each context has four spaces in which messages match, so that a wildcard never takes a collective's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The program's own messages.
    PointToPoint = 0,
    /// The messages that collectives are made of.
    Collective = 1,
    /// Those that pair partitioned sends with their receives.
    Partitioned = 2,
    /// Those that give a context to a team which is made from a group alone.
    Founding = 3,
}

/// An ordered list of peers, cheap to clone. A run of consecutive peers takes no memory.
#[derive(Clone, Debug)]
pub struct Members {
    len: u32,
    first: u32,
    /// `None` where the peers count up from `first`.
    list: Option<Arc<[PeerId]>>,
}

impl Members {
    /// The peers numbered `range`.
    pub fn range(range: Range<u32>) -> Self {
        Self { len: range.end.saturating_sub(range.start), first: range.start, list: None }
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The peer at `rank`.
    #[inline]
    pub fn get(&self, rank: Rank) -> Option<PeerId> {
        match &self.list {
            None => (rank.0 < self.len).then(|| PeerId(self.first + rank.0)),
            Some(list) => list.get(rank.0 as usize).copied(),
        }
    }

    /// The peers, in rank order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = PeerId> + DoubleEndedIterator + Clone + '_ {
        (0..self.len).map(|rank| self.list.as_ref().map_or(PeerId(self.first + rank), |list| list[rank as usize]))
    }
}

impl FromIterator<PeerId> for Members {
    fn from_iter<I: IntoIterator<Item = PeerId>>(peers: I) -> Self {
        let list: Arc<[PeerId]> = peers.into_iter().collect();
        let consecutive = list.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0);
        let first = list.first().filter(|_| consecutive).map_or(0, |peer| peer.0);
        Self { len: list.len() as u32, first, list: (!consecutive).then_some(list) }
    }
}

/// A list of peers with a context of its own, as seen by one process.
#[derive(Debug)]
pub struct Team {
    members: Members,
    rank: Rank,
    context: AtomicU64,
}

impl Team {
    /// A team whose messages go to `members`, and say that they come from `rank`.
    pub fn new(members: Members, rank: Rank, context: ContextId) -> Self {
        Self { members, rank, context: AtomicU64::new(context.0) }
    }

    /// Gives a team its context, where the team had to exist before its leader's word arrived.
    pub fn set_context(&self, context: ContextId) {
        self.context.store(context.0, Relaxed);
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> u32 {
        self.members.len
    }

    /// The members, in rank order.
    #[inline]
    pub fn members(&self) -> &Members {
        &self.members
    }

    /// The context.
    #[inline]
    pub fn context(&self) -> ContextId {
        ContextId(self.context.load(Relaxed))
    }

    /// Addresses a message. `None` if the team has no such rank.
    #[inline]
    pub fn route(&self, lane: Lane, to: Rank, tag: Tag) -> Option<Route> {
        Some(Route { peer: self.members.get(to)?, envelope: Envelope::new(self.space(lane), self.rank, tag) })
    }

    /// Describes the messages that a receive accepts, with `None` for a wildcard. `None` if the team has no such rank.
    #[inline]
    pub fn pattern(&self, lane: Lane, from: Option<Rank>, tag: Option<Tag>) -> Option<Pattern> {
        let peer = match from {
            Some(rank) => Some(self.members.get(rank)?),
            None => None,
        };
        Some(Pattern { peer, selector: Selector::new(self.space(lane), from, tag) })
    }

    #[inline]
    fn space(&self, lane: Lane) -> ContextId {
        self.context().space(lane)
    }
}

impl Clone for Team {
    fn clone(&self) -> Self {
        Self::new(self.members.clone(), self.rank, self.context())
    }
}

/// Where a message goes, and what it will be matched by.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub(crate) peer: PeerId,
    pub(crate) envelope: Envelope,
}

impl Route {
    /// Whom it leads to.
    #[inline]
    pub fn peer(&self) -> PeerId {
        self.peer
    }
}

/// Which messages a receive or a probe accepts.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// The one peer that can satisfy it, if there is only one.
    pub(crate) peer: Option<PeerId>,
    pub(crate) selector: Selector,
}

impl Pattern {
    /// Whether it accepts any source.
    #[inline]
    pub fn is_wild(&self) -> bool {
        self.peer.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_order_in_either_form() {
        for ids in [vec![], vec![5], vec![3, 4, 5], vec![4, 3, 9]] {
            let members: Members = ids.iter().copied().map(PeerId).collect();
            assert_eq!(members.iter().map(|peer| peer.0).collect::<Vec<_>>(), ids);
            assert_eq!(members.list.is_some(), ids == [4, 3, 9]);
            for rank in 0..5 {
                assert_eq!(members.get(Rank(rank)).map(|peer| peer.0), ids.get(rank as usize).copied());
            }
        }
    }
}
