//! Messages whose parts are filled, and used, one by one.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{mem, slice};

use crate::buffer::elements;
use crate::error::error;
use crate::persistent::in_use;
use crate::raw::{self, Data, Partitions, Runtime};
use crate::request::abandon;
use crate::{Communicator, Destination, Element, Result, Source, Status};

/// A partitioned request, and the vector that it cuts into `count` parts.
struct Cut<'mpi, T: Element> {
    runtime: &'mpi Runtime,
    raw: raw::Request,
    partitions: Arc<Partitions>,
    count: usize,
    /// While a run is active, it is reached only through its pointer.
    vector: Vec<T>,
}

impl<'mpi, T: Element> Cut<'mpi, T> {
    fn new(
        runtime: &'mpi Runtime,
        mut vector: Vec<T>,
        count: usize,
        make: impl FnOnce(Data<'_>) -> Result<raw::Request>,
    ) -> Result<Self> {
        if count == 0 || !vector.len().is_multiple_of(count) {
            return Err(error!(Count, "{} elements do not make {count} equal partitions", vector.len()));
        }
        let raw = make(elements(vector.as_mut_ptr(), vector.len() / count))?;
        Ok(Cut { runtime, partitions: raw.partitions()?, raw, count, vector })
    }

    fn start(&mut self) -> Result<()> {
        // SAFETY: only partitions that the operation is not using are lent out, and the vector outlasts it.
        unsafe { self.runtime.start(&mut self.raw) }
    }

    fn len(&self) -> usize {
        self.vector.len() / self.count
    }
}

impl<T: Element> Drop for Cut<'_, T> {
    fn drop(&mut self) {
        abandon(self.runtime, &mut self.raw, mem::take(&mut self.vector));
    }
}

impl<'mpi> Communicator<'mpi> {
    /// Sets up a send of `data` in so many equal `partitions`, each of which leaves as soon as it has been filled. It matches
    /// one [`partitioned_receive`](Self::partitioned_receive), for all its runs.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut send = world.partitioned_send(vec![0usize; 6], 3, 0, 0)?;
    /// let mut receive = world.partitioned_receive(vec![0usize; 6], 2, 0, 0)?;
    /// receive.start()?;
    /// send.run(|partitions| {
    ///     std::thread::scope(|threads| {
    ///         for (number, mut partition) in partitions.into_iter().enumerate() {
    ///             threads.spawn(move || partition.fill(number));
    ///         }
    ///     })
    /// })?;
    /// receive.wait()?;
    /// assert_eq!(receive.partition(1)?, Some(&[1, 2, 2][..]));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn partitioned_send<T: Element>(
        &self,
        data: Vec<T>,
        partitions: usize,
        to: impl Into<Destination>,
        tag: u32,
    ) -> Result<PartitionedSend<'mpi, T>> {
        let make = |first: Data<'_>| self.raw.partitioned_send(first, partitions as i64, to.into().0, tag.into());
        Cut::new(self.runtime(), data, partitions, make).map(PartitionedSend)
    }

    /// Sets up the receive of a [`partitioned_send`](Self::partitioned_send), which may be cut otherwise.
    pub fn partitioned_receive<T: Element>(
        &self,
        buffer: Vec<T>,
        partitions: usize,
        from: impl Into<Source>,
        tag: u32,
    ) -> Result<PartitionedReceive<'mpi, T>> {
        let make =
            |first: Data<'_>| self.raw.partitioned_receive(first, partitions as i64, from.into().0, Some(tag.into()));
        Cut::new(self.runtime(), buffer, partitions, make).map(PartitionedReceive)
    }
}

/// From [`Communicator::partitioned_send`].
#[must_use = "nothing happens until it is run"]
pub struct PartitionedSend<'mpi, T: Element>(Cut<'mpi, T>);

impl<T: Element> PartitionedSend<'_, T> {
    /// Lends the partitions to `fill`, and waits until all have been sent. Each is sent when it is dropped, or at the latest
    /// when `fill` returns.
    pub fn run<R>(&mut self, fill: impl for<'a> FnOnce(Vec<Partition<'a, T>>) -> R) -> Result<R> {
        self.0.start()?;
        let (len, first, partitions) = (self.0.len(), self.0.vector.as_mut_ptr(), &*self.0.partitions);
        let lend =
            |index| Partition { partitions, index, first: first.wrapping_add(index * len), len, loan: PhantomData };
        let value = fill((0..self.0.count).map(lend).collect());
        partitions.ready_rest()?;
        self.0.runtime.wait(&mut self.0.raw).map(|_| value)
    }
}

/// Elements of a [`PartitionedSend`], which are sent when this is dropped. Any thread may have it.
pub struct Partition<'a, T> {
    partitions: &'a Partitions,
    index: usize,
    /// Not a reference, which would still claim the memory while it is being sent.
    first: *mut T,
    len: usize,
    loan: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`.
unsafe impl<T: Send> Send for Partition<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Partition<'_, T> {}

impl<T> Deref for Partition<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: these elements are lent to this value alone, and are not sent while it lasts.
        unsafe { slice::from_raw_parts(self.first, self.len) }
    }
}

impl<T> DerefMut for Partition<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.first, self.len) }
    }
}

impl<T> Drop for Partition<'_, T> {
    /// One that a panic has left half filled is not sent.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.partitions.ready(std::iter::once(self.index as i64)).expect("a partition is lent once in a run");
        }
    }
}

/// From [`Communicator::partitioned_receive`].
#[must_use = "nothing happens until it is started"]
pub struct PartitionedReceive<'mpi, T: Element>(Cut<'mpi, T>);

impl<T: Element> PartitionedReceive<'_, T> {
    /// Starts a run. The last one must have been waited for.
    pub fn start(&mut self) -> Result<()> {
        self.0.start()
    }

    /// Makes progress, and gives a partition's elements if they have arrived. Threads may ask at the same time.
    pub fn partition(&self, index: usize) -> Result<Option<&[T]>> {
        let (len, has_arrived) = (self.0.len(), self.0.partitions.has_arrived(index as i64)?);
        // SAFETY: the index was checked, and a partition that has arrived is not written until the next start.
        Ok(has_arrived.then(|| unsafe { slice::from_raw_parts(self.0.vector.as_ptr().add(index * len), len) }))
    }

    /// Waits until all have arrived.
    pub fn wait(&mut self) -> Result<Status> {
        self.0.runtime.wait(&mut self.0.raw).map(Status)
    }

    /// All the elements, unless a run is active.
    pub fn buffer(&self) -> Result<&[T]> {
        if self.0.raw.is_active() { Err(in_use()) } else { Ok(&self.0.vector) }
    }
}
