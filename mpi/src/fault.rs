//! Going on when ranks die, and pausing for a checkpoint.

use crate::{Communicator, Group, Result};

/// In a job that `mpiexec --survive` has started, a call that needs a dead rank fails with
/// [`ProcFailed`](crate::ErrorClass::ProcFailed). It may succeed on other ranks, so they [`agree`](Self::agree) on what to do.
///
/// ```
/// # use ironrail::op::Sum;
/// # ironrail::run(|world| {
/// let mut team = world.duplicate()?;
/// let total = loop {
///     let total = team.all_reduce_value(1, Sum);
///     match (team.agree(total.is_ok().into()), total) {
///         (Ok(1), Ok(total)) => break total,
///         _ => team = team.shrink()?,
///     }
/// };
/// assert_eq!(total, team.size());
/// # Ok(()) }).unwrap();
/// ```
impl<'mpi> Communicator<'mpi> {
    /// Makes what is pending on this communicator fail on every rank, with [`Revoked`](crate::ErrorClass::Revoked), and all
    /// later calls but those below. Any one rank may call it, in a job that survives.
    pub fn revoke(&self) -> Result<()> {
        self.raw.revoke()
    }

    /// Whether this rank has heard that it is revoked.
    pub fn is_revoked(&self) -> bool {
        self.raw.is_revoked()
    }

    /// A communicator of the survivors, in their order. They all call it.
    pub fn shrink(&self) -> Result<Communicator<'mpi>> {
        self.raw.shrink().map(Communicator::new)
    }

    /// The bits that every survivor has in `flags`. They all call it. It fails on all if one has not
    /// [acknowledged](Self::acknowledge_failed) a death.
    pub fn agree(&self, mut flags: u32) -> Result<u32> {
        self.raw.agree_on(&mut flags).map(|()| flags)
    }

    /// The ranks that are known to have died, in an order that all ranks share.
    pub fn failed(&self) -> Group {
        Group(self.raw.failed())
    }

    /// Lets receives from any source, and agreements, ignore the first `count` of [those](Self::failed). Says how many they
    /// now ignore.
    pub fn acknowledge_failed(&self, count: usize) -> usize {
        self.raw.acknowledge(count)
    }

    /// Waits until nothing is on its way, and closes the adapters and the network's sockets, so that the processes can be
    /// saved. Every rank of the job calls it, whatever the communicator. A thread that communicates meanwhile ends the job.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// world.quiesce()?;
    /// assert!(world.quiesce().is_err());
    /// world.resume()?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn quiesce(&self) -> Result<()> {
        self.runtime().quiesce()
    }

    /// Undoes [`quiesce`](Self::quiesce). If it fails it does so on every rank, and may be called again.
    pub fn resume(&self) -> Result<()> {
        self.runtime().resume()
    }
}
