//! Rails that fail and return.
//!
//! Work that fails may have been done wholly or in part. Part of a write may even land after its sender has seen it fail,
//! for as long as the queue pair at the other end has not been stopped.

use super::Network;
use super::state::State;
use crate::fabric::{Event, Failure, Rights};

impl Network {
    /// Makes one of a rank's rails lose all that goes to or from another adapter, and tells nobody.
    pub fn cut_rail(&self, rank: u32, rail: usize) {
        self.lock().unplugged.insert((rank, rail));
    }

    /// Takes a rail's link down as soft-RoCE does: all its queue pairs break at once, the datagram one too.
    pub fn close_rail(&self, rank: u32, rail: usize) {
        let mut state = self.lock();
        let node = state.node_of(rank, rail);
        state.unplugged.insert((rank, rail));
        state.nodes[node].is_closed = true;
        let mut pairs: Vec<u32> =
            state.pairs.values().filter(|pair| pair.node == node).map(|it| it.id.number).collect();
        pairs.sort_unstable();
        pairs.into_iter().for_each(|number| state.break_pair(number, Failure::Flushed));
        state.break_mailbox(node);
    }

    /// Undoes either. What has broken stays broken.
    pub fn mend_rail(&self, rank: u32, rail: usize) {
        let mut state = self.lock();
        let node = state.node_of(rank, rail);
        state.unplugged.remove(&(rank, rail));
        state.nodes[node].is_closed = false;
    }

    /// Removes a rail's adapter for good. It loses its latest completions, and so frames that it has acknowledged.
    pub fn remove_rail(&self, rank: u32, rail: usize) {
        let mut state = self.lock();
        let node = state.node_of(rank, rail);
        let queued = state.nodes[node].completions.len();
        let kept = state.random.usize(..=queued);
        let node = &mut state.nodes[node];
        node.completions.truncate(kept);
        (node.alive, node.event) = (false, Some(Event::AdapterFailed("the test removed it".into())));
        node.ring();
    }
}

impl State {
    fn node_of(&self, rank: u32, rail: usize) -> usize {
        self.nodes.iter().rposition(|node| (node.rank, node.rail) == (rank, rail)).expect("the rank has that rail open")
    }

    pub(super) fn is_plugged(&self, node: usize) -> bool {
        !self.unplugged.contains(&(self.nodes[node].rank, self.nodes[node].rail))
    }

    /// Between ranks with several rails, decides what becomes of the bytes in flight when a queue pair stops: those that it
    /// sent go astray, and those on their way to it are lost.
    pub(super) fn strand(&mut self, number: u32) {
        let Some((node, (other, far))) = self.pairs.get(&number).and_then(|pair| Some((pair.node, pair.peer?))) else {
            return;
        };
        if self.subnets(self.nodes[node].rank).len() > 1 {
            let sent: Vec<_> = self.nodes[other].late.extract_if(.., |part| part.pair == number).collect();
            self.nodes[other].strays.extend(sent.into_iter().map(|part| (far.number, part)));
            self.nodes[node].late.retain(|part| part.pair != far.number);
            self.nodes[node].unstored.take_if(|(pair, ..)| *pair == far.number);
        }
    }

    /// Sometimes lets a node's oldest stray bytes land, if their queue pair and their key still work.
    pub(super) fn land_stray(&mut self, node: usize) {
        if !self.nodes[node].strays.is_empty()
            && self.random.u8(..16) == 0
            && let Some((number, part)) = self.nodes[node].strays.pop_front()
            && self.pairs.get(&number).is_some_and(|pair| !pair.broken)
            && self.lands_late(node, part.at)
        {
            let to = self.exposed(node, part.at, part.bytes.len() as u32, Rights::RemoteWrite);
            // SAFETY: the range has just been checked against a live registration.
            unsafe { to.copy_from(part.bytes.as_ptr(), part.bytes.len()) };
        }
    }
}
