//! Sends, receives and probes.

use ironrail::Result;
use ironrail::raw::{self, Comm, Data, Destination, Message, SendMode, Source};

use crate::argument::{Address, Out};
use crate::handle::{DeferredType, Type};
use crate::status::Status;
use crate::{Abi, Calls, Handle};

/// The blocking, non-blocking and persistent sends of one mode.
macro_rules! sends {
    ($mode:ident: $blocking:ident, $nonblocking:ident, $persistent:ident) => {
        /// A blocking send.
        #[inline(always)]
        pub fn $blocking(
            buf: Address<A>,
            count: i64,
            datatype: DeferredType<A>,
            dest: Destination,
            tag: i64,
            comm: &Comm,
        ) -> Result<()> {
            // SAFETY: the promise of `Address`.
            unsafe { comm.send(buf.data(count, datatype.of(count)?)?, dest, tag, SendMode::$mode) }
        }

        /// A non-blocking send.
        #[inline(always)]
        pub fn $nonblocking(
            buf: Address<A>,
            count: i64,
            datatype: DeferredType<A>,
            dest: Destination,
            tag: i64,
            comm: &Comm,
            request: Out<Handle<A>>,
        ) -> Result<()> {
            // SAFETY: the promise of `Address`.
            request.set_request(unsafe {
                comm.start_send(buf.data(count, datatype.of(count)?)?, dest, tag, SendMode::$mode)
            }?)
        }

        /// A persistent send.
        pub fn $persistent(
            buf: Address<A>,
            count: i64,
            datatype: DeferredType<A>,
            dest: Destination,
            tag: i64,
            comm: &Comm,
            request: Out<Handle<A>>,
        ) -> Result<()> {
            request.set_request(comm.persistent_send(
                buf.data(count, datatype.of(count)?)?,
                dest,
                tag,
                SendMode::$mode,
            )?)
        }
    };
}

impl<A: Abi> Calls<A> {
    sends!(Standard: send, isend, send_init);
    sends!(Synchronous: ssend, issend, ssend_init);
    sends!(Buffered: bsend, ibsend, bsend_init);

    /// `MPI_Recv`.
    #[inline(always)]
    pub fn recv(
        buf: Address<A>,
        count: i64,
        datatype: DeferredType<A>,
        source: Source,
        tag: Option<i64>,
        comm: &Comm,
        status: Status<A>,
    ) -> Result<()> {
        // SAFETY: the promise of `Address`.
        status.report(unsafe { comm.receive(buf.data(count, datatype.of(count)?)?, source, tag) })
    }

    /// `MPI_Irecv`.
    #[inline(always)]
    pub fn irecv(
        buf: Address<A>,
        count: i64,
        datatype: DeferredType<A>,
        source: Source,
        tag: Option<i64>,
        comm: &Comm,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        // SAFETY: the promise of `Address`.
        request.set_request(unsafe { comm.start_receive(buf.data(count, datatype.of(count)?)?, source, tag) }?)
    }

    /// `MPI_Recv_init`.
    pub fn recv_init(
        buf: Address<A>,
        count: i64,
        datatype: DeferredType<A>,
        source: Source,
        tag: Option<i64>,
        comm: &Comm,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        request.set_request(comm.persistent_receive(buf.data(count, datatype.of(count)?)?, source, tag)?)
    }

    /// `MPI_Sendrecv`.
    #[inline(always)]
    pub fn sendrecv(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: Type,
        dest: Destination,
        sendtag: i64,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: Type,
        source: Source,
        recvtag: Option<i64>,
        comm: &Comm,
        status: Status<A>,
    ) -> Result<()> {
        let (send, receive) = (sendbuf.data(sendcount, sendtype)?, recvbuf.data(recvcount, recvtype)?);
        // SAFETY: the promise of `Address`.
        status.report(unsafe { comm.send_receive(send, dest, sendtag, receive, source, recvtag) })
    }

    /// `MPI_Isendrecv`.
    pub fn isendrecv(
        sendbuf: Address<A>,
        sendcount: i64,
        sendtype: Type,
        dest: Destination,
        sendtag: i64,
        recvbuf: Address<A>,
        recvcount: i64,
        recvtype: Type,
        source: Source,
        recvtag: Option<i64>,
        comm: &Comm,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        let (send, receive) = (sendbuf.data(sendcount, sendtype)?, recvbuf.data(recvcount, recvtype)?);
        // SAFETY: the promise of `Address`.
        request.set_request(unsafe { comm.start_send_receive(send, dest, sendtag, receive, source, recvtag) }?)
    }

