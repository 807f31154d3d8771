//! The protocols' part in [quiescing](crate::Endpoint::quiesce).

use super::Protocol;
use super::inbound::Stage;
use super::wire::{Carriage, Packet};
use crate::error::Error;

impl Protocol {
    /// Grows with whatever may make this rank or a peer send something.
    pub fn activity(&self) -> u64 {
        self.tally.eager_messages + self.tally.rendezvous_messages + self.tally.dispatched
    }

    /// Asks every peer that has been spoken to whether all has arrived.
    pub fn knock(&mut self) {
        for id in self.peers.acquaintances() {
            if self.peers.get(id).failure.is_none() {
                self.knocked.insert(id);
                self.tell(id, Packet::Knock);
            }
        }
    }

    pub fn awaits_echoes(&self) -> bool {
        !self.knocked.is_empty()
    }

    /// Gives up all keys, and fails what is started from now on. The offers that wait will be pulled in packets.
    pub fn pause(&mut self, error: Error) {
        for (_, send) in &mut self.sends {
            (send.registration, send.offer) = (None, Carriage::Offered);
        }
        for (_, inbound) in self.receives.iter_mut().filter(|(_, inbound)| matches!(inbound.stage, Stage::Offered)) {
            inbound.source.take_if(|_| self.peers.get(inbound.from).path.needs_registration());
        }
        self.remote.close(Box::new(error.clone()));
        (self.bars.everything, self.bereaved) = (Some(error), true);
    }

    /// The channels are new, and the router has forgotten its choices.
    pub fn resume(&mut self) {
        self.bars.everything = None;
        self.remote.reopen();
        for id in self.peers.acquaintances() {
            self.peers.reroute(id);
            self.remote.on_promoted(id);
        }
    }
}
