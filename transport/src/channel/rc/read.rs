//! RDMA reads, cut to the port's largest message and posted as there is room.

use super::peer::Peer;
use super::rail::Rail;
use super::work::{Hold, QUEUE_DEPTH};
use crate::channel::Read;
use crate::fabric::{Fabric, Operation, Remote, Span};

/// The most reads in one send queue, which leaves the rest of it to frames.
const MAX_POSTED: u32 = QUEUE_DEPTH / 4;

/// The part of a read that has not been posted.
pub(super) struct Remainder {
    from: Remote,
    to: u64,
    local_key: u32,
    len: usize,
    pub token: u32,
}

impl<F: Fabric> Peer<F> {
    /// # Safety
    /// As for [`Channel::read`](crate::channel::Channel::read).
    pub unsafe fn read(&mut self, rail: &mut Rail<F>, Read { from, to, local_key, len, token }: Read) {
        rail.tally.reads += 1;
        rail.tally.read_bytes += len as u64;
        let from = Remote { address: from.address, key: from.key };
        self.reads.push_back(Remainder { from, to: to.expose_provenance() as u64, local_key, len, token });
        self.fail_if_lost(rail);
        if self.reads.len() == 1 && !self.post_reads(rail) {
            rail.agenda.reading.push(self.id);
        }
    }

    /// Posts what there is room for, and says whether that was all.
    pub fn post_reads(&mut self, rail: &mut Rail<F>) -> bool {
        while self.reads_posted < MAX_POSTED
            && self.can_post(rail)
            && let Some(read) = self.reads.front_mut()
        {
            let len = read.len.min(rail.fabric.port().max_message);
            let (from, to) = (read.from, Span { address: read.to, len: len as u32, key: read.local_key });
            (read.from, read.to, read.len) = (from.offset(len), read.to + len as u64, read.len - len);
            let token = self.reads.pop_front_if(|read| read.len == 0).map(|read| read.token);
            self.reads_posted += 1;
            self.work.expect_cargo();
            // SAFETY: the caller of `read` lends the destination until the token is reported, which the hold delays.
            unsafe { self.post(rail, Operation::Read(from), to, Some(Hold::Read(token)), true) };
        }
        self.reads.is_empty()
    }
}
