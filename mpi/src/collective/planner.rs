//! Setting up collectives that do not block.

use std::marker::PhantomData;
use std::sync::Arc;

use super::request::Holder;
use super::{Checked, Collective, Parts, PersistentCollective, Root};
use crate::op::Operation;
use crate::raw::{self, SharedFunction};
use crate::request_set::sealed::Engine;
use crate::{BufferMut, Communicator, Contiguous, Element, OwnedBuffer, Result};

/// Sets up one collective, on buffers that it takes. Each method does what the [`Communicator`]'s of that name does.
///
/// All ranks set up their collectives in the same order and with the same [`Timing`]. They go on while the program computes,
/// but for a closure, which is called only from within MPI.
#[must_use]
pub struct Planner<'comm, 'mpi, W: Timing> {
    comm: &'comm Communicator<'mpi>,
    timing: PhantomData<W>,
}

/// When a [`Planner`]'s collective runs: [`Now`] or [`Later`].
pub trait Timing: sealed::Timing {
    /// What holds the collective and its buffers.
    type Request<'mpi, B: Send + 'static>;

    #[doc(hidden)]
    fn wrap<B: Send + 'static>(request: Collective<'_, B>, _: sealed::Key) -> Self::Request<'_, B>;
}

mod sealed {
    pub struct Key(pub(super) ());

    pub trait Timing {
        const IS_NOW: bool;
    }
}

/// It starts at once.
pub enum Now {}

/// It starts whenever it is told to.
pub enum Later {}

impl sealed::Timing for Now {
    const IS_NOW: bool = true;
}

impl sealed::Timing for Later {
    const IS_NOW: bool = false;
}

impl Timing for Now {
    type Request<'mpi, B: Send + 'static> = Collective<'mpi, B>;

    fn wrap<B: Send + 'static>(request: Collective<'_, B>, _: sealed::Key) -> Collective<'_, B> {
        request
    }
}

impl Timing for Later {
    type Request<'mpi, B: Send + 'static> = PersistentCollective<'mpi, B>;

    fn wrap<B: Send + 'static>(request: Collective<'_, B>, _: sealed::Key) -> PersistentCollective<'_, B> {
        PersistentCollective(request.0)
    }
}

impl<'mpi> Communicator<'mpi> {
    /// Starts a collective, and does not wait for it.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let pending = world.start().all_reduce(vec![1, 10], vec![0; 2], ironrail::op::Sum)?;
    /// // Compute here.
    /// let (_, totals) = pending.wait()?;
    /// assert_eq!(totals, [world.size(), 10 * world.size()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start(&self) -> Planner<'_, 'mpi, Now> {
        Planner { comm: self, timing: PhantomData }
    }

    /// Sets up a collective that can be started many times.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut residual = world.plan().all_reduce(vec![0.0], vec![0.0], ironrail::op::Max)?;
    /// for step in [0.5, 0.25] {
    ///     residual.input_mut()?[0] = step;
    ///     residual.start()?;
    ///     assert!(residual.output().is_err());
    ///     residual.wait()?;
    ///     assert_eq!(residual.output()?, [step]);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn plan(&self) -> Planner<'_, 'mpi, Later> {
        Planner { comm: self, timing: PhantomData }
    }
}

