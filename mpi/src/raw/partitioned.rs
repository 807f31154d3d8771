//! Partitioned sends and receives.
//!
//! When a send is set up, it makes a context for itself and tells the receiver of that, and of how it is cut. These offers
//! match in the order of setting up. From then on each of the sender's partitions is a message in that context, with its
//! number as the tag, so it leaves as soon as it is ready and by whichever protocol suits its length.

use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use ironrail_datatype::{Buffer, Datatype};
use ironrail_trace::{self as trace, Call};
use ironrail_transport::{self as transport, ContextId, Endpoint, Lane, Mode, Rank, Tag, Task, Team};
use parking_lot::Mutex;

use super::point_to_point::checked_tag;
use super::{Activity, Comm, CommId, Data, Destination, Request, Runtime, Source, Status};
use crate::buffer::room_for;
use crate::error::{Error, Result, error};

const PARTNER: &str = "the partner's rank was checked";

/// The context, the number of partitions, and the bytes in each.
type Offer = [u64; 3];

/// A partitioned send or receive.
pub struct Partitions {
    runtime: &'static Runtime,
    origin: CommId,
    is_send: bool,
    /// The communicator's ranks, in the context of the offer.
    team: Team,
    /// `None` for `MPI_PROC_NULL`.
    partner: Option<Rank>,
    tag: Tag,
    count: usize,
    /// All the partitions.
    whole: Buffer,
    /// The first of them, and the distance from each to the next.
    first: Buffer,
    stride: isize,
    _datatype: Datatype,
    /// Never held during a call of the endpoint, which may advance a task that takes it.
    run: Mutex<Run>,
}

#[derive(Default)]
struct Run {
    is_active: bool,
    /// For a receive: the offer, and its own receive until that has been collected.
    offer: Vec<Offer>,
    hearing: Option<transport::Request>,
    failure: Option<Error>,
    /// One for each of the sender's partitions, or none while a receive has yet to post them.
    messages: Option<Vec<Message>>,
    /// So many messages at the front are known to be complete.
    settled: usize,
    /// Where the bytes arrive if the sender cuts them elsewhere than the receiver, and which partitions have been taken out.
    stage: Vec<u8>,
    unpacked: Vec<bool>,
}

enum Message {
    Unready,
    Leaving,
    Posted(transport::Request),
}

impl Message {
    fn is_complete(&self) -> bool {
        matches!(self, Message::Posted(request) if request.is_complete())
    }
}

impl Comm {
    /// `MPI_Psend_init`. `first` is the first of `count` partitions.
    pub fn partitioned_send(&self, first: Data<'_>, count: i64, to: Destination, tag: i64) -> Result<Request> {
        let to = if let Destination::Rank(rank) = to { Some(rank) } else { None };
        let partitions = self.partitions(true, first, count, to, tag)?;
        if let Some(to) = partitions.partner {
            let (endpoint, context) = (self.endpoint(), self.endpoint().new_context());
            let route = self.team().route(Lane::Partitioned, to, partitions.tag).expect(PARTNER);
            let mut offer = vec![[context.0, partitions.count as u64, partitions.first.len() as u64]];
            // SAFETY: the runtime keeps the offer until it has left.
            let sending = unsafe { endpoint.start_send(route, bytes_of(&mut offer), Mode::Standard) };
            self.runtime().free_with(Request::of_send(sending, self.id), offer);
            partitions.team.set_context(context);
        }
        Ok(Request::partitioned(partitions, self.id))
    }

    /// `MPI_Precv_init`. The sender may have another number of partitions.
    pub fn partitioned_receive(&self, first: Data<'_>, count: i64, from: Source, tag: Option<i64>) -> Result<Request> {
        let tag = tag.ok_or_else(|| error!(Tag, "a partitioned receive cannot take MPI_ANY_TAG; give the tag"))?;
        let from = match from {
            Source::Rank(rank) => Some(rank),
            Source::Null => None,
            Source::Any => return Err(error!(Rank, "a partitioned receive cannot take MPI_ANY_SOURCE; give the rank")),
        };
        let mut partitions = self.partitions(false, first, count, from, tag)?;
        let run = partitions.run.get_mut();
        run.offer.push([0; 3]);
        if let Some(from) = partitions.partner {
            let pattern = self.team().pattern(Lane::Partitioned, Some(from), Some(partitions.tag)).expect(PARTNER);
            // SAFETY: the offer is kept until it has come, if need be by the runtime.
            run.hearing = Some(unsafe { self.endpoint().start_receive(pattern, bytes_of(&mut run.offer)) });
        }
        Ok(Request::partitioned(partitions, self.id))
    }

