//! The channel over any fabric: the table of peers, and the poll that visits them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use ironrail_bootstrap::{Job, RcSettings};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::MAX_PAYLOAD;
use super::memory::Plan;
use super::notice::Card;
use super::peer::{Link, Peer};
use super::rail::{Rail, RailMemory};
use super::ring::RING_BYTES;
use super::work::Ticket;
use crate::channel::{Acceptance, Channel, Header, Limits, Read, Sink, Transfer, Urgency};
use crate::counters::Counters;
use crate::fabric::{Completion, Depths, Event, Fabric, Failure, Fault, LockedLimit, POLL_BATCH};
use crate::team::PeerId;

const EAGER_LIMIT: usize = 16 << 10;
/// A software adapter's round trips cost far more beside a copy. On rxe, from here on a stream loses more by copying
/// than a lone message gains.
const SOFTWARE_EAGER_LIMIT: usize = 64 << 10;

/// The most frames that one poll takes from one ring.
const RING_TURN: usize = 16;

/// One poll in this many looks at the completion queue even if a ring has satisfied the sink.
const COMPLETION_TURN: u64 = 8;

/// The fields are dropped in order: first the queues, and then the memory that they reach.
pub(crate) struct Driver<F: Fabric> {
    rail: Rail<F>,
    peers: Peers<F>,
    _memory: RailMemory<F>,
    job: Arc<dyn Job>,
    eager_limit: usize,
    pub lockable: Option<usize>,
    /// The peers that have a queue pair, by its number.
    by_queue: FxHashMap<u32, PeerId>,
    /// Those for which none could be made.
    unreachable: FxHashSet<PeerId>,
    /// Why the port is of no more use.
    outage: Option<String>,
    /// Completions that have been polled and not handled.
    completions: VecDeque<Completion>,
    /// The place in the list of rings where the next poll starts.
    next_ring: usize,
    flush_wanted: Cell<bool>,
}

struct Peers<F: Fabric>(Vec<Option<Box<Peer<F>>>>);

impl<F: Fabric> Peers<F> {
    #[inline]
    fn get(&mut self, id: PeerId) -> Option<&mut Peer<F>> {
        self.0[id.0 as usize].as_deref_mut()
    }

    /// A peer that a list or a ticket names. None is ever removed.
    #[inline]
    fn known(&mut self, id: PeerId) -> &mut Peer<F> {
        self.get(id).expect("the peer has a connection")
    }
}

impl<F: Fabric> Driver<F> {
    /// Opens the fabric with the largest pools that can be locked, and publishes this rank's card.
    pub fn open(
        job: &Arc<dyn Job>,
        settings: &RcSettings,
        limit: LockedLimit,
        mut open: impl FnMut(Depths) -> Result<F, Fault>,
    ) -> Result<Driver<F>, String> {
        let ranks = job.size();
        // The other half is left for queue pairs and for the program's own buffers.
        let budget = limit.enforced().map_or(usize::MAX, |bytes| bytes / 2);
        let mut plans = Plan::candidates(ranks, budget);
        let (plan, memory, fabric) = loop {
            let plan = plans.next().expect("the smallest plan ends the loop");
            match open(plan.depths()).and_then(|fabric| Ok((plan, RailMemory::new(&fabric, plan, ranks)?, fabric))) {
                Ok(opened) => break opened,
                Err(fault) if !fault.out_of_memory => return Err(fault.message),
                Err(fault) if plan == Plan::smallest(ranks) => return Err(limit.explain(plan.locked_bytes(), &fault)),
                Err(_) => {}
            }
        };
        let rings = settings.rings.min(budget.saturating_sub(plan.locked_bytes()) / RING_BYTES);
        // SAFETY: the memory was made for them, and the driver drops it last.
        let rail =
            unsafe { Rail::new(fabric, &memory, plan, (job.rank(), ranks), rings) }.map_err(|fault| fault.message)?;
        job.publish(Card::KEY, bytemuck::bytes_of(&rail.card)).map_err(|error| error.to_string())?;
        let usual_limit = if rail.fabric.port().software { SOFTWARE_EAGER_LIMIT } else { EAGER_LIMIT };
        Ok(Driver {
            rail,
            peers: Peers((0..ranks).map(|_| None).collect()),
            _memory: memory,
            job: Arc::clone(job),
            eager_limit: settings.eager_limit.unwrap_or(usual_limit),
            lockable: limit.enforced(),
            by_queue: FxHashMap::default(),
            unreachable: FxHashSet::default(),
            outage: None,
            completions: VecDeque::with_capacity(POLL_BATCH),
            next_ring: 0,

            flush_wanted: Cell::new(false),
        })
    }

