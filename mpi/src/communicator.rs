//! Communicators: what they are, and how one is made from another.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, mem};

use crate::raw::{self, Runtime, SplitType};
use crate::request_set::sealed::{self, Engine};
use crate::{Comparison, Completion, Group, Info, Pending, Result};

/// A set of ranks, and a space of their own in which they exchange messages.
///
/// `'mpi` is the call of [`run`](crate::run) that it came from. Dropping it frees it, involves no other rank, and does
/// not disturb operations that have started.
///
/// Threads may share one. All ranks must call its collective operations in the same order, so threads that run
/// collectives at the same time each need a [`duplicate`](Self::duplicate).
///
/// ```
/// # ironrail::run(|world| {
/// std::thread::scope(|threads| {
///     threads.spawn(|| world.send("hello", world.rank(), 0).unwrap());
///     let (text, _) = world.receive_vec::<u8>(world.rank(), 0).unwrap();
///     assert_eq!(text, b"hello");
/// });
/// # Ok(()) }).unwrap();
/// ```
pub struct Communicator<'mpi> {
    pub(crate) raw: Arc<raw::Comm>,
    mpi: PhantomData<&'mpi Runtime>,
}

impl<'mpi> Communicator<'mpi> {
    /// The runtime must not end during `'mpi`.
    pub(crate) fn new(raw: Arc<raw::Comm>) -> Self {
        Communicator { raw, mpi: PhantomData }
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &'mpi Runtime {
        self.raw.runtime()
    }

    /// This process's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank() as usize
    }

    /// The number of ranks, in this process's own group if there are [two](Self::connect).
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size() as usize
    }

    /// The processes, in rank order.
    pub fn group(&self) -> Group {
        Group(self.raw.group())
    }

    /// Whether the two are one communicator, or else have the same members, and in the same order.
    pub fn compare(&self, other: &Communicator<'_>) -> Comparison {
        self.raw.compare(&other.raw)
    }

    /// The name that error messages use. That of a new communicator is empty.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.raw.name()).into_owned()
    }

    /// Names the communicator on this rank. At most 127 bytes are kept.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let solver = world.duplicate()?;
    /// solver.set_name("solver");
    /// assert!(solver.send(&0, 99, 0).unwrap_err().message().contains("solver"));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn set_name(&self, name: &str) {
        self.raw.set_name(&name.as_bytes()[..name.floor_char_boundary(raw::MAX_NAME_LEN)]);
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        Info(self.raw.info())
    }

    /// Changes the hints that `info` names. Unknown ones are ignored.
    pub fn set_info(&self, info: &Info) {
        self.raw.set_info(&info.0);
    }

    /// This process's counters for all communicators, under the names that `IRONRAIL_STATS=1` prints.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        self.runtime().counters()
    }

    /// Ends the whole job. `message` is printed, and `code` becomes the exit code.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        self.runtime().abort(code, message)
    }

    /// The communicator of this process alone (`MPI_COMM_SELF`).
    pub fn alone(&self) -> Communicator<'mpi> {
        Communicator::new(self.runtime().alone().clone())
    }

    /// A communicator with the same ranks, whose messages never mix with this one's. Collective.
    pub fn duplicate(&self) -> Result<Communicator<'mpi>> {
        self.raw.duplicate(None).map(Communicator::new)
    }

    /// [`duplicate`](Self::duplicate), with hints.
    pub fn duplicate_with(&self, info: &Info) -> Result<Communicator<'mpi>> {
        self.raw.duplicate(Some(&info.0)).map(Communicator::new)
    }

    /// Starts a [`duplicate`](Self::duplicate), and does not wait for the other ranks.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let pending = world.start_duplicate()?;
    /// world.barrier()?;
    /// assert_eq!(pending.wait()?.size(), world.size());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_duplicate(&self) -> Result<DuplicateRequest<'mpi>> {
        // SAFETY: only a successful wait hands out the communicator.
        let (comm, request) = unsafe { self.raw.start_duplicate(None) }?;
        Ok(DuplicateRequest { comm: Communicator::new(comm), request })
    }

    /// A communicator of the ranks that give the same `color`, ordered by `key` and then by rank here. Collective.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let row = world.split(world.rank() / 4, world.rank())?;
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn split(&self, color: usize, key: usize) -> Result<Communicator<'mpi>> {
        Ok(self.split_optional(Some(color), key)?.expect("a rank with a color gets a communicator"))
    }

    /// [`split`](Self::split), where a rank may give no color and get no communicator.
    pub fn split_optional(&self, color: Option<usize>, key: usize) -> Result<Option<Communicator<'mpi>>> {
        Ok(self.raw.split(color.map(|color| color as i64), signed_key(key))?.map(Communicator::new))
    }

    /// A communicator of the ranks on this host, ordered by `key` and then by rank here. Collective.
    pub fn split_by_host(&self, key: usize) -> Result<Communicator<'mpi>> {
        let part = self.raw.split_type(Some(SplitType::Shared), signed_key(key), None)?;
        Ok(Communicator::new(part.expect("every rank has a host")))
    }

    /// A communicator of `group`, if this rank is in it. Collective: the ranks' groups must be equal or disjoint.
    pub fn create(&self, group: &Group) -> Result<Option<Communicator<'mpi>>> {
        Ok(self.raw.create(&group.0)?.map(Communicator::new))
    }

    /// [`create`](Self::create), which only the members of `group` need call. Threads that do so at the same time
    /// give different tags.
    pub fn create_group(&self, group: &Group, tag: u32) -> Result<Option<Communicator<'mpi>>> {
        Ok(self.raw.create_group(&group.0, tag.into())?.map(Communicator::new))
    }
}

/// Keeps the order of keys that are too large for an `i64`.
fn signed_key(key: usize) -> i64 {
    i64::MIN.wrapping_add_unsigned(key as u64)
}

impl fmt::Debug for Communicator<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("name", &self.name())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish()
    }
}

/// A communicator that [`Communicator::start_duplicate`] is making.
#[must_use = "the communicator comes from `wait`"]
pub struct DuplicateRequest<'mpi> {
    comm: Communicator<'mpi>,
    request: raw::Request,
}

impl<'mpi> DuplicateRequest<'mpi> {
    /// Waits until the communicator is ready.
    pub fn wait(mut self) -> Result<Communicator<'mpi>> {
        self.comm.runtime().wait(&mut self.request)?;
        Ok(Communicator::new(self.comm.raw.clone()))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.comm.runtime().poll(|| self.request.is_complete())
    }
}

impl<'mpi> IntoFuture for DuplicateRequest<'mpi> {
    type Output = Result<Communicator<'mpi>>;
    type IntoFuture = Completion<'mpi, Self>;

    fn into_future(self) -> Self::IntoFuture {
        Completion::new(self.comm.runtime(), self, |it| &mut it.request)
    }
}

impl<'mpi> Pending for DuplicateRequest<'mpi> {
    type Output = Communicator<'mpi>;

    fn wait(self) -> Result<Self::Output> {
        self.wait()
    }
}

impl sealed::Pending for DuplicateRequest<'_> {
    fn engine(&self) -> Engine<'_> {
        Engine(self.comm.runtime())
    }

    fn is_complete(&self) -> bool {
        self.request.is_complete()
    }
}

impl Drop for DuplicateRequest<'_> {
    fn drop(&mut self) {
        self.comm.runtime().free(mem::replace(&mut self.request, raw::Request::inactive()));
    }
}
