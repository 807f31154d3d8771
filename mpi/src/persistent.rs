//! Operations that are set up once and started many times.

use std::ops::DerefMut;

use crate::error::{Error, error};
use crate::raw::{self, Runtime};
use crate::request::abandon;
use crate::request_set::sealed::{self, Engine};
use crate::{BufferMut, Communicator, Destination, OwnedBuffer, Pending, Result, SendMode, Source, Status, TagFilter};

/// A send or a receive that can be started again and again. It owns its buffer, and lends it out between runs.
/// Dropping one that is active is like dropping a [`Request`](crate::Request).
///
/// ```
/// # use ironrail::SendMode;
/// # ironrail::run(|world| {
/// let mut send = world.persistent_send(vec![0], 0, 0, SendMode::Standard)?;
/// let mut receive = world.persistent_receive(vec![0], 0, 0)?;
/// for step in 0..3 {
///     send.buffer_mut()?[0] = step;
///     receive.start()?;
///     send.start()?;
///     assert!(receive.buffer().is_err());
///     send.wait()?;
///     receive.wait()?;
///     assert_eq!(receive.buffer()?, [step]);
/// }
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "nothing happens until it is started"]
pub struct Persistent<'mpi, B: OwnedBuffer> {
    runtime: &'mpi Runtime,
    raw: raw::Request,
    /// `None` only while this is dropped.
    buffer: Option<B>,
}

impl<'mpi> Communicator<'mpi> {
    /// Sets up a [`send_with`](Self::send_with), and does not start it.
    pub fn persistent_send<B: OwnedBuffer>(
        &self,
        data: B,
        to: impl Into<Destination>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Persistent<'mpi, B>> {
        let raw = self.raw.persistent_send(data.data(), to.into().0, tag.into(), mode)?;
        Ok(Persistent { runtime: self.runtime(), raw, buffer: Some(data) })
    }

    /// Sets up a [`receive`](Self::receive), and does not start it.
    pub fn persistent_receive<B: OwnedBuffer + BufferMut>(
        &self,
        mut buffer: B,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Persistent<'mpi, B>> {
        let raw = self.raw.persistent_receive(buffer.data_mut(), from.into().0, tag.into().0)?;
        Ok(Persistent { runtime: self.runtime(), raw, buffer: Some(buffer) })
    }
}

impl<B: OwnedBuffer> Persistent<'_, B> {
    /// Starts a run. The last one must have been waited for.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        // SAFETY: the buffer is lent out only while no run is active, and only as a slice, so it cannot be replaced.
        unsafe { self.runtime.start(&mut self.raw) }
    }

    /// Waits until the run is complete. Returns at once if there is none.
    #[inline]
    pub fn wait(&mut self) -> Result<Status> {
        self.runtime.wait(&mut self.raw).map(Status)
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> bool {
        self.runtime.poll(|| self.raw.is_complete())
    }

    /// Asks that this run not happen. The status from [`wait`](Self::wait) says whether it was too late.
    pub fn cancel(&self) {
        let _only_custom_requests_fail = self.runtime.cancel(&self.raw);
    }

    /// Whether a run has been started and not waited for.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.raw.is_active()
    }

    /// The elements, unless a run is active.
    #[inline]
    pub fn buffer(&self) -> Result<&B::Target> {
        self.buffer.as_ref().filter(|_| !self.raw.is_active()).map(B::deref).ok_or_else(in_use)
    }

    /// The elements, to change them, unless a run is active.
    #[inline]
    pub fn buffer_mut(&mut self) -> Result<&mut B::Target>
    where
        B: DerefMut,
    {
        self.buffer.as_mut().filter(|_| !self.raw.is_active()).map(B::deref_mut).ok_or_else(in_use)
    }
}

#[cold]
pub(crate) fn in_use() -> Error {
    error!(Request, "the request is active, and is using its buffer; wait for it first")
}

impl<B: OwnedBuffer> Pending for &mut Persistent<'_, B> {
    type Output = Status;

    #[inline]
    fn wait(self) -> Result<Status> {
        Persistent::wait(self)
    }
}

impl<B: OwnedBuffer> sealed::Pending for &mut Persistent<'_, B> {
    #[inline]
    fn engine(&self) -> Engine<'_> {
        Engine(self.runtime)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.raw.is_complete()
    }
}

impl<B: OwnedBuffer> Drop for Persistent<'_, B> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            abandon(self.runtime, &mut self.raw, buffer);
        }
    }
}
