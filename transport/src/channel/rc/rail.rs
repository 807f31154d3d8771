//! What all the connections on one port share.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::credit::Ledger;
use super::frame::MAX_FRAME;
use super::line::Stock;
use super::memory::{Buffers, Pinned, Plan};
use super::notice::Card;
use super::tally::Tally;
use super::work::Ticket;
use crate::fabric::{Fabric, Fault, Receive, Remote, Rights, Span};
use crate::team::PeerId;

/// Buffers that the CPU fills and the adapter reads. The one freed last is used first, because it is in the cache.
pub(super) struct Pool {
    pub buffers: Buffers,
    pub free: Vec<u32>,
}

impl Pool {
    fn new(buffers: Buffers) -> Pool {
        Pool { buffers, free: (0..buffers.count).rev().collect() }
    }
}

/// The peers that need something done, so that a poll visits no others.
#[derive(Default)]
pub(super) struct Agenda {
    /// Those that write to a ring of ours.
    pub rings: Vec<PeerId>,
    /// Those that may have a frame held.
    pub holding: Vec<PeerId>,
    /// Those with transfers, or news of them, that have not been posted.
    pub transferring: Vec<PeerId>,
    /// The tokens of transfers that failed before they started.
    pub stillborn: Vec<u32>,
    /// Those that may be owed a notice.
    pub owed: VecDeque<PeerId>,
    /// Those that wait for a loan.
    pub borrowers: VecDeque<PeerId>,
    /// Those that may have a timer.
    pub timed: Vec<PeerId>,
    /// No timer is due before this.
    pub next_timer: Duration,
    /// Those whose failure has yet to be reported, with its cause.
    pub failing: Vec<(PeerId, String)>,
    /// A failure of the whole port that has yet to be passed on to its peers.
    pub outage: Option<String>,
}

/// Its memory is in [`RailMemory`], which must outlive it and every queue pair.
pub(super) struct Rail<F: Fabric> {
    pub fabric: F,
    pub rank: PeerId,
    pub ranks: u32,
    pub card: Card,
    /// Counts polls, to tell which frames belong to one burst.
    pub polls: u64,
    pub frames_in: Buffers,
    /// On a port that makes calls, where those buffers are posted to each connection.
    pub stock: Option<Stock<F>>,
    pub frames_out: Pool,
    pub datagrams_in: Buffers,
    pub datagrams_out: Pool,
    /// One byte holding 0 and one holding 1, to write flags from.
    pub flag_values: Buffers,
    /// A byte for each rank, which that rank sets while it needs waking, and reads to flush its writes. Then another
    /// for each, with which it [acknowledges notices](super::line).
    pub flags: Remote,
    /// A byte for the reads whose value nobody wants.
    pub scratch: Span,
    /// Receive buffers that wait to be reposted together.
    spent: Vec<Receive>,
    repost_batch: usize,
    pub ledger: Ledger,
    /// Work on any connection that holds a slot, and so may yet need an entry in the completion queue.
    pub outstanding: u32,
    work_budget: u32,
    pub rings_left: usize,
    pub list_queues_left: u32,
    /// Of the peers that have been forgotten: how often, and their routes. A route may take seconds to find on a dead link.
    pub incarnations: FxHashMap<PeerId, u32>,
    pub routes: FxHashMap<PeerId, Option<F::Route>>,
    pub agenda: Agenda,
    pub tally: Tally,
}

/// The memory that a [`Rail`] points into.
pub(super) struct RailMemory<F: Fabric> {
    buffers: Pinned<F>,
    /// Short reads land in these, so on iWARP they take remote writes.
    frames_out: Pinned<F>,
    flags: Pinned<F>,
}

impl<F: Fabric> RailMemory<F> {
    pub fn new(fabric: &F, plan: Plan, ranks: u32) -> Result<RailMemory<F>, Fault> {
        Ok(RailMemory {
            buffers: Pinned::new(fabric, plan.buffer_bytes(), Rights::LocalWrite)?,
            frames_out: Pinned::new(fabric, plan.sends() as usize * MAX_FRAME, Rights::ReadInto)?,
            flags: Pinned::new(fabric, 2 * ranks as usize, Rights::RemoteReadWrite)?,
        })
    }
}

