//! RDMA reads and writes: a work request for each run that is unbroken on both sides, posted as there is room.

use ironrail_datatype::Buffer;

use super::cut::Cutter;
use super::peer::Peer;
use super::rail::Rail;
use super::work::{Hold, QUEUE_DEPTH};
use crate::channel::{Keyring, Transfer, Verb};
use crate::fabric::face::MAX_RAILS;
use crate::fabric::{Fabric, Operation};

/// The most reads and writes in one send queue, which leaves the rest of it to frames.
const MAX_POSTED: u32 = QUEUE_DEPTH / 2;

impl<F: Fabric> Peer<F> {
    /// # Safety
    /// As for [`Channels::transfer`](crate::channel::Channels::transfer).
    pub unsafe fn transfer(&mut self, rail: &mut Rail<F>, transfer: Transfer) {
        let (verb, len) = (transfer.verb, transfer.range.len() as u64);
        // SAFETY: the caller's promise.
        let cutter = unsafe { Cutter::new(transfer, [rail.card.rail(), self.card.rail()]) };
        self.fail_if_lost(rail);
        match verb {
            Verb::Read => {
                rail.tally.read_bytes += len;
                self.accesses.push_back((verb, cutter));
            }
            Verb::Write => {
                rail.tally.written_bytes += len;
                self.accesses.push_back((verb, cutter));
            }
            Verb::Gather => self.lists(rail).gathers.push_back(cutter),
            Verb::Scatter => self.lists(rail).scatters.push_back(cutter),
        }
        if !self.post_transfers(rail) {
            self.post_transfers_later(rail);
        }
    }

    /// Reads one byte behind all the writes so far, which proves them visible. The connection is up.
    pub fn read_behind(&mut self, rail: &mut Rail<F>, token: u32) {
        let byte = |address: u64| Buffer::bytes(std::ptr::with_exposed_provenance_mut(address as usize), 1);
        let [local_keys, remote_keys] = [rail.scratch.key, self.flag.key].map(|key| Keyring::sole([key; MAX_RAILS]));
        let (here, there) = (byte(rail.scratch.address), byte(self.flag.address));
        let read = Transfer { verb: Verb::Read, here, local_keys, there, remote_keys, range: 0..1, token };
        // SAFETY: neither buffer has a datatype, and nothing reads the scratch byte.
        self.accesses.push_back((Verb::Read, unsafe { Cutter::new(read, [0, 0]) }));
        if !self.post_transfers(rail) {
            self.post_transfers_later(rail);
        }
    }

    pub fn post_transfers_later(&mut self, rail: &mut Rail<F>) {
        if !std::mem::replace(&mut self.listed.transferring, true) {
            rail.agenda.transferring.push(self.id);
        }
    }

    /// Posts what there is room for, and says whether that was all.
    pub fn post_transfers(&mut self, rail: &mut Rail<F>) -> bool {
        self.post_accesses(rail) & self.post_lists(rail)
    }

    fn post_accesses(&mut self, rail: &mut Rail<F>) -> bool {
        while self.accesses_posted < MAX_POSTED
            && self.can_post(rail)
            && let Some((verb, cutter)) = self.accesses.front_mut()
        {
            let (reading, piece) = (*verb == Verb::Read, cutter.cut(1, rail.fabric.port().max_message));
            let operation = if reading { Operation::Read(piece.there) } else { Operation::Write(piece.there) };
            let token = self.accesses.pop_front_if(|(_, cutter)| cutter.is_finished()).map(|(_, cutter)| cutter.token);
            self.accesses_posted += 1;
            self.work.expect_cargo();
            // SAFETY: the caller of `transfer` lends the buffer until the token is reported, which the hold delays.
            unsafe { self.post(rail, operation, piece.here[0], Some(Hold::Access(token)), reading || token.is_some()) };
        }
        self.accesses.is_empty()
    }
}
