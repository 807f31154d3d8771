//! The table of peers, and how one comes to be in it.

use super::Driver;
use crate::channel::rc::notice::Card;
use crate::channel::rc::peer::Peer;
use crate::channel::rc::rail::Rail;
use crate::fabric::Fabric;
use crate::team::PeerId;

pub(super) struct Peers<F: Fabric>(pub Vec<Option<Box<Peer<F>>>>);

impl<F: Fabric> Peers<F> {
    #[inline]
    pub(super) fn get(&mut self, id: PeerId) -> Option<&mut Peer<F>> {
        self.0[id.0 as usize].as_deref_mut()
    }

    /// A peer that a list names. One that is [forgotten](Driver::forget) leaves all lists.
    #[inline]
    pub(super) fn known(&mut self, id: PeerId) -> &mut Peer<F> {
        self.get(id).expect("the peer has a connection")
    }
}

impl<F: Fabric> Driver<F> {
    /// A peer's connection, which this starts if there is none. `None` if none can be made.
    #[inline]
    pub(super) fn reach(&mut self, id: PeerId) -> Option<(&mut Peer<F>, &mut Rail<F>)> {
        if self.peers.get(id).is_none() {
            self.call(id);
        }
        Some((self.peers.get(id)?, &mut self.rail))
    }

    /// Starts a connection.
    #[cold]
    pub(super) fn call(&mut self, to: PeerId) {
        if !self.admit(to, None) {
            return;
        }
        let peer = self.peers.known(to);
        if to == self.rail.rank { peer.loop_back(&mut self.rail) } else { peer.starve(&mut self.rail) }
    }

    /// Makes a peer's entry, or else arranges to report why it cannot be reached.
    #[cold]
    pub(super) fn admit(&mut self, id: PeerId, card: Option<Card>) -> bool {
        if self.unreachable.contains(&id) {
            return false;
        }
        let card = match &self.outage {
            Some(cause) => Err(cause.clone()),
            None => card.map_or_else(|| self.directory.card(id, self.rail.card.rail()), Ok),
        };
        match card.and_then(|card| Peer::new(&mut self.rail, id, card).map_err(|fault| fault.message)) {
            Ok(peer) => {
                self.by_queue.insert(peer.queue_id.number, id);
                self.peers.0[id.0 as usize] = Some(Box::new(peer));
                if id != self.rail.rank {
                    self.watch.add(id);
                }
                true
            }
            Err(cause) => {
                self.unreachable.insert(id);
                self.rail.agenda.failing.push((id, cause));
                false
            }
        }
    }
}
