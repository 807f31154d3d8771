//! Short writes, reads and atomics on a peer's exposed memory. They borrow the buffers of frames, and so register nothing.

use super::frame::MAX_FRAME;
use super::peer::{Link, Peer};
use super::rail::Rail;
use super::work::Hold;
use crate::channel::{Fetch, MAX_BOUNCE, Spot, Verb};
use crate::fabric::{Fabric, Operation};

const _: () = assert!(MAX_BOUNCE <= MAX_FRAME);

impl<F: Fabric> Peer<F> {
    /// Whether the other end is known to be connected, which only credit or a frame from it proves. If not, this asks.
    #[inline]
    pub fn connect(&mut self, rail: &mut Rail<F>) -> bool {
        self.is_up() && (self.frames_sent | self.frames_received != 0 || self.id == rail.rank) || self.inquire(rail)
    }

    fn inquire(&mut self, rail: &mut Rail<F>) -> bool {
        if self.is_broken() {
            self.fail_if_lost(rail);
            return false;
        }
        if !self.credit.remains() {
            self.starve(rail);
            return false;
        }
        // The loan has served its purpose, and other ranks may be waiting for it.
        if !self.credit.has_window && self.draft.is_none() {
            self.post_empty_frame(rail);
        }
        true
    }

    /// Connects this rank's queue pair to itself, so that its own atomics go through its adapter.
    #[cold]
    pub fn loop_back(&mut self, rail: &mut Rail<F>) {
        match rail.fabric.connect(&mut self.queue, self.queue_id) {
            Ok(()) => (self.link, self.flag) = (Link::Up, rail.flags.offset(self.id.index())),
            Err(fault) => return self.fail(rail, fault.message),
        }
        rail.tally.connections += 1;
    }

    /// A buffer, if work can be posted.
    #[inline]
    fn reserve(&mut self, rail: &mut Rail<F>) -> Option<u32> {
        let buffer = (self.connect(rail) && self.can_post(rail)).then(|| rail.frames_out.free.pop())??;
        self.work.expect_cargo();
        Some(buffer)
    }

    /// See [`Channels::try_write`](crate::channel::Channels::try_write).
    #[inline]
    pub fn try_write(&mut self, rail: &mut Rail<F>, at: Spot, len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        assert!(len <= MAX_BOUNCE);
        let Some(buffer) = self.reserve(rail) else { return false };
        fill(rail.frames_out.buffers.start(buffer));
        rail.tally.copied_bytes += len as u64;
        self.post_buffer(rail, Operation::Write(at.on(self.card.rail())), buffer, len);
        true
    }

    /// See [`Channels::try_fetch`](crate::channel::Channels::try_fetch).
    pub fn try_fetch(&mut self, rail: &mut Rail<F>, fetch: Fetch, token: u32) -> bool {
        // It must not pass a write that is waiting for room. Nor may an atomic pass the read that proves one, or a failover
        // could repeat the write after the atomic has released a lock.
        if self.accesses.iter().any(|(verb, _)| *verb == Verb::Write || matches!(fetch, Fetch::Atomic(..))) {
            return false;
        }
        let (at, len) = match fetch {
            Fetch::Bytes(at, len) => (at.on(self.card.rail()), len),
            Fetch::Atomic(at, _) => (at.on(self.card.rail()), size_of::<u64>()),
            // An empty read may touch no memory, and any exposure may have been withdrawn since it was written.
            Fetch::Flush => (self.flag, 1),
        };
        assert!(len <= MAX_BOUNCE);
        let Some(buffer) = self.reserve(rail) else { return false };
        let (local, hold) = (rail.frames_out.buffers.span(buffer, len), Hold::Fetch { buffer, len: len as u16, token });
        if let Fetch::Atomic(_, atomic) = fetch {
            let (id, _) = self.book(rail, local, Some(hold), true);
            // SAFETY: the hold keeps the buffer until the work is retired.
            if let Err(fault) = unsafe { rail.fabric.post_atomic(&mut self.queue, id, at, atomic, local) } {
                self.fail(rail, fault.message);
            }
        } else {
            rail.tally.copied_bytes += if matches!(fetch, Fetch::Flush) { 0 } else { len as u64 };
            // SAFETY: as above.
            unsafe { self.post(rail, Operation::Read(at), local, Some(hold), true) };
        }
        true
    }
}
