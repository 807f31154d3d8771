//! Atomics that an origin cannot give to the owner's adapter itself. The owner's engine does it for them.
//!
//! ```text
//!   origin              owner's engine              owner's adapter
//!     │── Update ──────────▶│── loopback atomic ───────▶│
//!     │◀────────── Answer ──│◀──────────── completion ──│
//!     │◀─────────── Doubt ──│◀─────────────── failure ──│
//! ```
//! An adapter's atomics are not atomic against a CPU's, so the engine touches such a word itself only once that adapter
//! has stopped.

use super::Atomic;
use super::emulation::{Packet, apply_atomic};
use super::issue::Issuer;
use super::stream::{Carrier, FlightId, Purpose};
use super::traffic::Traffic;
use crate::channel::{Fetch, Path};
use crate::error::Result;
use crate::team::{ContextId, PeerId};

/// An origin's flight, which awaits this rank's answer.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub peer: PeerId,
    pub flight: FlightId,
}

/// An update that has come in a packet.
#[derive(Clone, Copy)]
pub(super) struct Forwarded {
    pub caller: Caller,
    pub exposure: u32,
    pub address: u64,
    pub atomic: Atomic,
}

impl Issuer<'_> {
    /// Hands the adapter as many as it will take, in the order in which they came.
    pub(super) fn forward(&mut self) {
        while let Some(&update) = self.traffic.forwarded.front()
            && self.try_forward(update)
        {
            self.traffic.forwarded.pop_front();
            self.progressed = true;
        }
    }

    fn try_forward(&mut self, update: Forwarded) -> bool {
        let (Forwarded { caller, exposure, address, atomic }, me) = (update, self.traffic.me);
        let word = [(address, size_of::<u64>())].into_iter();
        let handle = self.exposed.handle(exposure).filter(|_| self.exposed.holds(exposure, word));
        match handle.filter(|_| self.channels.updates_by_adapter(Path::Loopback, me)) {
            None => self.traffic.answer_update(caller, apply_atomic(self.exposed, exposure, address, atomic)),
            Some(_) if let Some(error) = self.traffic.failure(me) => self.traffic.relay(caller, Err(error)),
            Some(handle) => {
                let id = self.traffic.open(ContextId::UNSET, me);
                if !self.fetch(id, Fetch::Atomic(handle.at(address), atomic)) {
                    return false;
                }
                self.traffic.take_off(id, Carrier::Adapter, Purpose::Forwarded(caller));
                self.traffic.tally.forwarded_atomics += 1;
            }
        }
        true
    }
}

impl Traffic {
    /// Tells an origin what the adapter found, or that nobody knows whether its update took effect.
    pub(super) fn relay(&mut self, caller: Caller, outcome: Result<&[u8]>) {
        match outcome {
            Ok(old) => self.answer(caller.peer, Packet::Answer(caller.flight), old),
            Err(_) => self.answer(caller.peer, Packet::Doubt(caller.flight), &[]),
        }
    }

    /// Tells an origin what the CPU found, if the word was exposed.
    pub(super) fn answer_update(&mut self, Caller { peer, flight }: Caller, old: Option<u64>) {
        match old {
            Some(old) => self.answer(peer, Packet::Answer(flight), &old.to_ne_bytes()),
            None => self.answer(peer, Packet::Refusal(flight), &[]),
        }
    }
}
