//! The channel over any fabric.

mod access;
mod calls;
mod chores;
mod peers;
mod poll;
mod recovery;
mod watch;

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::sync::Arc;

use ironrail_bootstrap::{Job, RcSettings};
use rustc_hash::{FxHashMap, FxHashSet};

use self::peers::Peers;
use self::watch::{WATCH_POLLS, Watch};
use super::directory::{Directory, Entry};
use super::frame::MAX_PAYLOAD;
use super::memory::Plan;
use super::peer::Link;
use super::rail::{Rail, RailMemory};
use super::ring::RING_BYTES;
use super::trial;
use crate::channel::{Acceptance, Channel, Header, Limits, Read, Sink, Transfer, Urgency};
use crate::counters::Counters;
use crate::fabric::{Completion, Depths, Fabric, Fault, LockedLimit, POLL_BATCH};
use crate::team::PeerId;

const EAGER_LIMIT: usize = 16 << 10;
/// A software adapter's round trips cost far more beside a copy. On rxe, from here on a stream loses more by copying
/// than a lone message gains.
const SOFTWARE_EAGER_LIMIT: usize = 64 << 10;

/// One poll in this many looks at the completion queue even if a ring has satisfied the sink.
const COMPLETION_TURN: u64 = 8;

const _: () = assert!(WATCH_POLLS.is_multiple_of(COMPLETION_TURN));

/// The fields are dropped in order: first the queues, and then the memory that they reach.
pub(crate) struct Driver<F: Fabric> {
    rail: Rail<F>,
    peers: Peers<F>,
    _memory: RailMemory<F>,
    pub(super) directory: Directory,
    eager_limit: usize,
    /// Whether the adapter has atomics that passed their [trial].
    pub has_atomics: bool,
    /// The peers that have a queue pair, by its number.
    by_queue: FxHashMap<u32, PeerId>,
    /// Those for which none could be made, or may be.
    unreachable: FxHashSet<PeerId>,
    /// Why the port has stopped.
    outage: Option<String>,
    /// Whether that is for good.
    is_removed: bool,
    /// Completions that have been polled and not handled.
    completions: VecDeque<Completion>,
    /// The place in the list of rings where the next poll starts.
    next_ring: usize,
    flush_wanted: Cell<bool>,
    watch: Watch,
}

impl<F: Fabric> Driver<F> {
    /// Opens the fabric with the largest pools that can be locked, as this rank's rail number `index`.
    pub fn open(
        job: &Arc<dyn Job>,
        settings: &RcSettings,
        limit: LockedLimit,
        index: usize,
        mut open: impl FnMut(Depths) -> Result<F, Fault>,
    ) -> Result<Driver<F>, String> {
        let ranks = job.size();
        // The other half is left for queue pairs and for the program's own buffers.
        let budget = limit.enforced().map_or(usize::MAX, |bytes| bytes / 2);
        let mut plans = Plan::candidates(ranks, budget);
        let mut equip = |plan: Plan| -> Result<_, Fault> {
            let mut fabric = open(plan.depths())?;
            let has_atomics = trial::has_native_atomics(&mut fabric)?;
            Ok((plan, has_atomics, RailMemory::new(&fabric, plan, ranks)?, fabric))
        };
        let (plan, has_atomics, memory, fabric) = loop {
            let plan = plans.next().expect("the smallest plan ends the loop");
            match equip(plan) {
                Ok(opened) => break opened,
                Err(fault) if !fault.out_of_memory => return Err(fault.message),
                Err(fault) if plan == Plan::smallest(ranks) => {
                    return Err(limit.explain("rc", plan.locked_bytes(), &fault));
                }
                Err(_) => {}
            }
        };
        let rings = settings.rings.min(budget.saturating_sub(plan.locked_bytes()) / RING_BYTES);
        // SAFETY: the memory was made for them, and the driver drops it last.
        let rail = unsafe { Rail::new(fabric, &memory, plan, (job.rank(), ranks), index, rings) }
            .map_err(|fault| fault.message)?;
        let usual_limit = if rail.fabric.port().software { SOFTWARE_EAGER_LIMIT } else { EAGER_LIMIT };
        Ok(Driver {
            rail,
            peers: Peers((0..ranks).map(|_| None).collect()),
            _memory: memory,
            directory: Directory::new(job),
            eager_limit: settings.eager_limit.unwrap_or(usual_limit),
            has_atomics,
            by_queue: FxHashMap::default(),
            unreachable: FxHashSet::default(),
            outage: None,
            is_removed: false,
            completions: VecDeque::with_capacity(POLL_BATCH),
            next_ring: 0,
            flush_wanted: Cell::new(false),
            watch: Watch::default(),
        })
    }

    pub(super) fn entry(&self) -> Entry {
        Entry { card: self.rail.card, face: self.rail.fabric.port().face }
    }

    #[inline]
    pub fn takes_atomics(&self) -> bool {
        self.has_atomics && self.outage.is_none()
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
            if self.rail.stock.is_some() && self.rail.fabric.may_have_signal() {
                self.take_signals();
            }
            if self.rail.polls.is_multiple_of(WATCH_POLLS) {
                self.keep_watch();
            }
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
        self.keep_watch();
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
        self.take_signals();
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.rail.fabric.descriptors()
    }

    fn report(&self, counters: &mut Counters) {
        self.rail.tally.report(&self.rail.fabric.port().name, counters);
    }
}
