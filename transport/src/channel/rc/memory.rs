//! How much registered memory the channel has.

use super::credit::MAX_WINDOW;
use super::frame::MAX_FRAME;
use super::notice::DATAGRAM_SLOT;
use super::sgrs::LIST_DEPTH;
use super::work::QUEUE_DEPTH;
use crate::fabric::Depths;
pub(super) use crate::fabric::pinned::{Buffers, Pinned, page_size};

/// The sizes of the pools and queues, which all follow from the number of receive buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    pub receives: u32,
    ranks: u32,
}

impl Plan {
    const FEWEST_RECEIVES: u32 = 4;
    const MOST_RECEIVES: u32 = 512;

    /// The plans to try, largest first. All but the smallest fit in `budget` bytes.
    pub fn candidates(ranks: u32, budget: usize) -> impl Iterator<Item = Plan> {
        let most = ranks.saturating_mul(MAX_WINDOW).clamp(2 * MAX_WINDOW, Self::MOST_RECEIVES);
        std::iter::successors(Some(most), |receives| Some(receives / 2))
            .take_while(|&receives| receives > Self::FEWEST_RECEIVES)
            .map(move |receives| Plan { receives, ranks })
            .filter(move |plan| plan.locked_bytes() <= budget)
            .chain([Plan::smallest(ranks)])
    }

    pub fn smallest(ranks: u32) -> Plan {
        Plan { receives: Self::FEWEST_RECEIVES, ranks }
    }

    /// How many receives are reposted together.
    pub fn repost_batch(self) -> u32 {
        (self.receives / 8).clamp(1, 16)
    }

    /// How much work all the connections together may have outstanding.
    pub fn work_budget(self) -> u32 {
        self.receives * 4
    }

    /// How many peers may have a queue pair for gather sends and scatter receives.
    pub fn list_queues(self) -> u32 {
        (self.receives / 16).min(self.ranks - 1)
    }

    /// How many buffers there are for frames that leave.
    pub fn sends(self) -> u32 {
        (self.receives / 2).min(64)
    }

    pub fn depths(self) -> Depths {
        let (datagram_receives, datagram_sends) = (self.receives.clamp(8, 256), (self.receives / 2).clamp(4, 32));
        // Each frame that is being filled may be posted over the budget.
        let work = self.work_budget() + self.sends();
        let lists = self.list_queues() * 2 * LIST_DEPTH;
        let completions = work + lists + self.receives + datagram_receives + datagram_sends;
        Depths {
            completions,
            receives: self.receives,
            connections: self.ranks,
            work: QUEUE_DEPTH,
            lists: LIST_DEPTH,
            datagram_receives,
            datagram_sends,
        }
    }

    /// Buffers for: frames in, datagrams in, datagrams out, and the two values of a doze flag.
    pub fn arrays(self) -> [(u32, usize); 4] {
        let Depths { datagram_receives, datagram_sends, .. } = self.depths();
        [(self.receives, MAX_FRAME), (datagram_receives, DATAGRAM_SLOT), (datagram_sends, DATAGRAM_SLOT), (2, 1)]
    }

    pub fn buffer_bytes(self) -> usize {
        self.arrays().iter().map(|&(count, size)| count as usize * size).sum()
    }

    /// Those buffers, the ones for frames that leave, and two flags for each rank.
    pub fn locked_bytes(self) -> usize {
        let regions = [self.buffer_bytes(), self.sends() as usize * MAX_FRAME, 2 * self.ranks as usize];
        regions.iter().map(|bytes| bytes.next_multiple_of(page_size())).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pools_stop_growing_with_the_job() {
        let largest = |ranks| Plan::candidates(ranks, usize::MAX).next().unwrap().locked_bytes();
        assert!(largest(2) < 1 << 20);
        assert!(largest(16) < 5 << 20);
        assert_eq!(largest(1 << 20) - (2 << 20), largest(16) - page_size());
    }
}
