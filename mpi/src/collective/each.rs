//! The collectives that have a buffer of its own for each rank.

use smallvec::SmallVec;

use super::Root;
use crate::error::{Result, error};
use crate::raw::{Blocks, Data};
use crate::{Buffer, BufferMut, Communicator, Element};

type Outputs<'a> = SmallVec<[Data<'a>; 16]>;

/// Collectives that take a list of buffers, one for each rank. These may differ in length, and may be views.
impl Communicator<'_> {
    /// Puts the root's `send[r]` in rank r's `receive`. The other ranks' `send` is ignored, and may be empty.
    ///
    /// ```
    /// use ironrail::{View, ViewMut};
    /// # ironrail::run(|world| {
    /// // Deal out a matrix by columns, and collect it again.
    /// let (columns, mut mine) = (2 * world.size(), [0.0; 3 * 2]);
    /// let mut matrix = vec![1.0; 3 * columns];
    /// world.scatter_each(&View::new(&matrix, [3, columns])?.tiles([1, world.size()])?, &mut mine, 0)?;
    /// mine = mine.map(|cell| 2.0 * cell);
    /// world.gather_each(&mine, &mut ViewMut::new(&mut matrix, [3, columns])?.tiles_mut([1, world.size()])?, 0)?;
    /// assert!(world.rank() != 0 || matrix.iter().all(|&cell| cell == 2.0));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn scatter_each<T: Element>(
        &self,
        send: &[impl Buffer<Element = T>],
        receive: &mut (impl BufferMut<Element = T> + ?Sized),
        root: impl Into<Root>,
    ) -> Result<()> {
        let root = root.into();
        if self.role(root)?.has_all() {
            self.check_list("send", send.len())?;
        }
        // SAFETY: the blocks are the borrowed buffers, and the call blocks.
        unsafe {
            self.raw.blocking().scatter(
                Blocks::Each(&|rank| Ok(send[rank].data())),
                Some(receive.data_mut()),
                root.raw(),
            )
        }
    }

    /// Puts rank r's `send` in the root's `receive[r]`. The other ranks' `receive` is ignored, and may be empty.
    pub fn gather_each<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut [impl BufferMut<Element = T>],
        root: impl Into<Root>,
    ) -> Result<()> {
        let root = root.into();
        let receive = if self.role(root)?.has_all() { self.outputs(receive)? } else { Outputs::new() };
        // SAFETY: the blocks are the borrowed buffers, and the call blocks.
        unsafe { self.raw.blocking().gather(Some(send.data()), Blocks::Each(&|rank| Ok(receive[rank])), root.raw()) }
    }

    /// Puts rank r's `send` in every rank's `receive[r]`.
    pub fn all_gather_each<T: Element>(
        &self,
        send: &(impl Buffer<Element = T> + ?Sized),
        receive: &mut [impl BufferMut<Element = T>],
    ) -> Result<()> {
        let receive = self.outputs(receive)?;
        // SAFETY: the blocks are the borrowed buffers, and the call blocks.
        unsafe { self.raw.blocking().allgather(Some(send.data()), Blocks::Each(&|rank| Ok(receive[rank]))) }
    }

    /// Puts rank r's `send[s]` in rank s's `receive[r]`.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// let outgoing = vec![vec![1, 2]; world.size()];
    /// let mut incoming = vec![vec![0; 2]; world.size()];
    /// world.all_to_all_each(&outgoing, &mut incoming)?;
    /// assert_eq!(incoming, outgoing);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_to_all_each<T: Element>(
        &self,
        send: &[impl Buffer<Element = T>],
        receive: &mut [impl BufferMut<Element = T>],
    ) -> Result<()> {
        self.check_list("send", send.len())?;
        let receive = self.outputs(receive)?;
        let (send, receive) = (|rank: usize| Ok(send[rank].data()), |rank: usize| Ok(receive[rank]));
        // SAFETY: the blocks are the borrowed buffers, and the call blocks.
        unsafe { self.raw.blocking().alltoall(Some(Blocks::Each(&send)), Blocks::Each(&receive)) }
    }

    fn outputs<'a>(&self, buffers: &'a mut [impl BufferMut]) -> Result<Outputs<'a>> {
        self.check_list("receive", buffers.len())?;
        Ok(buffers.iter_mut().map(|buffer| buffer.data_mut()).collect())
    }

    fn check_list(&self, name: &str, len: usize) -> Result<()> {
        match self.partners() {
            size if size == len => Ok(()),
            size => Err(error!(Arg, "{len} {name} buffers were given, but there are {size} ranks")),
        }
    }
}