    fn partitions(
        &self,
        is_send: bool,
        first: Data<'_>,
        count: i64,
        partner: Option<i64>,
        tag: i64,
    ) -> Result<Partitions> {
        if !(0..=i32::MAX.into()).contains(&count) {
            return Err(error!(Arg, "partitions is {count}; it must be from 0 to {}", i32::MAX));
        }
        let checked = |rank| match u32::try_from(rank) {
            Ok(rank) if rank < self.partners() => Ok(Rank(rank)),
            _ => Err(self.no_such_rank(if is_send { "destination" } else { "source" }, rank)),
        };
        Ok(Partitions {
            runtime: self.runtime(),
            origin: self.id,
            is_send,
            team: self.team().clone(),
            partner: partner.map(checked).transpose()?,
            tag: checked_tag(tag)?,
            count: count as usize,
            first: Data { count: if count == 0 { first.count.min(0) } else { first.count }, ..first }.buffer()?,
            whole: Data { count: first.count.saturating_mul(count), ..first }.buffer()?,
            stride: first.datatype.extent().wrapping_mul(first.count as isize),
            _datatype: first.datatype.clone(),
            run: Mutex::default(),
        })
    }
}

fn bytes_of(offer: &mut [Offer]) -> Buffer {
    Buffer::bytes(offer.as_mut_ptr().cast(), size_of_val(offer))
}

impl Partitions {
    /// # Safety
    /// See [Memory](super#memory). A partition that is sent is in use only once it is ready.
    pub(super) unsafe fn start(self: &Arc<Self>) -> Arc<dyn Activity> {
        let mut run = self.run.lock();
        (run.is_active, run.settled) = (true, 0);
        run.messages = self.is_send.then(|| (0..self.count).map(|_| Message::Unready).collect());
        drop(run);
        if !self.is_send {
            let endpoint = &self.runtime.endpoint;
            endpoint.detach(endpoint.spawn(Box::new(Posting(self.clone()))));
        }
        self.clone()
    }

    /// `MPI_Pready` and its kin. If one of the partitions is refused, none is sent.
    pub fn ready(&self, partitions: impl Iterator<Item = i64> + Clone) -> Result<()> {
        let mut span = trace::enter(Call::Pready);
        self.claim(partitions.clone()).map_err(|error| error.on(self.origin))?;
        if let Some(peer) = self.partner.and_then(|to| self.team.members().get(to)) {
            span.moves(Some(peer.0), partitions.clone().count() * self.first.len());
        }
        for index in partitions.map(|index| index as usize) {
            let send = |to| {
                let route = self.team.route(Lane::PointToPoint, to, Tag(index as u32)).expect(PARTNER);
                // SAFETY: the promise of `start`.
                unsafe { self.runtime.endpoint.start_send(route, self.partition(index), Mode::Standard) }
            };
            let message = Message::Posted(self.partner.map_or(transport::Request::COMPLETE, send));
            self.run.lock().messages.as_mut().expect("a send that is leaving is active")[index] = message;
        }
        // Nobody may be about to wait, or somebody may be waiting for just this.
        self.runtime.nudge();
        self.runtime.progress();
        Ok(())
    }

    /// Makes ready all that are not.
    pub(crate) fn ready_rest(&self) -> Result<()> {
        let is_unready = |(index, message): (i64, &Message)| matches!(message, Message::Unready).then_some(index);
        let rest: Vec<_> = (0..).zip(self.run.lock().messages.iter().flatten()).filter_map(is_unready).collect();
        self.ready(rest.into_iter())
    }

