//! A connection on a port that makes calls. It has no datagrams and no shared receive queue, and iWARP ends a connection
//! whose send finds no buffer.
//!
//! ```text
//! A                                           B
//!   ═══ frame ═══════════════════════════▶    lands in a buffer that was posted before its credit was given
//!   ═══ notice ══════════════════════════▶    lands in the one buffer beyond the credits
//!   ◀── write: the parity of the notices ─    that buffer has been posted again, so A may send the next
//! ```
//! The buffers come from one stock, so a credit still costs one and no more. Each connection adds the one for its notices.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::frame::MAX_FRAME;
use super::notice::Notice;
use super::peer::{Link, Peer};
use super::rail::Rail;
use super::work::Ticket;
use crate::channel::Sink;
use crate::fabric::pinned::{Buffers, Pinned};
use crate::fabric::{Fabric, Failure, Fault, Operation, Rights, Span};

/// The buffers that connections have added. Any queue pair may come to hold any of them, so each keeps them all alive.
type Additions<F> = Arc<Mutex<Vec<Pinned<F>>>>;

/// A rail's receive buffers.
pub(super) struct Stock<F: Fabric> {
    /// Those that are not posted.
    idle: Vec<Span>,
    /// How many were added by connections that have ended.
    surplus: u32,
    additions: Additions<F>,
    /// Counts the queue pairs that have been given receives.
    serial: u32,
}

impl<F: Fabric> Stock<F> {
    pub fn new(buffers: Buffers) -> Stock<F> {
        let idle = (0..buffers.count).map(|index| buffers.span(index, MAX_FRAME)).collect();
        Stock { idle, surplus: 0, additions: Arc::default(), serial: 0 }
    }
}

/// How far a connection has come. [`driver::calls`](super::driver) moves it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The queue pair is new.
    Idle,
    Calling,
    /// The peer's call has been accepted, and its first notice has yet to come.
    Answered,
    Open,
}

pub(super) struct Line<F: Fabric> {
    pub stage: Stage,
    /// Tells this queue pair's receives from those of an earlier one with its number.
    serial: u32,
    /// Oldest first.
    posted: VecDeque<Span>,
    /// Whether an odd number of notices have gone, have come, and have been acknowledged by us.
    sent: bool,
    received: bool,
    acknowledged: bool,
    _additions: Additions<F>,
}

impl<F: Fabric> Line<F> {
    /// `None` on a port that makes no calls.
    pub fn new(rail: &mut Rail<F>) -> Result<Option<Box<Line<F>>>, Fault> {
        let Some(stock) = &mut rail.stock else { return Ok(None) };
        if stock.surplus > 0 {
            stock.surplus -= 1;
        } else {
            let memory = Pinned::new(&rail.fabric, MAX_FRAME, Rights::LocalWrite)?;
            stock.idle.extend(memory.carve([(1, MAX_FRAME)]).map(|buffers| buffers.span(0, MAX_FRAME)));
            stock.additions.lock().push(memory);
        }
        Ok(Some(Box::new(Line {
            stage: Stage::Idle,
            serial: 0,
            posted: VecDeque::new(),
            sent: false,
            received: false,
            acknowledged: false,
            _additions: stock.additions.clone(),
        })))
    }
}

impl<F: Fabric> Peer<F> {
    /// Readies the queue pair for the peer's first notice.
    pub fn open_line(&mut self, rail: &mut Rail<F>, stage: Stage) {
        let (Some(line), Some(stock)) = (&mut self.line, &mut rail.stock) else { return };
        stock.serial = stock.serial.wrapping_add(1);
        (line.stage, line.serial) = (stage, stock.serial);
        // SAFETY: only this peer writes the byte, and it has no connection yet.
        unsafe { rail.acknowledgement(self.id).write_volatile(0) };
        self.restock(rail);
    }

    /// Posts a buffer for each credit that the peer may be told of, and one for a notice.
    #[inline]
    pub fn restock(&mut self, rail: &mut Rail<F>) {
        let (Some(line), Some(stock), Link::Calling | Link::Up) = (&mut self.line, &mut rail.stock, &self.link) else {
            return;
        };
        while line.posted.len() <= self.account.promised() as usize {
            let buffer = stock.idle.pop().expect("the ledger promises only buffers that exist");
            line.posted.push_back(buffer);
            // SAFETY: the buffer is used again only when it completes, or the queue pair has been stopped.
            let posted =
                unsafe { rail.fabric.post_scatter(&mut self.queue, Ticket::Arrival(line.serial).id(), &[buffer]) };
            if let Err(fault) = posted {
                return self.fail(rail, fault.message);
            }
        }
    }

