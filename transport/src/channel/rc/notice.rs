//! Notices: datagrams that set up connections, ask for credit, and give it when no frame is going that way.
//!
//! ```text
//! A                                             B
//! looks up B's card, makes a queue pair
//!   -- notice: my queue pair; I am starved -->  makes a queue pair, connects it, opens A's account
//!   <-- notice: my queue pair; your credit --
//! connects, opens B's account
//!   ====== frame, with B's credit ======>
//! ```
//! There is one kind of notice, and it states all that its sender knows, so any may be lost, doubled or overtaken, and
//! two ranks may call each other at once. Only a connected rank gives credit, so credit proves that sending is safe.
//! On a port that makes calls, the connection comes first, and the notices travel [on it](super::line).
//! A starved rank asks again and again, for ever: a peer that is computing may not answer, and has not failed.

use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::credit::advance;
use super::frame::Receipt;
use super::peer::{Link, Peer};
use super::rail::Rail;
use super::ring::{RingReader, RingWriter};
use super::work::Ticket;
use crate::fabric::face::MAX_RAILS;
use crate::fabric::{Address, DATAGRAM_PREFIX, Datagram, Fabric, Port, QueueId, Remote};
use crate::secret::Secret;
use crate::team::PeerId;

/// The size of a datagram buffer.
pub(super) const DATAGRAM_SLOT: usize = (DATAGRAM_PREFIX + size_of::<Notice>()).next_multiple_of(64);

const FIRST_RETRY: Duration = Duration::from_millis(8);
const LAST_RETRY: Duration = Duration::from_millis(256);

/// How long a borrowed credit may lie unused.
const LOAN_TERM: Duration = Duration::from_millis(500);

/// What a rank publishes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Card {
    pub address: Address,
    pub datagram_queue: u32,
    /// The place of this port among the rank's rails.
    pub rail: u32,
    /// Random, and not 0. It marks the notices and the ring frames that are meant for this rank of this job.
    pub secret: u64,
}

impl Card {
    /// Changes with the format of cards, notices or frames.
    pub const KEY: &str = "rc.4";

    pub fn new(port: &Port, rail: usize) -> Card {
        Card {
            rail: rail as u32,
            address: port.address,
            datagram_queue: port.datagram_queue,
            secret: Secret::random().word().max(1),
        }
    }