    pub fn fabric(&self) -> &F {
        &self.rail.fabric
    }

    /// # Safety
    /// As for [`Channels::transfer`](crate::channel::Channels::transfer).
    pub unsafe fn transfer(&mut self, peer: PeerId, transfer: Transfer) {
        match self.peers.get(peer).filter(|peer| !matches!(peer.link, Link::Failed)) {
            // SAFETY: the caller's promise.
            Some(peer) => unsafe { peer.transfer(&mut self.rail, transfer) },
            None => self.rail.agenda.stillborn.push(transfer.token),
        }
    }

    /// Starts a connection.
    #[cold]
    fn call(&mut self, to: PeerId) {
        if self.admit(to, None) {
            self.peers.known(to).starve(&mut self.rail);
        }
    }

    /// Makes a peer's entry, or else arranges to report why it cannot be reached.
    #[cold]
    fn admit(&mut self, id: PeerId, card: Option<Card>) -> bool {
        if self.unreachable.contains(&id) {
            return false;
        }
        let card = match &self.outage {
            Some(cause) => Err(cause.clone()),
            None => card.map_or_else(|| self.look_up(id), Ok),
        };
        match card.and_then(|card| Peer::new(&mut self.rail, id, card).map_err(|fault| fault.message)) {
            Ok(peer) => {
                self.by_queue.insert(peer.queue_id.number, id);
                self.peers.0[id.0 as usize] = Some(Box::new(peer));
                true
            }
            Err(cause) => {
                self.unreachable.insert(id);
                self.rail.agenda.failing.push((id, cause));
                false
            }
        }
    }

    fn look_up(&self, id: PeerId) -> Result<Card, String> {
        let card = self.job.lookup(id.0, Card::KEY).map_err(|error| error.to_string())?;
        card.and_then(|bytes| bytemuck::try_pod_read_unaligned(&bytes).ok()).ok_or_else(|| {
            "it has not opened the rc channel, or runs another version of Ironrail; `ironrail info` on its host shows \
             its devices"
                .into()
        })
    }

    #[inline]
    fn poll_rings(&mut self, sink: &mut impl Sink) -> bool {
        let mut found = false;
        let count = self.rail.agenda.rings.len();
        for _ in 0..count {
            self.next_ring = if self.next_ring + 1 < count { self.next_ring + 1 } else { 0 };
            let peer = self.peers.known(self.rail.agenda.rings[self.next_ring]);
            for _ in 0..RING_TURN {
                if !peer.poll_ring(&mut self.rail, sink) {
                    break;
                }
                found = true;
                if !sink.is_hungry() {
                    return true;
                }
            }
        }
        found
    }

    /// False only if the completion queue is empty.
    #[inline]
    fn poll_completions(&mut self, sink: &mut impl Sink) -> bool {
        if self.completions.is_empty() {
            let polled = self.rail.fabric.poll(|completion| self.completions.push_back(completion));
            self.rail.check(polled);
            if self.completions.is_empty() {
                return false;
            }
        }
        while let Some(completion) = self.completions.pop_front() {
            if self.handle(completion, sink) && !sink.is_hungry() {
                break;
            }
        }
        true
    }