#[expect(
    clippy::undocumented_unsafe_blocks,
    reason = "`make` keeps the buffers, whose elements never move, for the request"
)]
impl<'mpi, W: Timing> Planner<'_, 'mpi, W> {
    /// See [`Communicator::barrier`].
    pub fn barrier(self) -> Result<W::Request<'mpi, ()>> {
        self.make((), |call, ()| call.0.barrier())
    }

    /// See [`Communicator::broadcast`].
    pub fn broadcast<B: OwnedBuffer + BufferMut>(
        self,
        buffer: B,
        root: impl Into<Root>,
    ) -> Result<W::Request<'mpi, B>> {
        self.make(buffer, |call, buffer| unsafe { call.0.broadcast(buffer.data_mut(), root.into().raw()) })
    }

    /// See [`Communicator::gather`].
    pub fn gather<S, R>(self, send: S, receive: R, root: impl Into<Root>) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe { call.gather(send, receive, root.into()) })
    }

    /// See [`Communicator::gather_varying`].
    pub fn gather_varying<'a, S, R>(
        self,
        send: S,
        receive: R,
        parts: impl Into<Parts<'a>>,
        root: impl Into<Root>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe {
            call.gather_varying(send, receive, parts.into(), root.into())
        })
    }

    /// See [`Communicator::scatter`].
    pub fn scatter<S, R>(self, send: S, receive: R, root: impl Into<Root>) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut,
    {
        self.make((send, receive), |call, (send, receive)| unsafe { call.scatter(send, receive, root.into()) })
    }

    /// See [`Communicator::scatter_varying`].
    pub fn scatter_varying<'a, S, R>(
        self,
        send: S,
        parts: impl Into<Parts<'a>>,
        receive: R,
        root: impl Into<Root>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut,
    {
        self.make((send, receive), |call, (send, receive)| unsafe {
            call.scatter_varying(send, parts.into(), receive, root.into())
        })
    }

    /// See [`Communicator::all_gather`].
    pub fn all_gather<S, R>(self, send: S, receive: R) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe { call.all_gather(send, receive) })
    }

    /// See [`Communicator::all_gather_in_place`].
    pub fn all_gather_in_place<B: OwnedBuffer + BufferMut + Contiguous>(
        self,
        buffer: B,
    ) -> Result<W::Request<'mpi, B>> {
        self.make(buffer, |call, buffer| unsafe { call.all_gather_in_place(buffer) })
    }

    /// See [`Communicator::all_gather_varying`].
    pub fn all_gather_varying<'a, S, R>(
        self,
        send: S,
        receive: R,
        parts: impl Into<Parts<'a>>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe {
            call.all_gather_varying(send, receive, parts.into())
        })
    }

    /// See [`Communicator::all_to_all`].
    pub fn all_to_all<S, R>(self, send: S, receive: R) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe { call.all_to_all(send, receive) })
    }

    /// See [`Communicator::all_to_all_in_place`].
    pub fn all_to_all_in_place<B: OwnedBuffer + BufferMut + Contiguous>(
        self,
        buffer: B,
    ) -> Result<W::Request<'mpi, B>> {
        self.make(buffer, |call, buffer| unsafe { call.all_to_all_in_place(buffer) })
    }

    /// See [`Communicator::all_to_all_varying`].
    pub fn all_to_all_varying<'a, S, R>(
        self,
        send: S,
        send_parts: impl Into<Parts<'a>>,
        receive: R,
        receive_parts: impl Into<Parts<'a>>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe {
            call.all_to_all_varying(send, send_parts.into(), receive, receive_parts.into())
        })
    }

    /// See [`Communicator::neighbour_all_gather`].
    pub fn neighbour_all_gather<S, R>(self, send: S, receive: R) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe { call.neighbour_all_gather(send, receive) })
    }

    /// See [`Communicator::neighbour_all_gather_varying`].
    pub fn neighbour_all_gather_varying<'a, S, R>(
        self,
        send: S,
        receive: R,
        parts: impl Into<Parts<'a>>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe {
            call.neighbour_all_gather_varying(send, receive, parts.into())
        })
    }

    /// See [`Communicator::neighbour_all_to_all`].
    pub fn neighbour_all_to_all<S, R>(self, send: S, receive: R) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe { call.neighbour_all_to_all(send, receive) })
    }

    /// See [`Communicator::neighbour_all_to_all_varying`].
    pub fn neighbour_all_to_all_varying<'a, S, R>(
        self,
        send: S,
        send_parts: impl Into<Parts<'a>>,
        receive: R,
        receive_parts: impl Into<Parts<'a>>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.make((send, receive), |call, (send, receive)| unsafe {
            call.neighbour_all_to_all_varying(send, send_parts.into(), receive, receive_parts.into())
        })
    }

    /// See [`Communicator::reduce`].
    pub fn reduce<S, R>(
        self,
        send: S,
        receive: R,
        operation: impl Operation<S::Element> + Send + Sync + 'static,
        root: impl Into<Root>,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.sharing(operation, |planner, operation| {
            planner.make((send, receive), |call, (send, receive)| unsafe {
                call.reduce(send, receive, operation, root.into())
            })
        })
    }

    /// See [`Communicator::all_reduce`].
    pub fn all_reduce<S, R>(
        self,
        send: S,
        receive: R,
        operation: impl Operation<S::Element> + Send + Sync + 'static,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.sharing(operation, |planner, operation| {
            planner.make((send, receive), |call, (send, receive)| unsafe { call.all_reduce(send, receive, operation) })
        })
    }

    /// See [`Communicator::all_reduce_in_place`].
    pub fn all_reduce_in_place<B: OwnedBuffer + BufferMut + Contiguous>(
        self,
        buffer: B,
        operation: impl Operation<B::Element> + Send + Sync + 'static,
    ) -> Result<W::Request<'mpi, B>> {
        self.sharing(operation, |planner, operation| {
            planner.make(buffer, |call, buffer| unsafe { call.0.allreduce(None, buffer.data_mut(), operation) })
        })
    }

    /// See [`Communicator::reduce_scatter`].
    pub fn reduce_scatter<S, R>(
        self,
        send: S,
        receive: R,
        operation: impl Operation<S::Element> + Send + Sync + 'static,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.sharing(operation, |planner, operation| {
            planner
                .make((send, receive), |call, (send, receive)| unsafe { call.reduce_scatter(send, receive, operation) })
        })
    }

    /// See [`Communicator::reduce_scatter_varying`].
    pub fn reduce_scatter_varying<S, R>(
        self,
        send: S,
        receive: R,
        counts: &[usize],
        operation: impl Operation<S::Element> + Send + Sync + 'static,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.sharing(operation, |planner, operation| {
            planner.make((send, receive), |call, (send, receive)| unsafe {
                call.reduce_scatter_varying(send, receive, counts, operation)
            })
        })
    }

    /// See [`Communicator::scan`].
    pub fn scan<S, R>(
        self,
        send: S,
        receive: R,
        operation: impl Operation<S::Element> + Send + Sync + 'static,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.sharing(operation, |planner, operation| {
            planner.make((send, receive), |call, (send, receive)| unsafe { call.scan(send, receive, operation) })
        })
    }

    /// See [`Communicator::exclusive_scan`].
    pub fn exclusive_scan<S, R>(
        self,
        send: S,
        receive: R,
        operation: impl Operation<S::Element> + Send + Sync + 'static,
    ) -> Result<W::Request<'mpi, (S, R)>>
    where
        S: OwnedBuffer + Contiguous,
        R: OwnedBuffer<Element = S::Element> + BufferMut + Contiguous,
    {
        self.sharing(operation, |planner, operation| {
            planner
                .make((send, receive), |call, (send, receive)| unsafe { call.exclusive_scan(send, receive, operation) })
        })
    }
}

