//! One rank's view of the network.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use super::datagrams::Mailbox;
use super::state::{Frees, require};
use super::wire::{Order, Pair};
use super::{Domain, Network, Region};
use crate::fabric::face::Face;
use crate::fabric::{
    Address, Atomic, Completion, Datagram, Depths, Event, Fabric, Failure, Fault, Keys, MAX_LIST, Operation,
    POLL_BATCH, Port, QueueId, Receive, Remote, Rights, Span, Work,
};

/// The virtual time that a poll takes.
const POLL_TIME: Duration = Duration::from_micros(50);

/// The virtual time between two armings with no completion between them. It is long, so that a lost datagram costs a
/// test one real nap and not hundreds.
const NAP_TIME: Duration = Duration::from_millis(300);

/// A rank's adapter on a [`Network`].
pub(crate) struct Adapter {
    pub(super) network: Network,
    pub(super) node: usize,
    port: Port,
    /// No completion has been polled since the last arming.
    idle: bool,
}

/// A reliable queue pair.
pub(crate) struct Queue {
    network: Network,
    pub(super) number: u32,
}

impl Adapter {
    #[cfg(test)]
    pub fn attach(network: &Network, rank: u32, depths: Depths) -> Adapter {
        Self::attach_rail(network, rank, 0, depths)
    }

    pub fn attach_rail(network: &Network, rank: u32, rail: usize, depths: Depths) -> Adapter {
        let mut state = network.lock();
        let node = state.add_node(rank, rail, depths);
        let max_list = [2, 4, 6, MAX_LIST][state.random.usize(..4)];
        let port = Port {
            name: format!("strict{rail}"),
            address: spell(state.port_of(node)),
            face: Face::on_subnet(state.subnets(rank)[rail]),
            datagram_queue: state.nodes[node].mailbox.number,
            mtu: state.mtu_of(node),
            datagram_inline: state.max_inline,
            max_inline: state.max_inline,
            max_message: state.max_message,
            max_list: if state.iwarp { 0 } else { max_list },
            atomics: !state.iwarp && !state.without_atomics.contains(&rank),
            software: false,
            calls: state.iwarp,
            iwarp: state.iwarp,
        };
        Adapter { network: network.clone(), node, port, idle: false }
    }

    /// With `lists`, it is a list queue that takes so many entries.
    fn create(&self, lists: Option<usize>) -> (Queue, QueueId) {
        let mut state = self.network.lock();
        let id = QueueId { number: state.new_number(), details: spell(self.node) };
        let Depths { work, lists: list_depth, .. } = state.nodes[self.node].depths;
        require!(state, !(state.iwarp && lists.is_some()), "iWARP has no list queues");
        let pair = Pair::new(self.node, id, lists.map_or(work, |_| list_depth), lists.or(state.iwarp.then_some(1)));
        state.pairs.insert(id.number, pair);
        (Queue { network: self.network.clone(), number: id.number }, id)
    }

    pub fn domain(&self) -> Domain {
        Domain { network: self.network.clone(), node: self.node }
    }
}

/// A node's number is its address.
fn spell<const N: usize>(node: usize) -> [u8; N] {
    std::array::from_fn(|at| node.to_ne_bytes().get(at).copied().unwrap_or(0))
}

pub(super) fn node_at(address: &[u8]) -> usize {
    bytemuck::pod_read_unaligned(&address[..size_of::<usize>()])
}

impl Fabric for Adapter {
    type Queue = Queue;
    type Route = usize;
    type Region = Region;

    fn port(&self) -> &Port {
        &self.port
    }

    fn now(&self) -> Duration {
        let state = self.network.lock();
        let node = &state.nodes[self.node];
        // An adapter that has been removed is polled no more, and time goes on.
        let rails = state.nodes.iter().filter(|other| other.rank == node.rank);
        if node.alive { node.clock } else { rails.map(|rail| rail.clock).fold(node.clock, Duration::max) }
    }

    fn may_be_lost(&self, route: &usize) -> bool {
        !self.network.lock().carries_datagrams(self.node, *route)
    }

