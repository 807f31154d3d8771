//! Clearing up after a neighbour that has died at any instruction.
//!
//! | It was | What it leaves | The cure |
//! |---|---|---|
//! | Writing to its own ring | Nothing | |
//! | Writing to the shared queue | A hole, behind which no packet is read | [`Shm::mend`] |
//! | Copying a chunk | A read that never ends | The read fails |
//! | A guest at the hatch | A hatch that stays shut | Guests ask the kernel |
//! | Serving its hatch | A guest that waits | The guest asks whether the process is there |

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Shm;
use crate::channel::Sink;
use crate::team::PeerId;

impl Shm {
    /// The peer's process is gone.
    pub fn give_up(&mut self, peer: PeerId, sink: &mut impl Sink) {
        let (number, neighbourhood) = (self.number(peer), &self.neighbourhood);
        let mailbox = neighbourhood.segment.mailbox(number);
        // Another process may get its id.
        mailbox.proof.pid.store(0, Relaxed);
        self.has_hole |= mailbox.writing.load(Acquire) == u32::from(neighbourhood.me) + 1;
        self.dead.push(number);
        self.copier.abandon(number, sink);
    }

    /// Skips the holes in the queue. False if it must be called again, since a hole may be that of a writer who is only slow.
    pub fn mend(&mut self, sink: &mut impl Sink) -> bool {
        if self.has_hole {
            let (me, numbers) = (u32::from(self.neighbourhood.me), 0..self.links.len() as u16);
            let living = numbers.filter(|number| !self.dead.contains(number));
            let writers: Vec<_> = living.map(|number| &self.links[usize::from(number)].mailbox.writing).collect();
            let are_all_done = || writers.iter().all(|writing| writing.load(Acquire) != me + 1);
            self.has_hole = !self.read_queue(sink, |queue, take| queue.salvage(are_all_done, take));
            self.feed_starving();
        }
        !self.has_hole
    }
}
