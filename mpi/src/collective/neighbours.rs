//! The collectives among the neighbours of a topology.

use smallvec::SmallVec;

use super::Parts;
use crate::error::{Result, error};
use crate::raw::{Blocks, Data};
use crate::{Buffer, BufferMut, Communicator, Contiguous, Element};

/// Neighbourhood collectives. `receive` has a part for each of the [`sources`](Self::sources), and the part of one that is
/// `None` is left as it was.
impl Communicator<'_> {
    /// Sends `send` to every destination, and lays what the sources send end to end in `receive`.
    pub fn neighbour_all_gather<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().neighbour_all_gather(send, receive) }
    }

    /// [`neighbour_all_gather`](Self::neighbour_all_gather), where the sources send different amounts.
    pub fn neighbour_all_gather_varying<'a, T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        parts: impl Into<Parts<'a>>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().neighbour_all_gather_varying(send, receive, parts.into()) }
    }

    /// Cuts `send` into an equal part for each of the [`destinations`](Self::destinations).
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let ring = world.create_grid(&[world.size()], &[true], false)?.unwrap();
    /// let mut halo = [0.0; 2];
    /// ring.neighbour_all_to_all(&[1.0, 9.0], &mut halo)?;
    /// assert_eq!(halo, [9.0, 1.0]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn neighbour_all_to_all<T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().neighbour_all_to_all(send, receive) }
    }

    /// [`neighbour_all_to_all`](Self::neighbour_all_to_all), with parts of different lengths.
    pub fn neighbour_all_to_all_varying<'a, T: Element>(
        &self,
        send: &(impl Contiguous<Element = T> + ?Sized),
        send_parts: impl Into<Parts<'a>>,
        receive: &mut (impl BufferMut<Element = T> + Contiguous + ?Sized),
        receive_parts: impl Into<Parts<'a>>,
    ) -> Result<()> {
        // SAFETY: the buffers are borrowed, and the call blocks.
        unsafe { self.checked().neighbour_all_to_all_varying(send, send_parts.into(), receive, receive_parts.into()) }
    }

    /// The same with a buffer for each neighbour, such as views of an array's faces.
    pub fn neighbour_all_to_all_each<T: Element>(
        &self,
        send: &[impl Buffer<Element = T>],
        receive: &mut [impl BufferMut<Element = T>],
    ) -> Result<()> {
        let ([sources, destinations], given) = (self.checked().degrees()?, [receive.len(), send.len()]);
        if given != [sources, destinations] {
            let [outputs, inputs] = given;
            return Err(error!(
                Arg,
                "{inputs} send and {outputs} receive buffers were given, for {destinations} destinations and {sources} sources"
            ));
        }
        let receive: SmallVec<[Data; 8]> = receive.iter_mut().map(|buffer| buffer.data_mut()).collect();
        let (send, receive) = (|at: usize| Ok(send[at].data()), |at: usize| Ok(receive[at]));
        // SAFETY: the blocks are the borrowed buffers, and the call blocks.
        unsafe { self.raw.blocking().neighbour_alltoall(Blocks::Each(&send), Blocks::Each(&receive)) }
    }
}
