//! What [remote access](crate::remote) needs of the endpoint.

use ironrail_bootstrap::settings::Emulation;

use super::Endpoint;
use crate::channel::Router;
use crate::channel::rc::Registrar;
use crate::engine::{Engine, Work};
use crate::ownership::Guard;
use crate::remote::{Doorbells, Neighbour, Reach};
use crate::team::PeerId;

impl Endpoint {
    /// The way into the private memory of a peer that is reached by [shared memory](Reach::SharedMemory), if the kernel
    /// and the settings allow it. Ask only once some message has shown that the peer's endpoint is open.
    pub fn neighbour(&self, peer: PeerId) -> Option<Neighbour> {
        let is_allowed = self.reach(peer) == Reach::SharedMemory && self.emulation != Emulation::All;
        let neighbour = is_allowed.then(|| self.engine.own().channels.neighbour(peer))??;
        Some(if self.oversubscribed { neighbour.sharing_a_cpu() } else { neighbour })
    }

    /// The means to wake peers that are all reached by [shared memory](Reach::SharedMemory), and `None` for any others.
    pub fn doorbells(&self, peers: impl Iterator<Item = PeerId> + Clone) -> Option<Doorbells> {
        let are_near = peers.clone().all(|peer| self.reach(peer) == Reach::SharedMemory);
        are_near.then(|| self.engine.own().channels.doorbells(peers))?
    }

    /// How many ports of adapters this rank has open. With several, a put that has arrived may be made again when one of
    /// them fails, until a remote flush covers it.
    pub fn rails(&self) -> usize {
        self.router.rails()
    }

    pub(crate) fn router(&self) -> &Router {
        &self.router
    }

    pub(crate) fn registrar(&self) -> Option<Registrar> {
        self.registrars.read().as_ref().map(|[programs, _]| programs.clone())
    }

    pub(crate) fn emulation(&self) -> Emulation {
        self.emulation
    }

    /// Ends a call that has used the engine. It registers what waits for that, which the adapter then moves while the
    /// caller computes.
    #[inline]
    pub(crate) fn depart(&self, engine: Guard<'_, Engine>) {
        let mut engine = Some(engine);
        while let Some(owned) = engine.take().filter(|engine| !engine.protocol.unregistered.is_empty()) {
            self.register_next(owned);
            engine = self.engine.try_own();
        }
        self.leave();
    }

    /// Ends a call that has found the engine busy.
    #[cold]
    pub(crate) fn leave_work(&self, work: Work) {
        self.engine.submit(work);
        self.leave();
    }
}
