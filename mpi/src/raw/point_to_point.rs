//! Sends and receives. The checks are inlined and their errors are not, so a valid call runs straight through.

use ironrail_datatype::{Buffer, Stamp};
use ironrail_trace::{self as trace, Call, Span};
use ironrail_transport::{self as transport, Lane, Mode, Pattern, Rank, Route, Tag};

use super::data::packed_copy;
use super::{Comm, CommId, Data, Destination, MAX_TAG, Request, Run, Runtime, SendMode, Source, Status};
use crate::error::{Error, Result, error};

/// A send that has passed its checks.
#[derive(Clone, Copy)]
pub(super) struct Outgoing {
    /// `None` for `MPI_PROC_NULL`.
    route: Option<Route>,
    pub buffer: Buffer,
    mode: SendMode,
    stamp: Stamp,
}

/// A receive that has passed its checks.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
    /// `None` for `MPI_PROC_NULL`.
    pub pattern: Option<Pattern>,
    pub buffer: Buffer,
}

impl Comm {
    /// `MPI_Send`, `MPI_Bsend`, `MPI_Ssend` and `MPI_Rsend`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    #[inline(always)]
    pub unsafe fn send(&self, data: Data<'_>, to: Destination, tag: i64, mode: SendMode) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.runtime().has_detour() {
                return self.send_by_detour(data, to, tag, mode);
            }
            self.outgoing(data, to, tag, mode)?.send(self)
        }
    }

    /// `MPI_Recv`. A `tag` of `None` is `MPI_ANY_TAG`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    #[inline(always)]
    pub unsafe fn receive(&self, data: Data<'_>, from: Source, tag: Option<i64>) -> Result<Status> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.runtime().has_detour() {
                return self.receive_by_detour(data, from, tag);
            }
            self.incoming(data, from, tag)?.receive(self)
        }
    }

    /// `MPI_Isend`, `MPI_Ibsend`, `MPI_Issend` and `MPI_Irsend`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    #[inline(always)]
    pub unsafe fn start_send(&self, data: Data<'_>, to: Destination, tag: i64, mode: SendMode) -> Result<Request> {
        if self.runtime().has_detour() {
            // SAFETY: the caller's promise.
            return unsafe { self.start_send_by_detour(data, to, tag, mode) };
        }
        // SAFETY: the caller's promise.
        let request = unsafe { self.outgoing(data, to, tag, mode)?.start(self.runtime(), self.id) }?;
        Ok(Request::of_send(request, self.id))
    }

    /// `MPI_Irecv`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    #[inline(always)]
    pub unsafe fn start_receive(&self, data: Data<'_>, from: Source, tag: Option<i64>) -> Result<Request> {
        if self.runtime().has_detour() {
            // SAFETY: the caller's promise.
            return unsafe { self.start_receive_by_detour(data, from, tag) };
        }
        // SAFETY: the caller's promise.
        let request = unsafe { self.incoming(data, from, tag)?.start(self.runtime()) };
        Ok(Request::of_receive(request, self.id))
    }

    /// `MPI_Send_init` and its kin: an inactive request, for [`Runtime::start`].
    pub fn persistent_send(&self, data: Data<'_>, to: Destination, tag: i64, mode: SendMode) -> Result<Request> {
        Ok(Request::persistent_send(self.stamped(self.outgoing(data, to, tag, mode)?, data), self.id))
    }

    /// `MPI_Recv_init`: an inactive request, for [`Runtime::start`].
    pub fn persistent_receive(&self, data: Data<'_>, from: Source, tag: Option<i64>) -> Result<Request> {
        let incoming = self.incoming(data, from, tag)?;
        Ok(Request::persistent_receive(incoming, self.vigil(incoming, data.datatype, true), self.id))
    }

    /// `MPI_Sendrecv`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    #[inline]
    pub unsafe fn send_receive(
        &self,
        send: Data<'_>,
        to: Destination,
        send_tag: i64,
        receive: Data<'_>,
        from: Source,
        receive_tag: Option<i64>,
    ) -> Result<Status> {
        let outgoing = self.outgoing(send, to, send_tag, SendMode::Standard)?;
        let incoming = self.incoming(receive, from, receive_tag)?;
        let (_span, _attendance) = (outgoing.trace(Call::Sendrecv), self.endpoint().attend());
        // SAFETY: the caller's promise, and both are waited for.
        let (mut send, mut receive) = unsafe { self.start_both(outgoing, send, incoming, receive) }?;
        let sent = self.runtime().finish(&mut send);
        let received = self.runtime().finish(&mut receive);
        sent.and(received)
    }

    /// `MPI_Sendrecv_replace`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    pub unsafe fn send_receive_replace(
        &self,
        data: Data<'_>,
        to: Destination,
        send_tag: i64,
        from: Source,
        receive_tag: Option<i64>,
    ) -> Result<Status> {
        let outgoing = self.outgoing(data, to, send_tag, SendMode::Standard)?;
        let incoming = self.incoming(data, from, receive_tag)?;
        let (_span, _attendance) = (outgoing.trace(Call::Sendrecv), self.endpoint().attend());
        // SAFETY: the caller's promise.
        self.runtime().finish(&mut unsafe { self.start_replacing(outgoing, incoming, data) }?)
    }

    /// `MPI_Isendrecv`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    pub unsafe fn start_send_receive(
        &self,
        send: Data<'_>,
        to: Destination,
        send_tag: i64,
        receive: Data<'_>,
        from: Source,
        receive_tag: Option<i64>,
    ) -> Result<Request> {
        let outgoing = self.outgoing(send, to, send_tag, SendMode::Standard)?;
        let incoming = self.incoming(receive, from, receive_tag)?;
        let _span = outgoing.trace(Call::Isendrecv);
        // SAFETY: the caller's promise.
        let (send, receive) = unsafe { self.start_both(outgoing, send, incoming, receive) }?;
        Ok(Request::of_exchange(send, receive, Vec::new(), self.id))
    }

    /// `MPI_Isendrecv_replace`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    pub unsafe fn start_send_receive_replace(
        &self,
        data: Data<'_>,
        to: Destination,
        send_tag: i64,
        from: Source,
        receive_tag: Option<i64>,
    ) -> Result<Request> {
        let outgoing = self.outgoing(data, to, send_tag, SendMode::Standard)?;
        let (incoming, _span) = (self.incoming(data, from, receive_tag)?, outgoing.trace(Call::Isendrecv));
        // SAFETY: the caller's promise.
        unsafe { self.start_replacing(outgoing, incoming, data) }
    }

    unsafe fn start_replacing(&self, mut outgoing: Outgoing, incoming: Incoming, data: Data<'_>) -> Result<Request> {
        let mut copy = Vec::new();
        if outgoing.route.is_some() && incoming.pattern.is_some() {
            // SAFETY: the caller's promise.
            copy = unsafe { packed_copy(outgoing.buffer) }?;
            outgoing.buffer = Buffer::bytes(copy.as_mut_ptr(), copy.len());
        }
        // SAFETY: the caller's promise, and the request keeps the copy.
        let (send, receive) = unsafe { self.start_both(outgoing, data, incoming, data) }?;
        Ok(Request::of_exchange(send, receive, copy, self.id))
    }

    /// The send goes first, because the peer is waiting for it.
    #[inline]
    unsafe fn start_both(
        &self,
        outgoing: Outgoing,
        sent: Data<'_>,
        incoming: Incoming,
        received: Data<'_>,
    ) -> Result<(Request, Request)> {
        // SAFETY: the caller's promise.
        unsafe {
            let send = Request::of_send(self.stamped(outgoing, sent).start(self.runtime(), self.id)?, self.id);
            Ok(match self.runtime().is_wary() {
                true => (send, self.start_watched(incoming, received, false)),
                false => (send, Request::of_receive(incoming.start(self.runtime()), self.id)),
            })
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn send_by_detour(&self, data: Data<'_>, to: Destination, tag: i64, mode: SendMode) -> Result<()> {
        let outgoing = self.outgoing(data, to, tag, mode)?;
        if let (Some(route), Some(base), SendMode::Standard) = (outgoing.route, outgoing.buffer.contiguous(), mode)
            && !self.runtime().is_wary()
        {
            // SAFETY: the caller's promise.
            return unsafe { self.send_traced(route, Run { address: base, len: outgoing.buffer.len() }) };
        }
        let _span = outgoing.trace(send_calls(mode)[0]);
        // SAFETY: the caller's promise.
        unsafe {
            if !self.runtime().is_wary() {
                return outgoing.send(self);
            }
            let _attendance = self.endpoint().attend();
            let request = self.stamped(outgoing, data).start(self.runtime(), self.id)?;
            self.runtime().finish(&mut Request::of_send(request, self.id)).map(drop)
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn start_send_by_detour(
        &self,
        data: Data<'_>,
        to: Destination,
        tag: i64,
        mode: SendMode,
    ) -> Result<Request> {
        let outgoing = self.stamped(self.outgoing(data, to, tag, mode)?, data);
        let _span = outgoing.trace(send_calls(mode)[1]);
        // SAFETY: the caller's promise.
        Ok(Request::of_send(unsafe { outgoing.start(self.runtime(), self.id) }?, self.id))
    }

    #[cold]
    #[inline(never)]
    unsafe fn receive_by_detour(&self, data: Data<'_>, from: Source, tag: Option<i64>) -> Result<Status> {
        let (incoming, mut span) = (self.incoming(data, from, tag)?, trace::enter(Call::Recv));
        // SAFETY: the caller's promise.
        let status = unsafe {
            if self.runtime().is_wary() {
                let _attendance = self.endpoint().attend();
                self.runtime().finish(&mut self.start_watched(incoming, data, false))
            } else {
                incoming.receive(self)
            }
        }?;
        span.moves(if let Source::Rank(rank) = status.source { self.peer(rank) } else { None }, status.len);
        Ok(status)
    }

    #[cold]
    #[inline(never)]
    unsafe fn start_receive_by_detour(&self, data: Data<'_>, from: Source, tag: Option<i64>) -> Result<Request> {
        let (incoming, mut span) = (self.incoming(data, from, tag)?, trace::enter(Call::Irecv));
        span.moves(if let Source::Rank(rank) = from { self.peer(rank) } else { None }, incoming.buffer.len());
        // SAFETY: the caller's promise.
        Ok(unsafe { self.start_watched(incoming, data, true) })
    }

    #[cold]
    #[inline(never)]
    unsafe fn start_watched(&self, incoming: Incoming, data: Data<'_>, may_linger: bool) -> Request {
        // SAFETY: the caller's promise.
        unsafe {
            match self.vigil(incoming, data.datatype, may_linger) {
                Some(vigil) => Request::custom(vigil.start(incoming), Some(self)),
                None => Request::of_receive(incoming.start(self.runtime()), self.id),
            }
        }
    }

    #[inline]
    fn stamped(&self, outgoing: Outgoing, data: Data<'_>) -> Outgoing {
        let stamp =
            if self.runtime().settings.check { data.datatype.stamp(outgoing.buffer.len()) } else { Stamp::NONE };
        Outgoing { stamp, ..outgoing }
    }

    #[inline(always)]
    fn outgoing(&self, data: Data<'_>, to: Destination, tag: i64, mode: SendMode) -> Result<Outgoing> {
        let (buffer, tag) = (data.buffer()?, checked_tag(tag)?);
        let Destination::Rank(rank) = to else { return Ok(Outgoing { route: None, buffer, mode, stamp: Stamp::NONE }) };
        match u32::try_from(rank).ok().and_then(|rank| self.team().route(Lane::PointToPoint, Rank(rank), tag)) {
            None => Err(self.no_such_rank("destination", rank)),
            route => Ok(Outgoing { route, buffer, mode, stamp: Stamp::NONE }),
        }
    }

    #[inline(always)]
    fn incoming(&self, data: Data<'_>, from: Source, tag: Option<i64>) -> Result<Incoming> {
        Ok(Incoming { buffer: data.buffer()?, pattern: self.pattern(from, tag)? })
    }

    #[inline(always)]
    pub(super) fn pattern(&self, from: Source, tag: Option<i64>) -> Result<Option<Pattern>> {
        let tag = tag.map(checked_tag).transpose()?;
        let pattern = |from| self.team().pattern(Lane::PointToPoint, from, tag);
        match from {
            Source::Rank(rank) => match u32::try_from(rank).ok().and_then(|rank| pattern(Some(Rank(rank)))) {
                None => Err(self.no_such_rank("source", rank)),
                pattern => Ok(pattern),
            },
            Source::Any => Ok(pattern(None)),
            Source::Null => Ok(None),
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn no_such_rank(&self, role: &str, rank: i64) -> Error {
        error!(Rank, "{role} rank {rank} does not exist: {}", self.describe())
    }
}

impl Outgoing {
    /// Times the call that sends it.
    #[inline(always)]
    pub fn trace(&self, call: Call) -> Span {
        let mut span = trace::enter(call);
        self.describe(&mut span);
        span
    }

    #[inline(always)]
    pub fn describe(&self, span: &mut Span) {
        self.route.iter().for_each(|route| span.moves(Some(route.peer().0), self.buffer.len()));
    }

    #[inline(always)]
    unsafe fn send(self, comm: &Comm) -> Result<()> {
        let Some(route) = self.route else { return Ok(()) };
        // SAFETY: the caller's promise.
        unsafe {
            match transport_mode(self.mode) {
                Some(mode) => comm.endpoint().send(route, self.buffer, mode).map_err(Error::transport),
                None => comm.runtime().send_buffered(route, self.buffer, comm.id),
            }
        }
    }

    /// # Safety
    /// See [Memory](super#memory).
    #[inline(always)]
    pub unsafe fn start(self, runtime: &Runtime, origin: CommId) -> Result<transport::Request> {
        let Some(route) = self.route else { return Ok(transport::Request::COMPLETE) };
        // SAFETY: the caller's promise.
        unsafe {
            match transport_mode(self.mode) {
                Some(mode) if self.stamp != Stamp::NONE => {
                    let mode = Mode::Stamped { is_synchronous: mode == Mode::Synchronous, stamp: self.stamp };
                    Ok(runtime.endpoint.start_send(route, self.buffer, mode))
                }
                Some(mode) => Ok(runtime.endpoint.start_send(route, self.buffer, mode)),
                None => runtime.send_buffered(route, self.buffer, origin).map(|()| transport::Request::COMPLETE),
            }
        }
    }
}

impl Incoming {
    #[inline(always)]
    unsafe fn receive(self, comm: &Comm) -> Result<Status> {
        let Some(pattern) = self.pattern else { return Ok(Status::NULL_SOURCE) };
        // SAFETY: the caller's promise.
        unsafe { comm.endpoint().receive(pattern, self.buffer) }.map(Status::of_message).map_err(Error::transport)
    }

    /// `None` for `MPI_PROC_NULL`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    #[inline(always)]
    pub unsafe fn start(self, runtime: &Runtime) -> Option<transport::Request> {
        // SAFETY: the caller's promise.
        Some(unsafe { runtime.endpoint.start_receive(self.pattern?, self.buffer) })
    }
}

/// The blocking call, and the other.
fn send_calls(mode: SendMode) -> [Call; 2] {
    match mode {
        SendMode::Standard => [Call::Send, Call::Isend],
        SendMode::Buffered => [Call::Bsend, Call::Ibsend],
        SendMode::Synchronous => [Call::Ssend, Call::Issend],
        SendMode::Ready => [Call::Rsend, Call::Irsend],
    }
}

/// `None` for a buffered send, which the transport does not know of.
#[inline]
fn transport_mode(mode: SendMode) -> Option<Mode> {
    match mode {
        SendMode::Standard | SendMode::Ready => Some(Mode::Standard),
        SendMode::Synchronous => Some(Mode::Synchronous),
        SendMode::Buffered => None,
    }
}

#[inline]
pub(super) fn checked_tag(tag: i64) -> Result<Tag> {
    #[cold]
    #[inline(never)]
    fn invalid(tag: i64) -> Error {
        error!(Tag, "tag {tag} is out of range; tags run from 0 to {MAX_TAG}")
    }
    if (0..=MAX_TAG.into()).contains(&tag) { Ok(Tag(tag as u32)) } else { Err(invalid(tag)) }
}
