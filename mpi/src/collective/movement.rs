//! The collectives that move data without combining it.

use super::{Parts, Root};
use crate::buffer::room_for;
use crate::error::Result;
use crate::{Buffer, BufferMut, Communicator, Contiguous, Element};

/// Collectives: every rank calls them, in the same order and with the same root. A collective's `_varying` and `_each`
/// forms can meet each other, but not its plain one.
///
/// A rank whose own buffers do not fit one another gets an error and sends nothing. If the ranks' lengths disagree,
/// nothing is written outside a buffer, and those that would lose data get an error. But lengths so different that they select
/// different algorithms make ranks wait for ever.
impl Communicator<'_> {
    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.raw.blocking().barrier()
    }

    /// Copies the root's `buffer` into every other rank's, which has the same length.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut steps = if world.rank() == 0 { 100 } else { 0 };
    /// world.broadcast(&mut steps, 0)?;
    /// assert_eq!(steps, 100);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn broadcast(&self, buffer: &mut (impl BufferMut + ?Sized), root: impl Into<Root>) -> Result<()> {
        // SAFETY: the call blocks, so the borrow outlasts it.
        unsafe { self.raw.blocking().broadcast(buffer.data_mut(), root.into().raw()) }
    }

    /// [`broadcast`](Self::broadcast), where only the root knows the length.
    pub fn broadcast_vec<T: Element>(&self, vector: &mut Vec<T>, root: impl Into<Root>) -> Result<()> {
        let (mut len, root) = (vector.len(), root.into());
        self.broadcast(&mut len, root)?;
        if len != vector.len() {
            *vector = zeros(len)?;
        }
        self.broadcast(vector, root)
    }

    /// Lays every rank's `send` end to end in the root's `receive`. The other ranks' is ignored, and may be `&mut []`.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let mut ranks = vec![0; world.size()];
    /// world.gather(&world.rank(), &mut ranks, 0)?;
    /// assert!(world.rank() != 0 || ranks.into_iter().eq(0..world.size()));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn gather<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        root: impl Into<Root>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().gather(send, receive, root.into()) }
    }

    /// [`gather`](Self::gather), where the ranks send different amounts. Only the root's `parts` are looked at.
    pub fn gather_varying<'a, T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        parts: impl Into<Parts<'a>>,
        root: impl Into<Root>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().gather_varying(send, receive, parts.into(), root.into()) }
    }

    /// [`gather`](Self::gather), where the root need not know how much each rank sends. Only it gets a vector.
    pub fn gather_vec<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        root: impl Into<Root>,
    ) -> Result<Option<Vec<T>>> {
        let root = root.into();
        let is_root = self.role(root)?.has_all();
        let mut counts = vec![0; if is_root { self.partners() } else { 0 }];
        self.gather(&send.element_count(), &mut counts, root)?;
        let mut all = zeros(total(&counts))?;
        self.gather_varying(send, &mut all, &counts, root)?;
        Ok(is_root.then_some(all))
    }

    /// Cuts the root's `send` into equal parts, and puts part r in rank r's `receive`. The other ranks' `send` is
    /// ignored, and may be `&[]`.
    pub fn scatter<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + ?Sized),
        root: impl Into<Root>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().scatter(send, receive, root.into()) }
    }

    /// [`scatter`](Self::scatter), where the ranks receive different amounts. Only the root's `parts` are looked at.
    pub fn scatter_varying<'a, T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        parts: impl Into<Parts<'a>>,
        receive: &mut (impl BufferMut<Element = T> + ?Sized),
        root: impl Into<Root>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().scatter_varying(send, parts.into(), receive, root.into()) }
    }

    /// Lays every rank's `send` end to end in every rank's `receive`.
    pub fn all_gather<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().all_gather(send, receive) }
    }

    /// [`all_gather`](Self::all_gather), where each rank's own part is already in its place in `buffer`.
    pub fn all_gather_in_place(&self, buffer: &mut (impl BufferMut + Contiguous + ?Sized)) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().all_gather_in_place(buffer) }
    }

    /// [`all_gather`](Self::all_gather), where the ranks send different amounts.
    pub fn all_gather_varying<'a, T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        parts: impl Into<Parts<'a>>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().all_gather_varying(send, receive, parts.into()) }
    }

    /// [`all_gather`](Self::all_gather), where no rank need know how much the others send.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let lines = world.all_gather_vec(&format!("rank {}\n", world.rank()))?;
    /// assert!(lines.starts_with(b"rank 0\n"));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_gather_vec<T: Element>(&self, send: &(impl Buffer<Element = T> + ?Sized)) -> Result<Vec<T>> {
        let mut counts = vec![0; self.partners()];
        self.all_gather(&send.element_count(), &mut counts)?;
        let mut all = zeros(total(&counts))?;
        self.all_gather_varying(send, &mut all, &counts)?;
        Ok(all)
    }

    /// Cuts both buffers into equal parts, and puts part s of rank r's `send` in part r of rank s's `receive`.
    pub fn all_to_all<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().all_to_all(send, receive) }
    }

    /// [`all_to_all`](Self::all_to_all) with one buffer.
    pub fn all_to_all_in_place(&self, buffer: &mut (impl BufferMut + Contiguous + ?Sized)) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().all_to_all_in_place(buffer) }
    }

    /// [`all_to_all`](Self::all_to_all), with parts of different lengths.
    pub fn all_to_all_varying<'a, T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        send_parts: impl Into<Parts<'a>>,
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        receive_parts: impl Into<Parts<'a>>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().all_to_all_varying(send, send_parts.into(), receive, receive_parts.into()) }
    }
}

fn total(counts: &[usize]) -> usize {
    counts.iter().copied().fold(0, usize::saturating_add)
}

/// Initialised, because a rank that disagrees may send less than it announced.
fn zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut vector = room_for(len)?;
    vector.resize(len, T::zero());
    Ok(vector)
}
