//! Starting afresh: with one peer, or with a port that has stopped.
//!
//! ```text
//!   a peer     reported as failed ── forget ──▶ unreachable ── welcome ──▶ a stranger, with a new incarnation
//!   the port   outage ── mend, once its link is up ──▶ as it was opened, with the same card, keys and descriptors
//! ```

use super::Driver;
use crate::channel::rc::peer::Peer;
use crate::channel::rc::work::{Hold, Ticket};
use crate::fabric::{Fabric, Fault};
use crate::team::PeerId;

impl<F: Fabric> Driver<F> {
    pub fn name(&self) -> &str {
        &self.rail.fabric.port().name
    }

    /// Destroys what is left of a connection whose failure has been reported. Nothing from the peer is accepted until it
    /// is welcomed, which must wait for a poll to take the old connection's last completions.
    #[cold]
    pub fn forget(&mut self, id: PeerId) {
        self.unreachable.insert(id);
        let Some(peer) = self.peers.0[id.index()].take() else { return };
        let Peer { queue, queue_id, route, lists, mut work, .. } = *peer;
        let rail = &mut self.rail;
        rail.list_queues_left += u32::from(lists.is_some_and(|lists| lists.queue.is_some()));
        drop(queue);
        self.by_queue.remove(&queue_id.number);
        self.watch.remove(id);
        rail.outstanding -= work.retire(work.posted() as u32);
        while let Some(hold) = work.release() {
            if let Hold::Buffer(buffer) = hold {
                rail.frames_out.free.push(buffer);
            }
        }
        rail.forget(id, route);
    }

    /// Lets a forgotten peer connect again. Both ends must name the same incarnation. False if the port has stopped.
    #[cold]
    pub fn welcome(&mut self, id: PeerId, incarnation: u32) -> bool {
        if self.outage.is_none() {
            self.unreachable.remove(&id);
            self.rail.incarnations.insert(id, incarnation);
        }
        self.outage.is_none()
    }

    /// Has the next poll break every connection of the port.
    #[cold]
    pub fn stop(&mut self, cause: &str) {
        self.rail.agenda.outage.get_or_insert_with(|| cause.into());
    }

    /// Ends an outage, if the port works again.
    #[cold]
    pub fn mend(&mut self) {
        let is_mendable = self.outage.is_some() && !self.is_removed && self.by_queue.is_empty();
        if is_mendable && self.rail.fabric.is_active() && self.restart().is_ok() {
            (self.outage, self.rail.agenda.outage) = (None, None);
        }
    }

    fn restart(&mut self) -> Result<(), Fault> {
        if self.rail.fabric.port().calls {
            return Ok(());
        }
        self.rail.fabric.restart_datagrams()?;
        let mut polled = true;
        while std::mem::take(&mut polled) {
            self.rail.fabric.poll(|completion| {
                self.completions.push_back(completion);
                polled = true;
            })?;
        }
        let is_datagram = |id| matches!(Ticket::from_id(id), Ticket::DatagramIn(_) | Ticket::DatagramOut(_));
        self.completions.retain(|completion| !is_datagram(completion.id));
        // SAFETY: the restart has taken every datagram buffer from the adapter, and no completion names one any more.
        unsafe { self.rail.reset_datagrams() }
    }
}