    /// `MPI_Sendrecv_replace`.
    pub fn sendrecv_replace(
        buf: Address<A>,
        count: i64,
        datatype: Type,
        dest: Destination,
        sendtag: i64,
        source: Source,
        recvtag: Option<i64>,
        comm: &Comm,
        status: Status<A>,
    ) -> Result<()> {
        let data = buf.data(count, datatype)?;
        // SAFETY: the promise of `Address`.
        status.report(unsafe { comm.send_receive_replace(data, dest, sendtag, source, recvtag) })
    }

    /// `MPI_Isendrecv_replace`.
    pub fn isendrecv_replace(
        buf: Address<A>,
        count: i64,
        datatype: Type,
        dest: Destination,
        sendtag: i64,
        source: Source,
        recvtag: Option<i64>,
        comm: &Comm,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        let data = buf.data(count, datatype)?;
        // SAFETY: the promise of `Address`.
        request.set_request(unsafe { comm.start_send_receive_replace(data, dest, sendtag, source, recvtag) }?)
    }

    /// `MPI_Probe`.
    pub fn probe(source: Source, tag: Option<i64>, comm: &Comm, status: Status<A>) -> Result<()> {
        comm.probe(source, tag).map(|found| status.set(found))
    }

    /// `MPI_Iprobe`.
    pub fn iprobe(source: Source, tag: Option<i64>, comm: &Comm, flag: Out<i32>, status: Status<A>) -> Result<()> {
        flag.set(comm.try_probe(source, tag)?.map(|found| status.set(found)).is_some().into());
        Ok(())
    }

    /// `MPI_Mprobe`.
    pub fn mprobe(
        source: Source,
        tag: Option<i64>,
        comm: &Comm,
        message: Out<Handle<A>>,
        status: Status<A>,
    ) -> Result<()> {
        message.set_message(comm.claim(source, tag)?, status)
    }

    /// `MPI_Improbe`.
    pub fn improbe(
        source: Source,
        tag: Option<i64>,
        comm: &Comm,
        flag: Out<i32>,
        message: Out<Handle<A>>,
        status: Status<A>,
    ) -> Result<()> {
        let claimed = comm.try_claim(source, tag)?;
        flag.set(claimed.is_some().into());
        message.set(Handle::new(A::MESSAGE_NULL));
        claimed.map_or(Ok(()), |claimed| message.set_message(claimed, status))
    }

    /// `MPI_Mrecv`.
    pub fn mrecv(
        buf: Address<A>,
        count: i64,
        datatype: Type,
        message: Out<Handle<A>>,
        status: Status<A>,
    ) -> Result<()> {
        let data = buf.data(count, datatype)?;
        // SAFETY: the promise of `Address`.
        status.report(unsafe { raw::runtime()?.receive_message(message.take_message(data)?, data) })
    }

    /// `MPI_Imrecv`.
    pub fn imrecv(
        buf: Address<A>,
        count: i64,
        datatype: Type,
        message: Out<Handle<A>>,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        let data = buf.data(count, datatype)?;
        // SAFETY: the promise of `Address`.
        request.set_request(unsafe { raw::runtime()?.start_receive_message(message.take_message(data)?, data) }?)
    }
}

impl<A: Abi> Out<Handle<A>> {
    fn set_message(&self, message: Message, status: Status<A>) -> Result<()> {
        status.set(message.status());
        self.set(if message.is_no_proc() { Handle::new(A::MESSAGE_NO_PROC) } else { Handle::insert(message)? });
        Ok(())
    }

    /// The message, which stays where it is if it could not be received into `data`.
    fn take_message(&self, data: Data) -> Result<Message> {
        let handle = self.get();
        let message = if handle.is(A::MESSAGE_NO_PROC) {
            Message::NO_PROC
        } else {
            // SAFETY: the standard lets only one call receive a message.
            unsafe {
                handle.get::<Message>(self.name)?.check(data)?;
                handle.remove_found()
            }
        };
        self.set(Handle::new(A::MESSAGE_NULL));
        Ok(message)
    }
}
