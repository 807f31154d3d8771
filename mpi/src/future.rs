//! Awaiting requests.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::raw::{self, Runtime, Watch};
use crate::{Pending, Result};

/// The future of an operation that owns its buffers: a [`Request`](crate::Request), a [`Collective`](crate::Collective) or
/// a [`DuplicateRequest`](crate::DuplicateRequest). It gives what their `wait` does, and dropping it drops the operation.
///
/// It works on any executor. A thread of the library's waits for the operations, asleep if they take long, and wakes the tasks.
///
/// ```
/// # ironrail::run(|world| {
/// let exchange = async {
///     let receive = world.start_receive(vec![0; 3], 0, 0)?;
///     world.start_send(vec![1, 2, 3], 0, 0)?.await?;
///     receive.await
/// };
/// assert_eq!(pollster::block_on(exchange)?.0, [1, 2, 3]);
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion<'mpi, P> {
    runtime: &'mpi Runtime,
    /// Until it is complete.
    operation: Option<P>,
    request: fn(&mut P) -> &mut raw::Request,
    /// While the reactor has the operation's request.
    watch: Option<Watch>,
}

/// The buffers are on the heap, and the operation may move.
impl<P> Unpin for Completion<'_, P> {}

impl<'mpi, P> Completion<'mpi, P> {
    pub(crate) fn new(runtime: &'mpi Runtime, operation: P, request: fn(&mut P) -> &mut raw::Request) -> Self {
        Completion { runtime, operation: Some(operation), request, watch: None }
    }

    /// The operation, with its request back in it.
    fn take(&mut self) -> Option<P> {
        let mut operation = self.operation.take()?;
        if let Some(watch) = self.watch.take() {
            *(self.request)(&mut operation) = self.runtime.unwatch(watch);
        }
        Some(operation)
    }
}

impl<P: Pending> Future for Completion<'_, P> {
    type Output = Result<P::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let request = (this.request)(this.operation.as_mut().expect("a future is not polled after it has completed"));
        if this.watch.is_none() && !this.runtime.poll(|| request.is_complete()) {
            this.watch = Some(this.runtime.watch(request)?);
        }
        match &this.watch {
            Some(watch) if !this.runtime.poll_watched(watch, context.waker()) => Poll::Pending,
            _ => this.take().map_or(Poll::Pending, |operation| Poll::Ready(operation.wait())),
        }
    }
}

impl<P> Drop for Completion<'_, P> {
    fn drop(&mut self) {
        self.take();
    }
}