    unsafe fn register(&self, address: *mut u8, len: usize, rights: Rights) -> Result<(Region, Keys), Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.domain().grant(address, len, rights, false) }
    }

    fn route(&self, to: &Address) -> Result<usize, Fault> {
        self.network.lock().nodes[self.node].routes += 1;
        Ok(node_at(to))
    }

    fn create_queue(&mut self) -> Result<(Queue, QueueId), Fault> {
        Ok(self.create(None))
    }

    fn create_list_queue(&mut self) -> Result<(Queue, QueueId), Fault> {
        Ok(self.create(Some(self.port.max_list)))
    }

    fn connect(&mut self, queue: &mut Queue, peer: QueueId) -> Result<(), Fault> {
        let mut state = self.network.lock();
        require!(state, !state.iwarp, "iWARP connects only by calls");
        let before = state.pair(queue.number).peer.replace((node_at(&peer.details), peer));
        require!(state, before.is_none(), "a queue pair was connected twice");
        Ok(())
    }

    fn disconnect(&mut self, queue: &mut Queue) {
        let mut state = self.network.lock();
        state.hang_up(queue.number);
        state.break_pair(queue.number, Failure::Flushed);
    }

    unsafe fn post(&mut self, queue: &mut Queue, work: Work) -> Result<(), Fault> {
        let Work { id, operation, local, signalled, inline } = work;
        // SAFETY: the caller lends the bytes.
        unsafe {
            self.network.lock().post(
                queue.number,
                Order { id, operation, list: [local].into(), signalled, atomic: None },
                inline,
            )
        };
        Ok(())
    }

    unsafe fn post_list(
        &mut self,
        queue: &mut Queue,
        id: u64,
        operation: Operation,
        list: &[Span],
    ) -> Result<(), Fault> {
        // SAFETY: it is not inline.
        unsafe {
            self.network.lock().post(
                queue.number,
                Order { id, operation, list: list.into(), signalled: true, atomic: None },
                false,
            )
        };
        Ok(())
    }

    unsafe fn post_atomic(
        &mut self,
        queue: &mut Queue,
        id: u64,
        word: Remote,
        atomic: Atomic,
        old: Span,
    ) -> Result<(), Fault> {
        let order =
            Order { id, operation: Operation::Read(word), list: [old].into(), signalled: true, atomic: Some(atomic) };
        // SAFETY: it is not inline.
        unsafe { self.network.lock().post(queue.number, order, false) };
        Ok(())
    }

    unsafe fn post_scatter(&mut self, queue: &mut Queue, id: u64, list: &[Span]) -> Result<(), Fault> {
        self.network.lock().post_scatter(queue.number, id, list.into());
        Ok(())
    }

    unsafe fn post_receives(&mut self, receives: &[Receive]) -> Result<(), Fault> {
        let mut state = self.network.lock();
        require!(state, !state.iwarp, "an iWARP adapter may have no shared receive queue");
        let node = &mut state.nodes[self.node];
        node.receives.extend(receives);
        let (posted, depth) = (node.receives.len(), node.depths.receives);
        require!(state, posted <= depth as usize, "a shared receive queue of {depth} entries overflowed");
        for receive in receives {
            state.destination(self.node, receive.buffer);
        }
        Ok(())
    }

    unsafe fn post_datagrams(&mut self, datagrams: &[Datagram], route: &usize) -> Result<(), Fault> {
        let mut state = self.network.lock();
        datagrams.iter().for_each(|&datagram| state.send_datagram(self.node, datagram, *route));
        Ok(())
    }

    fn join(&mut self, group: u32) -> Result<usize, Fault> {
        self.network.lock().groups.entry(group).or_default().push(self.node);
        Ok(group as usize)
    }

    fn is_active(&self) -> bool {
        !self.network.lock().nodes[self.node].is_closed
    }

    fn restart_datagrams(&mut self) -> Result<(), Fault> {
        self.network.lock().nodes[self.node].mailbox.restart();
        Ok(())
    }

    unsafe fn post_datagram_receives(&mut self, receives: &[Receive]) -> Result<(), Fault> {
        let mut state = self.network.lock();
        let node = &mut state.nodes[self.node];
        node.mailbox.receives.extend(receives);
        let (posted, depth) = (node.mailbox.receives.len(), node.depths.datagram_receives);
        require!(state, posted <= depth as usize, "a datagram receive queue of {depth} entries overflowed");
        Ok(())
    }

    fn poll(&mut self, mut each: impl FnMut(Completion)) -> Result<(), Fault> {
        let mut state = self.network.lock();
        state.nodes[self.node].clock += POLL_TIME;
        state.move_work(self.node, false);
        state.move_datagrams(self.node, false);
        for _ in 0..state.random.usize(1..=POLL_BATCH) {
            let Some((completion, frees)) = state.nodes[self.node].completions.pop_front() else { break };
            match frees {
                Frees::Nothing => {}
                Frees::Datagrams(count) => state.nodes[self.node].mailbox.free(count),
                Frees::Work(count) => state
                    .pairs
                    .get_mut(&completion.queue)
                    .into_iter()
                    .for_each(|pair| pair.freed = count.max(pair.freed)),
            }
            self.idle = false;
            each(completion);
        }
        Ok(())
    }

    fn arm(&mut self) -> Result<(), Fault> {
        let mut state = self.network.lock();
        // Nobody else may ever move what is in flight. It lands before the arming, and so rings no bell.
        state.move_work(self.node, true);
        state.move_datagrams(self.node, true);
        let node = &mut state.nodes[self.node];
        if node.armed && self.idle {
            node.clock += NAP_TIME;
        }
        (node.armed, self.idle) = (true, true);
        Ok(())
    }

    fn listen(&mut self) -> Result<(), Fault> {
        let mut state = self.network.lock();
        state.move_work(self.node, true);
        state.move_datagrams(self.node, true);
        state.nodes[self.node].listening = true;
        Ok(())
    }

    fn acknowledge(&mut self) {
        let node = &mut self.network.lock().nodes[self.node];
        if node.event.is_none() {
            node.silence();
        }
    }

    fn next_event(&mut self) -> Option<Event> {
        self.network.lock().nodes[self.node].event.clone()
    }

    fn hush(&mut self) {
        let node = &mut self.network.lock().nodes[self.node];
        node.hushed = true;
        node.silence();
    }

    fn descriptors(&self) -> Vec<RawFd> {
        let node = &mut self.network.lock().nodes[self.node];
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        let open =
            || eventfd(node.rung.into(), flags).expect("each sleeping rank needs a descriptor: raise `ulimit -n`");
        vec![node.bell.get_or_insert_with(open).as_raw_fd()]
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        let mut state = self.network.lock_quietly();
        state.stop_listening(self.node);
        let node = &mut state.nodes[self.node];
        (node.alive, node.armed, node.listening, node.bell) = (false, false, false, None);
        node.mailbox = Mailbox::new(node.mailbox.number);
        node.receives.clear();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let mut state = self.network.lock_quietly();
        state.hang_up(self.number);
        state.drop_unfinished(self.number);
        state.pairs.remove(&self.number);
    }
}
