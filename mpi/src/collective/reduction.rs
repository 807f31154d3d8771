//! The collectives that combine the ranks' data, element by element.

use super::Root;
use crate::op::Operation;
use crate::raw;
use crate::request_set::sealed::Engine;
use crate::{BufferMut, Communicator, Contiguous, Element, Result};

/// Reductions: collectives that combine the ranks' buffers element by element, with an operation from
/// [`op`](crate::op). A closure combines the ranks in order, and all that get a result get the same bits.
impl Communicator<'_> {
    /// Combines every rank's `send` into the root's `receive`. The other ranks' is ignored, and may be `&mut []`.
    pub fn reduce<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        operation: impl Operation<T>,
        root: impl Into<Root>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        self.with(operation, |operation| unsafe { self.checked().reduce(send, receive, operation, root.into()) })
    }

    /// [`reduce`](Self::reduce) of one value. Only the root gets the result.
    pub fn reduce_value<T: Element>(
        &self,
        value: T,
        operation: impl Operation<T>,
        root: impl Into<Root>,
    ) -> Result<Option<T>> {
        let (mut result, root) = (value, root.into());
        self.reduce(&value, &mut result, operation, root)?;
        Ok(self.role(root)?.has_all().then_some(result))
    }

    /// Combines every rank's `send` into every rank's `receive`.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut totals = [0; 2];
    /// world.all_reduce(&[1, 10], &mut totals, ironrail::op::Sum)?;
    /// assert_eq!(totals, [world.size(), 10 * world.size()]);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// The buffers have one element type:
    ///
    /// ```compile_fail,E0271
    /// # ironrail::run(|world| {
    /// world.all_reduce(&[1u8], &mut [0u64], ironrail::op::Sum)?;
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn all_reduce<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        operation: impl Operation<T>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        self.with(operation, |operation| unsafe { self.checked().all_reduce(send, receive, operation) })
    }

    /// [`all_reduce`](Self::all_reduce) with one buffer.
    #[inline]
    pub fn all_reduce_in_place<T: Element>(
        &self,
        buffer: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        operation: impl Operation<T>,
    ) -> Result<()> {
        // SAFETY: the buffer is borrowed, and the call blocks.
        self.with(operation, |operation| unsafe { self.raw.blocking().allreduce(None, buffer.data_mut(), operation) })
    }

    /// [`all_reduce`](Self::all_reduce) of one value.
    #[inline]
    pub fn all_reduce_value<T: Element>(&self, value: T, operation: impl Operation<T>) -> Result<T> {
        let mut result = value;
        self.all_reduce(&value, &mut result, operation).map(|()| result)
    }

    /// Combines every rank's `send`, cuts the result into equal parts, and puts part r in rank r's `receive`.
    pub fn reduce_scatter<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        operation: impl Operation<T>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        self.with(operation, |operation| unsafe { self.checked().reduce_scatter(send, receive, operation) })
    }

    /// [`reduce_scatter`](Self::reduce_scatter), where rank r gets `counts[r]` elements.
    pub fn reduce_scatter_varying<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        counts: &[usize],
        operation: impl Operation<T>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        self.with(operation, |operation| unsafe {
            self.checked().reduce_scatter_varying(send, receive, counts, operation)
        })
    }

    /// Combines the `send` of ranks 0 to r into rank r's `receive`.
    pub fn scan<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        operation: impl Operation<T>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        self.with(operation, |operation| unsafe { self.checked().scan(send, receive, operation) })
    }

    /// Combines the `send` of the ranks before r into rank r's `receive`. Rank 0's keeps what it held.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut offset = 0;
    /// world.exclusive_scan(&10, &mut offset, ironrail::op::Sum)?;
    /// assert_eq!(offset, 10 * world.rank());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn exclusive_scan<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        operation: impl Operation<T>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        self.with(operation, |operation| unsafe { self.checked().exclusive_scan(send, receive, operation) })
    }

    #[inline]
    pub(super) fn with<T: Element>(
        &self,
        operation: impl Operation<T>,
        reduce: impl FnOnce(raw::Operation<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: every reduction above gives the operation to the raw layer together with `T`'s datatype.
        unsafe { operation.lend(Engine(self.runtime()), reduce) }
    }
}
