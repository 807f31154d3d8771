//! Communicators between two groups.

use crate::{Communicator, Group, Result};

/// Intercommunicators. One has a local and a remote group, and the ranks in its messages are the other group's. A collective
/// passes data from each group to the other: buffers have a part for each remote rank, a reduction gives the other group's
/// result, and the root's group names it as [`Root::Here`](crate::Root::Here) or [`Root::Beside`](crate::Root::Beside).
/// There are no scans, in-place forms, windows or topologies.
impl<'mpi> Communicator<'mpi> {
    /// Joins this communicator's ranks with those of another that has none in common with it. Collective over both.
    ///
    /// Each names one of its own ranks as `leader`. The leaders reach each other through `bridge`, in which the other is rank
    /// `remote_leader`, and give the same `tag`.
    ///
    /// ```no_run
    /// # ironrail::run(|world| {
    /// let parity = world.rank() % 2;
    /// let others = world.split(parity, 0)?.connect(0, world, 1 - parity, 0)?;
    /// assert_eq!(others.all_reduce_value(1, ironrail::op::Sum)?, others.remote_size().unwrap());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn connect(&self, leader: usize, bridge: &Communicator<'_>, remote_leader: usize, tag: u32) -> Result<Self> {
        self.raw.connect(leader as i64, Ok(&bridge.raw), remote_leader as i64, tag.into()).map(Communicator::new)
    }

    /// The number of ranks in the other group, if there is one.
    pub fn remote_size(&self) -> Option<usize> {
        self.raw.is_inter().then(|| self.raw.partners() as usize)
    }

    /// The other group, if there is one.
    pub fn remote_group(&self) -> Option<Group> {
        self.raw.remote_group().ok().map(Group)
    }

    /// A communicator of both groups as one. That which says `comes_last` does, if only one says so. Collective.
    pub fn merge(&self, comes_last: bool) -> Result<Self> {
        self.raw.merge(comes_last).map(Communicator::new)
    }
}
