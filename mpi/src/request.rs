//! Non-blocking operations that own their buffers.

use std::mem;

use crate::raw::{self, Runtime};
use crate::request_set::sealed::{self, Engine};
use crate::{
    BufferMut, Communicator, Completion, Destination, OwnedBuffer, Pending, Result, SendMode, Source, Status, TagFilter,
};

/// A send or a receive in progress, which holds its buffer until [`wait`](Self::wait) gives it back.
///
/// Dropping one never blocks. A send goes on, a receive is cancelled unless it has begun, and the buffer is freed
/// once it is no longer in use.
///
/// ```
/// # ironrail::run(|world| {
/// let receive = world.start_receive(vec![0; 3], 0, 0)?;
/// let send = world.start_send(vec![1, 2, 3], 0, 0)?;
/// let (numbers, _status) = receive.wait()?;
/// assert_eq!(numbers, send.wait()?.0);
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "dropping a request cancels a receive, and hides a send's errors"]
pub struct Request<'mpi, B: OwnedBuffer> {
    runtime: &'mpi Runtime,
    raw: raw::Request,
    /// Until it is given back.
    buffer: Option<B>,
}

impl<'mpi> Communicator<'mpi> {
    /// Starts a [`send`](Self::send).
    #[inline]
    pub fn start_send<B: OwnedBuffer>(
        &self,
        data: B,
        to: impl Into<Destination>,
        tag: u32,
    ) -> Result<Request<'mpi, B>> {
        self.start_send_with(data, to, tag, SendMode::Standard)
    }

    /// Starts a [`send_with`](Self::send_with).
    #[inline]
    pub fn start_send_with<B: OwnedBuffer>(
        &self,
        data: B,
        to: impl Into<Destination>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Request<'mpi, B>> {
        // SAFETY: the request keeps the buffer to itself until the operation is complete.
        let request = unsafe { self.raw.start_send(data.data(), to.into().0, tag.into(), mode) }?;
        Ok(Request::new(self.runtime(), request, data))
    }

    /// Starts a [`receive`](Self::receive).
    #[inline]
    pub fn start_receive<B: OwnedBuffer + BufferMut>(
        &self,
        mut buffer: B,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Request<'mpi, B>> {
        // SAFETY: the request keeps the buffer to itself until the operation is complete.
        let request = unsafe { self.raw.start_receive(buffer.data_mut(), from.into().0, tag.into().0) }?;
        Ok(Request::new(self.runtime(), request, buffer))
    }
}

impl<'mpi, B: OwnedBuffer> Request<'mpi, B> {
    #[inline]
    pub(crate) fn new(runtime: &'mpi Runtime, raw: raw::Request, buffer: B) -> Self {
        Request { runtime, raw, buffer: Some(buffer) }
    }

    /// Waits until the operation is complete, and gives back its buffer.
    #[inline]
    pub fn wait(mut self) -> Result<(B, Status)> {
        let outcome = self.runtime.wait(&mut self.raw);
        let buffer = self.buffer.take().expect("only `wait` and `drop` take the buffer");
        Ok((buffer, Status(outcome?)))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> bool {
        self.runtime.poll(|| self.raw.is_complete())
    }

    /// Asks that the operation not happen. The status from [`wait`](Self::wait) says whether it was too late.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let request = world.start_receive(vec![0u8; 8], ironrail::Any, 0)?;
    /// request.cancel();
    /// assert!(request.wait()?.1.is_cancelled());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn cancel(&self) {
        let _only_custom_requests_fail = self.runtime.cancel(&self.raw);
    }
}

impl<'mpi, B: OwnedBuffer> IntoFuture for Request<'mpi, B> {
    type Output = Result<(B, Status)>;
    type IntoFuture = Completion<'mpi, Self>;

    fn into_future(self) -> Self::IntoFuture {
        Completion::new(self.runtime, self, |it| &mut it.raw)
    }
}

impl<B: OwnedBuffer> Pending for Request<'_, B> {
    type Output = (B, Status);

    #[inline]
    fn wait(self) -> Result<Self::Output> {
        self.wait()
    }
}

impl<B: OwnedBuffer> sealed::Pending for Request<'_, B> {
    #[inline]
    fn engine(&self) -> Engine<'_> {
        Engine(self.runtime)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.raw.is_complete()
    }
}

impl<B: OwnedBuffer> Drop for Request<'_, B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            abandon(self.runtime, &mut self.raw, buffer);
        }
    }
}

/// Lets go of an operation without blocking, and of `buffer` once the operation has.
pub(crate) fn abandon(runtime: &Runtime, request: &mut raw::Request, buffer: impl Send + 'static) {
    runtime.cancel_receive(request);
    runtime.free_with(mem::replace(request, raw::Request::inactive()), buffer);
}