impl<F: Fabric> Rail<F> {
    /// Posts every receive.
    ///
    /// # Safety
    /// `memory` must be made for this plan and fabric, serve no other rail, and outlive this one and its queue pairs.
    pub unsafe fn new(
        mut fabric: F,
        memory: &RailMemory<F>,
        plan: Plan,
        (rank, ranks): (u32, u32),
        index: usize,
        rings: usize,
    ) -> Result<Rail<F>, Fault> {
        let [frames_in, datagrams_in, datagrams_out, flag_values] = memory.buffers.carve(plan.arrays());
        let ([frames_out], [flags]) =
            (memory.frames_out.carve([(plan.sends(), MAX_FRAME)]), memory.flags.carve([(2 * ranks, 1)]));
        let stock = fabric.port().calls.then(|| Stock::new(frames_in));
        let list_queues_left = if fabric.port().max_list > 0 { plan.list_queues() } else { 0 };
        let all = |buffers: Buffers, ticket: fn(u32) -> Ticket| -> Vec<Receive> {
            (0..buffers.count).map(|index| buffers.receive(index, ticket(index).id())).collect()
        };
        // SAFETY: the memory is this rail's alone and outlives it, and nothing has been lent to the adapter yet.
        unsafe {
            flag_values.start(1).write(1);
            if stock.is_none() {
                fabric.post_receives(&all(frames_in, Ticket::Receive))?;
                fabric.post_datagram_receives(&all(datagrams_in, Ticket::DatagramIn))?;
            }
        }
        Ok(Rail {
            card: Card::new(fabric.port(), index),
            fabric,
            rank: PeerId(rank),
            ranks,
            polls: 0,
            frames_in,
            stock,
            frames_out: Pool::new(frames_out),
            datagrams_in,
            datagrams_out: Pool::new(datagrams_out),
            flag_values,
            flags: memory.flags.remote(),
            // A rank sends itself no notices.
            scratch: flags.span(ranks + rank, 1),
            spent: Vec::with_capacity(plan.repost_batch() as usize),
            repost_batch: plan.repost_batch() as usize,
            ledger: Ledger::new(plan.receives - (plan.repost_batch() - 1), ranks - 1),
            outstanding: 0,
            work_budget: plan.work_budget(),
            rings_left: rings,
            list_queues_left,
            incarnations: FxHashMap::default(),
            routes: FxHashMap::default(),
            agenda: Agenda::default(),
            tally: Tally::default(),
        })
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.outstanding < self.work_budget
    }

    /// Whether all work must be signalled. Unsignalled work on a connection that falls idle keeps its slot and its
    /// buffer, so it is never allowed more than half of either.
    #[inline]
    pub fn is_tight(&self, needs_buffer: bool) -> bool {
        self.outstanding * 2 >= self.work_budget
            || needs_buffer && self.frames_out.free.len() * 2 < self.frames_out.buffers.count as usize
    }

    /// Whether this peer has asked to be woken by the next frame.
    #[inline]
    pub fn is_dozing(&self, peer: PeerId) -> bool {
        let flag = std::ptr::with_exposed_provenance::<u8>(self.flags.offset(peer.0 as usize).address as usize);
        // SAFETY: there is a flag for each rank. The adapter may be writing it, hence volatile.
        unsafe { flag.read_volatile() != 0 }
    }

    /// The byte with which this peer acknowledges notices.
    pub fn acknowledgement(&self, peer: PeerId) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.flags.offset((self.ranks + peer.0) as usize).address as usize)
    }

    /// Gives back a receive buffer that has been read.
    #[inline]
    pub fn recycle(&mut self, buffer: u32) {
        self.spent.push(self.frames_in.receive(buffer, Ticket::Receive(buffer).id()));
        if self.spent.len() == self.repost_batch {
            // SAFETY: each of these has completed and been read, and is not touched until it completes again.
            let posted = unsafe { self.fabric.post_receives(&self.spent) };
            self.spent.clear();
            self.check(posted);
        }
    }

    /// Makes a card's secret that of the present connection with a peer, so that notices of earlier ones are ignored.
    pub fn seal(&self, secret: u64, peer: PeerId) -> u64 {
        secret.wrapping_add(self.incarnation(peer).into())
    }

    pub fn incarnation(&self, peer: PeerId) -> u32 {
        self.incarnations.get(&peer).copied().unwrap_or(0)
    }

    /// Takes a peer whose queue pairs are gone off every list.
    pub fn forget(&mut self, peer: PeerId, route: Option<F::Route>) {
        let Agenda { holding, transferring, timed, owed, borrowers, .. } = &mut self.agenda;
        [holding, transferring, timed].into_iter().for_each(|list| list.retain(|&listed| listed != peer));
        [owed, borrowers].into_iter().for_each(|list| list.retain(|&listed| listed != peer));
        self.routes.insert(peer, route);
        let flag = std::ptr::with_exposed_provenance_mut::<u8>(self.flags.offset(peer.index()).address as usize);
        // SAFETY: there is a flag for each rank, and this one's writer is gone.
        unsafe { flag.write_volatile(0) };
    }

    /// Frees every buffer for sending datagrams, and posts every one for receiving them.
    ///
    /// # Safety
    /// The adapter has none of them, and no completion that names one will be handled.
    pub unsafe fn reset_datagrams(&mut self) -> Result<(), Fault> {
        self.datagrams_out = Pool::new(self.datagrams_out.buffers);
        let receive = |index| self.datagrams_in.receive(index, Ticket::DatagramIn(index).id());
        let receives: Vec<Receive> = (0..self.datagrams_in.count).map(receive).collect();
        // SAFETY: the caller's promise.
        unsafe { self.fabric.post_datagram_receives(&receives) }
    }

    /// Turns a refusal by one of the shared queues into an outage.
    #[inline]
    pub fn check(&mut self, result: Result<(), Fault>) {
        if let Err(fault) = result {
            self.fail(&fault.message);
        }
    }

    #[cold]
    pub fn fail(&mut self, why: &str) {
        let device = &self.fabric.port().name;
        let cause = || format!("the RDMA device {device} has failed: {why}; see `rdma link` and the kernel's log");
        self.agenda.outage.get_or_insert_with(cause);
    }
}
