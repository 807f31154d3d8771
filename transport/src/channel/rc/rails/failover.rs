//! A lane that fails takes its peer with it.

use super::Rails;
use crate::channel::Sink;
use crate::fabric::Fabric;
use crate::team::PeerId;

impl<F: Fabric> Rails<F> {
    /// A driver has ended all its work for the peer, and given it up.
    #[cold]
    pub(super) fn lane_failed(&mut self, rail: usize, peer: PeerId, cause: String) {
        let bond = self.bonds.get(peer);
        let cause = bond.doom.get_or_insert(cause);
        for lane in &mut bond.lanes {
            lane.usable = false;
            lane.closed = lane.closed || lane.rail == rail || !self.drivers[lane.rail].sever(peer, cause);
        }
        self.list(peer);
    }

    /// Fails the work of a doomed bond and then its peer, once no lane can touch memory. Says whether it did.
    #[cold]
    pub(super) fn wind_up(&mut self, peer: PeerId, sink: &mut impl Sink) -> bool {
        let bond = self.bonds.get(peer);
        if !bond.lanes.iter().all(|lane| lane.closed) {
            return false;
        }
        let tokens = bond.stripes.drain(..).map(|stripe| stripe.transfer.token);
        tokens.chain(bond.held.drain(..).map(|held| held.token)).for_each(|token| sink.transfer_ended(token, false));
        if let Some(cause) = bond.doom.clone().filter(|_| !std::mem::replace(&mut bond.buried, true)) {
            sink.peer_failed(peer, cause);
        }
        true
    }
}