    /// An index into any [`RailKeys`](crate::channel::RailKeys), whatever a peer has sent.
    #[inline]
    pub fn rail(&self) -> usize {
        self.rail as usize % MAX_RAILS
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Notice {
    /// From the addressee's card, [sealed](Rail::seal).
    pub secret: u64,
    pub from: u32,
    /// The sender's, which spares the addressee a look-up.
    pub card: Card,
    queue: QueueId,
    /// Where the addressee writes its doze flag.
    flag: Remote,
    /// The addressee's ring, or the default if it has none.
    ring: Remote,
    receipt: Receipt,
    /// How many credits the sender has used.
    used: u32,
    /// Whether it wants more.
    starved: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub due: Duration,
    purpose: Purpose,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// Ask for credit again, having waited this long.
    Ask(Duration),
    /// Give back a loan if it is unused, since other ranks may be waiting for it.
    Repay,
}

impl<F: Fabric> Peer<F> {
    pub fn is_starved(&self) -> bool {
        matches!(self.timer, Some(Timer { purpose: Purpose::Ask(_), .. }))
    }

    /// Sees to it that credit comes. A window is renewed unasked, unless the notice is lost.
    pub fn starve(&mut self, rail: &mut Rail<F>) {
        if !self.is_starved() {
            self.set_timer(rail, FIRST_RETRY, Purpose::Ask(FIRST_RETRY));
            if !self.credit.has_window {
                self.notify(rail);
            }
        }
    }

    fn set_timer(&mut self, rail: &mut Rail<F>, after: Duration, purpose: Purpose) {
        let due = rail.fabric.now() + after;
        self.timer = Some(Timer { due, purpose });
        rail.agenda.next_timer = rail.agenda.next_timer.min(due);
        if !std::mem::replace(&mut self.listed.timed, true) {
            rail.agenda.timed.push(self.id);
        }
    }

    pub fn check_timer(&mut self, rail: &mut Rail<F>, now: Duration) {
        match self.timer.take_if(|timer| timer.due <= now).map(|timer| timer.purpose) {
            Some(Purpose::Ask(waited)) => {
                let wait = (waited * 2).min(LAST_RETRY);
                self.set_timer(rail, wait, Purpose::Ask(wait));
                self.notify(rail);
            }
            Some(Purpose::Repay) if self.is_up() && self.credit.remains() && !self.credit.has_window => {
                if self.draft.is_some() || !self.post_empty_frame(rail) || self.credit.remains() {
                    self.set_timer(rail, FIRST_RETRY, Purpose::Repay);
                }
            }
            Some(Purpose::Repay) | None => {}
        }
    }

    #[inline]
    pub fn accept_receipt(&mut self, rail: &mut Rail<F>, receipt: Receipt) {
        if let Some(ring) = &mut self.ring_out {
            ring.release(receipt.lines);
        }
        self.credit.has_window |= receipt.window > 0;
        if advance(&mut self.credit.limit, receipt.sends) {
            self.timer = None;
            if !self.credit.has_window {
                self.set_timer(rail, LOAN_TERM, Purpose::Repay);
            }
        }
    }

    pub fn come_up(&mut self, rail: &mut Rail<F>, flag: Remote) {
        (self.link, self.flag) = (Link::Up, flag);
        rail.ledger.open(&mut self.account);
        rail.tally.connections += 1;
    }

    pub fn accept_notice(&mut self, rail: &mut Rail<F>, notice: &Notice) {
        if matches!(self.link, Link::Calling) {
            if self.line.is_none()
                && let Err(fault) = rail.fabric.connect(&mut self.queue, notice.queue)
            {
                return self.fail(rail, fault.message);
            }
            self.come_up(rail, notice.flag);
        }
        if !self.is_up() {
            return;
        }
        if self.ring_out.is_none() && notice.ring != Remote::default() {
            self.ring_out = Some(RingWriter::new(notice.ring));
        }
        self.accept_receipt(rail, notice.receipt);
        if notice.starved == 0 {
            return;
        }
        if !self.account.is_spent(notice.used) {
            self.notify(rail);
        } else if !self.account.has_window() && !std::mem::replace(&mut self.listed.borrower, true) {
            rail.agenda.borrowers.push_back(self.id);
        }
    }

    /// Serves a borrower whose turn has come.
    pub fn lend(&mut self, rail: &mut Rail<F>) {
        self.listed.borrower = false;
        if self.is_up() && !self.account.has_window() {
            rail.ledger.lend(&mut self.account);
            rail.tally.loans += 1;
            self.notify(rail);
        }
    }

    /// Sends a notice as soon as there is a buffer for it.
    pub fn notify(&mut self, rail: &mut Rail<F>) {
        self.notice_wanted = true;
        self.send_owed_notice(rail);
    }

    /// Sends a notice at the next poll, unless a frame takes the receipt first.
    pub fn notify_later(&mut self, rail: &mut Rail<F>) {
        if !std::mem::replace(&mut self.listed.owed, true) {
            rail.agenda.owed.push_back(self.id);
        }
    }

    /// All that this rank knows, which the peer is then taken to know too.
    pub fn write_notice(&mut self, rail: &mut Rail<F>) -> Notice {
        self.notice_wanted = false;
        Notice {
            // One on a line cannot be from an earlier connection.
            secret: if self.line.is_some() { self.card.secret } else { rail.seal(self.card.secret, self.id) },
            from: rail.rank.0,
            card: rail.card,
            queue: self.queue_id,
            flag: rail.flags.offset(self.id.0 as usize),
            ring: self.ring_in.as_ref().map(RingReader::base).unwrap_or_default(),
            receipt: self.receipt(rail),
            used: self.credit.used,
            starved: self.is_starved().into(),
        }
    }

    pub fn send_owed_notice(&mut self, rail: &mut Rail<F>) {
        self.acknowledge_notice(rail);
        let overdue = self.account.is_overdue() || self.ring_in.as_ref().is_some_and(RingReader::is_overdue);
        if self.is_broken() || !(self.notice_wanted || overdue) {
            return;
        }
        if self.line.is_some() {
            return self.send_notice_on_line(rail);
        }
        let Some(buffer) = rail.datagrams_out.free.pop() else { return self.notify_later(rail) };
        let (notice, route) = (self.write_notice(rail), self.route.as_ref().expect("the port has datagrams"));
        let (buffers, id) = (rail.datagrams_out.buffers, Ticket::DatagramOut(buffer).id());
        // SAFETY: the buffer is long enough, and stays off the free list until its completion. Routes outlive the
        // fabric.
        let posted = unsafe {
            buffers.start(buffer).cast::<Notice>().write_unaligned(notice);
            let bytes = buffers.span(buffer, size_of::<Notice>());
            let (queue, solicited) = (self.card.datagram_queue, self.is_starved());
            let datagram = Datagram { id, bytes, queue, solicited, signalled: true, inline: false };
            rail.fabric.post_datagrams(&[datagram], route)
        };
        rail.tally.datagrams += 1;
        rail.check(posted);
    }
}

impl<F: Fabric> Rail<F> {
    /// Reads a datagram and reposts its buffer. `None` unless it is a notice for this rank of this job.
    pub fn take_notice(&mut self, buffer: u32, len: usize) -> Option<Notice> {
        let receive = self.datagrams_in.receive(buffer, Ticket::DatagramIn(buffer).id());
        // SAFETY: the adapter has finished with the buffer, which is long enough and is copied before it is reposted.
        let (notice, posted) = unsafe {
            let notice = self.datagrams_in.start(buffer).add(DATAGRAM_PREFIX).cast::<Notice>().read_unaligned();
            (notice, self.fabric.post_datagram_receives(&[receive]))
        };
        self.check(posted);
        (len == DATAGRAM_PREFIX + size_of::<Notice>()
            && notice.secret == self.seal(self.card.secret, PeerId(notice.from)))
        .then_some(notice)
    }
}
