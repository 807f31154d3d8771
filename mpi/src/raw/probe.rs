//! Probes, and the receives of what they have claimed.

use ironrail_bootstrap::hotline::Matter;
use ironrail_datatype::Buffer;
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{self as transport, Endpoint, Pattern};

use super::{Comm, CommId, Data, Request, Runtime, Source, Status};
use crate::error::{Error, ErrorClass, Result};

/// A message that a matched probe has taken out of every other receive's reach.
pub struct Message {
    /// `None` for `MPI_MESSAGE_NO_PROC`.
    claimed: Option<transport::Message>,
    origin: CommId,
}

impl Message {
    /// `MPI_MESSAGE_NO_PROC`: what a matched probe of `MPI_PROC_NULL` finds.
    pub const NO_PROC: Message = Message { claimed: None, origin: CommId::NONE };

    /// Whether this is [`NO_PROC`](Self::NO_PROC).
    pub fn is_no_proc(&self) -> bool {
        self.claimed.is_none()
    }

    /// The message's source, tag and length.
    pub fn status(&self) -> Status {
        self.claimed.as_ref().map_or(Status::NULL_SOURCE, |message| Status::of_message(message.status()))
    }

    /// Makes the checks of [`Runtime::start_receive_message`], for a caller that wants to keep the message if they fail.
    pub fn check(&self, data: Data<'_>) -> Result<()> {
        data.buffer().map(drop).map_err(|error| error.on(self.origin))
    }
}

impl Comm {
    /// `MPI_Probe`.
    pub fn probe(&self, from: Source, tag: Option<i64>) -> Result<Status> {
        let _span = trace::enter(Call::Probe);
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Status::NULL_SOURCE) };
        self.wait_for(from, tag, || self.look(pattern, Endpoint::probe)).map(Status::of_message)
    }

    /// `MPI_Iprobe`.
    pub fn try_probe(&self, from: Source, tag: Option<i64>) -> Result<Option<Status>> {
        let _span = trace::enter(Call::Iprobe);
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Some(Status::NULL_SOURCE)) };
        Ok(self.poll_for(|| self.look(pattern, Endpoint::probe)).transpose()?.map(Status::of_message))
    }

    /// `MPI_Mprobe`.
    pub fn claim(&self, from: Source, tag: Option<i64>) -> Result<Message> {
        let _span = trace::enter(Call::Mprobe);
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Message::NO_PROC) };
        Ok(Message {
            claimed: Some(self.wait_for(from, tag, || self.look(pattern, Endpoint::claim))?),
            origin: self.id,
        })
    }

    /// `MPI_Improbe`.
    pub fn try_claim(&self, from: Source, tag: Option<i64>) -> Result<Option<Message>> {
        let _span = trace::enter(Call::Improbe);
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Some(Message::NO_PROC)) };
        let claimed = self.poll_for(|| self.look(pattern, Endpoint::claim)).transpose()?;
        Ok(claimed.map(|message| Message { claimed: Some(message), origin: self.id }))
    }

    /// What `find` finds, or, if the runtime is wary, why it never may.
    #[inline]
    fn look<T>(&self, pattern: Pattern, find: impl Fn(&Endpoint, Pattern) -> Option<T>) -> Option<Result<T>> {
        let endpoint = self.endpoint();
        let hindrance = || {
            endpoint
                .hindrance(pattern)
                .map(Error::transport)
                .or_else(|| pattern.is_wild().then(|| self.unacknowledged())?)
        };
        // A message that came before the death is still there.
        let hindrance = self.runtime().is_wary().then(hindrance).flatten();
        match hindrance {
            Some(error) if error.class() == ErrorClass::Revoked => Some(Err(error)),
            hindrance => find(endpoint, pattern).map(Ok).or(hindrance.map(Err)),
        }
    }

    fn wait_for<T>(&self, from: Source, tag: Option<i64>, mut find: impl FnMut() -> Option<T>) -> T {
        let mut found = find();
        let _note = found.is_none().then(|| {
            let from = if let Source::Rank(rank) = from { self.peer(rank) } else { None };
            let matter = Matter::Receive { from, tag: tag.map(|tag| tag as u32) };
            self.runtime().note_wait(self.team().context(), matter)
        });
        loop {
            if let Some(found) = found {
                return found;
            }
            self.endpoint().wait_until(|| {
                found = found.take().or_else(&mut find);
                found.is_some()
            });
        }
    }

    fn poll_for<T>(&self, mut find: impl FnMut() -> Option<T>) -> Option<T> {
        find().or_else(|| {
            self.endpoint().progress();
            find()
        })
    }
}

impl Runtime {
    /// `MPI_Mrecv`.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    pub unsafe fn receive_message(&self, message: Message, data: Data<'_>) -> Result<Status> {
        let (mut span, _attendance) = (trace::enter(Call::Mrecv), self.endpoint.attend());
        span.moves(None, message.status().len);
        // SAFETY: the caller's promise.
        self.wait(&mut unsafe { self.start_receive_message(message, data) }?)
    }

    /// `MPI_Imrecv`. If `data` is invalid the message is discarded, so that its sender does not wait for ever.
    ///
    /// # Safety
    /// See [Memory](super#memory).
    pub unsafe fn start_receive_message(&self, message: Message, data: Data<'_>) -> Result<Request> {
        let (origin, mut span) = (message.origin, trace::enter(Call::Imrecv));
        span.moves(None, message.status().len);
        match data.buffer() {
            Ok(buffer) => {
                // SAFETY: the caller's promise.
                let start = |claimed| unsafe { self.endpoint.start_receive_claimed(claimed, buffer) };
                Ok(Request::of_receive(message.claimed.map(start), origin))
            }
            Err(error) => {
                self.discard(message);
                Err(error.on(origin))
            }
        }
    }

    /// Receives a message into nothing.
    pub(crate) fn discard(&self, message: Message) {
        if let Some(claimed) = message.claimed {
            // SAFETY: an empty buffer has no memory.
            self.endpoint.detach(unsafe { self.endpoint.start_receive_claimed(claimed, Buffer::EMPTY) });
        }
    }
}
