//! Blocking sends, receives and probes.

use crate::error::{Result, error};
use crate::{Buffer, BufferMut, Communicator, Destination, Element, SendMode, Source, Status, TagFilter};

impl Communicator<'_> {
    /// Sends `data`, and returns when it can be changed again. For a long message that may be only once the receive
    /// has begun. Messages to one rank that match the same receive arrive in the order in which they were sent.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// world.send(&[1.0, 2.0, 3.0], 0, 7)?;
    /// let mut numbers = [0.0; 3];
    /// world.receive(&mut numbers, 0, 7)?;
    /// assert_eq!(numbers, [1.0, 2.0, 3.0]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn send(&self, data: &(impl Buffer + ?Sized), to: impl Into<Destination>, tag: u32) -> Result<()> {
        self.send_with(data, to, tag, SendMode::Standard)
    }

    /// [`send`](Self::send) in another mode. Buffered sends take memory as they need it.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// world.send_with(&vec![0u8; 1 << 20], 0, 0, ironrail::SendMode::Buffered)?;
    /// assert_eq!(world.receive_vec::<u8>(0, 0)?.0.len(), 1 << 20);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn send_with(
        &self,
        data: &(impl Buffer + ?Sized),
        to: impl Into<Destination>,
        tag: u32,
        mode: SendMode,
    ) -> Result<()> {
        // SAFETY: the call blocks, so the borrow outlasts the operation.
        unsafe { self.raw.send(data.data(), to.into().0, tag.into(), mode) }
    }

    /// Waits until all that this process has sent in [`SendMode::Buffered`], on any communicator, has left it.
    pub fn flush_buffered(&self) -> Result<()> {
        self.raw.runtime().budget().flush()
    }

    /// Waits for a message and puts it at the start of `buffer`. The status says how long it was. A longer message
    /// than the buffer fills it, and gives [`ErrorClass::Truncate`](crate::ErrorClass::Truncate).
    #[inline]
    pub fn receive(
        &self,
        buffer: &mut (impl BufferMut + ?Sized),
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Status> {
        // SAFETY: the call blocks, so the borrow outlasts the operation.
        unsafe { self.raw.receive(buffer.data_mut(), from.into().0, tag.into().0) }.map(Status)
    }

    /// Waits for a message of exactly one `T`.
    #[inline]
    pub fn receive_value<T: Element>(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<(T, Status)> {
        let mut value = T::zero();
        let status = self.receive(&mut value, from, tag)?;
        if status.bytes() != T::datatype().size() {
            let (len, name) = (status.bytes(), std::any::type_name::<T>());
            return Err(error!(Count, "a message of {len} bytes came where one {name} was expected"));
        }
        Ok((value, status))
    }

    /// Waits for a message of any length, and returns it in a new vector.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// world.send("hello", 0, 0)?;
    /// let (bytes, _) = world.receive_vec(ironrail::Any, 0)?;
    /// assert_eq!(String::from_utf8(bytes)?, "hello");
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn receive_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<(Vec<T>, Status)> {
        self.matched_probe(from, tag)?.receive_vec()
    }

    /// Sends and receives at the same time, so that ranks which all do so cannot deadlock.
    #[inline]
    pub fn send_receive(
        &self,
        data: &(impl Buffer + ?Sized),
        to: impl Into<Destination>,
        send_tag: u32,
        buffer: &mut (impl BufferMut + ?Sized),
        from: impl Into<Source>,
        receive_tag: impl Into<TagFilter>,
    ) -> Result<Status> {
        let (to, from, receive_tag) = (to.into().0, from.into().0, receive_tag.into().0);
        // SAFETY: the call blocks, so the borrows outlast the operations.
        unsafe { self.raw.send_receive(data.data(), to, send_tag.into(), buffer.data_mut(), from, receive_tag) }
            .map(Status)
    }

    /// [`send_receive`](Self::send_receive) with one buffer, which is sent and then overwritten.
    pub fn send_receive_replace(
        &self,
        buffer: &mut (impl BufferMut + ?Sized),
        to: impl Into<Destination>,
        send_tag: u32,
        from: impl Into<Source>,
        receive_tag: impl Into<TagFilter>,
    ) -> Result<Status> {
        let (to, from, receive_tag) = (to.into().0, from.into().0, receive_tag.into().0);
        // SAFETY: the call blocks, so the borrow outlasts the operations.
        unsafe { self.raw.send_receive_replace(buffer.data_mut(), to, send_tag.into(), from, receive_tag) }.map(Status)
    }

    /// Waits for a message, and describes it without receiving it. If other threads receive too, one of them may take
    /// it first: use [`matched_probe`](Self::matched_probe).
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Status> {
        self.raw.probe(from.into().0, tag.into().0).map(Status)
    }

    /// [`probe`](Self::probe), if a message has arrived.
    ///
    /// ```
    /// # ironrail::run(|world| {
    /// assert_eq!(world.try_probe(ironrail::Any, 5)?, None);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Option<Status>> {
        Ok(self.raw.try_probe(from.into().0, tag.into().0)?.map(Status))
    }
}