    /// Says whether it was a frame.
    fn handle(&mut self, Completion { id, queue, outcome }: Completion, sink: &mut impl Sink) -> bool {
        let rail = &mut self.rail;
        match (Ticket::from_id(id), outcome) {
            (Ticket::Work(peer, count), _) => self.peers.known(peer).complete(rail, count, outcome.err(), sink),
            (Ticket::Gather(peer), _) => self.peers.known(peer).gathered(rail, outcome, sink),
            (Ticket::Scatter(peer), _) => self.peers.known(peer).scattered(rail, outcome, sink),
            (Ticket::Receive(buffer), _) => match (self.by_queue.get(&queue), outcome) {
                (Some(&peer), Ok(len)) => {
                    self.peers.known(peer).receive(rail, buffer, len as usize, sink);
                    return true;
                }
                (Some(&peer), Err(failure)) => {
                    rail.recycle(buffer);
                    // Part of a frame is lost, so this is an error even on an idle connection.
                    self.peers.known(peer).work_failed(rail, failure);
                    self.peers.known(peer).fail_if_lost(rail);
                }
                (None, _) => rail.fail("a receive completed on no connection"),
            },
            (Ticket::DatagramOut(buffer), Ok(_)) => rail.datagrams_out.free.push(buffer),
            (Ticket::DatagramIn(buffer), Ok(len)) => {
                if let Some(notice) = rail.take_notice(buffer, len as usize)
                    && let Some(known) = self.peers.0.get(notice.from as usize).map(Option::is_some)
                    && (known || self.admit(PeerId(notice.from), Some(notice.card)))
                {
                    self.peers.known(PeerId(notice.from)).accept_notice(&mut self.rail, &notice);
                }
            }
            (_, Err(Failure::Other(status))) => rail.fail(&format!("its datagram queue reported {status}")),
            (_, Err(_)) => rail.fail("it closed its datagram queue, as it does when its link is taken down"),
        }
        false
    }

    /// Posts what was left for this poll, in the hope of company.
    #[inline(never)]
    fn post_deferred(&mut self) {
        while let Some(peer) = self.rail.agenda.holding.pop() {
            self.peers.known(peer).post_held(&mut self.rail);
        }
        while !self.rail.datagrams_out.free.is_empty()
            && let Some(peer) = self.rail.agenda.owed.pop_front()
        {
            let peer = self.peers.known(peer);
            peer.listed.owed = false;
            peer.send_owed_notice(&mut self.rail);
        }
    }

    #[inline]
    fn has_chores(&self) -> bool {
        let agenda = &self.rail.agenda;
        let waiting = !(agenda.transferring.is_empty() && agenda.borrowers.is_empty() && agenda.timed.is_empty());
        let failed = !(agenda.failing.is_empty() && agenda.outage.is_none() && agenda.stillborn.is_empty());
        waiting || failed || self.flush_wanted.get()
    }

    /// Says whether the sink was told of a failure.
    #[inline(never)]
    fn do_chores(&mut self, sink: &mut impl Sink) -> bool {
        self.check_timers();
        let mut transferring = std::mem::take(&mut self.rail.agenda.transferring);
        transferring.retain(|&peer| {
            let peer = self.peers.known(peer);
            peer.listed.transferring = !peer.post_transfers(&mut self.rail);
            peer.listed.transferring
        });
        self.rail.agenda.transferring = transferring;
        let failed = self.report_failures(sink);
        while self.rail.ledger.can_lend()
            && let Some(peer) = self.rail.agenda.borrowers.pop_front()
        {
            self.peers.known(peer).lend(&mut self.rail);
        }
        if self.flush_wanted.take() {
            for &peer in self.by_queue.values() {
                let peer = self.peers.known(peer);
                if peer.work.has_unsignalled_cargo() {
                    peer.write_flag(&mut self.rail, peer.dozing, true);
                }
            }
        }
        failed
    }

    fn check_timers(&mut self) {
        if self.rail.agenda.timed.is_empty() {
            return;
        }
        let now = self.rail.fabric.now();
        if now < self.rail.agenda.next_timer {
            return;
        }
        let (mut timed, mut next) = (std::mem::take(&mut self.rail.agenda.timed), Duration::MAX);
        timed.retain(|&peer| {
            let peer = self.peers.known(peer);
            peer.check_timer(&mut self.rail, now);
            next = peer.timer.map_or(next, |timer| timer.due.min(next));
            peer.listed.timed = peer.timer.is_some();
            peer.listed.timed
        });
        (self.rail.agenda.timed, self.rail.agenda.next_timer) = (timed, next);
        // A rank that never sleeps would otherwise never look.
        self.check_events();
    }