    /// Takes back the buffers of a queue pair that has been stopped.
    pub fn reclaim_buffers(&mut self, rail: &mut Rail<F>) {
        if let (Some(line), Some(stock)) = (&mut self.line, &mut rail.stock) {
            stock.idle.extend(line.posted.drain(..));
        }
    }

    /// The same for a connection that has ended for good.
    pub fn close_line(&mut self, rail: &mut Rail<F>) {
        self.reclaim_buffers(rail);
        rail.stock.iter_mut().for_each(|stock| stock.surplus += 1);
    }

    /// Handles the completion of a receive, and says whether it was a frame.
    pub fn arrive(
        &mut self,
        rail: &mut Rail<F>,
        serial: u32,
        outcome: Result<u32, Failure>,
        sink: &mut impl Sink,
    ) -> bool {
        let Some(line) = self.line.as_mut().filter(|line| line.serial == serial && !line.posted.is_empty()) else {
            return false;
        };
        let len = match outcome {
            Ok(len) => len as usize,
            // A signal says why.
            Err(Failure::Flushed) => return false,
            Err(failure) => {
                self.work_failed(rail, failure);
                self.fail_if_lost(rail);
                return false;
            }
        };
        let buffer = line.posted.pop_front().expect("it is not empty");
        let start = std::ptr::with_exposed_provenance(buffer.address as usize);
        // SAFETY: the adapter has finished with the buffer, and wrote `len` bytes of it.
        let bytes = unsafe { std::slice::from_raw_parts(start, len) };
        // Where a notice has the secret, a frame that was sent has no checksum.
        let notice = bytemuck::try_pod_read_unaligned::<Notice>(bytes).ok().filter(|it| it.secret == rail.card.secret);
        match notice {
            Some(_) => (line.stage, line.received) = (Stage::Open, !line.received),
            None => self.deliver_send(rail, bytes, sink),
        }
        rail.stock.iter_mut().for_each(|stock| stock.idle.push(buffer));
        match &notice {
            Some(notice) => {
                self.accept_notice(rail, notice);
                self.acknowledge_notice(rail);
            }
            None => self.settle_send(rail, len),
        }
        notice.is_none()
    }

    /// Lets the peer send its next notice, if it is waiting for that.
    pub fn acknowledge_notice(&mut self, rail: &mut Rail<F>) {
        if !self.is_up() || self.line.as_ref().is_none_or(|line| line.received == line.acknowledged) {
            return;
        }
        self.restock(rail);
        let (true, Some(line)) = (self.can_post(rail), &mut self.line) else { return self.notify_later(rail) };
        line.acknowledged = line.received;
        let (value, to) = (rail.flag_values.span(line.received.into(), 1), self.flag.offset(rail.ranks as usize));
        // SAFETY: the two values never change.
        unsafe { self.post(rail, Operation::Write(to), value, None, false) };
    }

    /// Sends a notice if the peer has a buffer for it, or else arranges to. With no connection, it asks for one.
    pub fn send_notice_on_line(&mut self, rail: &mut Rail<F>) {
        let (can_post, is_starved) = (self.can_post(rail), self.is_starved());
        let Some(line) = &mut self.line else { return };
        match line.stage {
            Stage::Open => {}
            Stage::Idle if is_starved => return self.place_call(rail),
            _ => return,
        }
        // SAFETY: the adapter may be writing the byte, hence volatile.
        let is_free = unsafe { rail.acknowledgement(self.id).read_volatile() } == u8::from(line.sent);
        let Some(buffer) = (is_free && can_post).then(|| rail.frames_out.free.pop()).flatten() else {
            return self.notify_later(rail);
        };
        line.sent = !line.sent;
        let notice = self.write_notice(rail);
        // SAFETY: the buffer is ours, and long enough.
        unsafe { rail.frames_out.buffers.start(buffer).cast::<Notice>().write_unaligned(notice) };
        rail.tally.notices += 1;
        self.post_buffer(rail, Operation::Send { solicited: is_starved }, buffer, size_of::<Notice>());
    }
}