impl<'mpi, W: Timing> Planner<'_, 'mpi, W> {
    fn make<B: Send + 'static>(
        self,
        mut buffers: B,
        describe: impl FnOnce(Checked<'_>, &mut B) -> Result<()>,
    ) -> Result<W::Request<'mpi, B>> {
        let (comm, describe) = (&self.comm.raw, |call: raw::Call<'_>| describe(Checked(call), &mut buffers));
        let request = match W::IS_NOW {
            // SAFETY: the holder keeps the buffers to itself until the collective is complete.
            true => unsafe { comm.start_collective(describe) }?,
            false => comm.plan_collective(describe)?,
        };
        Ok(W::wrap(Collective(Holder::new(comm.runtime(), request, buffers)), sealed::Key(())))
    }

    /// Calls `reduce` with the operation in a form that a request can keep. It is given to the raw layer with `T`'s datatype.
    fn sharing<T: Element, R>(
        self,
        operation: impl Operation<T> + Send + Sync + 'static,
        reduce: impl FnOnce(Self, raw::Operation<'_>) -> R,
    ) -> R {
        let runtime = self.comm.raw.runtime();
        let operator =
            |lent: raw::Operation<'_>| if let raw::Operation::Predefined(it) = lent { Some(it) } else { None };
        // SAFETY: it is not applied.
        if let Some(operator) = unsafe { operation.lend(Engine(runtime), operator) } {
            return reduce(self, raw::Operation::Predefined(operator));
        }
        let function: SharedFunction = Arc::new(move |input, inout, count| {
            let apply = |lent: raw::Operation<'_>| {
                if let raw::Operation::User(function) = lent {
                    function(input, inout, count);
                }
            };
            // SAFETY: the raw layer gives runs of the reduction's datatype.
            unsafe { operation.lend(Engine(runtime), apply) }
        });
        reduce(self, raw::Operation::Shared(&function))
    }
}
