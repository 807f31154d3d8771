//! Collectives that hold their buffers while they run.

use std::ops::{Deref, DerefMut};

use crate::persistent::in_use;
use crate::raw::{self, Runtime};
use crate::request::abandon;
use crate::request_set::sealed::{self, Engine};
use crate::{Completion, Pending, Result};

/// A request and its buffers, which are lent out only while it is not active.
pub(super) struct Holder<'mpi, B: Send + 'static> {
    runtime: &'mpi Runtime,
    raw: raw::Request,
    /// Until they are given back.
    buffers: Option<B>,
}

impl<'mpi, B: Send + 'static> Holder<'mpi, B> {
    pub fn new(runtime: &'mpi Runtime, raw: raw::Request, buffers: B) -> Self {
        Holder { runtime, raw, buffers: Some(buffers) }
    }

    fn idle(&self) -> Result<&B> {
        self.buffers.as_ref().filter(|_| !self.raw.is_active()).ok_or_else(in_use)
    }

    fn idle_mut(&mut self) -> Result<&mut B> {
        self.buffers.as_mut().filter(|_| !self.raw.is_active()).ok_or_else(in_use)
    }

    fn finish(mut self) -> Result<B> {
        self.runtime.wait(&mut self.raw)?;
        Ok(self.buffers.take().expect("only this and `drop` take the buffers"))
    }
}

impl<B: Send + 'static> Drop for Holder<'_, B> {
    fn drop(&mut self) {
        if let Some(buffers) = self.buffers.take() {
            abandon(self.runtime, &mut self.raw, buffers);
        }
    }
}

/// A collective in progress, from [`Communicator::start`](crate::Communicator::start). `B` is its buffers: none, one, or
/// the pair of those that it sends and receives.
///
/// Dropping one never blocks: it goes on, and the buffers are freed afterwards.
#[must_use = "the buffers and any error come from `wait`"]
pub struct Collective<'mpi, B: Send + 'static>(pub(super) Holder<'mpi, B>);

impl<B: Send + 'static> Collective<'_, B> {
    /// Waits until it is complete, and gives back its buffers.
    pub fn wait(self) -> Result<B> {
        self.0.finish()
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.0.runtime.poll(|| self.0.raw.is_complete())
    }
}

/// A collective that can be started again and again, from [`Communicator::plan`](crate::Communicator::plan). It lends its
/// buffers out between runs.
#[must_use = "nothing happens until it is started"]
pub struct PersistentCollective<'mpi, B: Send + 'static>(pub(super) Holder<'mpi, B>);

impl<B: Send + 'static> PersistentCollective<'_, B> {
    /// Starts a run. The last one must have been waited for.
    pub fn start(&mut self) -> Result<()> {
        // SAFETY: the buffers are lent out only while no run is active, and only as elements, so they cannot be replaced.
        unsafe { self.0.runtime.start(&mut self.0.raw) }
    }

    /// Waits until the run is complete. Returns at once if there is none.
    pub fn wait(&mut self) -> Result<()> {
        self.0.runtime.wait(&mut self.0.raw).map(drop)
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.0.runtime.poll(|| self.0.raw.is_complete())
    }

    /// Waits for any run, and gives back the buffers.
    pub fn into_buffers(self) -> Result<B> {
        self.0.finish()
    }

    /// The elements of its one buffer, unless a run is active.
    pub fn buffer(&self) -> Result<&B::Target>
    where
        B: Deref,
    {
        self.0.idle().map(B::deref)
    }

    /// The same, to change them.
    pub fn buffer_mut(&mut self) -> Result<&mut B::Target>
    where
        B: DerefMut,
    {
        self.0.idle_mut().map(B::deref_mut)
    }
}

impl<S: Send + 'static, R: Deref + Send + 'static> PersistentCollective<'_, (S, R)> {
    /// The elements that it sends, to change them, unless a run is active.
    pub fn input_mut(&mut self) -> Result<&mut S::Target>
    where
        S: DerefMut,
    {
        self.0.idle_mut().map(|(send, _)| &mut **send)
    }

    /// The elements that it has received, unless a run is active.
    pub fn output(&self) -> Result<&R::Target> {
        self.0.idle().map(|(_, receive)| &**receive)
    }
}

impl<'mpi, B: Send + 'static> IntoFuture for Collective<'mpi, B> {
    type Output = Result<B>;
    type IntoFuture = Completion<'mpi, Self>;

    fn into_future(self) -> Self::IntoFuture {
        Completion::new(self.0.runtime, self, |it| &mut it.0.raw)
    }
}

impl<B: Send + 'static> Pending for Collective<'_, B> {
    type Output = B;

    fn wait(self) -> Result<B> {
        self.wait()
    }
}

impl<B: Send + 'static> sealed::Pending for Collective<'_, B> {
    fn engine(&self) -> Engine<'_> {
        Engine(self.0.runtime)
    }

    fn is_complete(&self) -> bool {
        self.0.raw.is_complete()
    }
}

impl<B: Send + 'static> Pending for &mut PersistentCollective<'_, B> {
    type Output = ();

    fn wait(self) -> Result<()> {
        PersistentCollective::wait(self)
    }
}

impl<B: Send + 'static> sealed::Pending for &mut PersistentCollective<'_, B> {
    fn engine(&self) -> Engine<'_> {
        Engine(self.0.runtime)
    }

    fn is_complete(&self) -> bool {
        self.0.raw.is_complete()
    }
}