    fn claim(&self, partitions: impl Iterator<Item = i64> + Clone) -> Result<()> {
        if !self.is_send {
            return Err(error!(Request, "the request is a receive; only a send's partitions are made ready"));
        }
        let mut run = self.run.lock();
        let idle = || error!(Request, "the request is not active; call MPI_Start before its partitions are made ready");
        let messages = run.messages.as_mut().ok_or_else(idle)?;
        for (claimed, index) in partitions.clone().enumerate() {
            let fresh = self.checked(index).and_then(|at| match messages[at] {
                Message::Unready => Ok(at),
                _ => Err(error!(Arg, "partition {index} has been made ready already since MPI_Start")),
            });
            match fresh {
                Ok(at) => messages[at] = Message::Leaving,
                Err(error) => {
                    partitions.take(claimed).for_each(|index| messages[index as usize] = Message::Unready);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// `MPI_Parrived`. A partition that could not be received is an error.
    pub fn has_arrived(&self, partition: i64) -> Result<bool> {
        let _span = trace::enter(Call::Parrived);
        let check = || {
            if self.is_send {
                return Err(error!(Request, "the request is a send; only a receive's partitions arrive"));
            }
            let (index, mut outcome) = (self.checked(partition)?, Ok(false));
            self.runtime.poll(|| {
                outcome = self.take_out(&mut self.run.lock(), index);
                !matches!(outcome, Ok(false))
            });
            outcome
        };
        check().map_err(|error| error.on(self.origin))
    }

    /// Says whether a partition is in its place, and puts it there if it is on the stage.
    fn take_out(&self, run: &mut Run, index: usize) -> Result<bool> {
        let Some(messages) = &run.messages else { return Ok(!run.is_active) };
        run.failure.clone().map_or(Ok(()), Err)?;
        let (bytes, len) = (self.bytes(index), run.offer[0][2] as usize);
        let (first, end) =
            bytes.start.checked_div(len).map_or((0, messages.len()), |first| (first, bytes.end.div_ceil(len)));
        for message in messages.iter().take(end).skip(first) {
            let Some(outcome) = (if let Message::Posted(request) = message { request.outcome() } else { None }) else {
                return Ok(false);
            };
            outcome.map_err(Error::transport)?;
        }
        if run.unpacked.get_mut(index).is_some_and(|is_out| !std::mem::replace(is_out, true)) {
            let len = bytes.end.min(messages.len() * len).saturating_sub(bytes.start);
            // SAFETY: the promise of `start`; and these bytes of the stage have been received.
            unsafe { self.whole.unpack(bytes.start, run.stage.as_ptr().add(bytes.start), len) };
        }
        Ok(true)
    }

    fn checked(&self, index: i64) -> Result<usize> {
        let found = usize::try_from(index).ok().filter(|&index| index < self.count);
        found
            .ok_or_else(|| error!(Arg, "there is no partition {index}: the request has {}, counted from 0", self.count))
    }

    fn partition(&self, index: usize) -> Buffer {
        self.first.shifted(self.stride.wrapping_mul(index as isize) as usize)
    }

    /// Where a partition lies among the packed bytes.
    fn bytes(&self, index: usize) -> Range<usize> {
        index * self.first.len()..(index + 1) * self.first.len()
    }

    /// Posts a receive for each of the sender's partitions. What does not fit is truncated.
    fn post(&self, from: Rank, [context, count, len]: Offer) -> Result<Vec<Message>> {
        let (count, len, total) = (count as usize, len as usize, self.whole.len());
        self.team.set_context(ContextId(context));
        let is_cut_alike = len == self.first.len();
        let base = match self.whole.contiguous() {
            None if !is_cut_alike => {
                let mut run = self.run.lock();
                if run.stage.capacity() < total {
                    run.stage = room_for(total)?;
                }
                run.unpacked = vec![false; self.count];
                run.stage.as_mut_ptr()
            }
            base => base.unwrap_or_default(),
        };
        let post = |index: usize| {
            let start = index.saturating_mul(len).min(total);
            let place = match index < self.count && is_cut_alike {
                true => self.partition(index),
                false => Buffer::bytes(base.wrapping_add(start), len.min(total - start)),
            };
            let pattern = self.team.pattern(Lane::PointToPoint, Some(from), Some(Tag(index as u32))).expect(PARTNER);
            // SAFETY: the promise of `start`; and the stage is kept until its receives are complete.
            Message::Posted(unsafe { self.runtime.endpoint.start_receive(pattern, place) })
        };
        Ok((0..count).map(post).collect())
    }
}

impl Activity for Partitions {
    fn is_complete(&self) -> bool {
        let Run { messages: Some(messages), settled, .. } = &mut *self.run.lock() else { return false };
        *settled += messages[*settled..].iter().take_while(|message| message.is_complete()).count();
        *settled == messages.len()
    }

    fn outcome(&self) -> Result<Status> {
        let run = &mut *self.run.lock();
        run.failure.clone().map_or(Ok(()), Err)?;
        let mut len = 0;
        for message in run.messages.iter().flatten() {
            if let Message::Posted(request) = message {
                len += request.outcome().transpose().map_err(Error::transport)?.map_or(0, |status| status.len);
            }
        }
        (0..run.unpacked.len()).try_for_each(|index| self.take_out(run, index).map(drop))?;
        Ok(match self.partner {
            _ if self.is_send => Status::EMPTY,
            Some(from) => Status { source: Source::Rank(from.0.into()), tag: Some(self.tag.0), len, cancelled: false },
            None => Status::NULL_SOURCE,
        })
    }

    fn finish(&self) -> Result<Status> {
        let (outcome, run) = (self.outcome(), &mut *self.run.lock());
        (run.is_active, run.messages) = (false, None);
        outcome
    }

    fn cancel(&self) -> Result<()> {
        Err(error!(Request, "a partitioned request cannot be cancelled; complete it").on(self.origin))
    }

    fn renounce(&self) {
        let mut run = self.run.lock();
        run.is_active = false;
        let Some(mut messages) = run.messages.take() else { return };
        drop(run);
        for message in &mut messages {
            match message {
                Message::Posted(request) if !self.is_send => self.runtime.endpoint.cancel(request),
                Message::Posted(_) => {}
                _ => *message = Message::Posted(transport::Request::COMPLETE),
            }
        }
        self.run.lock().messages = Some(messages);
    }
}

impl Drop for Partitions {
    fn drop(&mut self) {
        let Run { hearing, offer, messages, stage, .. } = std::mem::take(self.run.get_mut());
        // The offer is still taken when it comes, so that it cannot pass for that of a later send.
        self.runtime.free_with(Request::of_receive(hearing, self.origin), offer);
        let stage = Arc::new(stage);
        for message in messages.into_iter().flatten() {
            if let Message::Posted(request) = message {
                self.runtime.free_with(Request::of_send(request, self.origin), stage.clone());
            }
        }
    }
}

/// Posts a run's receives, once the offer is there.
struct Posting(Arc<Partitions>);

impl Task for Posting {
    fn advance(&mut self, _: &Endpoint) -> Poll<transport::Result<()>> {
        let (partitions, mut run) = (&self.0, self.0.run.lock());
        if let Some(heard) = run.hearing.take_if(|hearing| hearing.is_complete()) {
            run.failure = heard.outcome().and_then(|outcome| outcome.err()).map(Error::transport);
        }
        if run.hearing.is_some() && run.is_active {
            return Poll::Pending;
        }
        let wanted =
            partitions.partner.filter(|_| run.is_active && run.failure.is_none()).map(|from| (from, run.offer[0]));
        drop(run);
        let posted = wanted.map_or(Ok(Vec::new()), |(from, offer)| partitions.post(from, offer));
        let run = &mut *partitions.run.lock();
        run.messages = Some(posted.unwrap_or_else(|error| {
            run.failure = Some(error);
            Vec::new()
        }));
        Poll::Ready(Ok(()))
    }

    fn suits_helper(&self) -> bool {
        true
    }
}
