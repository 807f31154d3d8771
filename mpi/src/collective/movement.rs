//! The collectives that move data without combining it.

use super::{Parts, check_len};
use crate::buffer::room_for;
use crate::error::{Result, error};
use crate::raw::{Blocks, Data};
use crate::{Buffer, BufferMut, Communicator, Contiguous, Element};

/// Collectives: every rank calls them, in the same order and with the same root.
///
/// A rank whose own buffers do not fit one another gets an error and sends nothing. If the ranks' lengths disagree,
/// those that would lose data get an error, and nothing is written outside a buffer.
impl Communicator<'_> {
    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.raw.barrier()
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
    pub fn broadcast(&self, buffer: &mut (impl BufferMut + ?Sized), root: usize) -> Result<()> {
        // SAFETY: the call blocks, so the borrow outlasts it.
        unsafe { self.raw.broadcast(buffer.data_mut(), root as i64) }
    }

    /// [`broadcast`](Self::broadcast), where only the root knows the length.
    pub fn broadcast_vec<T: Element>(&self, vector: &mut Vec<T>, root: usize) -> Result<()> {
        let mut len = vector.len();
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
        root: usize,
    ) -> Result<()> {
        let (len, send) = (send.element_count(), send.data());
        let receive = if self.rank() == root { self.each("receive", receive.data_mut(), len)? } else { Blocks::Unused };
        // SAFETY: the blocks are the borrowed buffer, and the call blocks.
        unsafe { self.raw.gather(Some(send), receive, root as i64) }
    }

    /// [`gather`](Self::gather), where the ranks send different amounts. Only the root's `parts` are looked at.
    pub fn gather_varying<'a, T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        parts: impl Into<Parts<'a>>,
        root: usize,
    ) -> Result<()> {
        if self.rank() != root {
            return self.gather(send, receive, root);
        }
        let cut = parts.into().of_output(receive.data_mut(), self.size())?;
        // SAFETY: the parts are disjoint and within the borrowed buffer, and the call blocks.
        unsafe { self.raw.gather(Some(send.data()), Blocks::Each(&|rank| Ok(cut.part(rank))), root as i64) }
    }

    /// [`gather`](Self::gather), where the root need not know how much each rank sends. Only it gets a vector.
    pub fn gather_vec<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let is_root = self.rank() == root;
        let mut counts = vec![0; if is_root { self.size() } else { 0 }];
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
        root: usize,
    ) -> Result<()> {
        let (len, receive) = (receive.element_count(), receive.data_mut());
        let send = if self.rank() == root { self.each("send", send.data(), len)? } else { Blocks::Unused };
        // SAFETY: the blocks are the borrowed buffer, and the call blocks.
        unsafe { self.raw.scatter(send, Some(receive), root as i64) }
    }

    /// [`scatter`](Self::scatter), where the ranks receive different amounts. Only the root's `parts` are looked at.
    pub fn scatter_varying<'a, T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        parts: impl Into<Parts<'a>>,
        receive: &mut (impl BufferMut<Element = T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        if self.rank() != root {
            return self.scatter(send, receive, root);
        }
        let cut = parts.into().of_input(send.data(), self.size())?;
        // SAFETY: the parts are within the borrowed buffer, and the call blocks.
        unsafe { self.raw.scatter(Blocks::Each(&|rank| Ok(cut.part(rank))), Some(receive.data_mut()), root as i64) }
    }

    /// Lays every rank's `send` end to end in every rank's `receive`.
    pub fn all_gather<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
    ) -> Result<()> {
        let (len, send) = (send.element_count(), send.data());
        // SAFETY: the blocks are the borrowed buffer, and the call blocks.
        unsafe { self.raw.allgather(Some(send), self.each("receive", receive.data_mut(), len)?) }
    }

    /// [`all_gather`](Self::all_gather), where each rank's own part is already in its place in `buffer`.
    pub fn all_gather_in_place(&self, buffer: &mut (impl BufferMut + Contiguous + ?Sized)) -> Result<()> {
        // SAFETY: the blocks are the borrowed buffer, and the call blocks.
        unsafe { self.raw.allgather(None, self.equal_parts(buffer.data_mut())?) }
    }

    /// [`all_gather`](Self::all_gather), where the ranks send different amounts.
    pub fn all_gather_varying<'a, T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        parts: impl Into<Parts<'a>>,
    ) -> Result<()> {
        let cut = parts.into().of_output(receive.data_mut(), self.size())?;
        // SAFETY: the parts are disjoint and within the borrowed buffer, and the call blocks.
        unsafe { self.raw.allgather(Some(send.data()), Blocks::Each(&|rank| Ok(cut.part(rank)))) }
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
        let mut counts = vec![0; self.size()];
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
        let (send, receive) = (send.data(), receive.data_mut());
        check_len("receive", receive, send.count as usize, "as many as the send buffer")?;
        // SAFETY: the blocks are the borrowed buffers, and the call blocks.
        unsafe { self.raw.alltoall(Some(self.equal_parts(send)?), self.equal_parts(receive)?) }
    }

    /// [`all_to_all`](Self::all_to_all) with one buffer.
    pub fn all_to_all_in_place(&self, buffer: &mut (impl BufferMut + Contiguous + ?Sized)) -> Result<()> {
        // SAFETY: the blocks are the borrowed buffer, and the call blocks.
        unsafe { self.raw.alltoall(None, self.equal_parts(buffer.data_mut())?) }
    }

    /// [`all_to_all`](Self::all_to_all), with parts of different lengths.
    pub fn all_to_all_varying<'a, T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        send_parts: impl Into<Parts<'a>>,
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        receive_parts: impl Into<Parts<'a>>,
    ) -> Result<()> {
        let send = send_parts.into().of_input(send.data(), self.size())?;
        let receive = receive_parts.into().of_output(receive.data_mut(), self.size())?;
        let (send, receive) = (|rank| Ok(send.part(rank)), |rank| Ok(receive.part(rank)));
        // SAFETY: the parts are within the borrowed buffers, those received into are disjoint, and the call blocks.
        unsafe { self.raw.alltoall(Some(Blocks::Each(&send)), Blocks::Each(&receive)) }
    }

    /// `whole`, the buffer called `name`, as a part for each rank of `len` elements.
    #[inline]
    fn each<'a>(&self, name: &str, whole: Data<'a>, len: usize) -> Result<Blocks<'a>> {
        let expected = len.saturating_mul(self.size());
        check_len(name, whole, expected, "as many as the other buffer for each rank")?;
        Ok(Blocks::Uniform(Data { count: len as i64, ..whole }))
    }

    #[inline]
    fn equal_parts<'a>(&self, whole: Data<'a>) -> Result<Blocks<'a>> {
        let (len, size) = (whole.count, self.size() as i64);
        if len % size != 0 {
            return Err(error!(
                Count,
                "a buffer of {len} elements cannot be cut into {size} equal parts, one for each rank"
            ));
        }
        Ok(Blocks::Uniform(Data { count: len / size, ..whole }))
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