    fn check_events(&mut self) {
        while let Some(event) = self.rail.fabric.next_event() {
            match event {
                Event::QueueFailed(queue, why) if let Some(peer) = self.owner_of(queue) => {
                    let cause = format!("{} broke the connection to it: {why}", self.rail.fabric.port().name);
                    self.peers.known(peer).fail(&mut self.rail, cause);
                }
                // A device that has been removed says so every time that it is asked.
                Event::QueueFailed(_, why) | Event::AdapterFailed(why) => return self.rail.fail(&why),
            }
        }
    }

    fn owner_of(&self, queue: u32) -> Option<PeerId> {
        self.peers.0.iter().flatten().find(|peer| peer.has_queue(queue)).map(|peer| peer.id)
    }

    fn report_failures(&mut self, sink: &mut impl Sink) -> bool {
        if let Some(cause) = self.rail.agenda.outage.take() {
            let cause = self.outage.get_or_insert(cause);
            for &peer in self.by_queue.values() {
                self.peers.known(peer).fail(&mut self.rail, cause.clone());
            }
        }
        let (failing, stillborn) =
            (std::mem::take(&mut self.rail.agenda.failing), std::mem::take(&mut self.rail.agenda.stillborn));
        let any = !(failing.is_empty() && stillborn.is_empty());
        // What these peers sent is delivered first, which also frees every buffer that was promised to them.
        while !failing.is_empty() && self.poll_completions(sink) {}
        for (id, cause) in failing {
            if let Some(peer) = self.peers.get(id) {
                peer.bury(&mut self.rail, sink);
            }
            sink.peer_failed(id, cause);
        }
        stillborn.into_iter().for_each(|token| sink.read_ended(token, false));
        any
    }
}

impl<F: Fabric> Channel for Driver<F> {
    fn limits(&self) -> Limits {
        Limits {
            packet: MAX_PAYLOAD,
            eager: self.eager_limit,
            min_block: None,
            lists: self.rail.fabric.port().max_list,
        }
    }

    #[inline]
    fn try_send(
        &mut self,
        to: PeerId,
        header: Header,
        len: usize,
        urgency: Urgency,
        fill: impl FnOnce(*mut u8),
    ) -> Acceptance {
        let Some(peer) = self.peers.get(to) else {
            self.call(to);
            return Acceptance::Refused;
        };
        peer.try_send(&mut self.rail, header, len, urgency, fill)
    }

    unsafe fn read(&mut self, from: PeerId, read: Read) {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(from, read.into()) }
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        if !(self.rail.agenda.holding.is_empty() && self.rail.agenda.owed.is_empty()) {
            self.post_deferred();
        }
        self.rail.polls += 1;
        let mut happened = self.poll_rings(sink);
        if !happened || sink.is_hungry() || self.rail.polls.is_multiple_of(COMPLETION_TURN) {
            happened |= self.poll_completions(sink);
        }
        if self.has_chores() {
            happened |= self.do_chores(sink);
        }
        happened
    }

    /// Most work is unsignalled, so asking makes the next poll post the signalled work that will tell.
    fn is_flushed(&self) -> bool {
        let mut peers = self.by_queue.values().filter_map(|peer| self.peers.0[peer.0 as usize].as_deref());
        let flushed = !peers.any(|peer| peer.has_cargo() && !matches!(peer.link, Link::Failed));
        self.flush_wanted.set(!flushed);
        flushed
    }

    fn arm(&mut self) {
        for index in 0..self.rail.agenda.rings.len() {
            self.peers.known(self.rail.agenda.rings[index]).doze(&mut self.rail);
        }
        let armed = self.rail.fabric.arm();
        self.rail.check(armed);
    }

    fn disarm(&mut self) {}

    fn listen(&mut self) {
        let listening = self.rail.fabric.listen();
        self.rail.check(listening);
    }

    fn acknowledge(&mut self) {
        self.rail.fabric.acknowledge();
        self.check_events();
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.rail.fabric.descriptors()
    }

    fn report(&self, counters: &mut Counters) {
        self.rail.tally.report(&self.rail.fabric.port().name, counters);
    }
}
