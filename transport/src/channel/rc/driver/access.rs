//! What the rails ask of a driver, besides what any channel does.

use super::Driver;
use crate::channel::rc::peer::Link;
use crate::channel::{Fetch, Spot, Transfer, Verb};
use crate::fabric::Fabric;
use crate::team::PeerId;

impl<F: Fabric> Driver<F> {
    /// See [`Channels::connect`](crate::channel::Channels::connect).
    #[inline]
    pub fn connect(&mut self, peer: PeerId) -> bool {
        self.reach(peer).is_some_and(|(peer, rail)| peer.connect(rail))
    }

    /// See [`Channels::try_write`](crate::channel::Channels::try_write).
    #[inline]
    pub fn try_write(&mut self, to: PeerId, at: Spot, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        self.reach(to).is_some_and(|(peer, rail)| peer.try_write(rail, at, len, fill))
    }

    /// See [`Channels::try_fetch`](crate::channel::Channels::try_fetch).
    pub fn try_fetch(&mut self, from: PeerId, fetch: Fetch, token: u32) -> bool {
        self.reach(from).is_some_and(|(peer, rail)| peer.try_fetch(rail, fetch, token))
    }

    /// Starts a read or a write, for a [connected](Self::connect) peer. The token of a write is reported only once its
    /// bytes are visible there, and `unheeded` is reported before that.
    ///
    /// # Safety
    /// As for [`Self::transfer`].
    pub unsafe fn move_chunk(&mut self, peer: PeerId, mut chunk: Transfer, unheeded: u32) {
        let proof = (chunk.verb == Verb::Write).then(|| std::mem::replace(&mut chunk.token, unheeded));
        let peer = self.peers.known(peer);
        // SAFETY: the caller's promise.
        unsafe { peer.transfer(&mut self.rail, chunk) };
        proof.into_iter().for_each(|token| peer.read_behind(&mut self.rail, token));
    }

    /// How many work requests for the peer are not known to be over.
    #[inline]
    pub fn queued(&self, peer: PeerId) -> usize {
        self.peers.0[peer.index()].as_ref().map_or(0, |peer| peer.work.queued())
    }

    /// Gives a peer up, and says whether the sink has yet to hear that from this driver.
    #[cold]
    pub fn sever(&mut self, id: PeerId, cause: &str) -> bool {
        let Some(peer) = self.peers.get(id) else {
            self.unreachable.insert(id);
            return false;
        };
        peer.fail(&mut self.rail, cause.into());
        !matches!(peer.link, Link::Failed)
    }
}
