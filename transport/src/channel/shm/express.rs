//! The rings to and from one neighbour, used without a poll.

use std::sync::atomic::Ordering::Relaxed;

use super::{Header, PACKET, PeerId, Shm};

/// For so many looks, about a microsecond, a receive watches one ring and nothing else. That outlasts a short round trip.
const LOOKS: u32 = 2048;

/// The ring from a neighbour.
pub(crate) struct Inlet<'a> {
    shm: &'a mut Shm,
    /// Its place among the channel's rings.
    place: usize,
}

impl Shm {
    /// Sends a packet, if the peer is a neighbour whose ring has room. `fill` writes its `len` bytes.
    #[inline(always)]
    pub fn send_by_ring(&mut self, to: PeerId, header: Header, len: usize, fill: impl FnOnce(*mut u8)) -> Option<()> {
        let number = self.find(to).filter(|_| len <= PACKET)?;
        let link = self.links.get_mut(usize::from(number))?;
        // SAFETY: a packet is not too long for a ring.
        unsafe { link.ring.as_mut()?.push(header, len, fill) }.then_some(())?;
        self.packets += 1;
        self.bytes += len as u64;
        if link.mailbox.asleep.load(Relaxed) != 0 {
            self.neighbourhood.ring(number);
        }
        Some(())
    }

    /// The ring from a peer, if it has one. All that the peer sent through the queue has then been read.
    #[inline(always)]
    pub fn inlet(&mut self, from: PeerId) -> Option<Inlet<'_>> {
        let place = usize::from(self.links.get(usize::from(self.find(from)?))?.inlet);
        (place < self.rings.len()).then_some(Inlet { shm: self, place })
    }

    /// The number of any peer. That of one from another host is beyond the links.
    #[inline(always)]
    fn find(&self, peer: PeerId) -> Option<u16> {
        self.numbers.get(peer.0.wrapping_sub(self.first) as usize).copied()
    }
}

impl Inlet<'_> {
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.shm.rings[self.place].0.is_ready()
    }

    /// Waits a moment for a packet.
    #[inline(always)]
    pub fn watch(&mut self) {
        let ring = &self.shm.rings[self.place].0;
        _ = (0..LOOKS).any(|_| ring.is_ready());
    }

    /// Offers the next packet to `take`, and leaves it if that says `None`.
    #[inline(always)]
    pub fn take<T>(self, take: impl FnMut(Header, &[u8]) -> Option<T>) -> Option<T> {
        let taken = self.shm.rings.get_mut(self.place)?.0.take_if(take)?;
        if self.shm.mailbox.starved.load(Relaxed) != 0 {
            self.shm.feed_starving();
        }
        Some(taken)
    }
}
